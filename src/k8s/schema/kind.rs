//! Where the schema of a kind comes from: the cluster's OpenAPI documents, or a CRD.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::Schema;
use crate::model::Object;

const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// The schemas of one group and version, as `/openapi/v3` serves them.
pub struct OpenApiDocument {
    /// By group, version and kind.
    kinds: HashMap<[String; 3], KindSchema>,
}

/// The schema of one kind in one version, with all that it refers to.
#[derive(Clone)]
pub struct KindSchema {
    /// By name, such as `io.k8s.api.apps.v1.Deployment`.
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

        // The kinds with a Go type are known by taking a strategic merge patch.
        let mut built_in_kinds = HashSet::new();
        for path in root.paths.into_values() {
            if let Some(patch) = path.patch
                && let Some(body) = &patch.body
                && body.content.contains_key(STRATEGIC_MERGE_PATCH)
            {
                built_in_kinds.insert(identity_of(&patch.kind));
            }
        }

        let schemas = Arc::new(root.components.schemas);
        let mut kinds = HashMap::new();
        for (name, schema) in schemas.entries("") {
            for kind in schema.list("x-kubernetes-group-version-kind") {
                let identity = identity_of(kind);
                let built_in = built_in_kinds.contains(&identity);
                kinds.entry(identity).or_insert_with(|| KindSchema {
                    schemas: Arc::clone(&schemas),
                    name: Some(name.clone()),
                    built_in,
                });
            }
        }
        Ok(Self { kinds })
    }

    pub fn kind(&self, group: &str, version: &str, kind: &str) -> Option<KindSchema> {
        self.kinds
            .get(&[group, version, kind].map(String::from))
            .cloned()
    }
}

fn identity_of(kind: &Value) -> [String; 3] {
    ["group", "version", "kind"].map(|key| kind.text(key).into())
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
