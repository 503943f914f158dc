//! Cuts a file into documents as kubectl does: by lines, before any parser sees it. So a broken document does not
//! hide the next one, and anchors do not cross documents.

use std::ops::Range;

use serde::de::IgnoredAny;

pub struct Piece {
    pub bytes: Range<usize>,
    pub first_line: usize,
    pub syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
    /// A `---` line with more than a comment on it.
    BadSeparator,
}

pub fn split(text: &str) -> Vec<Piece> {
    json_stream(text).unwrap_or_else(|| yaml_stream(text))
}

fn json_stream(text: &str) -> Option<Vec<Piece>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start, mut first_line) = (Vec::new(), 0, 1);
    while let Some(value) = stream.next() {
        value.ok()?;
        let bytes = start..stream.byte_offset();
        start = bytes.end;
        let lines = text[bytes.clone()].matches('\n').count();
        pieces.push(Piece {
            bytes,
            first_line,
            syntax: Syntax::Json,
        });
        first_line += lines;
    }
    Some(pieces)
}

fn yaml_stream(text: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut current = Piece {
        bytes: 0..0,
        first_line: 1,
        syntax: Syntax::Yaml,
    };
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let bytes = current.bytes.end..current.bytes.end + line.len();
        let Some(rest) = line.strip_prefix("---").map(str::trim) else {
            current.bytes.end = bytes.end;
            continue;
        };
        let next = Piece {
            bytes: bytes.end..bytes.end,
            first_line: number + 1,
            syntax: Syntax::Yaml,
        };
        pieces.extend(
            Some(std::mem::replace(&mut current, next)).filter(|piece| !piece.bytes.is_empty()),
        );
        if !rest.is_empty() && !rest.starts_with('#') {
            pieces.push(Piece {
                bytes,
                first_line: number,
                syntax: Syntax::BadSeparator,
            });
        }
    }
    pieces.push(current);
    pieces
}
