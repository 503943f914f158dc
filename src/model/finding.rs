//! One thing that kubevet has to say, with its place and the next step.

use std::ops::Range;

use serde::Serialize;

use super::{Effect, FieldPath, Rule};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub effect: Effect,
    pub rule: Rule,
    pub message: String,
    pub hint: Option<String>,
    pub field: Option<FieldPath>,
    /// Worked out from `field` once the verdict is in, unless set before.
    pub place: Option<Place>,
    pub waived: Option<Waived>,
    /// The merge base has this finding too.
    pub existing: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// As the user would type it.
    pub file: String,
    /// From the repository's root, for links and annotations.
    pub repo_path: Option<String>,
    pub line: usize,
    pub column: usize,
    pub excerpt: Option<Excerpt>,
}

/// A source line, and the bytes of it to underline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Waived {
    pub reason: String,
    pub expires: Option<String>,
}

impl Finding {
    pub fn new(effect: Effect, rule: Rule, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            effect,
            rule,
            message,
            hint: None,
            field: None,
            place: None,
            waived: None,
            existing: false,
        }
    }

    pub fn error(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::Rejects, rule, message)
    }

    pub fn no_verdict(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::NoVerdict, rule, message)
    }

    pub fn unchecked(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::Unchecked, rule, message)
    }

    pub fn fallback(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::Fallback, rule, message)
    }

    pub fn warning(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::Warning, rule, message)
    }

    pub fn note(rule: Rule, message: impl Into<String>) -> Self {
        Self::new(Effect::Note, rule, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    pub fn field(self, field: FieldPath) -> Self {
        Self {
            field: Some(field),
            ..self
        }
    }

    pub fn at(self, place: Place) -> Self {
        Self {
            place: Some(place),
            ..self
        }
    }

    pub fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub fn prefixed(self, prefix: &str) -> Self {
        Self {
            message: format!("{prefix}: {}", self.message),
            ..self
        }
    }

    pub fn rejects(&self) -> bool {
        self.effect == Effect::Rejects
    }
}

impl Place {
    pub fn committed_path(&self) -> &str {
        self.repo_path.as_deref().unwrap_or(&self.file)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}
