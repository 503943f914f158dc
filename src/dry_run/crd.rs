//! A custom resource whose CRD changes with it. The server still judges by the old schema.

use serde_json::Value;

use super::{client, evidence::Evidence, server::Question};
use crate::{
    deployer::Write,
    k8s::schema::{KindSchema, Problem, Violation, served_version},
    model::{Checker, Effect, FieldPath, Finding, Lookup, Object, Rule},
    timeline::{Event, Order, Provider, Timeline, Viewpoint},
};

/// How the old and the new schema differ on one object.
pub struct SchemaShift<'a> {
    crd: Provider<'a>,
    /// What only the old schema refuses.
    lifted: Vec<Violation>,
    /// What only the new schema refuses.
    added: Vec<Finding>,
    /// All that the new schema refuses.
    under_new: Vec<Finding>,
}

impl<'a> SchemaShift<'a> {
    /// `None` if the change to the CRD does not touch what the object uses.
    pub fn of(timeline: &'a Timeline<'_>, question: Question<'a>) -> Option<Self> {
        let Question {
            step, write, live, ..
        } = question;
        let crd = Viewpoint::new(timeline, step, write.conduct).crd()?;
        let Event::Write(crd_step) = crd.event else {
            return None;
        };
        if !crd_step.is_checked() {
            return None;
        }
        // A CRD that could not be read says so in its own result.
        let Lookup::Found(live_crd) = timeline.live(crd_step) else {
            return None;
        };
        let (old, new) = differing_schemas(&live_crd, crd.object(), step.object().version())?;

        let by_old = client::violations(&old, write, live);
        let by_new = client::violations(&new, write, live);
        let mut shift = Self {
            crd,
            lifted: Vec::new(),
            added: Vec::new(),
            under_new: Vec::new(),
        };
        for violation in &by_new {
            let mut finding = client::finding(violation, &new, write);
            if is_ratcheted(violation, question) {
                finding = still_tolerated(finding);
            }
            if !is_among(violation, &by_old) {
                shift.added.push(finding.clone());
            }
            shift.under_new.push(finding);
        }
        shift.lifted = by_old
            .into_iter()
            .filter(|violation| !is_among(violation, &by_new))
            .collect();

        if shift.lifted.is_empty() && shift.added.is_empty() {
            return None;
        }
        Some(shift)
    }

    /// The write without the fields that only the new CRD knows, so that webhooks still get to see
    /// the rest. `None` if that would not get it past the old schema.
    pub fn without_new_fields(&self, first: &Evidence, write: &Write) -> Option<Write> {
        if !self.lifts(first) {
            return None;
        }
        let mut trimmed = write.clone();
        for violation in self
            .lifted
            .iter()
            .filter(|violation| violation.problem == Problem::Unknown)
        {
            violation.field.remove(&mut trimmed.object);
        }
        (trimmed.object != write.object).then_some(trimmed)
    }

    /// `first` is the server's answer, and `second` its answer without the new fields.
    pub fn correct(self, first: Evidence, second: Option<Evidence>) -> Evidence {
        if self.lifts(&first) {
            self.by_new_schema(first, second)
        } else if first.answer.is_admitted() {
            self.also_by_new_schema(first)
        } else {
            first
        }
    }

    /// Whether the server refused only what the new CRD allows.
    fn lifts(&self, evidence: &Evidence) -> bool {
        let Some(denial) = evidence.answer.denial() else {
            return false;
        };
        let violations = denial.violations();
        !violations.is_empty()
            && violations
                .iter()
                .all(|refused| self.lifts_field(&refused.field))
    }

    /// The server and the schema may name a field's parent or child for one fault.
    fn lifts_field(&self, refused: &FieldPath) -> bool {
        let is_same_fault = |lifted: &Violation| {
            lifted.field == refused.parent() || lifted.field.starts_with(refused)
        };
        !refused.starts_with(&FieldPath::of("metadata")) && self.lifted.iter().any(is_same_fault)
    }

    fn by_new_schema(self, mut first: Evidence, second: Option<Evidence>) -> Evidence {
        let mut evidence = match second {
            Some(mut second) if !self.lifts(&second) => {
                // It lacks the new fields.
                second.answer.take_stored();
                let message = "the fields that the changed CRD adds were checked client-side; \
                               webhooks and policies saw the rest";
                second
                    .with([Finding::fallback(Rule::ClientFallback, message)
                        .hint(client::REHEARSAL_HINT)])
            }
            _ => {
                first.answer.excuse(client::new_kind());
                first.answer.set_checker(Checker::Client);
                first.answer.into()
            }
        };

        add_from_schema(&mut evidence, self.under_new);
        evidence.with(self.crd.lateness()).wanting_rehearsal()
    }

    fn also_by_new_schema(self, mut evidence: Evidence) -> Evidence {
        let is_in_force = self.crd.order <= Order::Sibling;
        if !is_in_force {
            return evidence.with(self.added.into_iter().map(still_tolerated));
        }

        let will_be_known =
            |field: &FieldPath| self.lifted.iter().any(|lifted| lifted.field == *field);
        evidence.remarks.retain(|remark| {
            remark.rule != Rule::UnknownField || !remark.field.as_ref().is_some_and(will_be_known)
        });
        // The old schema has shaped the stored object, so a rehearsal must start from the manifest.
        evidence.answer.take_stored();

        add_from_schema(&mut evidence, self.added);
        evidence.wanting_rehearsal()
    }
}

/// The old and the new schema of a version, if they differ.
fn differing_schemas(old: &Value, new: &Value, version: &str) -> Option<(KindSchema, KindSchema)> {
    if served_version(old, version)?["schema"] == served_version(new, version)?["schema"] {
        return None;
    }
    Some((
        KindSchema::of_crd(old, version)?,
        KindSchema::of_crd(new, version)?,
    ))
}

/// The hint is no part of what a violation is.
fn is_among(violation: &Violation, others: &[Violation]) -> bool {
    others.iter().any(|other| {
        other.problem == violation.problem
            && other.field == violation.field
            && other.detail == violation.detail
    })
}

/// The server does not validate again what an update leaves as it is.
fn is_ratcheted(violation: &Violation, question: Question<'_>) -> bool {
    let field = match violation.problem {
        Problem::Missing => violation.field.parent(),
        _ => violation.field.clone(),
    };
    let live_value = question.live.and_then(|live| field.get(live));
    !violation.stops_decoding()
        && live_value.is_some()
        && live_value == field.get(&question.write.object)
}

fn still_tolerated(finding: Finding) -> Finding {
    if !finding.rejects() {
        return finding;
    }
    finding
        .with_effect(Effect::Warning)
        .prefixed("this deploy gets through, but the new CRD refuses it")
}

/// A refusal that comes of these is the client's, whoever has answered before.
fn add_from_schema(evidence: &mut Evidence, findings: Vec<Finding>) {
    let rejects = findings.iter().any(Finding::rejects);
    for finding in findings {
        evidence.add(finding);
    }
    if rejects {
        evidence.answer.set_checker(Checker::Client);
    }
}
