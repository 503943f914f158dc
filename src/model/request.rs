//! A write as a value. Whether it is a dry run is up to whoever sends it.

use serde_json::Value;

use super::{Object, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
    pub verb: Verb,
    pub body: Value,
    pub manager: String,
    /// `fieldValidation=Strict`.
    pub strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Apply { force: bool },
    Create,
    Update,
    MergePatch,
    StrategicPatch,
}

impl Request {
    /// A request whose body is the whole object, named by its own metadata.
    pub fn new(resource: &Resource, verb: Verb, body: Value, manager: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: body
                .namespace()
                .filter(|_| resource.namespaced)
                .map(Into::into),
            name: body.name().into(),
            verb,
            body,
            manager: manager.into(),
            strict: false,
        }
    }
}
