//! An Application, as far as kubevet reads it.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ignored::IgnoredFields, source::ApplicationSource};
use crate::deployer::declare::typed::{self, Malformed, Metadata};

/// Deletes an Application's objects with it.
pub const CASCADING_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Deploys some sources to one destination.
#[derive(Deserialize)]
pub struct Application {
    pub metadata: Metadata,
    pub spec: ApplicationSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    pub destination: Destination,
    pub project: Option<String>,
    source: Option<ApplicationSource>,
    #[serde(default)]
    sources: Vec<ApplicationSource>,
    source_hydrator: Option<SourceHydrator>,
    #[serde(default)]
    pub sync_policy: SyncPolicy,
    #[serde(default)]
    pub ignore_differences: Vec<IgnoredFields>,
}

/// A cluster, by its `server` or its `name`, and a namespace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    pub server: String,
    pub name: String,
    pub namespace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SourceHydrator {
    dry_source: ApplicationSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncPolicy {
    pub automated: AutomatedSync,
    pub sync_options: Vec<String>,
    /// It goes into a manifest, and so stays raw.
    pub managed_namespace_metadata: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AutomatedSync {
    pub prune: bool,
}

impl Application {
    pub fn read(object: &Value) -> Result<Self, Malformed> {
        let application: Self = typed::read(object)?;
        if application.sources().is_empty() {
            return Err(Malformed::missing("spec", "source"));
        }
        Ok(application)
    }

    /// `sources` beats `source`.
    pub fn sources(&self) -> Vec<&ApplicationSource> {
        let spec = &self.spec;
        if !spec.sources.is_empty() {
            return spec.sources.iter().collect();
        }
        match (&spec.source, &spec.source_hydrator) {
            (Some(source), _) => vec![source],
            (None, Some(hydrator)) => vec![&hydrator.dry_source],
            (None, None) => Vec::new(),
        }
    }

    /// Whether deleting it deletes its objects.
    pub fn cascades(&self) -> bool {
        let mut finalizers = self.metadata.finalizers.iter();
        finalizers.any(|finalizer| finalizer.starts_with(CASCADING_FINALIZER))
    }
}
