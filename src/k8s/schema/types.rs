//! Whether a value has the JSON type that its schema asks for.

use serde_json::Value;

use super::{Problem, Schema, Violation};
use crate::model::FieldPath;

pub fn mismatch(schema: Schema<'_>, value: &Value, path: &FieldPath) -> Option<Violation> {
    let expected: &[&str] = match schema.text("type") {
        _ if is_quantity(schema) => &["string", "integer", "number"],
        _ if is_int_or_string(schema) => &["integer", "string"],
        "" => return None,
        "number" => &["number", "integer"],
        declared => &[declared],
    };
    let actual = type_of(value);
    if expected.contains(&actual) {
        return None;
    }

    let detail = format!("expected {}, got {actual}", expected.join(" or "));
    let mut violation = Violation::new(Problem::WrongType, path.clone(), detail);
    violation.hint = quoting_hint(expected, actual).map(String::from);
    Some(violation)
}

pub fn is_quantity(schema: Schema<'_>) -> bool {
    schema.type_name == "Quantity"
}

fn is_int_or_string(schema: Schema<'_>) -> bool {
    schema.is_true("x-kubernetes-int-or-string") || schema.text("format") == "int-or-string"
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn quoting_hint(expected: &[&str], actual: &str) -> Option<&'static str> {
    match (expected, actual) {
        (["string"], "boolean" | "integer" | "number") => {
            Some("put the value in quotes, or YAML does not read it as text")
        }
        (["integer" | "boolean"], "string") => Some("write the value without quotes"),
        _ => None,
    }
}
