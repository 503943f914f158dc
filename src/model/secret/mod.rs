//! What is secret, and text without it.
//!
//! A *distinctive* value is masked wherever it stands. A *common* one, such as `true` or
//! `postgres`, is masked only in what is said of its own Secret: anywhere else the mask would
//! garble the text and, by its place, give the value away.

mod dictionary;
mod parts;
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
    parts::{decode_base64, fragments, spellings, url_passwords, words_of_a_line},
    words::{
        DISTINCTIVE_BYTES, is_word, looks_generated, made_up_runs, pattern, runs, stands_alone,
    },
};
pub use self::{
    parts::{credentials_in, names_a_credential},
    recognize::{is_meant_as_secret, may_hold_secrets, names_a_kind},
    words::is_made_of_words,
};
use super::{Object, ObjectKey, SECRET_PLACEHOLDER};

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

    /// Learns each scalar in `value`, and each key that may be a value.
    pub fn learn_all(&mut self, value: &Value) {
        self.of("").add_all(value);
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

/// `text` without the password of any URL in it.
pub fn without_url_passwords(text: &str) -> String {
    masked(text, url_passwords(text).collect())
}

/// Adds the values of one Secret.
struct SecretLearner<'a> {
    secrets: &'a mut Secrets,
    owner: &'a str,
    /// Messages name these, so `password: password` cannot be masked without telling.
    keys: HashSet<&'a str>,
}

impl SecretLearner<'_> {
    fn add_all(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.add_value(text);
                if let Some(decoded) = decode_base64(text) {
                    self.add_value(&decoded);
                }
            }
            Value::Number(number) => self.add_value(&number.to_string()),
            Value::Array(items) => {
                for item in items {
                    self.add_all(item);
                }
            }
            Value::Object(map) => {
                for (key, value) in map {
                    self.add_entry(key, value);
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn add_entry(&mut self, key: &str, value: &Value) {
        if may_be_a_value(key, value) {
            self.keys.remove(key);
            self.add_value(key);
        }
        self.add_all(value);
    }

    fn add_value(&mut self, value: &str) {
        self.add_spellings(value);
        self.add_parts(value);
        self.add_words(value);

        for line in value.lines().map(str::trim) {
            if is_made_of_words(line) {
                self.add_common(line);
            } else {
                self.add(line);
            }
        }
        for fragment in fragments(value) {
            if !is_distinctive(fragment) || is_made_of_words(fragment) {
                self.add_common(fragment);
            } else {
                self.add(fragment);
            }
        }
    }

    /// A parser may quote one word of a value. These have no owner, so only a strict mask has them.
    fn add_words(&mut self, value: &str) {
        for word in words_of_a_line(value) {
            if !self.keys.contains(word) {
                self.secrets.common.insert(word);
            }
        }
    }

    fn add_parts(&mut self, text: &str) {
        for credential in credentials_in(text) {
            self.add_spellings(&credential);
        }
        for run in made_up_runs(text) {
            self.add(&text[run]);
        }
    }

    fn add_spellings(&mut self, value: &str) {
        for spelling in spellings(value) {
            self.add(&spelling);
        }
    }

    fn add(&mut self, text: &str) {
        if !is_distinctive(text) {
            self.add_common(text);
        } else if text != SECRET_PLACEHOLDER {
            self.secrets.distinctive.insert(text);
        }
    }

    fn add_common(&mut self, text: &str) {
        if !text.contains(char::is_alphanumeric) || self.keys.contains(text) {
            return;
        }
        self.secrets.common.insert(text);
        let owners = self.secrets.owners.entry(text.into()).or_default();
        owners.insert(self.owner.into());
    }
}

fn is_distinctive(text: &str) -> bool {
    text.len() >= DISTINCTIVE_BYTES && !is_word(text)
}

/// A missing space, a stray comma or a line break turns a value into a key. Such a key is one that
/// no Secret may have, or looks like a password, or is odd and has only base64's padding after it.
fn may_be_a_value(key: &str, value: &Value) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    let is_empty = match value {
        Value::String(text) => matches!(text.as_str(), "" | "=" | "PQ=="),
        other => other.is_null(),
    };
    !key.chars().all(is_allowed) || looks_generated(key) || (is_empty && !is_made_of_words(key))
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
