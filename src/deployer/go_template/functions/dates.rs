//! Times and durations. A time is a number of seconds, or the text that Go prints for it. Argo CD's
//! own zone is UTC.

use jiff::{SignedDuration, Timestamp, ZonedDateTime, fmt::strtime, tz::TimeZone};
use serde_json::Value;

use super::{Arguments, CallFailure, Function, Outcome, function, ok, refused};

const PRINTED: &str = "%Y-%m-%d %H:%M:%S %z UTC";
const HTML_DATE: &str = "2006-01-02";
/// What Sprig makes of a text that is no time.
const ZERO_TIME: &str = "0001-01-01 00:00:00 +0000 UTC";

/// The parts of Go's layouts, the longer of two that start alike first.
const LAYOUT: [(&str, &str); 24] = [
    ("2006", "%Y"),
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    (".000", "%.3f"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("%", "%%"),
];
const OFFSET_OR_Z: &str = "Z07:00";

/// Each with its length in seconds.
const ROUNDED_UNITS: [(&str, i64); 6] = [
    ("y", 365 * 86_400),
    ("mo", 30 * 86_400),
    ("d", 86_400),
    ("h", 3600),
    ("m", 60),
    ("s", 1),
];

pub const FUNCTIONS: &[Function] = &[
    function("date", "sa", |given| {
        format(given.text(0), given.value(1), "UTC")
    }),
    function("dateInZone date_in_zone", "sas", |given| {
        format(given.text(0), given.value(1), given.text(2))
    }),
    function("htmlDate", "a", |given| {
        format(HTML_DATE, given.value(0), "UTC")
    }),
    function("htmlDateInZone", "as", |given| {
        format(HTML_DATE, given.value(0), given.text(1))
    }),
    function("toDate", "ss", |given| parse(given).or(ok(ZERO_TIME))),
    function("mustToDate", "ss", parse),
    function("dateModify date_modify", "ss", |given| {
        shifted(given).or(ok(given.text(1)))
    }),
    function("mustDateModify must_date_modify", "ss", shifted),
    function("unixEpoch", "s", |given| {
        ok(time(given.value(0))?.as_second().to_string())
    }),
    function("duration", "a", duration),
    function("durationRound", "s", rounded_duration),
];

/// Sprig takes any other value for the present.
fn time(value: &Value) -> Result<Timestamp, CallFailure> {
    let time = match (value.as_i64(), value.as_str()) {
        (Some(seconds), _) => Timestamp::from_second(seconds).ok(),
        (_, Some(text)) => Timestamp::strptime(PRINTED, text).ok(),
        (None, None) => None,
    };
    time.ok_or(CallFailure::NotEvaluated)
}

fn print(time: Timestamp) -> Outcome {
    ok(time.strftime(PRINTED).to_string())
}

/// `offset` takes the place of Go's offset that is `Z` in UTC.
fn strftime_of(layout: &str, offset: &str) -> String {
    let mut parts = LAYOUT.to_vec();
    parts.push((OFFSET_OR_Z, offset));

    let mut converted = String::new();
    let mut rest = layout;
    while !rest.is_empty() {
        let first = &rest[..rest.ceil_char_boundary(1)];
        let part = parts.iter().find(|(go, _)| rest.starts_with(go));
        let (go, strftime) = part.copied().unwrap_or((first, first));
        converted += strftime;
        rest = &rest[go.len()..];
    }
    converted
}

fn format(layout: &str, value: &Value, zone: &str) -> Outcome {
    let time: ZonedDateTime =
        time(value)?.to_zoned_datetime(TimeZone::get(zone).unwrap_or(TimeZone::UTC));
    let offset = if time.offset().is_zero() { "Z" } else { "%:z" };
    ok(strtime::format(strftime_of(layout, offset), &time).or(Err(CallFailure::NotEvaluated))?)
}

/// `toDate LAYOUT TEXT`
fn parse(given: &Arguments) -> Outcome {
    let text = given.text(1);
    let offset = if text.ends_with('Z') { "Z" } else { "%:z" };

    let time = strtime::parse(strftime_of(given.text(0), offset), text).and_then(|parts| {
        let offset = parts.offset().unwrap_or(jiff::tz::Offset::UTC);
        offset.to_timestamp(parts.to_datetime()?)
    });
    match time {
        Ok(time) => print(time),
        Err(_) => refused("the text does not fit the layout"),
    }
}

/// `dateModify DURATION TIME`
fn shifted(given: &Arguments) -> Outcome {
    let time = time(given.value(1))?;
    let by = given.text(0).parse::<SignedDuration>();
    match by.and_then(|by| time.checked_add(by)) {
        Ok(time) => print(time),
        Err(_) => refused("invalid duration"),
    }
}

/// Of a number of seconds that is written as text.
fn duration(given: &Arguments) -> Outcome {
    let total: i64 = given.text(0).parse().unwrap_or(0);
    let sign = if total < 0 { "-" } else { "" };
    let total = total.unsigned_abs();

    ok(match (total / 3600, total / 60 % 60, total % 60) {
        (0, 0, seconds) => format!("{sign}{seconds}s"),
        (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
    })
}

fn rounded_duration(given: &Arguments) -> Outcome {
    if time(given.value(0)).is_ok() {
        return Err(CallFailure::NotEvaluated);
    }
    let duration: SignedDuration = given.text(0).parse().unwrap_or_default();
    let seconds = duration.as_secs().saturating_abs();
    match ROUNDED_UNITS.iter().find(|(_, length)| seconds > *length) {
        Some((unit, length)) => ok(format!("{}{unit}", seconds / length)),
        None => ok("0s"),
    }
}
