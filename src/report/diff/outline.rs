//! An object as lines of YAML, each of which knows the field that it is in.

use std::{rc::Rc, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::model::{Object, pattern};

/// Text that cannot be taken for a number, a switch or YAML's own marks.
static PLAIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[A-Za-z/]|-+[A-Za-z]|\d+[KMGTm]i?$)(?:[\w./@=+-]|[: ]\w)*$"));
const SWITCHES: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

/// Equal lines in different fields are not the same line.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OutlineLine {
    /// Such as `.spec.containers[web]`.
    pub field: Rc<str>,
    pub text: String,
}

pub fn outline(object: &Value) -> Vec<OutlineLine> {
    let mut lines = Vec::new();
    add_entries(&mut lines, object, &"".into(), "", "");
    lines
}

/// `first_margin` is for the first line, which may have the dash of a list.
fn add_entries(
    lines: &mut Vec<OutlineLine>,
    map: &Value,
    field: &Rc<str>,
    first_margin: &str,
    margin: &str,
) {
    let mut entries: Vec<_> = map.entries("").collect();
    entries.sort_by_key(|(key, _)| *key != "name");

    for (position, (key, value)) in entries.into_iter().enumerate() {
        let start = format!(
            "{}{key}:",
            if position == 0 { first_margin } else { margin }
        );
        let inner: Rc<str> = format!("{field}.{key}").into();
        add_value(lines, line(field, start), value, &inner, margin);
    }
}

/// `head` is the line with the value's key or dash, and `field` is that of what stands below it.
fn add_value(
    lines: &mut Vec<OutlineLine>,
    mut head: OutlineLine,
    value: &Value,
    field: &Rc<str>,
    margin: &str,
) {
    let deeper = format!("{margin}  ");
    match value {
        Value::Object(map) if !map.is_empty() => {
            lines.push(head);
            add_entries(lines, value, field, &deeper, &deeper);
        }
        Value::Array(items) if !items.is_empty() => {
            lines.push(head);
            for item in items {
                add_item(lines, item, field, margin);
            }
        }
        Value::String(text) if text.trim_end().contains('\n') => {
            head.text += if text.ends_with('\n') { " |" } else { " |-" };
            lines.push(head);
            lines.extend(
                text.split_terminator('\n')
                    .map(|one| line(field, format!("{deeper}{one}"))),
            );
        }
        scalar => {
            head.text += &format!(" {}", spelling_of(scalar));
            lines.push(head);
        }
    }
}

fn add_item(lines: &mut Vec<OutlineLine>, item: &Value, list: &Rc<str>, margin: &str) {
    let deeper = format!("{margin}  ");
    if item.entries("").next().is_some() {
        let field = format!("{list}[{}]", item.text("name")).into();
        add_entries(lines, item, &field, &format!("{margin}- "), &deeper);
    } else {
        add_value(lines, line(list, format!("{margin}-")), item, list, &deeper);
    }
}

fn spelling_of(scalar: &Value) -> String {
    match scalar.as_str() {
        Some(text) if PLAIN.is_match(text) && !SWITCHES.contains(&text.to_lowercase().as_str()) => {
            text.into()
        }
        _ => scalar.to_string(),
    }
}

fn line(field: &Rc<str>, text: String) -> OutlineLine {
    OutlineLine {
        field: field.clone(),
        text,
    }
}
