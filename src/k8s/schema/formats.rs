//! The keywords that constrain a single string or number. Details never repeat the value: it may be a Secret's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::{Timestamp, civil::Date};
use regex::Regex;

use super::{Problem, Schema};

pub fn string(schema: Schema<'_>, text: &str) -> Option<String> {
    let format = schema.text("format");
    let well_formed = match format {
        "byte" => BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .is_ok(),
        "date-time" => text.parse::<Timestamp>().is_ok() && text.contains(['T', 't']),
        "duration" => {
            text == "0"
                || (text.contains(|c: char| c.is_ascii_digit())
                    && text.contains(char::is_alphabetic))
        }
        "date" => text.parse::<Date>().is_ok(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text
            .split_once('/')
            .is_some_and(|(ip, bits)| ip.parse::<IpAddr>().is_ok() && bits.parse::<u8>().is_ok()),
        "uuid" => {
            text.chars()
                .filter(|c| *c != '-')
                .map(|c| if c.is_ascii_hexdigit() { 1 } else { 99 })
                .sum::<usize>()
                == 32
        }
        _ => true,
    };
    if !well_formed {
        return Some(format!(
            "is not valid {}",
            if format == "byte" { "base64" } else { format }
        ));
    }
    size(schema, "Length", text.chars().count(), "characters")
}

/// Go's classes such as `\w` are ASCII only, and a `-` after one is just a dash.
pub fn pattern(schema: Schema<'_>, text: &str) -> Option<(Problem, String)> {
    let pattern = Some(schema.text("pattern")).filter(|pattern| !pattern.is_empty())?;
    let classes = [
        (r"\w", "[[:word:]]"),
        (r"\d", "[[:digit:]]"),
        (r"\s", "[[:space:]]"),
    ];
    let translate = |part: &str| {
        classes
            .iter()
            .fold(part.to_owned(), |part, (class, ascii)| {
                part.replace(&format!("{class}-"), &format!(r"{ascii}\-"))
                    .replace(class, ascii)
            })
    };
    match Regex::new(
        &pattern
            .split(r"\\")
            .map(translate)
            .collect::<Vec<_>>()
            .join(r"\\"),
    ) {
        Ok(regex) => {
            (!regex.is_match(text)).then(|| (Problem::Invalid, format!("must match `{pattern}`")))
        }
        Err(_) => Some((
            Problem::NotEvaluated,
            format!("the pattern `{pattern}` was not checked"),
        )),
    }
}

pub fn number(schema: Schema<'_>, number: f64) -> Option<String> {
    let bound = |keyword: &str| schema.get(keyword).as_f64();
    let exclusive = |keyword: &str| schema.get(keyword) == true;
    match (bound("minimum"), bound("maximum"), bound("multipleOf")) {
        (Some(least), ..) if exclusive("exclusiveMinimum") && number <= least => {
            Some(format!("must be above {least}"))
        }
        (Some(least), ..) if number < least => Some(format!("must be at least {least}")),
        (_, Some(most), _) if exclusive("exclusiveMaximum") && number >= most => {
            Some(format!("must be below {most}"))
        }
        (_, Some(most), _) if number > most => Some(format!("must be at most {most}")),
        (.., Some(step)) if (number / step - (number / step).round()).abs() > 1e-9 => {
            Some(format!("must be a multiple of {step}"))
        }
        _ if schema.text("format") == "int32"
            && !(f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number) =>
        {
            Some("does not fit in 32 bits".into())
        }
        _ => None,
    }
}

/// `minLength` and `maxLength`, and likewise for `Items` and `Properties`.
pub fn size(schema: Schema<'_>, keyword: &str, size: usize, unit: &str) -> Option<String> {
    let bound = |side: &str| schema.get(&format!("{side}{keyword}")).as_u64();
    match (bound("min"), bound("max")) {
        (Some(least), _) if (size as u64) < least => {
            Some(format!("must have at least {least} {unit}"))
        }
        (_, Some(most)) if size as u64 > most => Some(format!("must have at most {most} {unit}")),
        _ => None,
    }
}
