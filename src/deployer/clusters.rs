//! Which kubeconfig context a unit belongs to.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::model::ClusterRef;
use schemars::JsonSchema;
use serde::Deserialize;

pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
pub const IN_CLUSTER_NAME: &str = "in-cluster";

/// An entry of `clusters` in `.kubevet.yaml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// The kubeconfig context that stands for this cluster.
    pub context: String,
    /// An Argo CD destination name, or the name of a Flux kubeConfig reference.
    pub name: Option<String>,
    /// An Argo CD destination server.
    pub server: Option<String>,
    /// Folders whose contents go to this cluster.
    #[serde(default)]
    pub paths: Vec<PathBuf>,
    /// For the selector of an ApplicationSet's clusters generator.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// For the templates of an ApplicationSet with a clusters generator.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

impl Mapping {
    /// Whether it is the cluster that the deployer itself runs in.
    pub fn is_local(&self) -> bool {
        let server = self.server.as_deref().unwrap_or_default();
        let name = self.name.as_deref().unwrap_or_default();
        is_in_cluster(server, name)
    }

    fn is_destination(&self, server: &str, name: &str) -> bool {
        // To the clusters generator, one without a server has its name for that.
        let own_server = self.server.as_deref().or(self.name.as_deref());
        own_server.is_some_and(|own| is_same_server(own, server))
            || self.name.as_deref() == Some(name)
    }
}

/// The cluster of a destination, which has a `server` or a `name`. "In cluster" is `home`, where
/// the object that names the destination is deployed.
pub fn for_destination(
    mappings: &[Mapping],
    server: &str,
    name: &str,
    home: &ClusterRef,
) -> ClusterRef {
    let server = without_last_slash(server);
    let is_local = is_in_cluster(server, name);
    if is_local && *home != ClusterRef::Default {
        return home.clone();
    }

    let mapping = mappings
        .iter()
        .find(|mapping| mapping.is_destination(server, name));
    match mapping {
        Some(mapping) => ClusterRef::Context(mapping.context.clone()),
        None if is_local => ClusterRef::Default,
        None if server.is_empty() => ClusterRef::Unmapped(name.into()),
        None => ClusterRef::Unmapped(server.into()),
    }
}

pub fn is_same_server(one: &str, other: &str) -> bool {
    let [one, other] =
        [one, other].map(|server| without_last_slash(server).trim_end_matches(":443"));
    one == other
}

fn is_in_cluster(server: &str, name: &str) -> bool {
    is_same_server(server, IN_CLUSTER_SERVER) || name == IN_CLUSTER_NAME
}

fn without_last_slash(server: &str) -> &str {
    server.trim_end_matches('/')
}

/// The cluster of a file that nothing declares. `folders` are the cluster folders that the walk
/// came across: where there are several, the current context can be at most one of them.
pub fn for_path(mappings: &[Mapping], file: &Path, folders: &[PathBuf]) -> ClusterRef {
    if let Some(mapping) = with_longest_path(mappings, file) {
        return ClusterRef::Context(mapping.context.clone());
    }
    let Some(folder) = folder_of(file) else {
        return ClusterRef::Default;
    };

    let mut mapped_paths = mappings.iter().flat_map(|mapping| &mapping.paths);
    let maps_another = mapped_paths.any(|path| path.ancestors().any(is_cluster_folder));
    if folders.len() > 1 || maps_another {
        ClusterRef::Unmapped(folder.display().to_string())
    } else {
        ClusterRef::Default
    }
}

/// The mapping whose `paths` come closest to the file.
pub fn with_longest_path<'a>(mappings: &'a [Mapping], file: &Path) -> Option<&'a Mapping> {
    let mut best = None;
    let mut best_depth = 0;
    for mapping in mappings {
        for path in &mapping.paths {
            let depth = path.components().count();
            if depth >= best_depth && file.starts_with(path.strip_prefix(".").unwrap_or(path)) {
                best = Some(mapping);
                best_depth = depth;
            }
        }
    }
    best
}

/// The cluster folder that holds the file.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    let mut folders = file.ancestors().skip(1);
    folders
        .find(|folder| is_cluster_folder(folder))
        .map(Into::into)
}

/// By convention, each folder in `clusters/` is one cluster.
fn is_cluster_folder(folder: &Path) -> bool {
    folder
        .parent()
        .is_some_and(|parent| parent.ends_with("clusters"))
}
