//! A plugin runs in a sidecar that kubevet knows nothing of. Many only wrap a renderer, and the
//! configuration can say so. No program of the change is ever run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::spec::SourceType;
use crate::repo::Obstacle;

/// It stands for each plugin that is not listed, and for one that Argo CD picks by itself.
const ANY: &str = "*";

/// `plugins` in `.kubevet.yaml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Plugins(BTreeMap<String, PluginRenderer>);

/// All that a plugin does.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PluginRenderer {
    Kustomize,
    Helm,
    Helmfile,
    Directory,
}

impl Plugins {
    pub(super) fn type_of(&self, name: &str) -> Result<SourceType, Obstacle> {
        match self.0.get(name).or(self.0.get(ANY)) {
            Some(PluginRenderer::Kustomize) => Ok(SourceType::Kustomize),
            Some(PluginRenderer::Helm) => Ok(SourceType::Helm),
            Some(PluginRenderer::Helmfile) => Ok(SourceType::Helmfile),
            Some(PluginRenderer::Directory) => Ok(SourceType::Directory),
            None => {
                let name = if name.is_empty() { ANY } else { name };
                Err(Obstacle::Unsupported(format!(
                    "it is rendered by the plugin `{name}` (if that only wraps a renderer, say which under `plugins` in .kubevet.yaml)"
                )))
            }
        }
    }
}
