//! Keeps Secret values out of every report, even where a server or a renderer repeats them.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::model::{Finding, Object, Report};

/// Shorter values, such as `1` or `true`, are masked only as whole words and only where their own Secret is the
/// subject. Anywhere else the mask would garble the text and, by its place, give the value away.
const DISTINCTIVE: usize = 6;

#[derive(Default)]
pub struct Redactor {
    everywhere: BTreeSet<String>,
    by_secret: HashMap<String, BTreeSet<String>>,
}

impl Redactor {
    pub fn learn(&mut self, object: &Value) {
        if !object.is("", "Secret") {
            return;
        }
        let mut values = Vec::new();
        // Misspelt keys such as `stringdata` hold secrets too.
        for (_, value) in object.entries("").filter(|(key, _)| {
            ![
                "apiVersion",
                "kind",
                "metadata",
                "type",
                "immutable",
                "sops",
            ]
            .contains(&key.as_str())
        }) {
            leaves(value, &mut values);
        }
        let decoded = values.iter().filter_map(|value| {
            String::from_utf8(
                BASE64_STANDARD
                    .decode(value.replace(['\r', '\n'], ""))
                    .ok()?,
            )
            .ok()
        });
        for value in decoded.collect::<Vec<_>>().iter().chain(&values) {
            self.learn_value(object.name(), value);
        }
    }

    pub fn learn_value(&mut self, secret: &str, value: &str) {
        let quoted = Value::from(value).to_string();
        let forms = [
            value,
            &BASE64_STANDARD.encode(value),
            &quoted[1..quoted.len() - 1],
        ]
        .map(str::to_owned);
        // A request that is quoted inside a message is escaped once more at each level, but these parts never change.
        let parts = value
            .split(|c: char| !c.is_ascii_graphic() || "\"\\<>&".contains(c))
            .filter(|part| part.len() > 3);
        self.by_secret
            .entry(secret.into())
            .or_default()
            .extend(parts.map(Into::into));
        for form in forms
            .into_iter()
            .chain(value.lines().map(|line| line.trim().to_owned()))
            .filter(|form| !form.is_empty())
        {
            match form.len() >= DISTINCTIVE {
                true => self.everywhere.insert(form),
                false => self
                    .by_secret
                    .entry(secret.into())
                    .or_default()
                    .insert(form),
            };
        }
    }

    pub fn apply(&self, report: &mut Report) {
        report
            .findings
            .iter_mut()
            .for_each(|finding| self.mask_finding(finding, None));
        for result in &mut report.results {
            let secret = result
                .key
                .is("", "Secret")
                .then_some(result.key.name.as_str());
            result
                .findings
                .iter_mut()
                .for_each(|finding| self.mask_finding(finding, secret));
            for value in result
                .diff
                .iter_mut()
                .flatten()
                .flat_map(|change| [&mut change.before, &mut change.after])
                .flatten()
            {
                self.mask_value(value);
            }
        }
    }

    fn mask_finding(&self, finding: &mut Finding, secret: Option<&str>) {
        finding.message = self.mask(&finding.message, secret);
        finding.hint = finding.hint.as_ref().map(|hint| self.mask(hint, None));
        if let Some(place) = &mut finding.place {
            place
                .excerpt
                .take_if(|excerpt| self.mask(&excerpt.text, None) != excerpt.text);
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text, None),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.mask_value(item)),
            _ => {}
        }
    }

    pub fn mask(&self, text: &str, secret: Option<&str>) -> String {
        // Marking first and replacing after leaves no remnant where two values overlap.
        let mut hidden = vec![false; text.len()];
        let short = secret
            .and_then(|name| self.by_secret.get(name))
            .into_iter()
            .flatten();
        for value in self.everywhere.iter().chain(short) {
            for (start, _) in text.match_indices(value.as_str()) {
                let end = start + value.len();
                let in_a_word = text[..start].ends_with(char::is_alphanumeric)
                    || text[end..].starts_with(char::is_alphanumeric);
                if value.len() >= DISTINCTIVE || !in_a_word {
                    hidden[start..end].fill(true);
                }
            }
        }
        let shown = text
            .char_indices()
            .filter(|(at, _)| !hidden[*at] || *at == 0 || !hidden[at - 1]);
        shown
            .map(|(at, character)| {
                if hidden[at] {
                    "***"
                } else {
                    &text[at..at + character.len_utf8()]
                }
            })
            .collect()
    }
}

fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(map) => map.values().for_each(|item| leaves(item, found)),
        Value::Bool(_) | Value::Null => {}
    }
}
