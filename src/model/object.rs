//! Kubernetes objects stay raw JSON, so that a misspelt key reaches the server. These are the
//! accessors.

use std::fmt;

use serde_json::{Map, Value, json};

/// Forgiving access to an object that nobody has validated yet: what is absent or of another type
/// reads as empty.
///
/// Paths are dotted, and the empty path is the value itself. Keys that hold a dot go through
/// `label`, `annotation` or `set`.
pub trait Object {
    fn at(&self, path: &str) -> &Value;

    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;

    /// Creates the maps on the way. A value of another type stays, for the server to refuse.
    fn set(&mut self, path: &[&str], value: impl Into<Value>);

    /// Removes a map's entry, and returns what it held.
    fn unset(&mut self, path: &[&str]) -> Option<Value>;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// Empty text is absent too, as it is to the server.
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

    /// The strings in a list.
    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }

    /// The keys and values of a map.
    fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flatten()
    }

    fn kind(&self) -> &str {
        self.text("kind")
    }

    fn api_version(&self) -> &str {
        self.text("apiVersion")
    }

    /// Empty for the core group.
    fn group(&self) -> &str {
        group_of(self.api_version())
    }

    fn version(&self) -> &str {
        match self.api_version().rsplit_once('/') {
            Some((_, version)) => version,
            None => self.api_version(),
        }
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
        let mut node = self;
        for key in keys_of(path) {
            node = &node[key];
        }
        node
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        let mut node = self;
        for key in keys_of(path) {
            node = node.get_mut(key)?;
        }
        Some(node)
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

        let mut node = self;
        for key in parents {
            node = node.get_mut(key)?;
        }
        node.as_object_mut()?.remove(*last)
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    match api_version.rsplit_once('/') {
        Some((group, _)) => group,
        None => "",
    }
}

fn keys_of(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|key| !key.is_empty())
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

    pub fn is_custom(&self) -> bool {
        is_custom_group(&self.group)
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

/// Whether a URL can name an object so. No object has any other name.
pub fn is_addressable(name: &str) -> bool {
    !name.contains(['/', '%']) && name != "." && name != ".."
}

/// It is neither Kubernetes' own, nor that of one of its projects.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// A Namespace with nothing but its name.
pub fn bare_namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// Maps merge, and anything else in `over` replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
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

/// JSON as Go writes it: with the characters that mean something in HTML escaped.
pub fn with_go_escapes(json: &str) -> String {
    json.replace('<', r"\u003c")
        .replace('>', r"\u003e")
        .replace('&', r"\u0026")
        .replace('\u{2028}', r"\u2028")
        .replace('\u{2029}', r"\u2029")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_absent_or_of_another_type_reads_as_empty() {
        let object = json!({"metadata": "oops", "spec": {"ports": 80}});

        assert_eq!(object.name(), "");
        assert_eq!(object.label("team"), None);
        assert!(object.list("spec.ports").is_empty());
    }

    #[test]
    fn setting_a_field_creates_maps_and_leaves_a_mistake_for_the_server() {
        let mut object = json!({"metadata": {"labels": ["oops"]}});

        object.set_label("team", "shop");
        object.set_annotation("example.com/team", "shop");

        assert_eq!(
            object["metadata"],
            json!({"labels": ["oops"], "annotations": {"example.com/team": "shop"}})
        );
    }

    #[test]
    fn two_versions_of_a_kind_are_the_same_object() {
        let key_in = |api_version| ObjectKey::of(&json!({"apiVersion": api_version, "kind": "A"}));

        assert_eq!(key_in("example.com/v1"), key_in("example.com/v2"));
        assert_ne!(key_in("example.com/v1"), key_in("v1"));
    }

    #[test]
    fn maps_merge_and_lists_replace() {
        let mut base = json!({"map": {"a": 1}, "list": [1]});

        merge(&mut base, &json!({"map": {"b": 2}, "list": [2]}));

        assert_eq!(base, json!({"map": {"a": 1, "b": 2}, "list": [2]}));
    }
}
