//! The schema of one value, and the way from it to the schemas of that value's parts.

use serde_json::Value;

use crate::model::Object;

/// A schema with its `$ref` followed. Keywords beside the reference win over those of its target.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    own: &'a Value,
    target: &'a Value,
    /// What a `$ref` can point to, by name.
    schemas: &'a Value,
    /// The short name of the Go type, if there is one.
    pub type_name: &'a str,
}

impl<'a> Schema<'a> {
    /// Knows no field, so everything merges in the default way.
    pub const UNKNOWN: Self = Self {
        own: &Value::Null,
        target: &Value::Null,
        schemas: &Value::Null,
        type_name: "",
    };

    pub(super) fn new(own: &'a Value, schemas: &'a Value) -> Self {
        let Some(reference) = reference_in(own) else {
            return Self {
                own,
                schemas,
                ..Self::UNKNOWN
            };
        };

        // A reference reads `#/components/schemas/io.k8s.api.core.v1.PodSpec`.
        let name = after_last('/', reference);
        Self {
            own,
            target: &schemas[name],
            schemas,
            type_name: after_last('.', name),
        }
    }

    /// A schema that refers to no other.
    pub(super) fn standalone(schema: &'a Value) -> Self {
        Self::new(schema, schema)
    }

    /// A schema that is written inside this one.
    pub(super) fn child(&self, schema: &'a Value) -> Self {
        Self::new(schema, self.schemas)
    }

    pub(super) fn as_written(&self) -> &'a Value {
        self.own
    }

    pub fn get(&self, keyword: &str) -> &'a Value {
        match self.own.get(keyword) {
            Some(value) => value,
            None => &self.target[keyword],
        }
    }

    pub fn text(&self, keyword: &str) -> &'a str {
        self.get(keyword).as_str().unwrap_or_default()
    }

    pub(super) fn is_true(&self, keyword: &str) -> bool {
        self.get(keyword) == true
    }

    pub(super) fn list(&self, keyword: &str) -> &'a [Value] {
        self.get(keyword).list("")
    }

    /// The schema of a declared field, or of any value of a map.
    pub fn field(&self, key: &str) -> Option<Self> {
        if let Some(declared) = self.get("properties").get(key) {
            return Some(self.child(declared));
        }
        match self.get("additionalProperties") {
            of_any_key @ (Value::Object(_) | Value::Bool(true)) => Some(self.child(of_any_key)),
            _ => None,
        }
    }

    pub fn field_or_unknown(&self, key: &str) -> Self {
        self.field(key).unwrap_or(Self::UNKNOWN)
    }

    pub fn items(&self) -> Self {
        self.child(self.get("items"))
    }

    pub fn has_patch_strategy(&self, strategy: &str) -> bool {
        self.text("x-kubernetes-patch-strategy")
            .split(',')
            .any(|given| given == strategy)
    }

    /// What tells an item of this list from the others under server-side apply. `None` if the list
    /// is atomic.
    pub fn identity_of(&self, item: &Value) -> Option<Vec<Value>> {
        match self.text("x-kubernetes-list-type") {
            "map" => {
                let keys = self.get("x-kubernetes-list-map-keys").texts("");
                Some(keys.map(|key| self.key_of(item, key)).collect())
            }
            "set" => Some(vec![item.clone()]),
            // Without a list type, the markers of strategic merge stand in for one.
            "" if self.has_patch_strategy("merge") => {
                match self.text("x-kubernetes-patch-merge-key") {
                    "" => Some(vec![item.clone()]),
                    key => Some(vec![self.key_of(item, key)]),
                }
            }
            _ => None,
        }
    }

    /// An item that leaves out a key, such as a port's protocol, has that key's default.
    fn key_of(&self, item: &Value, key: &str) -> Value {
        match item.get(key) {
            Some(value) => value.clone(),
            None => self.items().field_or_unknown(key).get("default").clone(),
        }
    }
}

/// A reference that has keywords beside it is wrapped in `allOf`.
fn reference_in(schema: &Value) -> Option<&str> {
    let direct = schema["$ref"].as_str();
    direct.or_else(|| schema["allOf"][0]["$ref"].as_str())
}

fn after_last(separator: char, text: &str) -> &str {
    text.rsplit(separator).next().unwrap_or(text)
}
