//! Keeps Secret values out of every report, even where a server or a renderer repeats them.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::model::{Finding, Object, ObjectResult, Report};

const MASK: &str = "***";

/// Shorter values, such as `1` or `true`, are masked only as whole words, and only where their own
/// Secret is the subject. Anywhere else the mask would garble the text and, by its place, give the
/// value away.
const DISTINCTIVE_BYTES: usize = 6;
const SHORTEST_FRAGMENT_BYTES: usize = 4;

/// Every other key counts as secret, since a misspelt one such as `stringdata` holds secrets too.
const PUBLIC_KEYS: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata",
    "type",
    "immutable",
    "sops",
];

/// Learns the values of Secrets during a run, and masks them in its report.
#[derive(Default)]
pub struct Redactor {
    masked_everywhere: BTreeSet<String>,
    /// By a Secret's name, what is masked only in that Secret's own findings.
    masked_by_secret: HashMap<String, BTreeSet<String>>,
}

impl Redactor {
    /// Takes any object, and learns only from a Secret.
    pub fn learn(&mut self, object: &Value) {
        if !object.is("", "Secret") {
            return;
        }

        let mut values = Vec::new();
        for (key, value) in object.entries("") {
            if !PUBLIC_KEYS.contains(&key.as_str()) {
                collect_scalars(value, &mut values);
            }
        }

        for value in values {
            if let Some(decoded) = decode_base64(&value) {
                self.learn_value(object.name(), &decoded);
            }
            self.learn_value(object.name(), &value);
        }
    }

    fn learn_value(&mut self, secret: &str, value: &str) {
        let of_this_secret = self.masked_by_secret.entry(secret.into()).or_default();
        of_this_secret.extend(unescapable_fragments(value).map(String::from));

        for spelling in spellings(value) {
            if spelling.len() >= DISTINCTIVE_BYTES {
                self.masked_everywhere.insert(spelling);
            } else if !spelling.is_empty() {
                of_this_secret.insert(spelling);
            }
        }
    }

    pub fn apply(&self, report: &mut Report) {
        for finding in &mut report.findings {
            self.mask_finding(finding, None);
        }
        for result in &mut report.results {
            self.mask_result(result);
        }
    }

    fn mask_result(&self, result: &mut ObjectResult) {
        let secret = if result.key.is("", "Secret") {
            Some(result.key.name.as_str())
        } else {
            None
        };
        for finding in &mut result.findings {
            self.mask_finding(finding, secret);
        }

        for change in result.diff.iter_mut().flatten() {
            for value in change.before.iter_mut().chain(&mut change.after) {
                self.mask_value(value);
            }
        }
    }

    fn mask_finding(&self, finding: &mut Finding, secret: Option<&str>) {
        finding.message = self.mask(&finding.message, secret);
        if let Some(hint) = &mut finding.hint {
            *hint = self.mask(hint, None);
        }

        // A masked source line would no longer fit its underline, so it is left out.
        if let Some(place) = &mut finding.place
            && let Some(excerpt) = &place.excerpt
            && self.mask(&excerpt.text, None) != excerpt.text
        {
            place.excerpt = None;
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text, None),
            Value::Array(items) => {
                for item in items {
                    self.mask_value(item);
                }
            }
            Value::Object(map) => {
                for item in map.values_mut() {
                    self.mask_value(item);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// `secret` names the Secret that the text is about, if it is about one.
    pub fn mask(&self, text: &str, secret: Option<&str>) -> String {
        // Marking first and replacing after leaves no remnant where two values overlap.
        let mut hidden = vec![false; text.len()];
        for value in &self.masked_everywhere {
            mark_occurrences(value, text, &mut hidden);
        }
        if let Some(values) = secret.and_then(|name| self.masked_by_secret.get(name)) {
            for value in values {
                mark_occurrences(value, text, &mut hidden);
            }
        }

        let mut masked = String::with_capacity(text.len());
        let mut follows_hidden = false;
        for (offset, character) in text.char_indices() {
            if !hidden[offset] {
                masked.push(character);
            } else if !follows_hidden {
                masked += MASK;
            }
            follows_hidden = hidden[offset];
        }
        masked
    }
}

/// `hidden` has a flag for each byte of `text`.
fn mark_occurrences(value: &str, text: &str, hidden: &mut [bool]) {
    for (start, _) in text.match_indices(value) {
        let end = start + value.len();
        let is_inside_a_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);

        if value.len() >= DISTINCTIVE_BYTES || !is_inside_a_word {
            hidden[start..end].fill(true);
        }
    }
}

/// The ways in which a message may repeat a value.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let escaped = &quoted[1..quoted.len() - 1];

    let mut spellings = vec![value.into(), BASE64_STANDARD.encode(value), escaped.into()];
    spellings.extend(value.lines().map(|line| line.trim().into()));
    spellings
}

/// A request that is quoted inside a message is escaped once more at each level, but these parts
/// of a value never change.
fn unescapable_fragments(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(may_be_escaped)
        .filter(|fragment| fragment.len() >= SHORTEST_FRAGMENT_BYTES)
}

fn may_be_escaped(character: char) -> bool {
    !character.is_ascii_graphic() || matches!(character, '"' | '\\' | '<' | '>' | '&')
}

fn decode_base64(value: &str) -> Option<String> {
    let unwrapped = value.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD.decode(unwrapped).ok()?;
    String::from_utf8(bytes).ok()
}

fn collect_scalars(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Array(items) => {
            for item in items {
                collect_scalars(item, found);
            }
        }
        Value::Object(map) => {
            for item in map.values() {
                collect_scalars(item, found);
            }
        }
        Value::Bool(_) | Value::Null => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redactor() -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "s"},
            "stringData": {"a": "abcdefg", "b": "efghijk", "c": "at"},
        }));
        redactor
    }

    #[test]
    fn overlapping_values_leave_no_remnant_and_short_ones_garble_nothing() {
        let masked = redactor().mask("abcdefghijk at data", Some("s"));
        assert_eq!(masked, "*** *** data");
    }

    #[test]
    fn away_from_its_secret_only_a_distinctive_value_is_masked_even_in_base64() {
        let masked = redactor().mask("look at YWJjZGVmZw==", None);
        assert_eq!(masked, "look at ***");
    }
}
