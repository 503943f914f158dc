//! Where the schema of a kind comes from: the cluster's OpenAPI documents, or a CRD.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::Schema;
use crate::model::Object;

const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// The schemas of one group and version, as `/openapi/v3` serves them.
pub struct OpenApiDocument {
    /// By name, such as `io.k8s.api.apps.v1.Deployment`.
    schemas: Arc<Value>,
    /// The kinds with a Go type. They are known by taking a strategic merge patch.
    built_in_kinds: Vec<Value>,
}

/// The schema of one kind in one version, with all that it refers to.
#[derive(Clone)]
pub struct KindSchema {
    schemas: Arc<Value>,
    /// Its key in `schemas`. A CRD's schema refers to no other, and is all of `schemas`.
    name: Option<String>,
    /// The server decodes this kind into a Go type, and does not validate it by this schema.
    pub built_in: bool,
}

#[derive(Deserialize)]
struct OpenApiRoot {
    components: OpenApiComponents,
    paths: HashMap<String, OpenApiPath>,
}

#[derive(Deserialize)]
struct OpenApiComponents {
    #[serde(default)]
    schemas: Value,
}

#[derive(Deserialize)]
struct OpenApiPath {
    patch: Option<OpenApiOperation>,
}

#[derive(Deserialize)]
struct OpenApiOperation {
    #[serde(rename = "x-kubernetes-group-version-kind", default)]
    kind: Value,
    #[serde(rename = "requestBody")]
    body: Option<OpenApiBody>,
}

#[derive(Deserialize)]
struct OpenApiBody {
    /// By media type.
    content: HashMap<String, IgnoredAny>,
}

impl OpenApiDocument {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        let root: OpenApiRoot = serde_json::from_slice(bytes)?;

        let mut built_in_kinds = Vec::new();
        for path in root.paths.into_values() {
            if let Some(patch) = path.patch
                && let Some(body) = &patch.body
                && body.content.contains_key(STRATEGIC_MERGE_PATCH)
            {
                built_in_kinds.push(patch.kind);
            }
        }

        Ok(Self {
            schemas: Arc::new(root.components.schemas),
            built_in_kinds,
        })
    }

    pub fn kind(&self, group: &str, version: &str, kind: &str) -> Option<KindSchema> {
        let is_wanted = |candidate: &Value| {
            candidate["group"] == group
                && candidate["version"] == version
                && candidate["kind"] == kind
        };

        for (name, schema) in self.schemas.entries("") {
            let kinds = schema.list("x-kubernetes-group-version-kind");
            if kinds.iter().any(is_wanted) {
                return Some(KindSchema {
                    schemas: Arc::clone(&self.schemas),
                    name: Some(name.clone()),
                    built_in: self.built_in_kinds.iter().any(is_wanted),
                });
            }
        }
        None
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
        match &self.name {
            Some(name) => Schema::new(&self.schemas[name], &self.schemas),
            None => Schema::standalone(&self.schemas),
        }
    }
}

/// The entry of a CRD's `spec.versions` that has this name, if it is served.
pub fn served_version<'a>(crd: &'a Value, version: &str) -> Option<&'a Value> {
    crd.list("spec.versions")
        .iter()
        .find(|entry| entry.text("name") == version && entry.is_true("served"))
}
