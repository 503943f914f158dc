//! An ApplicationSet and its generators, as far as kubevet reads them.
//!
//! Templates stay raw until they are filled in. So do lists of generators: in a matrix they are
//! templates too, and one that is malformed must not hide the others.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::deployer::declare::typed::{Metadata, Unquoted};

/// Generates Applications from a template.
#[derive(Deserialize)]
pub struct ApplicationSet {
    pub metadata: Metadata,
    pub spec: ApplicationSetSpec,
}

/// An ApplicationSet's `spec`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetSpec {
    pub generators: Vec<Value>,
    pub template: Map<String, Value>,
    pub template_patch: Option<String>,
    #[serde(default)]
    pub go_template: bool,
    #[serde(default)]
    pub go_template_options: Vec<String>,
    #[serde(default)]
    pub sync_policy: ApplicationSetPolicy,
}

/// What becomes of an Application that is no longer generated.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationSetPolicy {
    pub preserve_resources_on_deletion: bool,
    applications_sync: String,
}

impl ApplicationSetPolicy {
    pub fn keeps_applications(&self) -> bool {
        ["create-only", "create-update"].contains(&self.applications_sync.as_str())
    }
}

/// A row for each element.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListGenerator {
    pub elements: Vec<Value>,
    pub elements_yaml: String,
}

/// A row for each folder, or for each entry of each file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitGenerator {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    #[serde(default)]
    pub revision: Unquoted,
    #[serde(default)]
    pub directories: Vec<PathPattern>,
    #[serde(default)]
    pub files: Vec<PathPattern>,
    pub path_param_prefix: Option<String>,
    pub values: Option<Map<String, Value>>,
}

/// Folders or files that a git generator takes, or leaves out.
#[derive(Deserialize)]
pub struct PathPattern {
    pub path: String,
    #[serde(default)]
    pub exclude: bool,
}

/// A row for each cluster that the selector picks.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClustersGenerator {
    pub selector: Value,
    /// One row, with all of them in a list.
    #[serde(rename = "flatList")]
    pub is_flat_list: bool,
    pub values: Option<Map<String, Value>>,
}

/// Every pair of a row of its first generator and one of its second.
#[derive(Deserialize)]
pub struct MatrixGenerator {
    pub generators: Vec<Value>,
}

/// The rows of its first generator, overridden by those of the others that have the same keys.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MergeGenerator {
    pub generators: Vec<Value>,
    pub merge_keys: Vec<String>,
}
