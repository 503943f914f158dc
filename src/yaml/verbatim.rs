//! Passes YAML on to a Go program so that it reads exactly what kubevet has read.
//!
//! Go types a scalar by the field that it is for: `1.10` is a text as a version, and the number 1.1
//! as a value. JSON cannot leave that open, so such a scalar is kept as it was written.

use serde_json::{Value, json};

use super::{Dialect, scalar};

/// The only key of a map that stands for a scalar as it was written.
const UNQUOTED: &str = "!unquoted";

pub(super) fn unquoted(text: &str) -> Value {
    json!({UNQUOTED: text})
}

pub(super) fn number(number: Value, text: &str) -> Value {
    let printed = number.to_string();
    if printed == text {
        return number;
    }
    unquoted(text)
}

/// One line of ASCII without `{{`, which neither YAML's folding nor a Go template can alter.
pub fn write_verbatim(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(write_verbatim).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(entries) => {
            if let Some(text) = as_unquoted(value) {
                return text.into();
            }
            let entries: Vec<_> = entries
                .iter()
                .map(|(key, entry)| format!("{}: {}", quoted(key), write_verbatim(entry)))
                .collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// A file may spell out such a map itself, so its text must not be able to say anything else.
fn as_unquoted(value: &Value) -> Option<&str> {
    let text = value[UNQUOTED].as_str()?;
    let read_back = scalar::plain(text, Dialect::Helmfile).ok()?;
    (read_back == *value).then_some(text)
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '{' if quoted.ends_with('{') => quoted.push_str(r"\x7b"),
            ' '..='~' => quoted.push(character),
            _ => quoted.push_str(&format!(r"\U{:08x}", u32::from(character))),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::yaml::{AliasBudget, document};

    fn read(text: &str) -> Value {
        let parsed = document::parse(text, Dialect::Helmfile, &mut AliasBudget::default());
        parsed.ok().unwrap().value
    }

    #[rstest]
    #[case("[1.10, 0644, 1e3, 2024-01-31, 7]", "[1.10, 0644, 1e3, 2024-01-31, 7]")]
    #[case("[yes, '1.10', ~, true]", r#"["yes", "1.10", null, true]"#)]
    #[case("{8080: web}", r#"{"8080": "web"}"#)]
    #[case("{'!unquoted': 'a, b: c'}", r#"{"!unquoted": "a, b: c"}"#)]
    fn a_scalar_is_passed_on_as_it_was_meant(#[case] text: &str, #[case] written: &str) {
        assert_eq!(write_verbatim(&read(text)), written);
    }

    #[test]
    fn any_text_survives_on_one_line_that_is_no_template() {
        let text = json!("{{{ \"a\" }}\n---\n\\ \u{85} é");

        let written = write_verbatim(&text);

        assert!(written.is_ascii() && !written.contains('\n') && !written.contains("{{"));
        assert_eq!(read(&written), text);
    }
}
