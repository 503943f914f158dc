//! What `helmfile build` prints of a state file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A state file with its bases merged, and its releases complete.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub releases: Vec<WrittenRelease>,
    pub repositories: Vec<Repository>,
    pub helm_defaults: Defaults,
    pub environments: BTreeMap<String, Environment>,
    /// These two override those of every release.
    pub namespace: String,
    pub kube_context: String,
    pub missing_file_handler: Option<String>,
    /// What templates see as `.Values`.
    #[serde(rename = "renderedvalues")]
    pub values: Value,
}

/// An entry of `repositories`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Repository {
    pub name: String,
    pub url: String,
    pub oci: bool,
}

/// An entry of `environments`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Environment {
    pub kube_context: String,
}

/// `helmDefaults`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Defaults {
    #[serde(flatten)]
    pub options: StateOptions,
    pub args: Vec<String>,
    pub sync_args: Vec<String>,
    #[serde(rename = "skipCRDs")]
    pub skip_crds: bool,
}

/// What a release may set, and `helmDefaults` for all of them.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StateOptions {
    pub devel: Option<bool>,
    pub create_namespace: Option<bool>,
    pub take_ownership: Option<bool>,
    pub server_side: Option<String>,
    pub force: Option<bool>,
    pub force_conflicts: Option<bool>,
    pub reuse_values: Option<bool>,
    pub wait: Option<bool>,
    pub atomic: Option<bool>,
    pub rollback_on_failure: Option<bool>,
    pub skip_schema_validation: Option<bool>,
    pub post_renderer: Option<String>,
}

/// An entry of `releases`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WrittenRelease {
    pub name: String,
    pub namespace: String,
    /// Its own, or that of `helmDefaults`.
    pub kube_context: String,
    pub chart: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    /// Each is the [`ReleaseSpec::id`] of another.
    pub needs: Vec<String>,
    pub installed: Option<bool>,
    pub condition: String,
    /// Each is a path or a map.
    pub values: Vec<Value>,
    pub values_path_prefix: String,
    pub secrets: Vec<Value>,
    pub set: Vec<Assignment>,
    pub set_string: Vec<Assignment>,
    pub missing_file_handler: Option<String>,
    #[serde(flatten)]
    pub options: StateOptions,
    /// What is in the [`super::document::CARRIER`].
    adopt: Vec<String>,
}

/// An entry of `set` or `setString`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Assignment {
    pub name: String,
    pub value: String,
    pub file: String,
    pub values: Vec<Value>,
}

impl State {
    /// `handler` is that of a release.
    pub fn tolerates_missing_files(&self, handler: Option<&str>) -> bool {
        let handler = handler.or(self.missing_file_handler.as_deref());
        handler.is_some_and(|handler| handler != "Error")
    }
}

impl WrittenRelease {
    pub fn id(&self) -> String {
        let Self {
            name, namespace, ..
        } = self;
        match (self.kube_context.as_str(), namespace.as_str()) {
            ("", "") => name.clone(),
            ("", _) => format!("{namespace}/{name}"),
            (context, _) => format!("{context}/{namespace}/{name}"),
        }
    }

    /// helmfile has checked that the path of the condition is there.
    pub fn is_enabled(&self, values: &Value) -> bool {
        match self.condition.as_str() {
            "" | "true" => true,
            path => *path.split('.').fold(values, |value, key| &value[key]) == true,
        }
    }

    /// The keys that helmfile was not given, with their values.
    pub fn disarmed(&self) -> impl Iterator<Item = (String, Value)> {
        let entries = self.adopt.iter();
        entries.filter_map(|entry| serde_json::from_str(entry).ok())
    }
}
