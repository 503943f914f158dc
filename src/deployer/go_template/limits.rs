//! How much work an ApplicationSet or a ResourceSet may ask for.
//!
//! Work is counted in steps, so that a verdict does not depend on the machine. A step stands for
//! some 32 bytes that are read or made, and so the count bounds memory as well as time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::model::{Finding, Rule};

const MAX_ROWS: usize = 50_000;
const MAX_APPLICATIONS: usize = 10_000;
const MAX_STEPS_OF_TEMPLATE: usize = 2_000_000;
const MAX_STEPS_OF_SET: usize = 20_000_000;
const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_NESTING: usize = 100;
const MAX_ELSES: usize = 1000;

pub const BYTES_PER_STEP: usize = 32;
/// Even a small map takes room for a dozen entries.
const STEPS_OF_MAP: usize = 16;

/// A limit that a set has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetLimit {
    #[error("a generator gives more than {MAX_ROWS} rows")]
    Rows,
    #[error("it generates more than {MAX_APPLICATIONS} Applications")]
    Applications,
    #[error("a template takes more than {MAX_STEPS_OF_TEMPLATE} steps")]
    StepsOfTemplate,
    #[error("its generators and templates take more than {MAX_STEPS_OF_SET} steps")]
    StepsOfSet,
    #[error("a template makes a value of more than {} MiB", MAX_VALUE_BYTES >> 20)]
    ValueSize,
    #[error("a value is nested more than {MAX_NESTING} deep")]
    Nesting,
    #[error("a template has `else` more than {MAX_ELSES} times")]
    Elses,
}

impl SetLimit {
    pub fn finding(self) -> Finding {
        let hint = match self {
            Self::Rows | Self::Applications | Self::StepsOfSet => {
                "narrow its generators or inputs, or split the set"
            }
            Self::StepsOfTemplate | Self::ValueSize | Self::Nesting => {
                "look for a loop that runs away, or a value that keeps growing"
            }
            Self::Elses => "let a generator give the value, in place of a chain of `else if`",
        };
        Finding::unchecked(Rule::InputLimit, format!("not checked, since {self}")).hint(hint)
    }
}

pub fn check_rows(count: usize) -> Result<(), SetLimit> {
    if count > MAX_ROWS {
        return Err(SetLimit::Rows);
    }
    Ok(())
}

pub fn check_applications(count: usize) -> Result<(), SetLimit> {
    if count > MAX_APPLICATIONS {
        return Err(SetLimit::Applications);
    }
    Ok(())
}

pub fn check_size(bytes: usize) -> Result<(), SetLimit> {
    if bytes > MAX_VALUE_BYTES {
        return Err(SetLimit::ValueSize);
    }
    Ok(())
}

/// The engine limits how deep it nests, except in a chain of `else if` or `else with`.
pub fn check_elses(template: &str) -> Result<(), SetLimit> {
    if template.matches("else").count() > MAX_ELSES {
        return Err(SetLimit::Elses);
    }
    Ok(())
}

/// Counts the steps of one set. The template engine wants its functions thread-safe.
#[derive(Default)]
pub struct Meter(Mutex<StepCount>);

#[derive(Default)]
struct StepCount {
    of_set: usize,
    of_template: usize,
    /// What ended the template, since the engine cannot carry an error of ours.
    passed: Option<SetLimit>,
}

impl Meter {
    pub fn charge_set(&self, steps: usize) -> Result<(), SetLimit> {
        let mut count = self.count();
        count.of_set = count.of_set.saturating_add(steps);
        if count.of_set > MAX_STEPS_OF_SET {
            return Err(SetLimit::StepsOfSet);
        }
        Ok(())
    }

    pub fn charge_set_for(&self, value: &Value) -> Result<(), SetLimit> {
        self.charge_set(steps_of(value)?)
    }

    pub fn is_spent(&self) -> bool {
        self.count().of_set > MAX_STEPS_OF_SET
    }

    pub fn start_template(&self) {
        let mut count = self.count();
        count.of_template = 0;
        count.passed = None;
    }

    /// The steps count for the set too.
    pub fn charge_template(&self, steps: usize) -> Result<(), SetLimit> {
        self.charge_set(steps)?;

        let mut count = self.count();
        count.of_template += steps;
        if count.of_template > MAX_STEPS_OF_TEMPLATE {
            return Err(SetLimit::StepsOfTemplate);
        }
        Ok(())
    }

    pub fn end_template_on(&self, limit: SetLimit) {
        self.count().passed = Some(limit);
    }

    pub fn what_ended_template(&self) -> Option<SetLimit> {
        self.count().passed
    }

    fn count(&self) -> MutexGuard<'_, StepCount> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn steps_of_text(text: &str) -> usize {
    1 + text.len() / BYTES_PER_STEP
}

/// What it takes to copy the value, or to flatten it, which repeats each key for all below it.
pub fn steps_of(value: &Value) -> Result<usize, SetLimit> {
    steps_below(value, 0, 0)
}

fn steps_below(value: &Value, depth: usize, path_bytes: usize) -> Result<usize, SetLimit> {
    if depth > MAX_NESTING {
        return Err(SetLimit::Nesting);
    }

    let mut steps = 1 + path_bytes / BYTES_PER_STEP;
    match value {
        Value::String(text) => steps += text.len() / BYTES_PER_STEP,
        Value::Array(items) => {
            for item in items {
                steps += steps_below(item, depth + 1, path_bytes)?;
            }
        }
        Value::Object(map) => {
            steps += STEPS_OF_MAP;
            for (key, child) in map {
                steps += steps_below(child, depth + 1, path_bytes + key.len())?;
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
    Ok(steps)
}
