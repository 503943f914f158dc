//! Parsers for the values of options. Each error says what was expected.

use std::{ops::RangeInclusive, time::Duration};

use clap::{
    Command, ValueEnum,
    builder::{BoolishValueParser, TypedValueParser},
};

use super::{ReportFile, deployer::ServerSide};
use crate::{report::Format, sandbox::minor_of};

/// Longer than any run, and short enough to add to the clock without overflow.
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
const LOWEST_RATE: f64 = 0.01;
const MAX_COMMENT_KEY_LENGTH: usize = 100;
const MAX_DNS_LABEL_LENGTH: usize = 63;

/// As in kubectl, a bare number is seconds, and 0 is no limit.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => humantime::parse_duration(text)?,
    };

    if duration.is_zero() {
        return Ok(NO_LIMIT);
    }
    Ok(duration.min(NO_LIMIT))
}

/// The words of any other switch, and Helm's `auto`.
pub fn server_side(text: &str) -> Result<ServerSide, String> {
    if text == "auto" {
        return Ok(ServerSide::Auto);
    }
    let switch = BoolishValueParser::new().parse_ref(&Command::default(), None, text.as_ref());
    switch
        .map(Into::into)
        .map_err(|_| "expected true, false or auto".into())
}

pub fn rate(text: &str) -> Result<f64, String> {
    match text.parse() {
        Ok(rate) if rate >= LOWEST_RATE => Ok(rate),
        _ => Err(format!("expected a number of at least {LOWEST_RATE}")),
    }
}

pub fn report_file(text: &str) -> Result<ReportFile, String> {
    if let Some((format, path)) = text.split_once('=')
        && let Ok(format) = Format::from_str(format, false)
        && !path.is_empty()
    {
        let path = path.into();
        return Ok(ReportFile { format, path });
    }

    let formats = choices::<Format>().join(", ");
    Err(format!(
        "expected FORMAT=FILE, where FORMAT is one of {formats}"
    ))
}

/// The key goes into an HTML comment, which it must not be able to close.
pub fn comment_key(text: &str) -> Result<String, String> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_./: ".contains(character);

    if (1..=MAX_COMMENT_KEY_LENGTH).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(text.into());
    }
    Err(format!(
        "expected up to {MAX_COMMENT_KEY_LENGTH} letters, digits, spaces and - _ . / :"
    ))
}

pub fn dns_label(text: &str) -> Result<String, String> {
    let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-');

    if (1..=MAX_DNS_LABEL_LENGTH).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(text.into());
    }
    Err(format!(
        "expected up to {MAX_DNS_LABEL_LENGTH} lowercase letters, digits and -"
    ))
}

pub fn kube_version(text: &str) -> Result<String, &'static str> {
    match minor_of(text) {
        Some(_) => Ok(text.into()),
        None => Err("expected a version such as 1.34"),
    }
}

pub fn port_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-')?;
    let first: u16 = first.parse().ok()?;
    let last: u16 = last.parse().ok()?;

    if first == 0 || last < first {
        return None;
    }
    Some(first.into()..=last.into())
}

/// The values of an enum, as the user writes them.
pub fn choices<T: ValueEnum>() -> Vec<String> {
    T::value_variants()
        .iter()
        .filter_map(T::to_possible_value)
        .map(|value| value.get_name().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("90", Duration::from_secs(90))]
    #[case("1m 30s", Duration::from_secs(90))]
    #[case("0", NO_LIMIT)]
    #[case("1000y", NO_LIMIT)]
    fn a_duration_is_read_as_kubectl_reads_it(#[case] text: &str, #[case] expected: Duration) {
        assert_eq!(duration(text).unwrap(), expected);
    }

    #[rstest]
    #[case("30000-32767", Some(30000..=32767))]
    #[case("0-10", None)]
    #[case("10-9", None)]
    #[case("1-65536", None)]
    fn a_range_holds_only_real_ports(
        #[case] text: &str,
        #[case] expected: Option<RangeInclusive<u64>>,
    ) {
        assert_eq!(port_range(text), expected);
    }

    #[test]
    fn a_comment_key_cannot_close_the_marker() {
        assert!(comment_key("a --> b").is_err());
    }
}
