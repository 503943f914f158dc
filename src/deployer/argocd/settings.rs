//! The ConfigMap argocd-cm, as far as it changes what is rendered and sent.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use super::{
    ArgoCdVersion,
    filter::{FilterRule, KindFilter},
    ignored::IgnoredFields,
    patterns::glob_matches,
};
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
    #[serde(rename = "resource.exclusions", deserialize_with = "embedded_list")]
    exclusions: Vec<FilterRule>,
    #[serde(rename = "resource.inclusions", deserialize_with = "embedded_list")]
    inclusions: Vec<FilterRule>,
    #[serde(rename = "globalProjects", deserialize_with = "embedded_list")]
    pub global_projects: Vec<GlobalProject>,
    /// Each kind's customizations have a key of their own.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// The kinds whose health a script decides, as patterns on `group/Kind`.
#[derive(Debug, Default)]
pub struct HealthScripts(Vec<String>);

/// A project whose lists count for those that the selector picks too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GlobalProject {
    pub project_name: String,
    pub label_selector: Value,
}

impl ArgoCdConfig {
    /// Argo CD's Helm chart sets the label.
    pub fn version(&self) -> Option<ArgoCdVersion> {
        ArgoCdVersion::of_release(self.metadata.labels.get("app.kubernetes.io/version")?)
    }

    pub fn kind_filter(&self) -> KindFilter {
        KindFilter {
            exclusions: self.data.exclusions.clone(),
            inclusions: self.data.inclusions.clone(),
        }
    }

    pub fn health_scripts(&self) -> HealthScripts {
        let scripts = self.customizations("health", "health.lua");
        HealthScripts(scripts.into_iter().map(|(kind, _)| kind).collect())
    }

    /// What is ignored in all Applications. One that cannot be read ignores nothing.
    pub fn ignored_fields(&self) -> Vec<IgnoredFields> {
        let mut rules = Vec::new();
        for (kinds, text) in self.customizations("ignoreDifferences", "ignoreDifferences") {
            let fields = yaml::read_value(&text).unwrap_or_default();
            if let Ok(rule) = typed::read::<IgnoredFields>(&fields) {
                rules.push(rule.for_kinds(&kinds));
            }
        }
        rules
    }

    /// Each registered version has options of its own. `version` is empty for the built-in one.
    pub fn kustomize_flags(&self, version: &str) -> &str {
        let key = format!("kustomize.buildOptions.{version}");
        let flags = self.data.others.get(key.trim_end_matches('.'));
        flags.map_or("", |flags| flags.text(""))
    }

    pub fn has_kustomize(&self, version: &str) -> bool {
        let keys = ["path", "version"].map(|part| format!("kustomize.{part}.{version}"));
        keys.iter().any(|key| self.data.others.contains_key(key))
    }

    /// The texts of one sort of customization, each with a pattern on `group/Kind`. The older form
    /// is one map, as YAML inside a string, and has its own name for the sort.
    fn customizations(&self, sort: &str, older_name: &str) -> Vec<(String, String)> {
        let prefix = format!("resource.customizations.{sort}.");
        let mut found = Vec::new();
        for (key, text) in &self.data.others {
            match key.strip_prefix(&prefix) {
                Some("all") => found.push(("*/*".into(), text.text("").into())),
                Some(kind) => found.push((kind.replace('_', "/"), text.text("").into())),
                None => {}
            }
        }

        let all = self.data.others.get("resource.customizations");
        let all = yaml::read_value(all.map_or("", |text| text.text(""))).unwrap_or_default();
        for (kind, customization) in all.entries("") {
            if let Some(text) = customization[older_name].as_str() {
                found.push((kind.clone(), text.into()));
            }
        }
        found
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

/// The setting is YAML inside a string.
fn embedded_list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let value = yaml::read_value(&text).map_err(D::Error::custom)?;
    let list: Option<_> = typed::read(&value).map_err(D::Error::custom)?;
    Ok(list.unwrap_or_default())
}
