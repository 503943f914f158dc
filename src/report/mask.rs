//! The one way from a report or a message to an output. Every format takes a [`Masked`] report, and
//! only this module can make one.

use std::{
    ops::Deref,
    sync::{LazyLock, PoisonError, RwLock},
};

use serde_json::Value;

use super::text::for_logs;
use crate::{
    model::{
        Finding, Object, ObjectKey, ObjectResult, Report, Rule, Segment, plain,
        secret::{Secrets, Shown, blank_secrets, without_url_passwords},
    },
    system::files::Printable,
    yaml,
};

/// One for the process, as its standard error is. It only grows.
static KNOWN: LazyLock<RwLock<Secrets>> = LazyLock::new(RwLock::default);

/// A report or a text without the secret values that are known. It can be read, and not changed.
pub struct Masked<T>(T);

impl<T> Deref for Masked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Masked<Report> {
    /// What a format makes of a masked report is masked too.
    pub(super) fn formatted(&self, format: impl FnOnce(&Self) -> String) -> Masked<String> {
        Masked(format(self))
    }
}

impl Printable for Masked<String> {
    fn text(&self) -> &str {
        &self.0
    }
}

/// From here on, no output has these values.
pub fn learn(secrets: Secrets) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.extend(secrets);
}

/// Learns the values of the Secrets among `objects`.
pub fn learn_from<'a>(objects: impl IntoIterator<Item = &'a Value>) {
    let mut secrets = Secrets::default();
    for object in objects {
        secrets.learn(object);
    }
    learn(secrets);
}

pub fn report(mut report: Report) -> Masked<Report> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    ReportMask::new(&known, &report).apply(&mut report);
    Masked(report)
}

/// A text that is fit for a log.
pub fn message(text: &str) -> Masked<String> {
    Masked(for_logs(&document(text)))
}

/// A text for a program to read, such as a script, in which nothing else may change.
pub fn document(text: &str) -> Masked<String> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    Masked(without_url_passwords(&known.mask(text, &Shown::new())))
}

/// An object as YAML for a program to read. A Secret keeps its keys and its form.
pub fn manifest(object: &Value) -> Masked<String> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let names = object.namespace().into_iter().chain([object.name()]);
    let shown = names
        .flat_map(|name| known.found_in(name))
        .map(String::from)
        .collect();

    let mut object = object.clone();
    ReportMask {
        secrets: &known,
        shown,
    }
    .mask_value(&mut object);
    blank_secrets(&mut object);
    Masked(without_url_passwords(&yaml::write(&object)))
}

/// Joins texts that are masked already.
pub fn concat(parts: impl IntoIterator<Item = Masked<String>>) -> Masked<String> {
    Masked(parts.into_iter().map(|part| part.0).collect())
}

struct ReportMask<'a> {
    secrets: &'a Secrets,
    shown: Shown,
}

impl<'a> ReportMask<'a> {
    fn new(secrets: &'a Secrets, report: &Report) -> Self {
        let mut shown = Shown::new();
        for ObjectResult { key, .. } in &report.results {
            for name in key.namespace.iter().chain([&key.name]) {
                shown.extend(secrets.found_in(name).into_iter().map(String::from));
            }
        }
        Self { secrets, shown }
    }

    fn apply(&self, report: &mut Report) {
        for finding in &mut report.findings {
            self.mask_finding(finding, None);
        }
        for result in &mut report.results {
            self.mask_result(result);
        }
    }

    fn mask_result(&self, result: &mut ObjectResult) {
        for finding in &mut result.findings {
            if result.key.is("", "Secret") && may_quote_its_object(finding.rule) {
                self.mask_finding(finding, Some(&result.key));
            } else {
                self.mask_finding(finding, None);
            }
        }

        for change in result.diff.iter_mut().flatten() {
            change.field = self.mask(&change.field, None);
            for value in change.before.iter_mut().chain(&mut change.after) {
                self.mask_value(value);
            }
        }
        for difference in &mut result.differences {
            self.mask_value(&mut difference.before);
            self.mask_value(&mut difference.after);
        }
        for change in &mut result.images {
            for image in change.before.iter_mut().chain([&mut change.after]) {
                *image = self.mask(image, None);
            }
        }
    }

    /// `secret` is the Secret that the finding may quote.
    fn mask_finding(&self, finding: &mut Finding, secret: Option<&ObjectKey>) {
        finding.message = without_url_passwords(&self.mask(&finding.message, secret));
        if let Some(hint) = &mut finding.hint {
            *hint = self.mask(hint, None);
        }
        for segment in finding.field.iter_mut().flat_map(|field| &mut field.0) {
            if let Segment::Key(key) = segment {
                *key = self.mask(key, secret);
            }
        }

        for related in &mut finding.related {
            related.place.excerpt = None;
        }
        // A masked source line would no longer fit its underline, so it is left out.
        if let Some(place) = &mut finding.place
            && let Some(excerpt) = &place.excerpt
            && self.mask(&excerpt.text, secret) != excerpt.text
        {
            place.excerpt = None;
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(_) | Value::Number(_) => {
                let text = plain(value);
                let masked = self.mask(&text, None);
                if masked != text {
                    *value = masked.into();
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.mask_value(item);
                }
            }
            Value::Object(map) => {
                for (key, mut item) in std::mem::take(map) {
                    self.mask_value(&mut item);
                    map.insert(self.mask(&key, None), item);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn mask(&self, text: &str, secret: Option<&ObjectKey>) -> String {
        match secret {
            Some(secret) => self.secrets.mask_about(secret, text, &self.shown),
            None => self.secrets.mask(text, &self.shown),
        }
    }
}

/// The other rules have fixed words, in which a mask could only give a common value away.
fn may_quote_its_object(rule: Rule) -> bool {
    !matches!(
        rule,
        Rule::NamespaceMissing
            | Rule::ClientFallback
            | Rule::WebhooksNotAsked
            | Rule::StandInDiffers
            | Rule::ApplyOrder
            | Rule::DuplicateObject
            | Rule::SharedResource
            | Rule::ProjectDenied
            | Rule::DeployerOption
            | Rule::EncryptedSecret
            | Rule::FieldConflict
            | Rule::FieldTaken
            | Rule::FieldsRemoved
            | Rule::ImmutableField
            | Rule::MissingField
            | Rule::QuotaExceeded
            | Rule::TooLarge
            | Rule::NoAccess
            | Rule::NoCluster
            | Rule::CredentialsRejected
            | Rule::RenderError
            | Rule::NotSent
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::FieldPath;

    fn learn_password(password: &str) {
        learn_from([&json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": password}})]);
    }

    #[test]
    fn a_message_for_a_log_is_masked() {
        learn_password("Lg4walnut8Qz");

        let masked = message("Lg4walnut8Qz at https://ci:sesame@git.example/a");
        assert_eq!(*masked, "*** at https://ci:***@git.example/a");
    }

    #[test]
    fn every_text_of_a_finding_is_masked() {
        let value = "Fd5walnut3Wy";
        learn_password(value);
        let finding = Finding::no_verdict(Rule::Usage, value)
            .hint(value)
            .field(FieldPath::of(value));

        let masked = report(Report {
            findings: vec![finding],
            ..Report::default()
        });

        assert!(!format!("{:?}", *masked).contains(value));
    }

    #[test]
    fn a_document_loses_only_what_is_secret() {
        learn_password("Dc6walnut1Vx");

        assert_eq!(*document("::a ##[b] Dc6walnut1Vx"), "::a ##[b] ***");
    }
}
