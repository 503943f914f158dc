//! Tells what is meant as a Secret, even with a slip in it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::{Object, pattern};

const MOST_TYPOS: usize = 2;

static KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i-u)kind\\?["']?[ \t]*:[ \t]*\\?["']?([a-z]+)"#));

/// At the start of a line in YAML, or of an entry in JSON.
static OWN_KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?im-u)(?:^|[{,]\s*)["']?kind["']?\s*:"#));

static ONLY_IN_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)stringData|secretGenerator|SecretList|\bOpaque\b|dockerconfigjson|tls\.key"#)
});

/// Whether the object is a Secret, or would be with its kind or version spelt right.
pub fn is_meant_as_secret(object: &Value) -> bool {
    let has_key = |wanted: &str| {
        let mut keys = object.entries("");
        keys.any(|(key, _)| key.eq_ignore_ascii_case(wanted))
    };

    if object.is("", "Secret") || has_key("stringData") {
        return true;
    }
    has_key("data") && (resembles_secret(object.kind()) || object.text("type") == "Opaque")
}

/// The same for the object or any within it. A reference to a Secret has no values.
pub fn holds_a_secret(object: &Value) -> bool {
    let has_values = object.get("metadata").is_some()
        || object.get("data").is_some()
        || object.get("stringData").is_some();
    if has_values && is_meant_as_secret(object) {
        return true;
    }
    match object {
        Value::Object(map) => map.values().any(holds_a_secret),
        Value::Array(items) => items.iter().any(holds_a_secret),
        _ => false,
    }
}

/// This goes by the text, which may be broken, a template, a patch, or a List with a Secret in it.
pub fn may_hold_secrets(text: &str) -> bool {
    ONLY_IN_SECRETS.is_match(text) || kinds_in(text).any(resembles_secret)
}

/// Whether the text says what kind of object it is.
pub fn names_a_kind(text: &str) -> bool {
    OWN_KIND.is_match(text)
}

fn kinds_in(text: &str) -> impl Iterator<Item = &str> {
    let kinds = KIND.captures_iter(text);
    kinds.filter_map(|found| Some(found.get(1)?.as_str()))
}

fn resembles_secret(kind: &str) -> bool {
    const SECRET: &str = "secret";
    kind.len().abs_diff(SECRET.len()) <= MOST_TYPOS
        && strsim::osa_distance(&kind.to_lowercase(), SECRET) <= MOST_TYPOS
        && !kind.eq_ignore_ascii_case("server")
}
