//! The regular expressions that kubevet itself brings.

use regex::Regex;

/// It panics if `text` is invalid, so that must not come from the change.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
