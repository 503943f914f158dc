//! Numbers as Go reads and writes them.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::model::pattern;

static FLOAT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$"));

/// The powers of ten that Go's `%g` writes without an exponent.
const PLAIN_POWERS: Range<i32> = -4..6;

/// An integer in any of Go's notations, such as `0644`, `0x1F` or `1_000`.
pub fn integer(text: &str) -> Option<Value> {
    let text = without_separators(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let mut number = i128::from(magnitude(unsigned)?);
    if text.starts_with('-') {
        number = -number;
    }

    match i64::try_from(number) {
        Ok(number) => Some(number.into()),
        // kubectl's JSON decoder holds anything larger as a float.
        Err(_) if text == unsigned => Some((number as f64).into()),
        Err(_) => None,
    }
}

fn magnitude(text: &str) -> Option<u64> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'o' | b'O', ..] => (8, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        [b'0', _, ..] => (8, &text[1..]),
        _ => (10, text),
    };
    // Rust would accept a sign here too.
    if digits.starts_with(['+', '-']) {
        return None;
    }
    u64::from_str_radix(digits, radix).ok()
}

/// A finite float, written without separators.
pub fn float(text: &str) -> Option<Value> {
    if !FLOAT.is_match(text) {
        return None;
    }
    let number: f64 = text.parse().ok()?;
    if !number.is_finite() {
        return None;
    }
    Some(as_go_writes(number))
}

pub fn without_separators(text: &str) -> String {
    text.replace('_', "")
}

/// Go writes a whole float without a fraction, so the server gets `1e3` as the integer 1000.
pub fn as_go_writes(number: f64) -> Value {
    match number.to_string().parse::<i64>() {
        Ok(whole) => whole.into(),
        Err(_) => number.into(),
    }
}

/// A float that stands as a key is written by Go's `%g`, with 32 bits.
pub fn float_as_key(text: &str) -> String {
    let number: f32 = without_separators(text).parse().unwrap_or_default();
    let scientific = format!("{number:e}");
    if let Some((digits, power)) = scientific.split_once('e')
        && let Ok(power) = power.parse::<i32>()
        && !PLAIN_POWERS.contains(&power)
    {
        return format!("{digits}e{power:+03}");
    }
    number.to_string()
}
