//! One entry of an Application's `sources`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{directory::DirectoryOptions, helm::HelmOptions, kustomize::KustomizeOptions};
use crate::{
    deployer::declare::typed::{self, Malformed, Unquoted},
    model::{FieldPath, Object},
    repo::{Obstacle, url},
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
}

#[derive(Clone, Copy)]
pub(super) enum SourceType {
    Helm,
    Kustomize,
    Directory,
    Plugin,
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

    pub(super) fn plugin_name(&self) -> &str {
        self.plugin.as_ref().map_or("", |plugin| &plugin.name)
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
    pub(super) fn explicit_type(&self) -> Result<Option<SourceType>, Obstacle> {
        let mut given = Vec::new();
        if says_anything(&self.helm) {
            given.push(SourceType::Helm);
        }
        if says_anything(&self.kustomize) {
            given.push(SourceType::Kustomize);
        }
        if says_anything(&self.directory) {
            given.push(SourceType::Directory);
        }
        if self.plugin.is_some() {
            given.push(SourceType::Plugin);
        }

        if given.len() > 1 {
            let keys: Vec<_> = given.into_iter().map(SourceType::key).collect();
            let keys = keys.join(" and ");
            let why = format!("a source may have only one type, and this has {keys}");
            return Err(Obstacle::Broken(why));
        }
        Ok(given.pop())
    }
}

impl SourceType {
    fn key(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Directory => "directory",
            Self::Plugin => "plugin",
        }
    }
}

/// Argo CD discards a block whose options all have their zero value.
fn says_anything(options: &impl Serialize) -> bool {
    let zeros = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    let options = json!(options);
    options.entries("").any(|(_, value)| !zeros.contains(value))
}
