//! Finds a field in a text that need not parse, such as a template, by its indentation alone.

use crate::model::{Segment, layout::TextPosition};

/// The line of the deepest key of `path` that the text has, or else its first line with content.
pub fn find(text: &str, path: &[Segment]) -> TextPosition {
    let numbered = text.lines().zip(1..);
    let lines = numbered.filter_map(|(line, number)| ContentLine::of(line, number));
    let needed = if path.is_empty() { 1 } else { usize::MAX };
    let lines: Vec<_> = lines.take(needed).collect();

    let mut found = lines.first();
    let mut block = lines.as_slice();
    for segment in path {
        let Segment::Key(key) = segment else {
            continue;
        };
        let Some(index) = position_of_key(block, key) else {
            break;
        };
        found = Some(&block[index]);
        block = nested_under(&block[index], &block[index + 1..]);
    }

    match found {
        Some(line) => line.position(),
        None => TextPosition {
            line: 1,
            column: 0,
            length: 0,
        },
    }
}

/// A block's own keys are indented like its first line.
fn position_of_key(block: &[ContentLine<'_>], key: &str) -> Option<usize> {
    let column = block.first()?.column;
    block
        .iter()
        .position(|line| line.column == column && line.has_key(key))
}

fn nested_under<'a>(
    parent: &ContentLine<'_>,
    following: &'a [ContentLine<'a>],
) -> &'a [ContentLine<'a>] {
    let nested = following
        .iter()
        .take_while(|line| line.column > parent.column);
    &following[..nested.count()]
}

/// A line that is not blank, a comment or a template's action.
struct ContentLine<'a> {
    number: usize,
    /// The dashes of a list count as indentation.
    column: usize,
    content: &'a str,
}

impl<'a> ContentLine<'a> {
    fn of(line: &'a str, number: usize) -> Option<Self> {
        let content = line.trim_start_matches([' ', '-']);
        if content.trim().is_empty() || content.starts_with('#') || content.starts_with("{{") {
            return None;
        }
        Some(Self {
            number,
            column: line.len() - content.len(),
            content: content.trim_end(),
        })
    }

    fn has_key(&self, key: &str) -> bool {
        let after_key = self.content.strip_prefix(key);
        after_key.is_some_and(|rest| rest.starts_with(':'))
    }

    fn position(&self) -> TextPosition {
        TextPosition {
            line: self.number,
            column: self.column,
            length: self.content.chars().count(),
        }
    }
}
