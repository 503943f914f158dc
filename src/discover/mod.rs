//! From paths to units with their manifests: finds what the repository deploys, and renders it.

pub mod expand;
pub mod job;
pub mod known;
pub mod scan;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use crate::cluster::LiveClusters;
use crate::deployer::Unit;
use crate::{deployer::clusters::Mapping, model::Finding, repo::tree::Tree, system::stop::Stop};
pub use scan::{SNAPSHOT_HEADER, Start, read_plain, read_stream};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The destination and deployer of whatever no Application or Kustomization declares.
    pub bare: Unit,
    pub excludes: Vec<String>,
    /// Canonical paths that hold manifests for kubevet's own use: the sandbox's state and the canary.
    pub not_deployed: Vec<PathBuf>,
    pub values: Vec<PathBuf>,
    pub sets: Vec<String>,
    pub release_name: Option<String>,
    pub repo_urls: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub apps_from_cluster: bool,
    pub clusters: Vec<Mapping>,
    pub render_timeout: Duration,
}

/// The paths that differ from the merge base, and every folder above them.
pub struct Changed(HashSet<PathBuf>);

impl Changed {
    pub fn new(files: &[PathBuf]) -> Self {
        Self(
            files
                .iter()
                .flat_map(|file| file.ancestors())
                .map(Into::into)
                .collect(),
        )
    }

    pub fn touches(&self, path: &Path) -> bool {
        self.0.contains(path)
    }
}

#[derive(Default)]
pub struct Loaded {
    pub units: Vec<Unit>,
    pub findings: Vec<Finding>,
    pub files_passed_over: usize,
    /// Units that exist, but whose contents were not or could not be rendered.
    pub unknown_units: Vec<crate::model::UnitId>,
    /// Secrets in the sources of a failed rendering, which the renderer's message may quote.
    pub secrets: Vec<Value>,
    /// Whether anything but plain files was found.
    pub has_structure: bool,
}

/// All that loading one repository goes by.
pub struct Loader<'a> {
    pub options: &'a Options,
    pub tree: Arc<Tree>,
    /// Without it, everything is checked.
    pub changed: Option<&'a Changed>,
    pub clusters: &'a dyn LiveClusters,
    pub stop: &'a Stop,
}

impl Loader<'_> {
    /// `name` is the unit of the plain files.
    pub async fn load(&self, starts: &[Start], name: &str) -> Loaded {
        let scan = scan::scan(self, starts, name);
        let mut loaded = expand::expand(self, scan.jobs).await;
        loaded.findings.splice(..0, scan.findings);
        loaded.files_passed_over += scan.passed_over;
        loaded
    }

    fn is_changed(&self, path: &Path) -> bool {
        self.changed.is_none_or(|changed| changed.touches(path))
    }
}

impl Loaded {
    /// Plain files of one name and cluster are one unit, wherever they came from.
    pub fn add_unit(&mut self, mut unit: Unit) {
        match self.units.iter_mut().find(|it| it.id == unit.id) {
            Some(same) => same.manifests.append(&mut unit.manifests),
            None => self.units.push(unit),
        }
    }

    pub fn extend(&mut self, other: Self) {
        other.units.into_iter().for_each(|unit| self.add_unit(unit));
        self.findings.extend(other.findings);
        self.unknown_units.extend(other.unknown_units);
        self.secrets.extend(other.secrets);
        self.files_passed_over += other.files_passed_over;
        self.has_structure |= other.has_structure;
    }
}
