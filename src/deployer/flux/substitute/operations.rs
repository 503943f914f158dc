//! What each operator makes of a value, and what that costs.

use super::syntax::{Flaw, Operator, Reach};
use crate::repo::glob::{self, Star};

/// What it counts as to compile a pattern, and how many bytes count as one when it is matched.
const BYTES_OF_PATTERN: usize = 1024;
const MATCHED_PER_BYTE: usize = 64;

pub fn operate(value: &str, operator: Operator, operands: &[String]) -> Result<String, Flaw> {
    let result = match (operator, operands) {
        (Operator::Length, _) => value.len().to_string(),
        (Operator::Default, _) if value.is_empty() => operands.concat(),
        (Operator::Substring, [start, length @ ..]) => substring(value, start, length.first())?,
        (Operator::Upper(reach), _) => change_case(value, reach, str::to_uppercase),
        (Operator::Lower(reach), _) => change_case(value, reach, str::to_lowercase),
        (Operator::StripStart(reach), [pattern]) => strip_start(value, pattern, reach).into(),
        // Flux reverses the pattern too, and so a class such as `[0-9]` matches no end.
        (Operator::StripEnd(reach), [pattern]) => {
            reversed(strip_start(&reversed(value), &reversed(pattern), reach))
        }
        (Operator::Replace(Reach::Least), [old, new @ ..]) => value.replacen(old, &new.concat(), 1),
        (Operator::Replace(Reach::Most), [old, new @ ..]) => value.replace(old, &new.concat()),
        (Operator::ReplaceStart, [old, new]) if let Some(rest) = value.strip_prefix(old) => {
            format!("{new}{rest}")
        }
        (Operator::ReplaceEnd, [old, new]) if let Some(rest) = value.strip_suffix(old) => {
            format!("{rest}{new}")
        }
        _ => value.into(),
    };
    Ok(result)
}

/// In bytes. It is worked out beforehand, since one operation can multiply its value.
pub fn cost_of(value: &str, operator: Operator, operands: &[String]) -> usize {
    let extra = match (operator, operands) {
        (Operator::Replace(Reach::Most), [old, new]) => {
            value.matches(old).count().saturating_mul(new.len())
        }
        (Operator::StripStart(_) | Operator::StripEnd(_), [pattern]) => {
            // The pattern is tried on each start, or each end.
            let matched = value.len().saturating_mul(value.len()) / MATCHED_PER_BYTE;
            let weight = 1 + pattern.len() / MATCHED_PER_BYTE;
            matched
                .saturating_add(BYTES_OF_PATTERN)
                .saturating_mul(weight)
        }
        _ => 0,
    };
    extra.saturating_add(value.len())
}

fn change_case(value: &str, reach: Reach, convert: fn(&str) -> String) -> String {
    let (changed, kept) = match reach {
        Reach::Least => value.split_at(value.ceil_char_boundary(1)),
        Reach::Most => (value, ""),
    };
    convert(changed) + kept
}

/// An empty start never matches, and nor does a pattern that is none.
fn strip_start<'a>(value: &'a str, pattern: &str, reach: Reach) -> &'a str {
    let glob = glob::compile(&glob::from_go(pattern), Star::CrossesSlashes).unwrap_or_default();
    let splits = (1..=value.len()).filter_map(|at| value.split_at_checked(at));
    let mut matching = splits.filter(|(start, _)| glob.is_match(start));

    let split = match reach {
        Reach::Least => matching.next(),
        Reach::Most => matching.next_back(),
    };
    split.map_or(value, |(_, end)| end)
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

/// In bytes, and a negative start counts from the end. With an operand that is no number, such as
/// the ` -2` that bash would need, the value stays whole.
fn substring(value: &str, start: &str, length: Option<&String>) -> Result<String, Flaw> {
    let length = length.map_or(Ok(isize::MAX), |length| length.parse());
    let (Ok(start), Ok(length)) = (start.parse::<isize>(), length) else {
        return Ok(value.into());
    };

    let skipped = if start < 0 {
        value.len().saturating_add_signed(start)
    } else {
        start.unsigned_abs()
    };
    let is_past_the_end = skipped.checked_add_signed(length) >= Some(value.len());
    if length < 0 && !is_past_the_end {
        return Err(Flaw::NegativeLength);
    }

    let bytes = value.bytes().skip(skipped).take(length.unsigned_abs());
    Ok(String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned())
}
