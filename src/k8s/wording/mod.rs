//! The API server's English, read once into types. No other module looks into its messages.
//!
//! Structured fields are trusted first, and the wording only where it is all there is. A message
//! may quote a value of the change, so a match must never turn a refusal into a pass.

/// A regular expression that is compiled once. Its parts are joined.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            $crate::model::pattern(concat!($($part),+))
        });
        &*PATTERN
    }};
}

mod denial;
mod fields;
mod forbidden;
mod named_field;
mod outage;
mod status;
mod warning;

pub use self::{
    denial::{Cause, Denial, OwnedField},
    named_field::field_named_in,
    outage::{Lifespan, failing_webhook, failure_of_read, judges_the_object, lifespan},
    status::{Meaning, meaning_of, repeats, service_range},
    warning::ServerWarning,
};

/// What the first group of the pattern matches.
fn first_group(pattern: &regex::Regex, message: &str) -> Option<String> {
    Some(pattern.captures(message)?.get(1)?.as_str().into())
}

#[cfg(test)]
mod tests;
