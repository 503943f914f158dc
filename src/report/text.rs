//! Names and messages come from whoever wrote the change. This keeps them text, wherever they are
//! printed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

/// Safe to print in a CI job's log.
pub fn for_logs(text: &str) -> String {
    defused(&printable(text))
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "\u{FFFD}")
}

pub fn is_printable(text: &str) -> bool {
    !text.contains(is_unsafe)
}

pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

fn is_unsafe(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        // These break or reorder a line where nothing shows.
        '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => true,
        // XML forbids these.
        '\u{FFFE}' | '\u{FFFF}' => true,
        _ => character.is_control(),
    }
}

pub fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
}

/// CI runners obey `##[name]` anywhere, and `::name::` at the start of a line, even if indented.
pub fn defused(text: &str) -> String {
    let text = text.replace("##[", "## [").replace("##vso[", "## vso[");

    let mut defused = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with("::") {
            defused += &line.replacen("::", ": :", 1);
        } else {
            defused += line;
        }
    }
    defused
}

/// JSON that is as harmless in a log as [`for_logs`] makes text, and still parses to `value`.
pub fn json_text(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("a report has only text as keys");
    let text = text.replace("##", "#\\u0023");

    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}

/// A file's path as part of a URL.
pub fn url_path(path: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.');
    utf8_percent_encode(path, ENCODED).to_string()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::workflow_command("a\n  ::error::b", "a\n  : :error::b")]
    #[case::legacy_command("a ##[group]b", "a ## [group]b")]
    #[case::colour_code("\x1b[31ma", "\u{FFFD}[31ma")]
    #[case::reordering("a\u{202E}b", "a\u{FFFD}b")]
    fn text_gives_a_log_no_orders(#[case] text: &str, #[case] printed: &str) {
        assert_eq!(for_logs(text), printed);
    }

    #[test]
    fn escaped_json_parses_to_the_same_value() {
        let value = "##[group]\u{202E}";
        let text = json_text(&value);

        assert_eq!(for_logs(&text), text);
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), value);
    }

    #[test]
    fn text_is_not_cut_inside_a_character() {
        assert_eq!(shortened("aé", 2), "a…");
    }
}
