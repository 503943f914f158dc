//! An Application, as far as kubevet reads it.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ignored::IgnoredFields, source::ApplicationSource};
use crate::{
    deployer::declare::typed::{self, Malformed, Metadata},
    model::{FieldPath, Object},
};

/// Deletes an Application's objects with it.
pub const CASCADING_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Argo CD creates it when it starts.
pub const DEFAULT_PROJECT: &str = "default";

/// Deploys some sources to one destination.
#[derive(Deserialize)]
pub struct Application {
    pub metadata: Metadata,
    pub spec: ApplicationSpec,
}

/// An Application's `spec`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    pub destination: Destination,
    pub project: Option<String>,
    /// Once it is read, the lone `source` is here too.
    #[serde(default)]
    sources: Vec<ApplicationSource>,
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

impl Destination {
    pub fn names_a_cluster(&self) -> bool {
        !self.server.is_empty() || !self.name.is_empty()
    }
}

/// When and how an Application is synced.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncPolicy {
    automated: Option<AutomatedSync>,
    pub sync_options: Vec<String>,
    /// It goes into a manifest, and so stays raw.
    pub managed_namespace_metadata: Option<Map<String, Value>>,
}

/// What a sync that starts by itself may do.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutomatedSync {
    pub prune: bool,
    pub allow_empty: bool,
    enabled: Option<bool>,
}

impl SyncPolicy {
    /// `None` if each sync is started by hand.
    pub fn automated(&self) -> Option<&AutomatedSync> {
        let automated = self.automated.as_ref();
        automated.filter(|automated| automated.enabled != Some(false))
    }
}

impl Application {
    pub fn read(object: &Value) -> Result<Self, Malformed> {
        let mut application: Self = typed::read(object)?;
        let spec = &mut application.spec;
        if !spec.destination.names_a_cluster() {
            return Err(Malformed::missing("spec.destination", "server"));
        }

        for (index, source) in spec.sources.iter_mut().enumerate() {
            source.field = FieldPath::of("spec.sources").index(index);
            if !source.only_lends_files() {
                source.require_contents()?;
            }
        }
        // `sources` beats `source`, which may then be anything.
        if spec.sources.is_empty() {
            spec.sources.push(lone_source(object)?);
        }
        Ok(application)
    }

    pub fn sources(&self) -> &[ApplicationSource] {
        &self.spec.sources
    }

    pub fn project(&self) -> &str {
        let named = self.spec.project.as_deref().filter(|name| !name.is_empty());
        named.unwrap_or(DEFAULT_PROJECT)
    }

    /// Whether deleting it deletes its objects.
    pub fn cascades(&self) -> bool {
        let mut finalizers = self.metadata.finalizers.iter();
        finalizers.any(|finalizer| finalizer.starts_with(CASCADING_FINALIZER))
    }
}

fn lone_source(application: &Value) -> Result<ApplicationSource, Malformed> {
    if let Some(source) = source_at(application, "spec.source")? {
        source.require_contents()?;
        return Ok(source);
    }
    let dry_source = source_at(application, "spec.sourceHydrator.drySource")?;
    dry_source.ok_or_else(|| Malformed::missing("spec", "source"))
}

fn source_at(application: &Value, field: &str) -> Result<Option<ApplicationSource>, Malformed> {
    let path = FieldPath::of(field);
    let source: Option<ApplicationSource> =
        typed::read(application.at(field)).map_err(|malformed| malformed.below(&path))?;
    Ok(source.map(|source| source.written_at(path)))
}
