//! What is known about one object while the run goes on, and the result that it comes to.

use serde_json::Value;

use super::demands::Claim;
use crate::deployer::Conduct;
use crate::{
    deployer::Write,
    k8s::wording::Refusal,
    model::{Action, Checker, Effect, FieldChange, Finding, Object, ObjectResult, Verdict},
    timeline::change::Item,
    yaml,
};

/// One source's answer. A refusal keeps its cause to the end, since a rehearsal or the quota rule may overrule it.
#[derive(Debug, Default)]
pub struct Trial {
    pub by: Option<Checker>,
    pub refusal: Option<Refusal>,
    /// The object as it would be stored, where the server showed it.
    pub object: Option<Value>,
    pub recreated: bool,
    /// A sandbox could tell more than this source did.
    pub wants_rehearsal: bool,
    pub findings: Vec<Finding>,
}

#[derive(Debug)]
pub struct Probe {
    pub trial: Trial,
    /// False for a workload that is scaled to zero or suspended.
    pub starts_pods: bool,
}

#[derive(Debug)]
pub struct Judgement {
    pub trial: Trial,
    pub probe: Option<Probe>,
    /// Without its object, which is no longer needed.
    pub intent: Write,
    pub action: Action,
    pub diff: Option<Vec<FieldChange>>,
    pub claims: Vec<Claim>,
}

impl Trial {
    pub fn settled(findings: Vec<Finding>) -> Self {
        Self {
            findings,
            ..Self::default()
        }
    }

    pub fn refused(refusal: Option<Refusal>) -> Self {
        Self {
            refusal,
            ..Self::default()
        }
    }

    pub fn after(mut self, mut earlier: Vec<Finding>) -> Self {
        earlier.append(&mut self.findings);
        Self {
            findings: earlier,
            ..self
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.refusal.is_none()
            && !self
                .findings
                .iter()
                .any(|it| matches!(it.effect, Effect::Rejects | Effect::Unchecked))
    }
}

impl Judgement {
    pub fn tool(&self) -> &'static Conduct {
        self.intent.conduct
    }

    pub fn is_sent(&self) -> bool {
        self.intent.stop.is_none()
    }

    pub fn add(&mut self, finding: Finding) {
        self.trial.findings.push(finding);
    }

    pub fn conclude(self, item: &Item<'_>) -> ObjectResult {
        let is_sent = self.is_sent();
        let mut findings = self
            .trial
            .refusal
            .map(|refusal| refusal.findings(Some(&self.intent)))
            .unwrap_or_default();
        findings.extend(self.trial.findings);
        if let Some(probe) = self.probe {
            crate::dry_run::probe::findings::conclude(probe, &mut findings);
        }
        findings.extend(
            self.intent
                .stop
                .iter()
                .chain(&self.intent.findings)
                .chain(&item.manifest.findings)
                .cloned(),
        );
        findings
            .iter_mut()
            .for_each(|finding| doubt_placeholder(finding, item.object()));
        let origin = item.manifest.origin.as_ref();
        yaml::place_findings(&mut findings, origin);
        findings.sort_by_key(|it| {
            (
                it.effect,
                it.place.as_ref().map(|place| place.line),
                it.rule,
                it.message.clone(),
            )
        });
        findings.dedup();
        let verdict = match findings.first().map(|finding| finding.effect) {
            Some(Effect::Rejects) => Verdict::Rejected,
            Some(Effect::NoVerdict | Effect::Unchecked) => Verdict::Unchecked,
            _ if is_sent => Verdict::Accepted(self.action),
            _ => Verdict::Skipped,
        };
        ObjectResult {
            unit: item.unit.label.clone(),
            api_version: item.object().api_version().into(),
            key: item.key.clone(),
            place: origin.map(|origin| yaml::locate(origin, None)),
            verdict,
            checked_by: self.trial.by.filter(|_| verdict != Verdict::Unchecked),
            deployer: Some(self.intent.describe()),
            diff: self.diff.filter(|_| verdict.action().is_some()),
            findings,
        }
    }
}

/// A refusal of the placeholder says nothing about the value that it stands for.
fn doubt_placeholder(finding: &mut Finding, object: &Value) {
    let value = finding
        .field
        .as_ref()
        .and_then(|field| field.get(object))
        .map_or("", |value| value.text(""));
    if finding.rejects()
        && [value, &finding.message]
            .iter()
            .any(|text| text.contains(crate::model::SECRET_PLACEHOLDER))
    {
        finding.effect = Effect::Unchecked;
        finding.hint = Some(
            "the real value comes from a Secret, which is never read; take it from a ConfigMap, or give it a default"
                .into(),
        );
    }
}
