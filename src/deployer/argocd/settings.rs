//! The ConfigMap argocd-cm, as far as it changes what is rendered and sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{application::Destination, glob_matches};
use crate::{
    deployer::declare::typed::{self, Metadata, Unquoted},
    model::Object,
    yaml,
};

/// The ConfigMap argocd-cm.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ArgoCdConfig {
    metadata: Metadata,
    pub data: ArgoCdSettings,
}

/// The `data` of argocd-cm.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ArgoCdSettings {
    #[serde(rename = "application.resourceTrackingMethod")]
    pub tracking_method: Option<String>,
    #[serde(rename = "application.instanceLabelKey")]
    pub instance_label: Option<String>,
    #[serde(rename = "installationID")]
    pub installation_id: Option<Unquoted>,
    #[serde(rename = "resource.exclusions", deserialize_with = "exclusions")]
    pub exclusions: Vec<Exclusion>,
    #[serde(rename = "kustomize.buildOptions")]
    pub kustomize_flags: String,
    /// Each kind's customizations have a key of their own.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// The kinds whose health a script decides, as patterns on `group/Kind`.
#[derive(Debug, Default)]
pub struct HealthScripts(Vec<String>);

/// Kinds that Argo CD never syncs. An empty list stands for all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exclusion {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

impl ArgoCdConfig {
    /// The namespace that Argo CD runs in.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref()
    }

    pub fn health_scripts(&self) -> HealthScripts {
        let mut kinds = Vec::new();
        for key in self.data.others.keys() {
            let kind = key.strip_prefix("resource.customizations.health.");
            kinds.extend(kind.map(|kind| kind.replace('_', "/")));
        }

        // The older form is one map, as YAML inside a string.
        let all = self.data.others.get("resource.customizations");
        let all = yaml::read_value(all.map_or("", |text| text.text(""))).unwrap_or_default();
        for (kind, customization) in all.entries("") {
            if customization.get("health.lua").is_some() {
                kinds.push(kind.clone());
            }
        }
        HealthScripts(kinds)
    }
}

impl HealthScripts {
    pub fn cover(&self, object: &Value) -> bool {
        let kind = match object.group() {
            "" => object.kind().to_owned(),
            group => format!("{group}/{}", object.kind()),
        };
        self.0.iter().any(|pattern| glob_matches(pattern, &kind))
    }
}

impl Exclusion {
    pub fn covers(&self, object: &Value, destination: &Destination) -> bool {
        any_matches(&self.api_groups, object.group())
            && any_matches(&self.kinds, object.kind())
            && any_matches(&self.clusters, &destination.server)
    }
}

fn any_matches(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| glob_matches(pattern, text))
}

/// The setting is YAML inside a string.
fn exclusions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Exclusion>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let value = yaml::read_value(&text).map_err(D::Error::custom)?;
    let exclusions: Option<_> = typed::read(&value).map_err(D::Error::custom)?;
    Ok(exclusions.unwrap_or_default())
}
