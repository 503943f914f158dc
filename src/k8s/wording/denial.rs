//! Why a server refused an object, with all that later code needs to know of it.

use vec1::Vec1;

use crate::{
    k8s::{
        limit_range::Breach,
        need::{Need, NeedKind},
        pod_security::SecurityLevel,
        schema::{Problem, Violation},
        usage::Usage,
    },
    model::FieldPath,
};

/// A server's refusal of an object, which the deploy would meet too.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub cause: Cause,
    /// The server's words, for people to read.
    pub message: String,
    /// Whether a deployer that is told to force would now delete the object and create it.
    pub provokes_recreate: bool,
    /// The fields whose node port or address another Service holds.
    pub already_allocated: Vec<FieldPath>,
}

/// What refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Fields(Vec1<Violation>),
    Webhook {
        name: String,
    },
    Policy {
        policy: String,
        binding: String,
    },
    PodSecurity {
        /// The most lenient level that refuses the Pod.
        refused_from: SecurityLevel,
    },
    LimitRange {
        /// Empty if the server names a fault that is no bound, such as a ratio.
        breaches: Vec<Breach>,
    },
    QuotaExceeded {
        quota: String,
        /// Of the resources that are over, with what admission has added to the Pod.
        requested: Usage,
    },
    /// The quota limits resources for which a container names no amount.
    QuotaNeedsResources {
        quota: String,
        resources: Vec<String>,
    },
    /// The cluster allows this, such as a critical PriorityClass, only under a quota that covers it.
    NoCoveringQuota {
        needs_scopes: bool,
    },
    /// Another PriorityClass is the default.
    DefaultTaken {
        holder: String,
    },
    /// The claim's StorageClass does not let it grow.
    NotResizable,
    Conflict(Vec1<OwnedField>),
    Missing(Need),
    NamespaceMissing,
    AlreadyExists,
    /// The manifest pins a `resourceVersion` or `uid` that the live object does not have.
    Stale(FieldPath),
    TooLarge,
    Other,
}

/// A field that another manager owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedField {
    pub field: FieldPath,
    pub manager: String,
}

impl Denial {
    pub fn new(cause: Cause, message: &str) -> Self {
        Self {
            cause,
            message: message.into(),
            provokes_recreate: false,
            already_allocated: Vec::new(),
        }
    }

    pub fn violations(&self) -> &[Violation] {
        match &self.cause {
            Cause::Fields(violations) => violations,
            _ => &[],
        }
    }

    /// The object could not even be decoded, so admission never saw it.
    pub fn stops_decoding(&self) -> bool {
        self.violations().iter().any(Violation::stops_decoding)
    }

    pub fn is_only_about_unknown_fields(&self) -> bool {
        let mut violations = self.violations().iter();
        self.stops_decoding() && violations.all(|violation| violation.problem == Problem::Unknown)
    }

    /// The server stops at the first fault in decoding, often names no list index, and suggests
    /// nothing. The schema does better on all three.
    pub fn sharpen(&mut self, mut by_schema: Vec<Violation>) {
        by_schema.retain(Violation::stops_decoding);
        if let Ok(sharper) = Vec1::try_from_vec(by_schema) {
            self.cause = Cause::Fields(sharper);
        }
    }

    /// A policy's denial ends in the message of the validation that failed, or else in its rule.
    pub fn ends_in(&self, words: &str) -> bool {
        self.message.ends_with(words.trim())
    }

    /// Whether the message names the kind, in any spelling. That proves nothing, but is a reason
    /// to ask further.
    pub fn speaks_of(&self, kind: NeedKind) -> bool {
        let words = self.message.to_lowercase().replace([' ', '-', '_'], "");
        words.contains(&kind.name().to_lowercase())
    }
}

impl Cause {
    /// Admission that runs inside the API server, and so in a sandbox too.
    pub fn is_built_in_admission(&self) -> bool {
        matches!(
            self,
            Self::Policy { .. }
                | Self::PodSecurity { .. }
                | Self::LimitRange { .. }
                | Self::QuotaExceeded { .. }
                | Self::QuotaNeedsResources { .. }
        )
    }
}
