//! What is secret, and text without it.
//!
//! A *distinctive* value is masked wherever it stands. A *common* one, such as `true` or
//! `postgres`, is masked only in what is said of its own Secret: anywhere else the mask would
//! garble the text and, by its place, give the value away.

mod dictionary;
mod learner;
mod parts;
mod placeholders;
mod recognize;
#[cfg(test)]
mod tests;
mod words;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

use self::{
    dictionary::Dictionary,
    learner::SecretLearner,
    parts::url_passwords,
    words::{made_up_runs, runs, stands_alone},
};
pub use self::{
    parts::{credentials_in, names_a_credential},
    placeholders::{Placeholders, Swapped, has_placeholder},
    recognize::{holds_a_secret, is_meant_as_secret, may_hold_secrets, names_a_kind},
    words::is_made_of_words,
};
use super::{FieldPath, Object, ObjectKey, pattern};

/// Stands for what is not shown.
pub const MASK: &str = "***";

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Every other key counts as secret, since a misspelt one such as `stringdata` holds secrets too.
const PUBLIC_KEYS: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata",
    "type",
    "immutable",
    "sops",
];

/// How Go prints bytes: `[104 117 110]` or `0x68, 0x75, 0x6e`.
static BYTES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[(?:[0-9]{1,3} ){2,}[0-9]{1,3}\]|(?:0x[0-9a-f]{1,2}, ){2,}0x[0-9a-f]{1,2}")
});

/// Secret values, in every form in which a text may repeat them. It has no `Debug`, on purpose.
#[derive(Default)]
pub struct Secrets {
    distinctive: Dictionary,
    common: Dictionary,
    /// The names of the Secrets that have each common value.
    owners: HashMap<String, HashSet<String>>,
}

/// Values that are on show anyway, as part of a name. A mask would only point them out.
pub type Shown = HashSet<String>;

impl Secrets {
    /// Takes any object, and learns only from what is meant as a Secret.
    pub fn learn(&mut self, object: &Value) {
        if !is_meant_as_secret(object) {
            return;
        }
        self.learn_fields(object);

        if let Some(text) = object.annotation(LAST_APPLIED)
            && let Ok(applied) = serde_json::from_str(text)
        {
            self.learn_fields(&applied);
        }
    }

    /// Learns a value that belongs to no Secret yet.
    pub fn learn_value(&mut self, value: &str) {
        self.of("").add_value(value);
    }

    /// Learns a value that a Secret will have under `key`.
    pub fn learn_entry(&mut self, key: &str, value: &str) {
        self.of("").add_named(key, value);
    }

    /// Learns each scalar in `value`, and each key that may be a value.
    pub fn learn_all(&mut self, value: &Value) {
        let mut learner = self.of("");
        learner.keys = value.entries("").map(|(key, _)| key.as_str()).collect();
        learner.add_all(value);
    }

    /// Learns what stands out in a text whose values cannot be told from the rest.
    pub fn learn_from_text(&mut self, text: &str) {
        self.of("").add_parts(text);
    }

    pub fn extend(&mut self, other: Self) {
        self.distinctive.extend(other.distinctive);
        self.common.extend(other.common);
        for (value, owners) in other.owners {
            self.owners.entry(value).or_default().extend(owners);
        }
    }

    /// The distinctive values in `text`.
    pub fn found_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let found = self.distinctive.find_in(text).into_iter();
        found.map(|range| &text[range]).collect()
    }

    /// Whether `text` has any of the values, be it a common one.
    pub fn occur_in(&self, text: &str) -> bool {
        !self.found_in(text).is_empty() || !self.common_in(text).is_empty()
    }

    /// For a text that is about no Secret.
    pub fn mask(&self, text: &str, shown: &Shown) -> String {
        masked(text, self.distinctive_in(text, shown))
    }

    /// For what a server or a webhook says of `secret`.
    pub fn mask_about(&self, secret: &ObjectKey, text: &str, shown: &Shown) -> String {
        let namespace = secret.namespace.as_deref().unwrap_or_default();
        let is_hidden = |value: &str| {
            let is_own = |owners: &HashSet<String>| owners.contains(&secret.name);
            let mut names = runs(&secret.name).chain(runs(namespace));
            self.owners.get(value).is_some_and(is_own) && !names.any(|name| name == value)
        };

        let mut hidden = self.common_in(text);
        hidden.retain(|range| is_hidden(&text[range.clone()]));
        hidden.extend(self.distinctive_in(text, shown));
        hidden.extend(BYTES.find_iter(text).map(|bytes| bytes.range()));
        masked(text, hidden)
    }

    /// For an error that arose where these values are handled, and may quote them in any form. All
    /// that looks made up goes too, known or not.
    pub fn mask_strictly(&self, text: &str) -> String {
        let mut hidden = self.common_in(text);
        hidden.extend(self.distinctive.find_in(text));
        hidden.extend(made_up_runs(text));
        hidden.extend(BYTES.find_iter(text).map(|bytes| bytes.range()));
        masked(text, hidden)
    }

    fn distinctive_in(&self, text: &str, shown: &Shown) -> Vec<Range<usize>> {
        let mut found = self.distinctive.find_in(text);
        found.retain(|range| !shown.contains(&text[range.clone()]));
        found
    }

    fn common_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.common.find_in(text);
        found.retain(|range| stands_alone(text, range));
        found
    }

    fn learn_fields(&mut self, secret: &Value) {
        let mut learner = self.of(secret.name());
        let entries = secret.entries("data").chain(secret.entries("stringData"));
        learner.keys = entries.map(|(key, _)| key.as_str()).collect();

        for (key, value) in secret.entries("") {
            if !PUBLIC_KEYS.contains(&key.as_str()) {
                learner.add_entry(key, value);
            }
        }
        // Indented too far.
        learner.add_all(secret.at("metadata.data"));
        learner.add_all(secret.at("metadata.stringData"));
    }

    fn of<'a>(&'a mut self, owner: &'a str) -> SecretLearner<'a> {
        SecretLearner {
            secrets: self,
            owner,
            keys: HashSet::new(),
        }
    }
}

/// For an error about `object`, which stays whole unless that is a Secret.
pub fn without_values_of(object: &Value, error: &str) -> String {
    if !is_meant_as_secret(object) {
        return error.into();
    }
    let mut secrets = Secrets::default();
    secrets.learn(object);
    secrets.mask_strictly(error)
}

/// Puts the mask in place of every value of a Secret, also of one within another object.
pub fn blank_secrets(object: &mut Value) {
    /// As `data` must have it.
    const MASK_IN_BASE64: &str = "Kioq";

    if is_meant_as_secret(object) {
        let mut paths = FieldPath::default().scalars_in(object);
        paths.retain(|(path, _)| {
            let is_in = |field| path.starts_with(&FieldPath::of(field));
            let is_misplaced = is_in("metadata.data") || is_in("metadata.stringData");
            is_misplaced
                || path.last_key() == Some(LAST_APPLIED)
                || !PUBLIC_KEYS.into_iter().any(is_in)
        });
        for path in Vec::from_iter(paths.into_iter().map(|(path, _)| path)) {
            let mask = if path.keys().next() == Some("data") {
                MASK_IN_BASE64
            } else {
                MASK
            };
            if let Some(value) = path.get_mut(object) {
                *value = mask.into();
            }
        }
        return;
    }

    let parts: Vec<_> = match object {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => return,
    };
    for part in parts {
        blank_secrets(part);
    }
}

/// `text` without the password of any URL in it.
pub fn without_url_passwords(text: &str) -> String {
    masked(text, url_passwords(text).collect())
}

/// Ranges that touch or overlap become one mask, which leaves no remnant between them.
fn masked(text: &str, mut hidden: Vec<Range<usize>>) -> String {
    hidden.sort_unstable_by_key(|range| range.start);

    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for range in hidden {
        if range.start > done || masked.is_empty() {
            masked += &text[done..range.start];
            masked += MASK;
        }
        done = done.max(range.end);
    }
    masked + &text[done..]
}
