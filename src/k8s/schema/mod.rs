//! The cluster's OpenAPI v3 schemas and the change's CRDs: what they allow, and how they merge.

mod cel;
mod defaults;
mod formats;
mod metadata;
mod validate;
mod violation;

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::model::Object;
pub use validate::{check, check_document};
pub use violation::{Problem, Violation};

/// The schemas of one group and version, as `/openapi/v3` serves them.
pub struct Document {
    schemas: Arc<Value>,
    /// Kinds that take a strategic merge patch, which are those with a Go type.
    strategic: Vec<Value>,
}

#[derive(Clone)]
pub struct KindSchema {
    schemas: Arc<Value>,
    name: Option<String>,
    /// The server decodes this kind into a Go type, and does not validate it by this schema.
    pub built_in: bool,
}

/// A schema with its `$ref` followed. Keywords beside the reference win over those of its target.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    own: &'a Value,
    target: &'a Value,
    schemas: &'a Value,
    /// The short name of the Go type, if there is one.
    pub type_name: &'a str,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Raw {
            components: Value,
            paths: HashMap<String, Path>,
        }
        #[derive(Deserialize)]
        struct Path {
            patch: Option<Operation>,
        }
        #[derive(Deserialize)]
        struct Operation {
            #[serde(rename = "x-kubernetes-group-version-kind", default)]
            kind: Value,
            #[serde(rename = "requestBody")]
            body: Option<Body>,
        }
        #[derive(Deserialize)]
        struct Body {
            content: HashMap<String, IgnoredAny>,
        }
        let mut raw: Raw = serde_json::from_slice(bytes)?;
        let is_strategic = |body: &Body| {
            body.content
                .contains_key("application/strategic-merge-patch+json")
        };
        let patches = raw.paths.into_values().filter_map(|path| path.patch);
        let strategic = patches
            .filter(|patch| patch.body.as_ref().is_some_and(is_strategic))
            .map(|patch| patch.kind);
        Ok(Self {
            schemas: Arc::new(raw.components.unset(&["schemas"]).unwrap_or_default()),
            strategic: strategic.collect(),
        })
    }

    pub fn kind(&self, group: &str, version: &str, kind: &str) -> Option<KindSchema> {
        let is_it = |it: &Value| {
            it.text("group") == group && it.text("version") == version && it.kind() == kind
        };
        let (name, _) = self.schemas.entries("").find(|(_, schema)| {
            schema
                .list("x-kubernetes-group-version-kind")
                .iter()
                .any(is_it)
        })?;
        Some(KindSchema {
            schemas: self.schemas.clone(),
            name: Some(name.clone()),
            built_in: self.strategic.iter().any(is_it),
        })
    }
}

impl KindSchema {
    pub fn of_crd(crd: &Value, version: &str) -> Option<Self> {
        let schema = served_version(crd, version)?.at("schema.openAPIV3Schema");
        Some(Self {
            schemas: Arc::new(schema.clone()),
            name: None,
            built_in: false,
        })
    }

    pub fn root(&self) -> Schema<'_> {
        Schema::new(
            self.name
                .as_ref()
                .map_or(&*self.schemas, |name| &self.schemas[name]),
            &self.schemas,
        )
    }
}

pub fn served_version<'a>(crd: &'a Value, version: &str) -> Option<&'a Value> {
    crd.list("spec.versions")
        .iter()
        .find(|it| it.text("name") == version && it.is_true("served"))
}

impl<'a> Schema<'a> {
    /// Knows no field, so everything merges in the default way.
    pub const UNKNOWN: Self = Self {
        own: &Value::Null,
        target: &Value::Null,
        schemas: &Value::Null,
        type_name: "",
    };

    fn new(own: &'a Value, schemas: &'a Value) -> Self {
        let reference = own["$ref"]
            .as_str()
            .or_else(|| own["allOf"][0]["$ref"].as_str());
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        let type_name = name
            .and_then(|name| name.rsplit('.').next())
            .unwrap_or_default();
        Self {
            own,
            target: name.map_or(&Value::Null, |name| &schemas[name]),
            schemas,
            type_name,
        }
    }

    fn child(&self, node: &'a Value) -> Self {
        Self::new(node, self.schemas)
    }

    pub fn get(&self, keyword: &str) -> &'a Value {
        self.own.get(keyword).unwrap_or(&self.target[keyword])
    }

    pub fn text(&self, keyword: &str) -> &'a str {
        self.get(keyword).as_str().unwrap_or_default()
    }

    /// The schema of a declared field, or of any value of a map.
    pub fn field(&self, key: &str) -> Option<Self> {
        let of_any_key =
            Some(self.get("additionalProperties")).filter(|it| it.is_object() || **it == true);
        self.get("properties")
            .get(key)
            .or(of_any_key)
            .map(|node| self.child(node))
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

    /// What tells an item of this list from the others under server-side apply. `None` if the list is atomic.
    pub fn identity_of(&self, item: &Value) -> Option<Vec<Value>> {
        let key_value = |key: &str| {
            item.get(key)
                .unwrap_or(self.items().field_or_unknown(key).get("default"))
                .clone()
        };
        match (
            self.text("x-kubernetes-list-type"),
            self.text("x-kubernetes-patch-merge-key"),
        ) {
            ("map", _) => Some(
                self.get("x-kubernetes-list-map-keys")
                    .texts("")
                    .map(key_value)
                    .collect(),
            ),
            ("set", _) => Some(vec![item.clone()]),
            ("", "") if self.has_patch_strategy("merge") => Some(vec![item.clone()]),
            ("", key) if self.has_patch_strategy("merge") => Some(vec![key_value(key)]),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
