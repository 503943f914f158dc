//! Quotes a line of a document, without any Secret value.

use std::sync::LazyLock;

use regex::Regex;

use super::TextPosition;
use crate::model::Excerpt;

const MAX_EXCERPT_BYTES: usize = 400;

/// This goes by the text, since the document may be broken, a template, or a List with a Secret on
/// the same line.
static MAY_HOLD_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)kind["']?\s*:\s*["']?Secret|stringData|secretGenerator"#)
        .expect("a valid pattern")
});

/// `None` if the line is too long, or nothing of it is safe to show.
pub fn quote(document: &str, position: TextPosition) -> Option<Excerpt> {
    let line = document.lines().nth(position.line - 1).unwrap_or_default();
    let start = byte_of_column(line, position.column);
    let end = byte_of_column(line, position.column + position.length);

    if MAY_HOLD_SECRETS.is_match(document) {
        // A single character is where the parser stopped, which may be in the middle of a value.
        if position.length <= 1 {
            return None;
        }
        return key_only(line, start);
    }

    if line.len() > MAX_EXCERPT_BYTES {
        return None;
    }
    Some(Excerpt {
        text: line.into(),
        span: start..end,
    })
}

fn byte_of_column(line: &str, column: usize) -> usize {
    match line.char_indices().nth(column) {
        Some((byte, _)) => byte,
        None => line.len(),
    }
}

/// The key at `start`, with all before it blanked and all after it masked.
fn key_only(line: &str, start: usize) -> Option<Excerpt> {
    let (key, value) = line[start..].split_once(':')?;
    if !key.chars().all(is_key_character) || start >= MAX_EXCERPT_BYTES {
        return None;
    }

    let indentation = " ".repeat(start);
    let mask = if value.trim().is_empty() { "" } else { " ***" };
    Some(Excerpt {
        text: format!("{indentation}{key}:{mask}"),
        span: start..start + key.len(),
    })
}

fn is_key_character(character: char) -> bool {
    character.is_alphanumeric() || "-_./\"'".contains(character)
}
