//! The texts of `Warning` headers.

use serde_json::Value;

use crate::model::FieldPath;

/// What the server says about a write that it lets through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerWarning {
    /// The server has dropped the field.
    UnknownField(FieldPath),
    /// The workload's Pods would violate a level of Pod Security.
    PodSecurity { text: String },
    Other {
        text: String,
        field: Option<FieldPath>,
    },
}

impl ServerWarning {
    /// A finalizer's name is its controller's choice, such as Argo CD's, and no author can mend it.
    pub fn is_beyond_the_author(text: &str) -> bool {
        let Some((finalizer, advice)) = text.split_once("prefer a domain-qualified finalizer name")
        else {
            return false;
        };
        advice.starts_with(" including a path") || finalizer.contains("argocd.argoproj.io")
    }

    pub fn of(text: String, manifest: &Value) -> Self {
        if let Some(quoted) = text.strip_prefix("unknown field \"")
            && let Some(path) = quoted.strip_suffix('"')
        {
            return Self::UnknownField(FieldPath::resolve(path, manifest));
        }
        if text.starts_with("would violate PodSecurity") {
            return Self::PodSecurity { text };
        }

        // Most begin with a field, as in `spec.ports[0]: …`.
        let named = text
            .split_once(": ")
            .map(|(path, _)| FieldPath::resolve(path, manifest));
        let field = named.filter(|field| field.get(manifest).is_some());
        Self::Other { text, field }
    }
}
