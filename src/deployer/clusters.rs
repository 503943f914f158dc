//! Which kubeconfig context a unit belongs to.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::model::ClusterRef;
use serde::Deserialize;

pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
pub const IN_CLUSTER_NAME: &str = "in-cluster";

/// An entry of `clusters` in `.kubevet.yaml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub context: String,
    /// As in an Application's destination.
    pub name: Option<String>,
    pub server: Option<String>,
    #[serde(default)]
    pub paths: Vec<PathBuf>,
    /// For the selector of an ApplicationSet's clusters generator.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// "In cluster" is wherever the Application itself is deployed, which is `home`.
pub fn for_destination(
    mappings: &[Mapping],
    server: &str,
    name: &str,
    home: &ClusterRef,
) -> ClusterRef {
    let server = server.trim_end_matches('/');
    let is_local = server.strip_suffix(":443").unwrap_or(server) == IN_CLUSTER_SERVER
        || name == IN_CLUSTER_NAME;
    let is_it = |it: &&Mapping| {
        it.server.as_deref().map(|it| it.trim_end_matches('/')) == Some(server)
            || it.name.as_deref() == Some(name)
    };
    match mappings.iter().find(is_it) {
        _ if is_local && *home != ClusterRef::Default => home.clone(),
        Some(mapping) => ClusterRef::Context(mapping.context.clone()),
        None if is_local => ClusterRef::Default,
        None => ClusterRef::Unmapped(if server.is_empty() { name } else { server }.into()),
    }
}

/// The longest mapped path wins. `folders` are the cluster folders that the walk came across: where there are
/// several, the current context can be at most one of them.
pub fn for_path(mappings: &[Mapping], path: &Path, folders: &[PathBuf]) -> ClusterRef {
    let mapped = mappings
        .iter()
        .flat_map(|mapping| mapping.paths.iter().map(move |prefix| (prefix, mapping)));
    let mapped =
        mapped.filter(|(prefix, _)| path.starts_with(prefix.strip_prefix(".").unwrap_or(prefix)));
    let is_ambiguous = folders.len() > 1
        || mappings
            .iter()
            .flat_map(|it| &it.paths)
            .any(|it| folder_of(&it.join("x")).is_some());
    match (
        mapped.max_by_key(|(prefix, _)| prefix.components().count()),
        folder_of(path),
    ) {
        (Some((_, mapping)), _) => ClusterRef::Context(mapping.context.clone()),
        (None, Some(folder)) if is_ambiguous => ClusterRef::Unmapped(folder.display().to_string()),
        (None, _) => ClusterRef::Default,
    }
}

/// By convention, each folder in `clusters/` is one cluster.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    file.ancestors()
        .skip(1)
        .find(|folder| folder.parent().is_some_and(|it| it.ends_with("clusters")))
        .map(Into::into)
}
