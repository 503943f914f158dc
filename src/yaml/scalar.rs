//! What a scalar means, by the rules of go-yaml and of its conversion to JSON.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::Value;

use super::Dialect;

static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").expect("a valid pattern")
});

/// `tag` is the name in `!!name`. Errors never repeat the text, which may be a Secret's.
pub fn resolve(
    text: &str,
    plain: bool,
    tag: Option<&str>,
    dialect: Dialect,
) -> Result<Value, String> {
    match tag {
        None if plain => resolve_plain(text, dialect),
        Some("binary") => {
            let compact: String = text.split_whitespace().collect();
            let bytes = BASE64_STANDARD
                .decode(compact)
                .map_err(|_| "the !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        Some(tag @ ("bool" | "int" | "float" | "null")) => {
            match (tag, resolve_plain(text, Dialect::Kubectl)?) {
                ("bool", value @ Value::Bool(_))
                | ("float", value @ Value::Number(_))
                | ("null", value @ Value::Null) => Ok(value),
                ("int", value) if integer(&text.replace('_', "")).is_some() => Ok(value),
                _ => Err(format!("the value is no !!{tag}")),
            }
        }
        _ => Ok(text.into()),
    }
}

fn resolve_plain(text: &str, dialect: Dialect) -> Result<Value, String> {
    let old_booleans = dialect == Dialect::Kubectl;
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old_booleans => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old_booleans => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => return Err("JSON has no infinity or NaN".into()),
        _ if text.starts_with('.') => float(text).unwrap_or_else(|| text.into()),
        _ if dialect == Dialect::Kustomize && is_date(text) => format!("{text}T00:00:00Z").into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits)
                .or_else(|| float(&digits))
                .unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).is_ok()
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let signed = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    match i64::try_from(signed) {
        Ok(number) => Some(number.into()),
        // kubectl's JSON decoder holds anything larger as a float.
        Err(_) => (text == unsigned).then(|| (magnitude as f64).into()),
    }
}

fn float(text: &str) -> Option<Value> {
    let number: f64 = FLOAT.is_match(text).then(|| text.parse().ok())??;
    number.is_finite().then(|| as_go_writes(number))
}

/// Go writes a whole float without a fraction, so the server gets `1e3` as the integer 1000.
pub fn as_go_writes(number: f64) -> Value {
    format!("{number}")
        .parse::<i64>()
        .map_or_else(|_| number.into(), Value::from)
}

/// JSON has only strings for keys.
pub fn key(text: &str, value: Value, dialect: Dialect) -> Result<String, &'static str> {
    match (value, dialect) {
        (Value::String(key), _) => Ok(key),
        (Value::Number(_), Dialect::Kubectl) if integer(&text.replace('_', "")).is_none() => {
            Ok(float_key(text.replace('_', "").parse().unwrap_or_default()))
        }
        (value @ (Value::Bool(_) | Value::Number(_)), Dialect::Kubectl) => Ok(value.to_string()),
        _ => Err("this key is not a string"),
    }
}

/// Go's `%g` for a 32-bit float.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}
