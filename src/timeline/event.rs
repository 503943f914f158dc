//! A write or a deletion, as far as it bears on other steps.

use serde_json::Value;

use super::{Deletion, Step, step::related};
use crate::{
    deployer::{Conduct, Position, Unit},
    model::{ObjectKey, Related},
};

/// One thing that the deploy does to one object.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    Write(&'a Step<'a>),
    Deletion(&'a Deletion<'a>),
}

impl<'a> Event<'a> {
    pub fn key(self) -> &'a ObjectKey {
        match self {
            Self::Write(step) => &step.key,
            Self::Deletion(deletion) => &deletion.key,
        }
    }

    pub fn unit(self) -> &'a Unit {
        match self {
            Self::Write(step) => step.unit,
            Self::Deletion(deletion) => &deletion.loss.unit,
        }
    }

    /// The object as its manifest has it, or `None` once it is deleted.
    pub fn result(self) -> Option<&'a Value> {
        match self {
            Self::Write(step) => Some(step.object()),
            Self::Deletion(_) => None,
        }
    }

    /// For a finding that is about a step and this. The place of a deletion is one of the merge base.
    pub fn as_related(self) -> Option<Related> {
        match self {
            Self::Write(step) => step.as_related(),
            Self::Deletion(deletion) => related(&deletion.key, &deletion.leaving.manifest),
        }
    }

    pub fn position(self, conduct: &Conduct) -> Position {
        match self {
            Self::Write(step) => step.position(conduct),
            Self::Deletion(deletion) => deletion.position,
        }
    }

    /// Whether other steps can count on it.
    pub fn happens(&self) -> bool {
        match self {
            Self::Write(step) => step.is_sent(),
            Self::Deletion(deletion) => deletion.is_certain(),
        }
    }
}
