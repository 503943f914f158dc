//! Kubernetes objects stay raw JSON, so that a misspelt key reaches the server. These are the accessors.

use std::fmt;

use serde_json::{Map, Value, json};

/// Forgiving access to an object that nobody has validated yet: what is absent or of another type reads as empty.
/// Paths are dotted, so keys that hold a dot go through `label`, `annotation` or `set`.
pub trait Object {
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    /// Creates the maps on the way. A value of another type stays, for the server to refuse.
    fn set(&mut self, path: &[&str], value: impl Into<Value>);
    fn unset(&mut self, path: &[&str]) -> Option<Value>;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }
    fn optional_text(&self, path: &str) -> Option<&str> {
        Some(self.text(path)).filter(|text| !text.is_empty())
    }
    fn is_true(&self, path: &str) -> bool {
        self.at(path) == true
    }
    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }
    fn list_mut(&mut self, path: &str) -> &mut [Value] {
        self.at_mut(path)
            .and_then(Value::as_array_mut)
            .map_or(&mut [], Vec::as_mut_slice)
    }
    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }
    fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flatten()
    }
    fn kind(&self) -> &str {
        self.text("kind")
    }
    fn api_version(&self) -> &str {
        self.text("apiVersion")
    }
    fn group(&self) -> &str {
        self.api_version()
            .rsplit_once('/')
            .map_or("", |(group, _)| group)
    }
    fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }
    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }
    fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
    fn name(&self) -> &str {
        self.text("metadata.name")
    }
    fn namespace(&self) -> Option<&str> {
        self.optional_text("metadata.namespace")
    }
    fn label(&self, key: &str) -> Option<&str> {
        self.at("metadata.labels")[key].as_str()
    }
    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations")[key].as_str()
    }
    fn set_label(&mut self, key: &str, value: impl Into<Value>) {
        self.set(&["metadata", "labels", key], value);
    }
    fn set_annotation(&mut self, key: &str, value: impl Into<Value>) {
        self.set(&["metadata", "annotations", key], value);
    }
}

impl Object for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.')
            .filter(|key| !key.is_empty())
            .fold(self, |value, key| &value[key])
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.')
            .filter(|key| !key.is_empty())
            .try_fold(self, |value, key| value.get_mut(key))
    }

    fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut node = self;
        for key in path {
            if node.is_null() {
                *node = Map::new().into();
            }
            let Some(map) = node.as_object_mut() else {
                return;
            };
            node = map.entry(*key).or_insert(Value::Null);
        }
        *node = value.into();
    }

    fn unset(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        parents
            .iter()
            .try_fold(self, |value, key| value.get_mut(key))?
            .as_object_mut()?
            .remove(*last)
    }
}

/// What makes two manifests the same object. The version is no part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(
            object.group(),
            object.kind(),
            object.namespace(),
            object.name(),
        )
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("", "Namespace", None, name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{} {namespace}/{}", self.kind, self.name),
            None => write!(out, "{} {}", self.kind, self.name),
        }
    }
}

pub fn bare_namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// Maps merge, and anything else in `over` replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => base.clone_from(over),
    }
}

/// A scalar as it is written, without quotes.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
