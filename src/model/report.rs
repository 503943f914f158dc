//! Everything that one run found out, and the outcome that follows from it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterInfo, Effect, Finding, ObjectKey, Place, Rule, UnitId};

/// What one run found out. Every format prints this.
#[derive(Debug, Default)]
pub struct Report {
    pub clusters: Vec<ClusterInfo>,
    pub commit: Option<String>,
    pub results: Vec<ObjectResult>,
    pub removed: Vec<RemovedObject>,
    /// The name of the cluster that each unit goes to.
    pub destinations: HashMap<UnitId, String>,
    /// Findings that belong to no object.
    pub findings: Vec<Finding>,
    /// Files in directories that are plainly not manifests.
    pub files_passed_over: usize,
    pub exit_rules: ExitRules,
}

/// What a report says of one object.
#[derive(Clone, Debug)]
pub struct ObjectResult {
    pub unit_id: UnitId,
    /// The label of its unit.
    pub unit: String,
    pub api_version: String,
    pub key: ObjectKey,
    pub place: Option<Place>,
    pub verdict: Verdict,
    pub checked_by: Option<Checker>,
    /// Whose request was sent, and for `auto` why.
    pub deployer: Option<String>,
    /// Whether kubevet chose that deployer by the object, which the author may not expect.
    pub is_deployer_inferred: bool,
    /// The merge base has the very same manifest.
    pub is_as_merged: bool,
    pub images: Vec<ImageChange>,
    pub diff: Option<Vec<FieldChange>>,
    /// The same for people to read.
    pub differences: Vec<Difference>,
    pub findings: Vec<Finding>,
}

/// An object that the merge base deploys, and the change does not.
#[derive(Clone, Debug)]
pub struct RemovedObject {
    pub unit_id: UnitId,
    /// The label of the unit that it leaves.
    pub unit: String,
    pub key: ObjectKey,
    pub fate: Fate,
}

/// What the deploy does to an object that has left the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Deleted,
    /// Nothing in the repository says whether its deployer prunes.
    MayBeDeleted,
    LeftBehind,
}

/// Whether an object would deploy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted(Action),
    Rejected,
    /// Nothing was learned, so this never counts as a pass.
    Unchecked,
    /// The deployer would not send it.
    Skipped,
}

/// What the deploy would do to an object that is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Recreate,
    Unchanged,
    /// Any of those, since the live object could not be read.
    Apply,
}

/// Who answered for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checker {
    /// A dry run on the cluster.
    Server,
    /// A dry run on the cluster, in another namespace than the object's own.
    StandIn,
    /// A control plane that kubevet has started.
    Sandbox,
    /// kubevet itself, by the kind's schema.
    Client,
}

/// One field that the deploy would change. A side is `None` where the field is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Two states of an object, less its bookkeeping and a Secret's values. One that is absent is null.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub author: DiffAuthor,
    pub before: Value,
    pub after: Value,
}

/// Why the deploy would change an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DiffAuthor {
    ThisChange,
    /// What was merged is not synced yet, or the live object has drifted.
    MergeBase,
}

/// A container gets another image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageChange {
    /// `None` for a new container, and where the old image may not be shown.
    pub before: Option<String>,
    pub after: String,
}

/// Whether a kind of finding keeps the run from passing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ExitRule {
    Warn,
    Fail,
}

/// What each kind of finding does to the outcome.
#[derive(Clone, Copy, Debug)]
pub struct ExitRules {
    pub fallback: ExitRule,
    pub unchecked: ExitRule,
    pub warning: ExitRule,
    /// For a warning that data or a whole unit is deleted.
    pub deletion: ExitRule,
    /// For a rejection that the merge base has too.
    pub existing: ExitRule,
    /// False for a developer who may only view, and is not to be blocked for that.
    pub needs_all_rights: bool,
}

/// What a run comes to, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Pass,
    Undecided,
    Fail,
}

/// The objects of a report by their verdict, and its findings by kind.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub accepted: usize,
    pub rejected: usize,
    pub unchecked: usize,
    pub skipped: usize,
    /// Objects that got a weaker check than usual.
    pub fell_back: usize,
    /// Objects that leave the repository, and those of them that stay in the cluster.
    pub removed: usize,
    pub left_behind: usize,
    /// Those that are not waived.
    pub warnings: usize,
    pub waived: usize,
    /// Rejections that the merge base has too.
    pub already_failing: usize,
    /// The same for warnings, and for what is unchecked.
    pub already_reported: usize,
}

impl Default for ExitRules {
    fn default() -> Self {
        Self {
            fallback: ExitRule::Warn,
            unchecked: ExitRule::Fail,
            warning: ExitRule::Warn,
            deletion: ExitRule::Warn,
            existing: ExitRule::Fail,
            needs_all_rights: true,
        }
    }
}

impl ExitRules {
    /// The outcome that this finding alone would give.
    pub fn outcome_of(&self, finding: &Finding) -> Outcome {
        let is_tolerated = finding.is_already_failing() && self.existing == ExitRule::Warn;
        let is_excused = finding.rule == Rule::NoAccess && !self.needs_all_rights;
        if finding.waived.is_some() || is_tolerated || is_excused {
            return Outcome::Pass;
        }
        match finding.effect {
            Effect::Rejects => Outcome::Fail,
            Effect::NoVerdict => Outcome::Undecided,
            Effect::Unchecked if self.unchecked == ExitRule::Fail => Outcome::Undecided,
            Effect::Fallback if self.fallback == ExitRule::Fail => Outcome::Fail,
            Effect::Warning if self.warning == ExitRule::Fail => Outcome::Fail,
            Effect::Warning
                if finding.rule == Rule::Deletion && self.deletion == ExitRule::Fail =>
            {
                Outcome::Fail
            }
            Effect::Unchecked | Effect::Fallback | Effect::Warning | Effect::Note => Outcome::Pass,
        }
    }
}

impl Report {
    /// Every finding with its object: those of the run first.
    pub fn all_findings(&self) -> impl Iterator<Item = (Option<&ObjectResult>, &Finding)> {
        let of_run = self.findings.iter().map(|finding| (None, finding));
        let of_objects = self.results.iter().flat_map(|result| {
            let findings = result.findings.iter();
            findings.map(move |finding| (Some(result), finding))
        });
        of_run.chain(of_objects)
    }

    /// The worst outcome that any finding gives.
    pub fn outcome(&self) -> Outcome {
        // A cluster that accepts what it must refuse cannot be believed about anything.
        if self.has_run_finding(Rule::CanaryAccepted) {
            return Outcome::Undecided;
        }

        self.all_findings()
            .map(|(_, finding)| self.exit_rules.outcome_of(finding))
            .max()
            .unwrap_or(Outcome::Pass)
    }

    /// Whether the run was stopped before its end.
    pub fn is_incomplete(&self) -> bool {
        self.has_run_finding(Rule::Incomplete)
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for result in &self.results {
            summary.count_object(result);
        }
        for object in &self.removed {
            summary.removed += 1;
            summary.left_behind += usize::from(object.fate == Fate::LeftBehind);
        }
        for (_, finding) in self.all_findings() {
            summary.count_finding(finding);
        }
        summary
    }

    fn has_run_finding(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }
}

impl Summary {
    fn count_object(&mut self, result: &ObjectResult) {
        match result.verdict {
            Verdict::Accepted(_) => self.accepted += 1,
            Verdict::Rejected => self.rejected += 1,
            Verdict::Unchecked => self.unchecked += 1,
            Verdict::Skipped => self.skipped += 1,
        }

        let mut findings = result.findings.iter();
        if findings.any(|finding| finding.effect == Effect::Fallback) {
            self.fell_back += 1;
        }
    }

    fn count_finding(&mut self, finding: &Finding) {
        if finding.waived.is_some() {
            self.waived += 1;
        } else if finding.effect == Effect::Warning {
            self.warnings += 1;
        }

        if finding.is_already_failing() {
            self.already_failing += 1;
        } else if finding.existing && finding.waived.is_none() {
            self.already_reported += 1;
        }
    }
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Undecided => 2,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Undecided => "undecided",
        }
    }
}

impl Fate {
    /// This fate if the condition holds, and else the object stays.
    #[expect(
        clippy::fn_params_excessive_bools,
        reason = "the name reads as a sentence"
    )]
    pub fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::LeftBehind }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted(_) => "accepted",
            Self::Rejected => "rejected",
            Self::Unchecked => "unchecked",
            Self::Skipped => "skipped",
        }
    }

    pub fn action(self) -> Option<Action> {
        match self {
            Self::Accepted(action) => Some(action),
            _ => None,
        }
    }
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Recreate => "recreate",
            Self::Unchanged => "unchanged",
            Self::Apply => "apply",
        }
    }
}

impl Checker {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::StandIn => "stand-in",
            Self::Sandbox => "sandbox",
            Self::Client => "client",
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::model::Waived;

    fn report_of(findings: Vec<Finding>) -> Report {
        Report {
            findings,
            ..Report::default()
        }
    }

    fn finding(effect: Effect) -> Finding {
        Finding::new(effect, Rule::QuotaExceeded, "")
    }

    #[rstest]
    #[case::warnings_pass(&[Effect::Warning, Effect::Fallback, Effect::Note], Outcome::Pass)]
    #[case::unchecked_is_no_pass(&[Effect::Warning, Effect::Unchecked], Outcome::Undecided)]
    #[case::a_rejection_is_certain(&[Effect::Rejects, Effect::NoVerdict], Outcome::Fail)]
    fn the_worst_finding_decides(#[case] effects: &[Effect], #[case] expected: Outcome) {
        let report = report_of(effects.iter().copied().map(finding).collect());

        assert_eq!(report.outcome(), expected);
    }

    #[test]
    fn an_accepted_canary_voids_even_a_rejection() {
        let canary = Finding::no_verdict(Rule::CanaryAccepted, "");
        let report = report_of(vec![finding(Effect::Rejects), canary]);

        assert_eq!(report.outcome(), Outcome::Undecided);
    }

    #[test]
    fn a_waived_warning_is_counted_once_and_fails_no_run() {
        let mut warning = finding(Effect::Warning);
        warning.waived = Some(Waived {
            reason: "known".into(),
            expires: None,
        });
        let mut report = report_of(vec![warning]);
        report.exit_rules.warning = ExitRule::Fail;

        assert_eq!(report.outcome(), Outcome::Pass);
        assert_eq!(report.summary().waived, 1);
        assert_eq!(report.summary().warnings, 0);
    }
}
