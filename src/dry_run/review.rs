//! All that is known of one step, and the result that it comes to.

use super::{
    answer::Answer, evidence::Evidence, impact::Impact, placeholders, probe::Probe, quota,
};
use crate::{
    deployer::{Conduct, Health, Ownership, Sending, Unit, Write},
    model::{
        Action, Before, Checker, Effect, Finding, Manifest, Object, ObjectKey, ObjectResult, Rule,
        Verdict, secret::Swapped,
    },
    timeline::{Step, Timeline, alterations::Alteration},
    yaml,
};

/// All that is known of one step. Outside this folder its answer can be read, and not replaced.
#[derive(Debug)]
pub struct Review {
    write: WriteSummary,
    pub(super) evidence: Evidence,
    pub(super) probe: Option<Probe>,
    pub impact: Impact,
}

/// What is kept of a write. Its object is not, to save memory.
#[derive(Debug)]
struct WriteSummary {
    conduct: &'static Conduct,
    health: Health,
    ownership: Option<Ownership>,
    is_sent: bool,
    sending: Sending,
    description: String,
    swapped: Swapped,
    findings: Vec<Finding>,
}

/// The reviews of a timeline's steps.
pub struct Reviews<'a> {
    /// By a step's index. A step that gets no result has none.
    by_step: Vec<Option<Review>>,
    /// The steps that really alter the rules for others, in the order of their namespaces.
    pub alterations: Vec<Alteration<'a>>,
    pub were_rehearsed: bool,
    /// Those that belong to no one step.
    pub findings: Vec<Finding>,
}

impl Review {
    pub(super) fn new(
        write: Write,
        evidence: Evidence,
        probe: Option<Probe>,
        impact: Impact,
    ) -> Self {
        let write = WriteSummary {
            conduct: write.conduct,
            health: write.health,
            is_sent: write.stop.is_none(),
            sending: write.sending,
            description: write.describe(),
            ownership: write.ownership,
            swapped: write.swapped,
            findings: write.findings,
        };
        Self {
            write,
            evidence,
            probe,
            impact,
        }
    }

    pub fn conduct(&self) -> &'static Conduct {
        self.write.conduct
    }

    pub fn health(&self) -> Health {
        self.write.health
    }

    pub fn ownership(&self) -> Option<&Ownership> {
        if !self.write.is_sent {
            return None;
        }
        self.write.ownership.as_ref()
    }

    pub fn deployer_sends_it(&self) -> bool {
        self.write.is_sent
    }

    pub fn is_admitted(&self) -> bool {
        self.evidence.answer.is_admitted()
    }

    pub fn checker(&self) -> Option<Checker> {
        self.evidence.answer.checker()
    }

    pub fn has_pods_refused(&self) -> bool {
        let answer = self.probe.as_ref().map(|probe| &probe.evidence.answer);
        matches!(answer, Some(Answer::Refused { .. }))
    }

    /// Whether the server has refused even one of its Pods for quota.
    pub fn has_pods_over_quota(&self) -> bool {
        self.probe
            .as_ref()
            .is_some_and(|probe| quota::exceeded(&probe.evidence.answer).is_some())
    }

    /// `from_checks` are the findings of the checks for this step.
    pub fn conclude(mut self, step: &Step<'_>, from_checks: Vec<Finding>) -> ObjectResult {
        let mut findings = self.all_findings(step, from_checks);
        let is_spared = self.write.sending == Sending::OnFailure && spare(&mut findings);
        step.place(&mut findings);
        findings.sort_by_cached_key(|finding| {
            let line = finding.place.as_ref().map(|place| place.line);
            (finding.effect, line, finding.rule, finding.message.clone())
        });
        findings.dedup();

        let action = if self.impact.is_live_unknown {
            Action::Apply
        } else {
            self.impact.action
        };
        let mut verdict = verdict(&self.evidence.answer, &findings, action);
        if is_spared {
            verdict = Verdict::Skipped;
        }
        let checked_by = match verdict {
            Verdict::Accepted(_) => self.checker(),
            Verdict::Rejected => Some(self.checker().unwrap_or(Checker::Client)),
            Verdict::Unchecked | Verdict::Skipped => None,
        };
        if verdict.action().is_none() {
            self.impact.diff = None;
            self.impact.differences.clear();
        }

        let is_deployer_inferred = self.deployer_sends_it()
            && self.write.conduct.name != step.unit.deployer.conduct().name;
        ObjectResult {
            verdict,
            checked_by,
            deployer: Some(self.write.description),
            is_deployer_inferred,
            images: self.impact.images,
            diff: self.impact.diff,
            differences: self.impact.differences,
            findings,
            ..unanswered(step.unit, step.manifest, step.key.clone())
        }
    }

    fn all_findings(&mut self, step: &Step<'_>, from_checks: Vec<Finding>) -> Vec<Finding> {
        let mut findings = from_checks;
        if let Some(probe) = &self.probe {
            findings.extend(probe.findings(step.object()));
            self.evidence
                .server_warnings
                .retain(|warning| !probe.repeats(warning));
        }
        findings.extend(self.findings_of_the_answer());
        findings.extend(self.write.findings.iter().cloned());
        findings.extend(step.manifest.findings.iter().cloned());

        for finding in &mut findings {
            placeholders::doubt(finding, step.object(), &self.write.swapped);
        }
        findings
    }

    /// A sandbox never gets a value back.
    fn findings_of_the_answer(&self) -> Vec<Finding> {
        let mut findings = self.evidence.findings();
        if self.write.swapped.has_secret_values && self.checker() != Some(Checker::Sandbox) {
            for finding in &mut findings {
                placeholders::hide_the_words(finding);
            }
        }
        findings
    }

    /// Frees the stored objects, once nothing will look at them again.
    pub(super) fn forget_objects(&mut self) {
        self.evidence.answer.take_stored();
        if let Some(probe) = &mut self.probe {
            probe.evidence.answer.take_stored();
        }
    }
}

/// The result of a manifest of which nothing is known yet.
pub fn unanswered(unit: &Unit, manifest: &Manifest, key: ObjectKey) -> ObjectResult {
    ObjectResult {
        unit_id: unit.id.clone(),
        unit: unit.label.clone(),
        api_version: manifest.object.api_version().into(),
        key,
        place: manifest
            .origin
            .as_ref()
            .map(|origin| yaml::locate(origin, None)),
        verdict: Verdict::Unchecked,
        checked_by: None,
        deployer: None,
        is_deployer_inferred: false,
        is_as_merged: manifest.before == Before::Same,
        images: Vec::new(),
        diff: None,
        differences: Vec::new(),
        findings: Vec::new(),
    }
}

/// Findings can only make a verdict worse than its answer.
fn verdict(answer: &Answer, findings: &[Finding], action: Action) -> Verdict {
    let has = |effect| findings.iter().any(|finding| finding.effect == effect);
    if has(Effect::Rejects) {
        return Verdict::Rejected;
    }
    if has(Effect::NoVerdict) || has(Effect::Unchecked) {
        return Verdict::Unchecked;
    }

    match answer {
        Answer::Accepted { .. } | Answer::Excused { .. } => Verdict::Accepted(action),
        Answer::NotSent(_) => Verdict::Skipped,
        // Both have findings that were met above. Even without them, neither would be a pass.
        Answer::Refused { .. } | Answer::Unknown(_) => Verdict::Unchecked,
    }
}

/// For an object that a deploy which succeeds only looks at: it needs a kind, and the project's leave.
/// Returns whether there were errors, and all are warnings now.
fn spare(findings: &mut [Finding]) -> bool {
    let errors: Vec<_> = findings
        .iter_mut()
        .filter(|finding| finding.rejects())
        .collect();
    let always_counts =
        |error: &&mut Finding| [Rule::KindNotServed, Rule::ProjectDenied].contains(&error.rule);
    if errors.is_empty() || errors.iter().any(always_counts) {
        return false;
    }

    for error in errors {
        let warning = error.clone().with_effect(Effect::Warning);
        *error = warning.prefixed("this hook runs only if the sync fails, and would fail too");
    }
    true
}

impl Reviews<'_> {
    pub(super) fn new(timeline: &Timeline<'_>) -> Self {
        let mut by_step = Vec::new();
        by_step.resize_with(timeline.steps.len(), || None);
        Self {
            by_step,
            alterations: Vec::new(),
            were_rehearsed: false,
            findings: Vec::new(),
        }
    }

    pub fn get(&self, step: &Step<'_>) -> Option<&Review> {
        self.by_step[step.index].as_ref()
    }

    pub fn take(&mut self, step: &Step<'_>) -> Option<Review> {
        self.by_step[step.index].take()
    }

    pub(super) fn get_mut(&mut self, step: &Step<'_>) -> Option<&mut Review> {
        self.by_step[step.index].as_mut()
    }

    pub(super) fn put(&mut self, step: &Step<'_>, review: Review) {
        self.by_step[step.index] = Some(review);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Review> {
        self.by_step.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        dry_run::{ReviewOptions, answer::Refusal, probe::PodChange, reviewer::Planned},
        k8s::workload::Workload,
        model::{Failure, Rule},
    };

    impl Reviews<'_> {
        /// As if a server had accepted every object and every Pod as it is.
        pub fn all_accepted(timeline: &Timeline<'_>, options: &ReviewOptions) -> Self {
            let mut reviews = Self::new(timeline);
            for step in timeline.checked_steps() {
                let planned = Planned {
                    write: step.write(None),
                    live: timeline.live(step),
                };
                let old = planned.live_object().and_then(Workload::of);
                let probe = Workload::of(step.object()).map(|new| Probe {
                    evidence: accepted().into(),
                    change: PodChange::of(new, old),
                });

                let stored = Some(planned.write.object.clone());
                let evidence = Answer::Accepted {
                    by: Checker::Server,
                    stored,
                }
                .into();
                let impact =
                    Impact::of(timeline, step, &planned, &evidence, probe.as_ref(), options);
                reviews.put(step, Review::new(planned.write, evidence, probe, impact));
            }
            reviews
        }
    }

    fn accepted() -> Answer {
        Answer::Accepted {
            by: Checker::Server,
            stored: None,
        }
    }

    fn refused() -> Answer {
        let why = Refusal::foreseen(Finding::error(Rule::Refused, "no"));
        Answer::Refused {
            by: Checker::Server,
            why,
        }
    }

    #[rstest]
    #[case::accepted(accepted(), Verdict::Accepted(Action::Create))]
    #[case::refused(refused(), Verdict::Unchecked)]
    #[case::unknown(Answer::failed(Failure::NotAsked), Verdict::Unchecked)]
    #[case::not_sent(
        Answer::NotSent(Finding::note(Rule::NotSent, "skipped")),
        Verdict::Skipped
    )]
    fn the_absence_of_findings_is_no_pass(#[case] answer: Answer, #[case] expected: Verdict) {
        assert_eq!(verdict(&answer, &[], Action::Create), expected);
    }

    #[test]
    fn a_check_can_reject_what_a_server_has_accepted() {
        let findings = [Finding::error(Rule::TooLarge, "too large")];

        assert_eq!(
            verdict(&accepted(), &findings, Action::Create),
            Verdict::Rejected
        );
    }

    #[test]
    fn no_finding_that_is_added_clears_a_refusal() {
        let evidence = Evidence::from(refused()).with([Finding::note(Rule::Assumed, "fine")]);

        assert_eq!(
            verdict(&evidence.answer, &evidence.findings(), Action::Create),
            Verdict::Rejected
        );
    }
}
