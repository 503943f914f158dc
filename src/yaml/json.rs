//! Parses one JSON document.

use granit_parser::Marker;
use serde_json::Value;

use super::{
    Dialect,
    document::{self, AliasBudget, ParsedDocument, Unparsed},
    number,
};

pub fn parse(text: &str) -> Result<ParsedDocument, Unparsed> {
    // JSON is nearly always YAML too, and that reading notices duplicate keys and the depth limit.
    let duplicate_keys = match document::parse(text, Dialect::Kubectl, &mut AliasBudget::default())
    {
        Ok(as_yaml) => as_yaml.duplicate_keys,
        Err(error) if error.is_limit => return Err(error),
        Err(_) => Vec::new(),
    };

    let mut value = serde_json::from_str(text).map_err(|error| unparsed(&error))?;
    write_floats_as_go_does(&mut value);
    Ok(ParsedDocument {
        value,
        duplicate_keys,
        lost_after: None,
    })
}

/// Whether a text starts as a JSON object does. YAML's own `{` seldom has a quoted key after it.
pub fn was_meant(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{');
    inside.is_some_and(|inside| inside.trim_start().starts_with('"'))
}

fn unparsed(error: &serde_json::Error) -> Unparsed {
    let with_position = error.to_string();
    let message = with_position.split(" at line ").next().unwrap_or_default();
    let at = Marker::new(0, error.line(), error.column().saturating_sub(1));
    Unparsed::invalid(message, at)
}

fn write_floats_as_go_does(value: &mut Value) {
    match value {
        Value::Number(float) if float.is_f64() => {
            *value = number::as_go_writes(float.as_f64().unwrap_or_default());
        }
        Value::Array(items) => {
            for item in items {
                write_floats_as_go_does(item);
            }
        }
        Value::Object(map) => {
            for entry in map.values_mut() {
                write_floats_as_go_does(entry);
            }
        }
        _ => {}
    }
}
