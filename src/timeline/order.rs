//! Whether what a step needs comes in time.

use std::cmp::Ordering;

use serde_json::Value;

use super::{Event, Step};
use crate::{
    deployer::{Conduct, Position},
    model::{Finding, Rule},
};

/// When an event comes, seen from a step that needs it. From the best case to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Before,
    /// Another unit has it, which is deployed at a time of its own.
    Sibling,
    /// The first attempt fails, and a retry gets through.
    Retry,
    /// Only after the step that needs it has succeeded.
    Never,
}

/// An event that brings what a step needs, or takes away what is in its way.
#[derive(Clone, Copy)]
pub struct Provider<'a> {
    pub event: Event<'a>,
    pub order: Order,
}

impl Order {
    /// `conduct` is that of the deployer of `needer`.
    pub fn of(event: Event<'_>, needer: &Step<'_>, conduct: &Conduct) -> Self {
        let unit = event.unit();
        if unit.id == needer.unit.id {
            Self::within_a_unit(event.position(conduct), needer.position(conduct), conduct)
        } else if needer.unit.predecessors.contains(&unit.id) {
            Self::Before
        } else if conduct.waits_for_dependencies && unit.predecessors.contains(&needer.unit.id) {
            Self::Never
        } else {
            Self::Sibling
        }
    }

    fn within_a_unit(provided: Position, needed: Position, conduct: &Conduct) -> Self {
        match provided.stage.cmp(&needed.stage) {
            Ordering::Less => Self::Before,
            Ordering::Greater => Self::Never,
            Ordering::Equal if conduct.dry_runs_each_stage => Self::Never,
            Ordering::Equal if provided.rank < needed.rank => Self::Before,
            Ordering::Equal => Self::Retry,
        }
    }
}

impl<'a> Provider<'a> {
    /// What it writes, which is null for a deletion.
    pub fn object(&self) -> &'a Value {
        self.event.result().unwrap_or(&Value::Null)
    }

    /// What to say if it does not come before the step that needs it.
    pub fn lateness(&self) -> Option<Finding> {
        let key = self.event.key();
        let (need, verb, participle) = match self.event {
            Event::Write(_) => (format!("this needs {key}"), "applies", "applied"),
            Event::Deletion(_) => (format!("this needs {key} to be gone"), "deletes", "deleted"),
        };

        let finding = match self.order {
            Order::Before => return None,
            Order::Sibling => {
                let label = &self.event.unit().label;
                let message = format!("{need}, which `{label}` deploys at a time of its own");
                Finding::warning(Rule::ApplyOrder, message)
            }
            Order::Retry => {
                let message = format!(
                    "{need}, which is {participle} later: the first attempt fails, and a retry gets through"
                );
                Finding::warning(Rule::ApplyOrder, message)
            }
            Order::Never => {
                let message =
                    format!("{need}, which the deployer {verb} only after this has succeeded");
                Finding::error(Rule::ApplyOrder, message)
            }
        };
        Some(finding.hint(self.remedy()).also(self.event.as_related()))
    }

    /// How to have it come in time.
    pub fn remedy(&self) -> String {
        let key = self.event.key();
        match (self.event, self.order) {
            (_, Order::Sibling) => "deploy that one first; until then this fails".into(),
            (Event::Deletion(_), _) => format!("remove {key} first, in a change of its own"),
            (Event::Write(step), Order::Never) => {
                let advice = &step.unit.deployer.conduct().advice;
                format!("apply {key} first: {}", advice.on_order)
            }
            (Event::Write(_), _) => format!("apply {key} first"),
        }
    }
}
