//! The keywords that constrain a single string, number or size.
//!
//! Each check's error is the detail of a violation. It never repeats the value, which may be a
//! Secret's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::{Timestamp, civil::Date};
use serde_json::Number;

use super::Schema;

const UUID_DIGITS: usize = 32;
/// In floating point, 0.3 is not quite three times 0.1.
const MULTIPLE_TOLERANCE: f64 = 1e-9;

/// The two keywords that bound a size, and what they count.
#[derive(Clone, Copy)]
pub struct Measure {
    min: &'static str,
    max: &'static str,
    unit: &'static str,
}

impl Measure {
    const CHARACTERS: Self = Self::new("minLength", "maxLength", "characters");
    pub const ITEMS: Self = Self::new("minItems", "maxItems", "items");
    pub const ENTRIES: Self = Self::new("minProperties", "maxProperties", "entries");

    const fn new(min: &'static str, max: &'static str, unit: &'static str) -> Self {
        Self { min, max, unit }
    }
}

pub fn check_size(schema: Schema<'_>, measure: Measure, size: usize) -> Result<(), String> {
    let size = size as u64;

    if let Some(least) = schema.get(measure.min).as_u64()
        && size < least
    {
        return Err(format!("must have at least {least} {}", measure.unit));
    }
    if let Some(most) = schema.get(measure.max).as_u64()
        && size > most
    {
        return Err(format!("must have at most {most} {}", measure.unit));
    }
    Ok(())
}

pub fn check_string(schema: Schema<'_>, text: &str) -> Result<(), String> {
    let format = schema.text("format");
    if !has_format(text, format) {
        let name = if format == "byte" { "base64" } else { format };
        return Err(format!("is not valid {name}"));
    }

    check_size(schema, Measure::CHARACTERS, text.chars().count())
}

fn has_format(text: &str, format: &str) -> bool {
    match format {
        "byte" => is_base64(text),
        "date" => text.parse::<Date>().is_ok(),
        "date-time" => text.parse::<Timestamp>().is_ok() && text.contains(['T', 't']),
        "duration" => could_be_duration(text),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => is_cidr(text),
        "uuid" => is_uuid(text),
        _ => true,
    }
}

fn is_base64(text: &str) -> bool {
    let unwrapped = text.replace(['\r', '\n'], "");
    BASE64_STANDARD.decode(unwrapped).is_ok()
}

fn could_be_duration(text: &str) -> bool {
    let has_number = text.contains(|character: char| character.is_ascii_digit());
    let has_unit = text.contains(char::is_alphabetic);
    text == "0" || (has_number && has_unit)
}

fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text.split_once('/') else {
        return false;
    };
    address.parse::<IpAddr>().is_ok() && bits.parse::<u8>().is_ok()
}

fn is_uuid(text: &str) -> bool {
    let digits = text.replace('-', "");
    digits.len() == UUID_DIGITS && digits.chars().all(|digit| digit.is_ascii_hexdigit())
}

pub fn check_number(schema: Schema<'_>, number: &Number) -> Result<(), String> {
    let Some(number) = number.as_f64() else {
        return Ok(());
    };

    check_bounds(schema, number)?;

    if let Some(step) = schema.get("multipleOf").as_f64() {
        let steps = number / step;
        if (steps - steps.round()).abs() > MULTIPLE_TOLERANCE {
            return Err(format!("must be a multiple of {step}"));
        }
    }

    let int32 = f64::from(i32::MIN)..=f64::from(i32::MAX);
    if schema.text("format") == "int32" && !int32.contains(&number) {
        return Err("does not fit in 32 bits".into());
    }
    Ok(())
}

fn check_bounds(schema: Schema<'_>, number: f64) -> Result<(), String> {
    if let Some(least) = schema.get("minimum").as_f64() {
        if schema.is_true("exclusiveMinimum") && number <= least {
            return Err(format!("must be above {least}"));
        }
        if number < least {
            return Err(format!("must be at least {least}"));
        }
    }

    if let Some(most) = schema.get("maximum").as_f64() {
        if schema.is_true("exclusiveMaximum") && number >= most {
            return Err(format!("must be below {most}"));
        }
        if number > most {
            return Err(format!("must be at most {most}"));
        }
    }
    Ok(())
}
