//! One entry of an Application's `sources`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Plugins, directory::DirectoryOptions, helm::HelmOptions, kustomize::KustomizeOptions};
use crate::{
    deployer::declare::typed::{self, Malformed, Unquoted},
    model::{FieldPath, Object},
    repo::{Obstacle, url},
    source::helm::RemoteChart,
};

/// A folder of a git repository or a chart of a Helm repository, and how to render it.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSource {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    #[serde(default)]
    pub(super) target_revision: Unquoted,
    #[serde(default)]
    pub(super) path: String,
    chart: Option<String>,
    /// The name by which other sources refer to its files.
    #[serde(rename = "ref")]
    pub(super) reference: Option<String>,
    #[serde(default)]
    pub(super) helm: HelmOptions,
    #[serde(default)]
    pub(super) kustomize: KustomizeOptions,
    #[serde(default)]
    pub(super) directory: DirectoryOptions,
    plugin: Option<PluginOptions>,
    /// Where the Application has it.
    #[serde(skip)]
    pub field: FieldPath,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct PluginOptions {
    name: String,
    env: Vec<PluginVariable>,
}

/// An entry of `plugin.env`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct PluginVariable {
    pub name: String,
    pub value: Unquoted,
}

#[derive(Clone, Copy)]
pub(super) enum SourceType {
    Helm,
    Helmfile,
    Kustomize,
    Directory,
}

impl ApplicationSource {
    pub fn written_at(self, field: FieldPath) -> Self {
        Self { field, ..self }
    }

    /// Without the credentials that it may hold.
    pub fn shown_url(&self) -> String {
        url::normalize(&self.repo_url)
    }

    pub fn only_lends_files(&self) -> bool {
        self.reference.is_some() && self.path.is_empty() && self.chart().is_none()
    }

    pub(super) fn chart(&self) -> Option<&str> {
        self.chart.as_deref().filter(|chart| !chart.is_empty())
    }

    /// An OCI source without `chart` is an artifact, which is taken for a chart if it is used whole.
    pub(super) fn remote_chart(&self) -> Option<RemoteChart> {
        let url = self.repo_url.as_str();
        let (repository, name) = match self.chart() {
            Some(name) if url.contains("://") => (url.into(), name),
            // Argo CD has OCI registries written without a scheme.
            Some(name) => (format!("oci://{url}"), name),
            None if url.starts_with("oci://") && self.path == "." => {
                let (repository, name) = url.rsplit_once('/')?;
                (repository.into(), name)
            }
            None => return None,
        };
        Some(RemoteChart {
            repository,
            name: name.into(),
            version: self.target_revision.to_string(),
        })
    }

    /// Argo CD takes neither a missing path for the root, nor a missing version for the latest.
    pub fn require_contents(&self) -> Result<(), Malformed> {
        let field = self.field.clone();
        match self.chart() {
            None if self.path.is_empty() => Err(Malformed::missing_at(field, "path")),
            Some(_) if self.target_revision.is_empty() => {
                Err(Malformed::missing_at(field, "targetRevision"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_plugin(&self) -> bool {
        self.plugin.is_some()
    }

    pub(super) fn plugin_variables(&self) -> &[PluginVariable] {
        self.plugin.as_ref().map_or(&[], |plugin| &plugin.env)
    }

    /// Only then can one source lend its files to another.
    pub(super) fn is_one_of_a_list(&self) -> bool {
        self.field.starts_with(&FieldPath::of("spec.sources"))
    }

    /// A merge patch may change how a source is rendered, but not which source it is.
    pub(super) fn patched(self, mut patch: Value) -> Result<Self, Malformed> {
        if !patch.is_object() {
            return Ok(self);
        }
        for key in ["repoURL", "path", "chart", "targetRevision"] {
            patch.unset(&[key]);
        }
        let mut source = json!(self);
        json_patch::merge(&mut source, &patch);
        Ok(typed::read::<Self>(&source)?.written_at(self.field))
    }

    /// The type that a block of options fixes, whatever files the folder has.
    pub(super) fn explicit_type(&self, plugins: &Plugins) -> Result<Option<SourceType>, Obstacle> {
        let blocks = [
            ("helm", says_anything(&self.helm)),
            ("kustomize", says_anything(&self.kustomize)),
            ("directory", says_anything(&self.directory)),
            ("plugin", self.is_plugin()),
        ];
        let given: Vec<_> = blocks
            .iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(key, _)| *key)
            .collect();

        match (&given[..], &self.plugin) {
            ([], _) => Ok(None),
            ([_], Some(plugin)) => plugins.type_of(&plugin.name).map(Some),
            (["helm"], _) => Ok(Some(SourceType::Helm)),
            (["kustomize"], _) => Ok(Some(SourceType::Kustomize)),
            ([_], _) => Ok(Some(SourceType::Directory)),
            _ => {
                let keys = given.join(" and ");
                Err(Obstacle::Broken(format!(
                    "a source may have only one type, and this has {keys}"
                )))
            }
        }
    }
}

/// Argo CD discards a block whose options all have their zero value.
fn says_anything(options: &impl Serialize) -> bool {
    !is_zero(&json!(options))
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Object(options) => options.values().all(is_zero),
        _ => [Value::Null, json!(false), json!(""), json!([])].contains(value),
    }
}
