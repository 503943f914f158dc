//! One checker's word on one step. There is no default: a pass needs a checker that said so.

use serde_json::Value;
use vec1::Vec1;

use super::explain;
use crate::{
    deployer::Write,
    k8s::wording::{Cause, Denial},
    model::{Checker, Effect, Failure, Finding},
};

/// What became of asking about a step.
#[derive(Debug)]
pub enum Answer {
    Accepted {
        by: Checker,
        /// The object as it would be stored, where a server showed it.
        stored: Option<Value>,
    },
    Refused {
        by: Checker,
        why: Refusal,
    },
    /// The change removes the cause of a refusal. Short of a checker accepting the write without
    /// that cause, this is the only way from a refusal to a pass. The excuse always shows.
    Excused {
        by: Checker,
        why: Refusal,
        excuse: Finding,
        stored: Option<Value>,
    },
    Unknown(Doubt),
    /// Nothing was asked, for the reason that the finding gives.
    NotSent(Finding),
}

/// Why a step would fail. It has at least one finding.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub findings: Vec1<Finding>,
    /// Absent where kubevet foresees the refusal without a server.
    pub denial: Option<Denial>,
}

/// Why nothing is known of a step.
#[derive(Debug)]
pub enum Doubt {
    /// A request failed.
    Failed(Failure),
    /// Nobody can be asked, or no answer would prove anything.
    Undecidable(Finding),
    /// The target's answer proves nothing, but a sandbox's would.
    UntilRehearsed(Finding),
}

impl Answer {
    pub fn failed(failure: Failure) -> Self {
        Self::Unknown(Doubt::Failed(failure))
    }

    /// For what kubevet knows without asking. The finding's effect says what kind of answer it is.
    pub fn foreseen(finding: Finding) -> Self {
        match finding.effect {
            Effect::Rejects => Self::Refused {
                by: Checker::Client,
                why: Refusal::foreseen(finding),
            },
            Effect::NoVerdict | Effect::Unchecked => Self::Unknown(Doubt::Undecidable(finding)),
            Effect::Fallback | Effect::Warning | Effect::Note => Self::NotSent(finding),
        }
    }

    pub fn checker(&self) -> Option<Checker> {
        match self {
            Self::Accepted { by, .. } | Self::Refused { by, .. } | Self::Excused { by, .. } => {
                Some(*by)
            }
            Self::Unknown(_) | Self::NotSent(_) => None,
        }
    }

    pub fn set_checker(&mut self, checker: Checker) {
        if let Self::Accepted { by, .. } | Self::Refused { by, .. } | Self::Excused { by, .. } =
            self
        {
            *by = checker;
        }
    }

    pub fn is_admitted(&self) -> bool {
        matches!(self, Self::Accepted { .. } | Self::Excused { .. })
    }

    pub fn stored(&self) -> Option<&Value> {
        match self {
            Self::Accepted { stored, .. } | Self::Excused { stored, .. } => stored.as_ref(),
            Self::Refused { .. } | Self::Unknown(_) | Self::NotSent(_) => None,
        }
    }

    pub fn stored_mut(&mut self) -> Option<&mut Value> {
        self.stored_slot()?.as_mut()
    }

    pub fn take_stored(&mut self) -> Option<Value> {
        self.stored_slot()?.take()
    }

    /// Does nothing unless the step is admitted.
    pub fn set_stored(&mut self, object: Option<Value>) {
        if let Some(stored) = self.stored_slot() {
            *stored = object;
        }
    }

    /// A server's refusal that still stands.
    pub fn denial(&self) -> Option<&Denial> {
        match self {
            Self::Refused { why, .. } => why.denial.as_ref(),
            _ => None,
        }
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.denial().map(|denial| &denial.cause)
    }

    /// Why a server refused, whether or not that has been excused.
    pub fn cause_even_if_excused(&self) -> Option<&Cause> {
        match self {
            Self::Refused { why, .. } | Self::Excused { why, .. } => why.cause(),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Unknown(Doubt::Failed(failure)) => Some(failure),
            _ => None,
        }
    }

    pub fn lacks_a_right(&self) -> bool {
        self.failure().is_some_and(Failure::is_missing_right)
    }

    /// Overrules a refusal. Any other answer stays as it is.
    pub fn excuse(&mut self, excuse: Finding) {
        if let Self::Refused { by, why } = self {
            *self = Self::Excused {
                by: *by,
                why: why.clone(),
                excuse,
                stored: None,
            };
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        match self {
            Self::Accepted { .. } => Vec::new(),
            Self::Refused { why, .. } => why.findings.to_vec(),
            Self::Excused { excuse, .. } => vec![excuse.clone()],
            Self::Unknown(doubt) => vec![doubt.finding()],
            Self::NotSent(finding) => vec![finding.clone()],
        }
    }

    fn stored_slot(&mut self) -> Option<&mut Option<Value>> {
        match self {
            Self::Accepted { stored, .. } | Self::Excused { stored, .. } => Some(stored),
            Self::Refused { .. } | Self::Unknown(_) | Self::NotSent(_) => None,
        }
    }
}

impl Refusal {
    /// `write` is what was denied, whose deployer has its own remedies.
    pub fn of(denial: Denial, write: &Write) -> Self {
        Self {
            findings: explain::denial(&denial, write),
            denial: Some(denial),
        }
    }

    pub fn foreseen(finding: Finding) -> Self {
        Self {
            findings: Vec1::new(finding),
            denial: None,
        }
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.denial.as_ref().map(|denial| &denial.cause)
    }

    /// The same findings for where the deploy gets through all the same.
    pub fn as_warnings(&self) -> Vec1<Finding> {
        self.findings
            .mapped_ref(|finding| finding.clone().with_effect(Effect::Warning))
    }
}

impl Doubt {
    pub fn finding(&self) -> Finding {
        match self {
            Self::Failed(failure) => failure.finding(),
            Self::Undecidable(finding) | Self::UntilRehearsed(finding) => finding.clone(),
        }
    }
}
