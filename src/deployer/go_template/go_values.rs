//! JSON values as Go's templates see them.

use std::{collections::BTreeMap, sync::LazyLock};

use gotmpl::Value as GoValue;
use regex::{Captures, Regex};
use serde_json::{Number, Value};

use crate::model::pattern;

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

/// Whether it is not what Go calls empty.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// As Go's `%v` prints it.
pub fn printed(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        other => to_go(&with_exponents(other)).to_string(),
    }
}

/// Go prints a float of a million or more with an exponent, and the engine does not. So each of
/// those becomes that text.
pub fn with_exponents(value: &Value) -> Value {
    map_numbers(value, |number| match number.as_f64() {
        Some(float) if number.is_f64() && float.abs() >= 1e6 => {
            let scientific = format!("{float:e}");
            let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
            format!("{digits}e+{exponent:0>2}").into()
        }
        _ => number.clone().into(),
    })
}

/// The format and the arguments with which the engine's `printf` prints floats as Go's does.
pub fn for_printf(given: &[Value]) -> Vec<Value> {
    static VERB: LazyLock<Regex> = LazyLock::new(|| pattern(r"%[-+# 0-9.]*[a-zA-Z%]"));

    let mut adapted = given.to_vec();
    let Some((Value::String(format), arguments)) = adapted.split_first_mut() else {
        return adapted;
    };
    // With an index or a star, the verbs do not take the arguments in turn.
    if format.contains(['[', '*']) {
        return adapted;
    }

    let mut arguments = arguments.iter_mut();
    let rewritten = VERB.replace_all(format, |verb: &Captures<'_>| {
        let verb = verb[0].to_owned();
        let letter = verb.chars().last().unwrap_or_default();
        let argument = if letter == '%' {
            None
        } else {
            arguments.next()
        };
        match (letter, argument) {
            ('v', Some(argument)) => *argument = with_exponents(argument),
            ('d' | 's' | 'q', Some(argument)) if argument.is_f64() => {
                *argument = format!("%!{letter}(float64={})", printed(argument)).into();
                return "%s".into();
            }
            _ => {}
        }
        verb
    });
    *format = rewritten.into_owned();
    adapted
}

/// Go decodes every number of JSON or YAML as a float.
pub fn decoded(value: &Value) -> Value {
    map_numbers(value, |number| number.as_f64().into())
}

/// Go encodes a float without a fraction as an integer.
pub fn encoded(value: &Value) -> Value {
    map_numbers(value, |number| {
        let number = number.as_f64().unwrap_or_default();
        if number.fract() == 0.0 && number.abs() <= LARGEST_EXACT_FLOAT {
            return (number as i64).into();
        }
        number.into()
    })
}

fn map_numbers(value: &Value, convert: fn(&Number) -> Value) -> Value {
    match value {
        Value::Number(number) => convert(number),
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
