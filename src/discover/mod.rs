//! From paths to units with their manifests: finds what a repository deploys, selects what a change
//! touches, and renders that. It names no deployer.
//!
//! A walk finds the *bare* units: plain files, kustomizations and charts. What they render may
//! declare further units, and so on, which makes a graph.

mod bare;
mod graph;
mod influence;
mod loaded;
mod plain;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use self::{
    bare::{CHART_FILE, ChartOptions, ListedRelease},
    graph::Discovery,
    loaded::Loaded,
    plain::{SNAPSHOT_HEADER, read_plain, read_stream},
};
use crate::{
    cluster::LiveClusters,
    deployer::{Setup, Unit, clusters::Mapping},
    model::SourceFile,
    repo::{Change, GitSources, Heading, SourceRules, Tree},
    source::{RenderCache, helm::LookupScope},
    system::stop::Stop,
};

/// All that loading one repository at one revision goes by.
pub struct Loader<'a> {
    pub options: &'a Options,
    pub tree: Arc<Tree>,
    pub git_sources: &'a GitSources,
    /// Without it, everything is checked.
    pub changed: Option<&'a Change>,
    pub clusters: &'a dyn LiveClusters,
    pub stop: &'a Stop,
}

impl Loader<'_> {
    fn is_changed(&self, path: &Path) -> bool {
        self.changed.is_none_or(|changed| changed.touches(path))
    }
}

/// What the command line and the configuration say about finding and rendering units.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The destination and deployer of whatever nothing declares.
    pub bare: Unit,
    /// Bare units are only read for what they declare.
    pub is_declared_only: bool,
    pub excludes: Vec<String>,
    /// Canonical paths that hold manifests for kubevet's own use: the sandbox's state and the
    /// canary.
    pub not_deployed: Vec<PathBuf>,
    pub charts: ChartOptions,
    pub lookup_scope: LookupScope,
    pub repo_urls: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub apps_from_cluster: bool,
    pub clusters: Vec<Mapping>,
    pub setup: Setup,
    pub render_timeout: Duration,
    pub render_cache: Option<RenderCache>,
}

impl Options {
    pub fn git_sources(&self, heading: Heading) -> GitSources {
        let rules = SourceRules {
            own_urls: self.repo_urls.clone(),
            allowed_hosts: self.allowed_hosts.clone(),
            timeout: self.render_timeout,
        };
        GitSources::new(rules, heading)
    }
}

/// What the command line names.
pub enum Start {
    /// Relative to the tree.
    Path(PathBuf),
    /// Standard input or a pipe, read already.
    Stream(Arc<SourceFile>),
}
