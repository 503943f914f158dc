//! Takes a value apart into all that a text may repeat of it, each distinctive or common.

use std::{collections::HashSet, iter};

use serde_json::Value;

use super::{
    Secrets,
    parts::{
        credentials_in, decode_base64, fragments, names_a_credential, spellings, words_of_a_line,
    },
    words::{
        DISTINCTIVE_BYTES, is_made_of_words, is_short_name, is_word, looks_generated, looks_random,
        made_up_runs,
    },
};
use crate::model::SECRET_PLACEHOLDER;

/// Adds the values of one Secret.
pub struct SecretLearner<'a> {
    pub secrets: &'a mut Secrets,
    pub owner: &'a str,
    /// Messages name these, so `password: password` cannot be masked without telling.
    pub keys: HashSet<&'a str>,
}

impl SecretLearner<'_> {
    pub fn add_all(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                for text in plain_and_decoded(text) {
                    self.add_value(&text);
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

    pub fn add_entry(&mut self, key: &str, value: &Value) {
        if self.may_be_a_value(key, value) {
            self.keys.remove(key);
            self.add_value(key);
        }

        if let Value::String(text) = value {
            for text in plain_and_decoded(text) {
                self.add_named(key, &text);
            }
        } else {
            self.add_all(value);
        }
    }

    /// A Secret holds settings too, such as `POLICY: IfNotPresent`, which any message may name.
    pub fn add_named(&mut self, key: &str, value: &str) {
        let name = value.trim();
        if names_a_credential(key) || !is_short_name(name) {
            self.add_value(value);
            return;
        }

        self.add_common(name);
        self.add_words(name);
        for spelling in spellings(value) {
            if spelling != name {
                self.add(&spelling);
            }
        }
    }

    pub fn add_value(&mut self, value: &str) {
        self.add_spellings(value);
        self.add_parts(value);
        self.add_words(value);

        for piece in value.lines().map(str::trim).chain(fragments(value)) {
            self.add_piece(piece);
        }
    }

    /// Most pieces of a file are no secret, and any message may have them.
    fn add_piece(&mut self, piece: &str) {
        if looks_random(piece) {
            self.add(piece);
        } else {
            self.add_common(piece);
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

    pub fn add_parts(&mut self, text: &str) {
        for credential in credentials_in(text) {
            self.add_spellings(&credential);
        }
        for run in made_up_runs(text) {
            self.add_piece(&text[run]);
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
        } else if !is_placeholder(text) {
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

    /// A missing space, a stray comma or a line break turns a value into a key. Such a key is one
    /// that no Secret may have, or is odd and has only base64's padding after it, or looks like a
    /// password and stands where a value should.
    fn may_be_a_value(&self, key: &str, value: &Value) -> bool {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
        let is_empty = match value {
            Value::String(text) => matches!(text.as_str(), "" | "=" | "PQ=="),
            other => other.is_null(),
        };
        !key.chars().all(is_allowed)
            || (is_empty && !is_made_of_words(key))
            || (looks_generated(key) && !self.keys.contains(key))
    }
}

fn is_placeholder(text: &str) -> bool {
    let number = text.strip_prefix(SECRET_PLACEHOLDER);
    number.is_some_and(|number| number.bytes().all(|digit| digit.is_ascii_digit()))
}

fn is_distinctive(text: &str) -> bool {
    text.len() >= DISTINCTIVE_BYTES && !is_word(text)
}

/// A value may be under `data` or `stringData` by mistake, so both readings count.
fn plain_and_decoded(text: &str) -> impl Iterator<Item = String> {
    iter::once(text.into()).chain(decode_base64(text))
}
