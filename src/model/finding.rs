//! One thing that kubevet has to say, with its place and the next step.

use std::{fmt, ops::Range};

use serde::Serialize;

use super::{Effect, FieldPath, ObjectKey, Rule};

/// One thing that kubevet has to say. Its `rule` tells what it is about, and its `effect` what it
/// does to the verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub effect: Effect,
    pub rule: Rule,
    pub message: String,
    /// The next step.
    pub hint: Option<String>,
    /// What it is about, if it is among no object's findings. Waivers go by this.
    pub object: Option<Box<ObjectKey>>,
    /// The field of the object that is at fault.
    pub field: Option<FieldPath>,
    /// Worked out from `field` once the verdict is in, unless set before.
    pub place: Option<Place>,
    pub related: Vec<Related>,
    pub waived: Option<Waived>,
    /// The merge base has this finding too.
    pub existing: bool,
}

/// Where the author must edit. Lines and columns count from 1.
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

/// A further place that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Related {
    pub relation: Relation,
    pub place: Place,
}

/// What stands at a related place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The template or the base, where the finding itself is at a value or a patch.
    Template,
    OtherObject(ObjectKey),
}

/// A source line, and the bytes of it to underline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub span: Range<usize>,
}

/// Why the configuration lets a finding pass, and until when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Waived {
    pub reason: String,
    pub expires: Option<String>,
}

impl Finding {
    pub fn new(effect: Effect, rule: Rule, message: impl Into<String>) -> Self {
        Self {
            effect,
            rule,
            message: message.into(),
            hint: None,
            object: None,
            field: None,
            place: None,
            related: Vec::new(),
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

    pub fn about(self, object: &ObjectKey) -> Self {
        Self {
            object: Some(object.clone().into()),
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

    pub fn also(mut self, related: Option<Related>) -> Self {
        self.related.extend(related);
        self
    }

    /// Its place in the object's own file. That stays the same whichever value is to blame.
    pub fn place_in_template(&self) -> Option<&Place> {
        let mut all = self.related.iter();
        let template = all.find(|related| related.relation == Relation::Template);
        template
            .map(|related| &related.place)
            .or(self.place.as_ref())
    }

    pub fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// Puts `prefix` and a colon before the message.
    pub fn prefixed(self, prefix: &str) -> Self {
        Self {
            message: format!("{prefix}: {}", self.message),
            ..self
        }
    }

    pub fn is_already_failing(&self) -> bool {
        self.existing && self.rejects()
    }

    pub fn rejects(&self) -> bool {
        self.effect == Effect::Rejects
    }
}

impl Place {
    /// The file as a forge knows it, or else as the user does.
    pub fn committed_path(&self) -> &str {
        self.repo_path.as_deref().unwrap_or(&self.file)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// As it stands before the place.
impl fmt::Display for Relation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template => write!(out, "rendered from"),
            Self::OtherObject(key) => write!(out, "{key} is at"),
        }
    }
}
