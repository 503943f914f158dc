//! What a scalar means, by the rules of go-yaml and of its conversion to JSON.
//!
//! No error here repeats the scalar's text, which may be a Secret's.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Dialect, number, verbatim};

/// The value of a scalar that has neither quotes nor a tag.
pub fn plain(text: &str, dialect: Dialect) -> Result<Value, String> {
    let is_yaml_1_1 = dialect == Dialect::Kubectl;
    let value = match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if is_yaml_1_1 => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if is_yaml_1_1 => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => return Err("JSON has no infinity or NaN".into()),
        _ if dialect == Dialect::Kustomize && is_date(text) => at_midnight(text).into(),
        _ if dialect == Dialect::Helmfile && is_date(text) => verbatim::unquoted(text),
        _ => match as_number(text) {
            Some(number) if dialect == Dialect::Helmfile => verbatim::number(number, text),
            Some(number) => number,
            None => text.into(),
        },
    };
    Ok(value)
}

/// The value of a scalar with the tag `!!tag`. Under an unknown tag it is a string.
pub fn tagged(text: &str, tag: &str) -> Result<Value, String> {
    match tag {
        "binary" => binary(text),
        "bool" | "int" | "float" | "null" => typed(text, tag),
        _ => Ok(text.into()),
    }
}

/// The string that a key becomes, since JSON has no other keys. `text` is the key as written.
pub fn key(text: &str, value: Value, dialect: Dialect) -> Result<String, &'static str> {
    match (value, dialect) {
        (Value::String(key), _) => Ok(key),
        (Value::Bool(_) | Value::Number(_), Dialect::Helmfile) => Ok(text.into()),
        (Value::Bool(boolean), Dialect::Kubectl) => Ok(boolean.to_string()),
        (Value::Number(integer), Dialect::Kubectl) if number::integer(text).is_some() => {
            Ok(integer.to_string())
        }
        (Value::Number(_), Dialect::Kubectl) => Ok(number::float_as_key(text)),
        _ => Err("this key is not a string"),
    }
}

fn binary(text: &str) -> Result<Value, String> {
    let compact: String = text.split_whitespace().collect();
    match BASE64_STANDARD.decode(compact) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
        Err(_) => Err("the !!binary value is not base64".into()),
    }
}

fn typed(text: &str, tag: &str) -> Result<Value, String> {
    let value = plain(text, Dialect::Kubectl)?;
    let has_that_type = match tag {
        "bool" => value.is_boolean(),
        "int" => number::integer(text).is_some(),
        "float" => value.is_number(),
        _ => value.is_null(),
    };
    if !has_that_type {
        return Err(format!("the value is no !!{tag}"));
    }
    Ok(value)
}

/// go-yaml goes by the first character.
fn as_number(text: &str) -> Option<Value> {
    match text.chars().next()? {
        '.' => number::float(text),
        '0'..='9' | '+' | '-' => {
            number::integer(text).or_else(|| number::float(&number::without_separators(text)))
        }
        _ => None,
    }
}

fn is_date(text: &str) -> bool {
    text.len() == "YYYY-MM-DD".len() && humantime::parse_rfc3339(&at_midnight(text)).is_ok()
}

fn at_midnight(date: &str) -> String {
    format!("{date}T00:00:00Z")
}
