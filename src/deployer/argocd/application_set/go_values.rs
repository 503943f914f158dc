//! JSON values as Go's templates see them.

use std::collections::BTreeMap;

use gotmpl::Value as GoValue;
use serde_json::Value;

/// Up to here, a float holds every integer.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

pub fn to_go(value: &Value) -> GoValue {
    match value {
        Value::Null => GoValue::Nil,
        Value::Bool(flag) => GoValue::Bool(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => GoValue::Int(integer),
            None => GoValue::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_go).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, child)| (key.clone(), to_go(child)));
            entries.collect::<BTreeMap<_, _>>().into()
        }
    }
}

pub fn from_go(value: &GoValue) -> Value {
    match value {
        GoValue::Bool(flag) => (*flag).into(),
        GoValue::Int(number) => (*number).into(),
        GoValue::Uint(number) => (*number).into(),
        GoValue::Float(number) => (*number).into(),
        GoValue::String(text) => (**text).into(),
        GoValue::List(items) => items.iter().map(from_go).collect(),
        GoValue::Map(map) => map
            .iter()
            .map(|(key, child)| (key.to_string(), from_go(child)))
            .collect(),
        _ => Value::Null,
    }
}

/// As Go's `%v` prints it.
pub fn printed(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        other => to_go(other).to_string(),
    }
}

/// Go decodes every number of JSON or YAML as a float.
pub fn decoded(value: &Value) -> Value {
    map_numbers(value, Value::from)
}

/// Go encodes a float without a fraction as an integer.
pub fn encoded(value: &Value) -> Value {
    map_numbers(value, |number| {
        if number.fract() == 0.0 && number.abs() <= LARGEST_EXACT_FLOAT {
            return (number as i64).into();
        }
        number.into()
    })
}

fn map_numbers(value: &Value, convert: fn(f64) -> Value) -> Value {
    match value {
        Value::Number(number) => convert(number.as_f64().unwrap_or_default()),
        Value::Array(items) => items
            .iter()
            .map(|item| map_numbers(item, convert))
            .collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (key.clone(), map_numbers(child, convert)))
            .collect(),
        other => other.clone(),
    }
}
