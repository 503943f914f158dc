//! Cuts a file into documents as kubectl does: by lines, before any parser sees it. So a broken
//! document does not hide the next one, and anchors do not cross documents.

use std::{ops::Range, sync::Arc};

use serde::de::IgnoredAny;

use crate::model::{FieldPath, Origin, SourceFile};

pub const SEPARATOR: &str = "---";

/// A stretch of a file that is parsed on its own.
pub struct Piece {
    bytes: Range<usize>,
    first_line: usize,
    pub syntax: Syntax,
}

/// How a piece is to be parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
    /// A `---` line with more than a comment on it.
    BadSeparator,
}

impl Piece {
    fn empty_yaml(start: usize, first_line: usize) -> Self {
        Self {
            bytes: start..start,
            first_line,
            syntax: Syntax::Yaml,
        }
    }

    pub fn origin_in(&self, file: &Arc<SourceFile>) -> Origin {
        Origin {
            file: file.clone(),
            bytes: self.bytes.clone(),
            first_line: self.first_line,
            prefix: FieldPath::default(),
        }
    }
}

pub fn split(text: &str) -> Vec<Piece> {
    json_stream(text).unwrap_or_else(|| yaml_stream(text))
}

/// `None` unless the whole text is JSON values, of which the first is an object.
fn json_stream(text: &str) -> Option<Vec<Piece>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }

    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut first_line = 1;
    while let Some(value) = values.next() {
        value.ok()?;
        let end = values.byte_offset();
        pieces.push(Piece {
            bytes: start..end,
            first_line,
            syntax: Syntax::Json,
        });
        first_line += text[start..end].matches('\n').count();
        start = end;
    }
    Some(pieces)
}

fn yaml_stream(text: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut current = Piece::empty_yaml(0, 1);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let start = current.bytes.end;
        let end = start + line.len();
        let Some(after_separator) = line.strip_prefix(SEPARATOR) else {
            current.bytes.end = end;
            continue;
        };

        if !current.bytes.is_empty() {
            pieces.push(current);
        }
        if !is_blank_or_comment(after_separator) {
            pieces.push(Piece {
                bytes: start..end,
                first_line: number,
                syntax: Syntax::BadSeparator,
            });
        }
        current = Piece::empty_yaml(end, number + 1);
    }
    pieces.push(current);
    pieces
}

fn is_blank_or_comment(text: &str) -> bool {
    let text = text.trim();
    text.is_empty() || text.starts_with('#')
}
