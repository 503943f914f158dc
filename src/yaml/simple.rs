//! Tells YAML that keeps its values on its way through go-yaml, which Kustomize reads and writes it
//! with, from YAML that may not.

use granit_parser::ScalarStyle;

use super::written::{self, Written};

const DOCUMENT_END: &str = "...";

/// It has no anchor, tag, merge key or date, and none of the rare spellings that go-yaml gets wrong.
pub fn is_simple(text: &str) -> bool {
    for line in text.lines() {
        if line.starts_with(DOCUMENT_END) || line.chars().any(is_rare) {
            return false;
        }
    }
    let mut events = written::events(text);
    events.all(|written| written.is_ok_and(|written| is_simple_event(&written, text)))
}

fn is_rare(character: char) -> bool {
    let is_other_space = character.is_whitespace() && character != ' ';
    character.is_control() || is_other_space || "\u{FEFF}\u{FFFE}\u{FFFF}".contains(character)
}

fn is_simple_event(written: &Written<'_>, whole: &str) -> bool {
    let event = &written.event;
    if event.is_alias() || event.anchor_id().is_some() || event.tag().is_some() {
        return false;
    }
    if let Some(bracket) = written.bracket
        && bracket.line() != written.at.line()
    {
        return false;
    }
    let Some((value, style)) = event.scalar() else {
        return true;
    };
    if value == "<<" {
        return false;
    }

    match style {
        ScalarStyle::Plain { .. } if written.bracket.is_some() => {
            let is_left_out = written.text != value || value.is_empty();
            !is_left_out && !value.contains(['?', ':']) && !starts_with_a_year(value)
        }
        ScalarStyle::Plain { .. } => !starts_with_a_year(value),
        ScalarStyle::Literal { .. } => keeps_its_end(value, whole),
        // Folding it again moves the line breaks inside.
        ScalarStyle::Folded { .. } => {
            keeps_its_end(value, whole) && !value.trim_end().contains('\n')
        }
        _ => written
            .escapes()
            .all(|escape| escape.starts_with(['"', '\\', 'n', 't'])),
    }
}

fn starts_with_a_year(text: &str) -> bool {
    let (start, _) = text.split_once('-').unwrap_or_default();
    start.len() == "YYYY".len() && start.bytes().all(|byte| byte.is_ascii_digit())
}

/// A block of text gains or loses a line break if it ends with several, or at the very end of a file.
fn keeps_its_end(block: &str, whole: &str) -> bool {
    !block.ends_with("\n\n") && whole.ends_with('\n')
}
