//! One thing that is wrong with one field, whether the server or the schema says so.

use crate::model::{FieldPath, Finding, Rule};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub problem: Problem,
    pub field: FieldPath,
    pub detail: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Unknown,
    WrongType,
    /// Two list items with one key, which for a built-in kind only server-side apply refuses.
    DuplicateItem,
    Missing,
    Invalid,
    Immutable,
    TooLong,
    /// A CEL rule or a pattern that kubevet cannot evaluate.
    NotEvaluated,
}

impl Violation {
    pub fn new(problem: Problem, field: FieldPath, detail: impl Into<String>) -> Self {
        Self {
            problem,
            field,
            detail: detail.into(),
            hint: None,
        }
    }

    /// The object could not even be decoded, so admission and validation never saw it.
    pub fn stops_decoding(&self) -> bool {
        matches!(
            self.problem,
            Problem::Unknown | Problem::WrongType | Problem::DuplicateItem
        )
    }

    pub fn finding(&self) -> Finding {
        let (rule, hint) = match self.problem {
            Problem::Unknown => (
                Rule::UnknownField,
                "remove it, or check its indentation; `kubectl explain` lists the fields",
            ),
            Problem::WrongType => (
                Rule::WrongType,
                "give the field a value of the expected type",
            ),
            Problem::DuplicateItem => (Rule::InvalidValue, "remove or rename one of the entries"),
            Problem::Missing => (Rule::MissingField, "add the field"),
            Problem::Invalid => (Rule::InvalidValue, "correct the value"),
            Problem::Immutable => (
                Rule::ImmutableField,
                "keep the live value, give the object a new name, or have the deployer recreate it",
            ),
            Problem::TooLong => (Rule::TooLarge, "make the value smaller"),
            Problem::NotEvaluated => (
                Rule::PartlyChecked,
                "--rehearse has a real API server evaluate it",
            ),
        };
        let path = self.field.to_string();
        let message = match (self.problem, path.strip_prefix('.')) {
            (Problem::Unknown, _) => format!(
                "unknown field `{}`",
                self.field.last_key().unwrap_or_default()
            ),
            (_, Some(path)) => format!("{path}: {}", self.detail),
            (_, None) => self.detail.clone(),
        };
        let finding = match self.problem {
            Problem::NotEvaluated => Finding::warning(rule, message),
            _ => Finding::error(rule, message),
        };
        let field = Some(self.field.clone()).filter(|field| !field.0.is_empty());
        Finding {
            field,
            ..finding.hint(self.hint.as_deref().unwrap_or(hint))
        }
    }
}
