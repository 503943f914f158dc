//! One thing that is wrong with one field, whether the server or the schema says so.

use crate::model::{FieldPath, Finding, Rule};

/// What is wrong with a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub problem: Problem,
    pub field: FieldPath,
    pub detail: String,
    /// A next step that is more exact than the problem's usual one.
    pub hint: Option<String>,
}

/// The ways in which a field can be wrong.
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
    /// A CEL rule or defaults that would take too much time or memory.
    OverLimit,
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
        let rule = self.problem.rule();
        let finding = match self.problem {
            Problem::NotEvaluated => Finding::warning(rule, self.message()),
            Problem::OverLimit => Finding::unchecked(rule, self.message()),
            _ => Finding::error(rule, self.message()),
        };
        let finding = finding.hint(self.hint.as_deref().unwrap_or(self.problem.usual_hint()));

        if self.field.0.is_empty() {
            return finding;
        }
        finding.field(self.field.clone())
    }

    fn message(&self) -> String {
        if self.problem == Problem::Unknown {
            let key = self.field.last_key().unwrap_or_default();
            return format!("unknown field `{key}`");
        }

        match self.field.to_string().strip_prefix('.') {
            Some(path) => format!("{path}: {}", self.detail),
            None => self.detail.clone(),
        }
    }
}

impl Problem {
    fn rule(self) -> Rule {
        match self {
            Self::Unknown => Rule::UnknownField,
            Self::WrongType => Rule::WrongType,
            Self::DuplicateItem | Self::Invalid => Rule::InvalidValue,
            Self::Missing => Rule::MissingField,
            Self::Immutable => Rule::ImmutableField,
            Self::TooLong => Rule::TooLarge,
            Self::NotEvaluated => Rule::PartlyChecked,
            Self::OverLimit => Rule::InputLimit,
        }
    }

    fn usual_hint(self) -> &'static str {
        match self {
            Self::Unknown => {
                "remove it, or check its indentation; `kubectl explain` lists the fields"
            }
            Self::WrongType => "give the field a value of the expected type",
            Self::DuplicateItem => "remove or rename one of the entries",
            Self::Missing => "add the field",
            Self::Invalid => "correct the value",
            Self::Immutable => {
                "keep the live value, give the object a new name, or have the deployer recreate it"
            }
            Self::TooLong => "make the value smaller",
            Self::NotEvaluated => "--rehearse has a real API server evaluate it",
            Self::OverLimit => "simplify the CRD, or make the object smaller",
        }
    }
}
