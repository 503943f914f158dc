//! Flux's post-build substitution: `${name}` and the string operations of bash.

mod operations;
mod syntax;
#[cfg(test)]
mod tests;

use std::{cell::Cell, collections::BTreeMap};

use self::{
    operations::{cost_of, operate},
    syntax::{BadExpression, Expression, Flaw, MAX_DEPTH, Operator, Term},
};
use crate::{deployer::declare::typed::Unquoted, model::SECRET_PLACEHOLDER};

/// Of the values that are read and made, for one object and for all of a Kustomization.
const MAX_BYTES_OF_OBJECT: usize = 4 << 20;
const MAX_BYTES_IN_ALL: usize = 32 << 20;

/// The variables of one Kustomization.
#[derive(Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    pub undefined: Undefined,
    /// By all substitutions with them so far.
    spent_bytes: Cell<usize>,
}

/// What it means that a variable has no value here. Of several sources, the last in this order
/// counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Undefined {
    /// All sources are known, so it is a mistake.
    #[default]
    IsMistake,
    MayBeInUnreadMap,
    /// A Secret is never read, so any name may be in it.
    MayBeInSecret,
}

impl Variables {
    pub fn define(&mut self, values: &BTreeMap<String, Unquoted>) {
        for (name, value) in values {
            self.values.insert(name.clone(), value.replace('\n', ""));
        }
    }

    /// Whether there certainly are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.undefined == Undefined::IsMistake
    }
}

/// A text with its variables replaced, and the names of those that had no value.
#[derive(Debug, Default)]
pub struct Substituted {
    pub text: String,
    pub undefined: Vec<String>,
}

/// Why a text has no substitution.
#[derive(Debug, thiserror::Error)]
pub enum SubstitutionError {
    #[error(transparent)]
    Bad(BadExpression),
    #[error("an expression is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error(
        "its variables come to more than {} MiB, or those of its Kustomization to more than {} MiB",
        MAX_BYTES_OF_OBJECT >> 20,
        MAX_BYTES_IN_ALL >> 20
    )]
    OverLimit,
}

impl From<BadExpression> for SubstitutionError {
    fn from(bad: BadExpression) -> Self {
        match bad.flaw {
            Flaw::TooDeep => Self::TooDeep,
            _ => Self::Bad(bad),
        }
    }
}

/// Whether Flux lets a variable be defined under this name.
pub fn is_valid_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || character == '_';
    starts_well && name.chars().all(is_allowed)
}

/// Whether the text can be substituted in at all, whatever is defined.
pub fn has_valid_syntax(text: &str) -> bool {
    syntax::parse(text).is_ok()
}

pub fn substitute(text: &str, variables: &Variables) -> Result<Substituted, SubstitutionError> {
    let terms = syntax::parse(text)?;

    let spent = variables.spent_bytes.get();
    let granted = MAX_BYTES_OF_OBJECT.min(MAX_BYTES_IN_ALL - spent);
    let mut evaluation = Evaluation {
        variables,
        bytes_left: granted,
        undefined: Vec::new(),
    };
    let texts = evaluation.texts_of(terms);
    variables
        .spent_bytes
        .set(spent + granted - evaluation.bytes_left);

    Ok(Substituted {
        text: texts?.concat(),
        undefined: evaluation.undefined,
    })
}

/// The substitution in one object.
struct Evaluation<'a> {
    variables: &'a Variables,
    /// That it may still read and make.
    bytes_left: usize,
    undefined: Vec<String>,
}

impl Evaluation<'_> {
    fn texts_of(&mut self, terms: Vec<Term<'_>>) -> Result<Vec<String>, SubstitutionError> {
        let texts = terms.into_iter().map(|term| match term {
            Term::Literal(text) => Ok(text),
            Term::Expression(expression) => self.evaluate(expression),
        });
        texts.collect()
    }

    fn evaluate(&mut self, expression: Expression<'_>) -> Result<String, SubstitutionError> {
        let Expression { name, operator, .. } = expression;
        let Variables {
            values, undefined, ..
        } = self.variables;

        // Flux evaluates a default even where it is not used, and fails if that is undefined.
        let undefined_so_far = self.undefined.len();
        let operands = self.texts_of(expression.operands)?;
        let has_value = values.get(name).is_some_and(|value| !value.is_empty());
        if operator == Operator::Default && has_value && *undefined != Undefined::IsMistake {
            self.undefined.truncate(undefined_so_far);
        }

        let value = match (values.get(name), undefined) {
            (Some(value), _) => value,
            (None, _) if operator == Operator::Default => "",
            (None, Undefined::MayBeInSecret) => return Ok(SECRET_PLACEHOLDER.into()),
            (None, Undefined::MayBeInUnreadMap) => {
                self.undefined.push(name.into());
                // With a word in its place, the text still parses.
                return Ok("unknown".into());
            }
            (None, Undefined::IsMistake) => {
                self.undefined.push(name.into());
                ""
            }
        };

        self.spend(cost_of(value, operator, &operands))?;
        operate(value, operator, &operands).map_err(|flaw| BadExpression::new(name, flaw).into())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), SubstitutionError> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or(SubstitutionError::OverLimit)?;
        Ok(())
    }
}
