//! Everything that one run found out, and the outcome that follows from it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterInfo, Effect, Finding, ObjectKey, Place, Rule};

#[derive(Debug, Default)]
pub struct Report {
    pub clusters: Vec<ClusterInfo>,
    pub commit: Option<String>,
    pub results: Vec<ObjectResult>,
    /// Findings that belong to no object.
    pub findings: Vec<Finding>,
    /// Files in directories that are plainly not manifests.
    pub files_passed_over: usize,
    pub gates: Gates,
}

#[derive(Clone, Debug)]
pub struct ObjectResult {
    pub unit: String,
    pub api_version: String,
    pub key: ObjectKey,
    pub place: Option<Place>,
    pub verdict: Verdict,
    pub checked_by: Option<Checker>,
    /// Whose request was sent, and for `auto` why.
    pub deployer: Option<String>,
    pub diff: Option<Vec<FieldChange>>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted(Action),
    Rejected,
    /// Nothing was learned, so this never counts as a pass.
    Unchecked,
    /// The deployer would not send it.
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Recreate,
    Unchanged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checker {
    Server,
    StandIn,
    Sandbox,
    Client,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Warn,
    Fail,
}

/// What each kind of finding does to the outcome.
#[derive(Clone, Copy, Debug)]
pub struct Gates {
    pub fallback: Gate,
    pub unchecked: Gate,
    pub warning: Gate,
    pub existing: Gate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Pass,
    Undecided,
    Fail,
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub accepted: usize,
    pub rejected: usize,
    pub unchecked: usize,
    pub skipped: usize,
    pub fell_back: usize,
    pub warnings: usize,
    pub waived: usize,
    pub already_failing: usize,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            fallback: Gate::Warn,
            unchecked: Gate::Fail,
            warning: Gate::Warn,
            existing: Gate::Fail,
        }
    }
}

impl Gates {
    /// The outcome that this finding alone would give.
    pub fn outcome_of(&self, finding: &Finding) -> Outcome {
        if finding.waived.is_some() || (finding.existing && self.existing == Gate::Warn) {
            return Outcome::Pass;
        }
        match finding.effect {
            Effect::Rejects => Outcome::Fail,
            Effect::NoVerdict => Outcome::Undecided,
            Effect::Unchecked if self.unchecked == Gate::Fail => Outcome::Undecided,
            Effect::Fallback if self.fallback == Gate::Fail => Outcome::Fail,
            Effect::Warning if self.warning == Gate::Fail => Outcome::Fail,
            Effect::Unchecked | Effect::Fallback | Effect::Warning | Effect::Note => Outcome::Pass,
        }
    }
}

impl Report {
    /// Every finding with its object: those of the run first.
    pub fn all_findings(&self) -> impl Iterator<Item = (Option<&ObjectResult>, &Finding)> {
        let of_objects = self
            .results
            .iter()
            .flat_map(|result| result.findings.iter().map(move |it| (Some(result), it)));
        self.findings
            .iter()
            .map(|finding| (None, finding))
            .chain(of_objects)
    }

    pub fn outcome(&self) -> Outcome {
        if self
            .findings
            .iter()
            .any(|finding| finding.rule == Rule::CanaryAccepted)
        {
            return Outcome::Undecided;
        }
        self.all_findings()
            .map(|(_, finding)| self.gates.outcome_of(finding))
            .max()
            .unwrap_or(Outcome::Pass)
    }

    pub fn is_incomplete(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.rule == Rule::Incomplete)
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for result in &self.results {
            *match result.verdict {
                Verdict::Accepted(_) => &mut summary.accepted,
                Verdict::Rejected => &mut summary.rejected,
                Verdict::Unchecked => &mut summary.unchecked,
                Verdict::Skipped => &mut summary.skipped,
            } += 1;
            summary.fell_back += usize::from(
                result
                    .findings
                    .iter()
                    .any(|it| it.effect == Effect::Fallback),
            );
        }
        for (_, finding) in self.all_findings() {
            summary.warnings +=
                usize::from(finding.effect == Effect::Warning && finding.waived.is_none());
            summary.waived += usize::from(finding.waived.is_some());
            summary.already_failing += usize::from(finding.existing);
        }
        summary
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
