//! The values and patches that shape a unit's objects. A mistake in one of those shows in the
//! object, and is traced back here by what it says and by the keys that lead to it.

mod settings;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use self::settings::{Setting, settings_of};
use crate::{
    model::{
        FieldPath, Finding, Origin, Related, Relation, Rule, SourceFile, plain,
        secret::{is_meant_as_secret, names_a_credential},
    },
    yaml,
};

/// A field with more values, such as a whole template, does not tell which one is at fault.
const MOST_VALUES_OF_A_FIELD: usize = 8;
/// A shorter value is too likely to stand in two places by chance.
const SHORTEST_TELLING_VALUE: usize = 4;

/// The documents that set values of one unit. They are parsed only once there is a finding.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    documents: Arc<OverrideDocuments>,
    at_the_base: Option<Arc<OverrideDocuments>>,
    settings: OnceLock<Vec<Setting>>,
}

/// Highest precedence first.
#[derive(Debug, Default)]
struct OverrideDocuments {
    declaration: Option<Origin>,
    files: Vec<Arc<SourceFile>>,
}

/// One value of the object that has the finding.
struct Symptom {
    path: FieldPath,
    text: String,
    /// It is in the finding's field.
    is_inside: bool,
    /// The finding's message has it.
    is_quoted: bool,
}

/// How well a setting explains a finding. The fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    ground: Suspicion,
    has_the_last_key: bool,
    is_quoted: bool,
    is_the_whole_value: bool,
    keys_in_common: usize,
    precedence: Reverse<usize>,
}

/// Why a setting is suspected, from the weakest reason to the strongest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    /// Nothing says which field is refused, and the change sets this one.
    Changed,
    AtFault,
    ChangedAndAtFault,
}

impl Overrides {
    pub fn new(declaration: Option<Origin>, files: Vec<Arc<SourceFile>>) -> Self {
        Self {
            documents: Arc::new(OverrideDocuments { declaration, files }),
            ..Self::default()
        }
    }

    pub fn compare_with(&mut self, base: &Self) {
        self.at_the_base = Some(base.documents.clone());
    }

    /// Moves a finding from its `template` to the setting that explains it, if one does.
    pub fn take_the_blame(&self, finding: &mut Finding, object: &Value, template: &Origin) {
        if finding.field.is_none() && !finding.rule.is_a_denial() {
            return;
        }
        let Some((setting, symptom)) = self.likeliest(finding, object) else {
            return;
        };
        if is_spelt_out(template, &symptom) {
            return;
        }

        // A misspelt key is to be corrected itself, whatever stands below it.
        let mut path = setting.path.clone();
        if let (Rule::UnknownField, Some(key)) = (
            finding.rule,
            finding.field.as_ref().and_then(FieldPath::last_key),
        ) {
            while path.last_key() != Some(key) && path.keys().any(|own| own == key) {
                path = path.parent();
            }
        }

        let mut place = yaml::locate(&setting.document, Some(&path));
        if is_meant_as_secret(object) || path.keys().any(names_a_credential) {
            place.excerpt = None;
        }
        if let Some(place) = finding.place.replace(place) {
            let relation = Relation::Template;
            finding.related.insert(0, Related { relation, place });
        }
    }

    fn likeliest(&self, finding: &Finding, object: &Value) -> Option<(&Setting, Symptom)> {
        let settings = self.settings.get_or_init(|| self.read_settings());
        if settings.is_empty() {
            return None;
        }
        let mut symptoms = symptoms_of(finding, object);
        let inside = symptoms.iter().filter(|symptom| symptom.is_inside).count();

        let mut best = None;
        for (position, setting) in settings.iter().enumerate() {
            if !setting.may_be_for(object)
                || (inside > MOST_VALUES_OF_A_FIELD && !setting.is_changed)
            {
                continue;
            }
            // Those inside come first, and the others count only for what has changed.
            let count = if setting.is_changed {
                symptoms.len()
            } else {
                inside
            };
            for (index, symptom) in symptoms[..count].iter().enumerate() {
                let likelihood = likelihood(finding, setting, symptom, position);
                best = best.max(likelihood.map(|likelihood| (likelihood, index)));
            }
        }

        let (likelihood, index) = best?;
        Some((
            &settings[likelihood.precedence.0],
            symptoms.swap_remove(index),
        ))
    }

    fn read_settings(&self) -> Vec<Setting> {
        let mut settings = settings_of(&self.documents);
        if let Some(base) = &self.at_the_base {
            let old = settings_of(base);
            let old: HashSet<_> = old.iter().map(Setting::identity).collect();
            for setting in &mut settings {
                setting.is_changed = !old.contains(&setting.identity());
            }
        }
        settings
    }
}

fn symptoms_of(finding: &Finding, object: &Value) -> Vec<Symptom> {
    let mut symptoms = Vec::new();
    for (path, value) in FieldPath::default().scalars_in(object) {
        let text = plain(value);
        symptoms.push(Symptom {
            is_inside: finding
                .field
                .as_ref()
                .is_some_and(|field| path.starts_with(field)),
            is_quoted: text.len() > 1 && has_word(&finding.message, &text),
            path,
            text,
        });
    }
    symptoms.sort_by_key(|symptom| !symptom.is_inside);
    symptoms
}

fn likelihood(
    finding: &Finding,
    setting: &Setting,
    symptom: &Symptom,
    position: usize,
) -> Option<Likelihood> {
    let is_the_whole_value = setting.text == symptom.text;
    if !is_the_whole_value && !has_word(&symptom.text, &setting.text) {
        return None;
    }
    let has_the_last_key = symptom
        .path
        .last_key()
        .is_some_and(|key| setting.has_key_like(key));
    let is_telling =
        setting.text.len() >= SHORTEST_TELLING_VALUE && setting.text.parse::<bool>().is_err();
    let is_no_chance =
        has_the_last_key || (is_telling && (is_the_whole_value || setting.is_changed));

    let ground = match (setting.is_changed, is_no_chance) {
        (true, true) if symptom.is_inside || symptom.is_quoted => Suspicion::ChangedAndAtFault,
        (true, true) if finding.field.is_none() => Suspicion::Changed,
        (true, false) if symptom.is_inside && is_the_whole_value => Suspicion::AtFault,
        (false, true) if symptom.is_inside => Suspicion::AtFault,
        _ => return None,
    };
    Some(Likelihood {
        ground,
        has_the_last_key,
        is_quoted: symptom.is_quoted,
        is_the_whole_value,
        keys_in_common: symptom
            .path
            .keys()
            .filter(|key| setting.has_key_like(key))
            .count(),
        precedence: Reverse(position),
    })
}

/// Whether `word` stands in `text`, and is no part of a longer one.
fn has_word(text: &str, word: &str) -> bool {
    let goes_on = |character: char| character.is_alphanumeric();
    !word.is_empty()
        && text.match_indices(word).any(|(start, _)| {
            !text[..start].ends_with(goes_on) && !text[start + word.len()..].starts_with(goes_on)
        })
}

/// Whether the template or the base has the very value, so that no setting is needed to explain it.
fn is_spelt_out(template: &Origin, symptom: &Symptom) -> bool {
    let place = yaml::locate(template, Some(&symptom.path));
    let line = template
        .text()
        .lines()
        .nth(place.line - template.first_line);
    let line = line.unwrap_or_default().replace(['"', '\''], "");

    let key = symptom.path.last_key().unwrap_or_default();
    has_word(&line, &format!("{key}: {}", symptom.text))
}
