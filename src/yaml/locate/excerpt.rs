//! Quotes a line of a document, without any Secret value.

use crate::model::{
    Excerpt, Origin,
    layout::{Layout, TextPosition},
    secret::{MASK, credentials_in, is_made_of_words, may_hold_secrets, names_a_kind},
};

const MAX_EXCERPT_BYTES: usize = 400;

/// `None` if the line is too long, or nothing of it is safe to show.
pub fn quote(text: &str, layout: &Layout, position: TextPosition) -> Option<Excerpt> {
    // A whole List may stand on one line.
    if position.column >= MAX_EXCERPT_BYTES {
        return None;
    }

    let mut lines = text[layout.line_starts[position.line - 1]..].lines();
    let line = lines.next().unwrap_or_default();
    let start = byte_of_column(line, position.column);
    let end = byte_of_column(line, position.column + position.length);

    if layout.may_be_secret || !credentials_in(line).is_empty() {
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

/// Whether any of the document's text may be a Secret's. One without a kind may be a Secret that
/// has lost it, or the rest of one that a `---` has cut in two.
pub fn may_be_secret(document: &Origin) -> bool {
    let text = document.text();
    if may_hold_secrets(text) {
        return true;
    }

    let mut lines_before = document.file.text[..document.bytes.start].lines();
    let follows_another =
        lines_before.any(|line| !line.is_empty() && !line.starts_with(['#', '-']));
    let has_data = text.lines().any(|line| line.starts_with("data:")) || text.contains("\"data\"");
    (follows_another || has_data) && !names_a_kind(text)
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
    if !key.chars().all(is_key_character) || !is_made_of_words(key) || start >= MAX_EXCERPT_BYTES {
        return None;
    }

    let indentation = " ".repeat(start);
    let mut text = format!("{indentation}{key}:");
    if !value.trim().is_empty() {
        text += &format!(" {MASK}");
    }
    Some(Excerpt {
        text,
        span: start..start + key.len(),
    })
}

fn is_key_character(character: char) -> bool {
    character.is_alphanumeric() || "-_./\"'".contains(character)
}
