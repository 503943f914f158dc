//! A write as a value. Whether it is a dry run is up to whoever sends it.

use serde_json::Value;

use super::{Object, Resource};

/// One write to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
    pub verb: Verb,
    /// The whole object, or for a patch the patch.
    pub body: Value,
    /// The field manager.
    pub manager: String,
    /// `fieldValidation=Strict`.
    pub strict: bool,
}

/// How the server is to read a request's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Server-side apply. With `force` it takes fields from other managers.
    Apply {
        force: bool,
    },
    Create,
    Update,
    MergePatch,
    StrategicPatch,
}

impl Request {
    /// A request whose body is the whole object, named by its own metadata.
    pub fn new(resource: &Resource, verb: Verb, body: Value, manager: &str) -> Self {
        let namespace = if resource.namespaced {
            body.namespace().map(Into::into)
        } else {
            None
        };

        Self {
            resource: resource.clone(),
            namespace,
            name: body.name().into(),
            verb,
            body,
            manager: manager.into(),
            strict: false,
        }
    }
}
