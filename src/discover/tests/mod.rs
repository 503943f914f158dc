//! Discovery on a temporary folder and a cluster of canned answers. No test here needs a renderer:
//! the sources are directories, or are not selected.

mod declarations;
mod dependencies;
mod identity;
mod limits;
mod reads;
mod selection;
mod strays;
mod widening;

use std::{cell::RefCell, path::PathBuf, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, ready},
};
use serde_json::Value;

use super::{Change, Discovery, Loaded, Loader, Options, Start, bare};
use crate::{
    cluster::{Capabilities, LiveClusters},
    deployer::Unit,
    model::{ClusterRef, Failure, Lookup, Object, ObjectKey, Role, Unread},
    repo::{Heading, Tree},
    system::stop::Stop,
};

const URL: &str = "https://git.example/shop";

/// A repository, and how it is checked.
#[derive(Default)]
struct Scenario {
    files: Vec<(&'static str, String)>,
    /// The files that the change touches, each with its text at the merge base if it had one.
    /// Without a change, everything is checked.
    before: Option<Vec<(&'static str, Option<String>)>>,
    options: Options,
    cluster: CannedCluster,
}

impl Scenario {
    fn with(mut self, path: &'static str, text: impl Into<String>) -> Self {
        self.files.push((path, text.into()));
        self
    }

    /// The change adds these files.
    fn changing(mut self, paths: &[&'static str]) -> Self {
        let added = paths.iter().map(|path| (*path, None));
        self.before.get_or_insert_default().extend(added);
        self
    }

    /// The change edits or removes this file.
    fn was(mut self, path: &'static str, text: impl Into<String>) -> Self {
        let before = self.before.get_or_insert_default();
        before.push((path, Some(text.into())));
        self
    }

    fn failing(mut self, kind: &'static str, failure: Failure) -> Self {
        self.cluster.failures.push((kind, failure));
        self
    }

    fn tree(&self) -> Arc<Tree> {
        let files = self.files.iter();
        let files: Vec<_> = files.map(|(path, text)| (*path, text.as_str())).collect();
        Arc::new(Tree::of_files(&files))
    }

    fn base_tree(&self) -> Arc<Tree> {
        let mut files: Vec<_> = self
            .files
            .iter()
            .map(|(path, text)| (*path, text.as_str()))
            .collect();
        for (changed, text) in self.before.iter().flatten() {
            files.retain(|(path, _)| path != changed);
            files.extend(text.as_deref().map(|text| (*changed, text)));
        }
        Arc::new(Tree::of_files(&files))
    }

    /// The file or marker of each bare unit, with nothing rendered.
    fn bare_files(&self) -> Vec<PathBuf> {
        let loader = Loader {
            options: &self.options,
            tree: self.tree(),
            git_sources: &self.options.git_sources(Heading::default()),
            changed: None,
            clusters: &self.cluster,
            stop: &Stop::on_signal_or_after(Duration::from_secs(600)).unwrap(),
        };
        let found = bare::find(&loader, &[Start::Path(PathBuf::new())], "files");
        found
            .units
            .into_iter()
            .filter_map(|unit| unit.file)
            .collect()
    }

    async fn load(&self) -> Loaded {
        let options = Options {
            repo_urls: vec![URL.into()],
            ..self.options.clone()
        };
        let paths = self.before.iter().flatten().map(|(path, _)| path.into());
        let changed = Change::of_files(&paths.collect::<Vec<_>>());
        let git_sources = options.git_sources(Heading::default());
        let stop = Stop::on_signal_or_after(Duration::from_secs(600)).unwrap();

        let start = async |tree| {
            let loader = Loader {
                options: &options,
                tree,
                git_sources: &git_sources,
                changed: self.before.as_ref().and(Some(&changed)),
                clusters: &self.cluster,
                stop: &stop,
            };
            Discovery::start(loader, &[Start::Path(PathBuf::new())], "files").await
        };
        let head = start(self.tree()).await;
        if self.before.is_none() {
            return head.load().await;
        }
        head.load_against(start(self.base_tree()).await).await.0
    }
}

#[derive(Default)]
struct CannedCluster {
    objects: Vec<Value>,
    /// The kinds that cannot be read.
    failures: Vec<(&'static str, Failure)>,
    reads: RefCell<Vec<ObjectKey>>,
}

impl CannedCluster {
    fn of_kind(&self, kind: &str) -> Result<Vec<Value>, Unread> {
        if let Some((_, failure)) = self.failures.iter().find(|(failing, _)| *failing == kind) {
            return Err(Unread {
                read: format!("read {kind}"),
                failure: failure.clone(),
            });
        }
        let of_kind = self.objects.iter().filter(|object| object.kind() == kind);
        Ok(of_kind.cloned().collect())
    }
}

impl LiveClusters for CannedCluster {
    fn capabilities<'a>(&'a self, _: &'a ClusterRef) -> LocalBoxFuture<'a, Option<Capabilities>> {
        ready(None).boxed_local()
    }

    fn read<'a>(&'a self, _: &'a ClusterRef, key: ObjectKey) -> LocalBoxFuture<'a, Lookup<Value>> {
        let lookup = match self.of_kind(&key.kind) {
            Ok(objects) => objects
                .into_iter()
                .find(|object| ObjectKey::of(object) == key)
                .map_or(Lookup::Absent, Lookup::Found),
            Err(unread) => Lookup::Unknown(unread),
        };
        self.reads.borrow_mut().push(key);
        ready(lookup).boxed_local()
    }

    fn list<'a>(
        &'a self,
        _: &'a ClusterRef,
        _group: &'a str,
        kind: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<Value>, Unread>> {
        ready(self.of_kind(kind)).boxed_local()
    }
}

fn config_map(name: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

/// `source` is on line 8.
fn application(name: &str, path: &str) -> String {
    format!(
        "---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {name}, namespace: argocd}}
spec:
  project: team
  destination: {{name: in-cluster, namespace: shop}}
  source: {{repoURL: '{URL}', path: {path}}}
"
    )
}

/// `more` are entries of its `spec`.
fn flux_kustomization(name: &str, more: &str) -> String {
    format!(
        "---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec: {{sourceRef: {{kind: GitRepository, name: flux-system}}, path: {name}, {more}}}
"
    )
}

/// `unit/name` of each object that is to be checked.
fn checked(loaded: &Loaded) -> Vec<String> {
    let mut objects = Vec::new();
    for unit in &loaded.units {
        for manifest in &unit.manifests {
            if manifest.role == Role::Check {
                objects.push(format!("{}/{}", unit.label, manifest.object.name()));
            }
        }
    }
    objects
}

fn messages(loaded: &Loaded) -> Vec<&str> {
    let findings = loaded.findings.iter();
    findings.map(|finding| finding.message.as_str()).collect()
}

fn unit<'a>(loaded: &'a Loaded, label: &str) -> &'a Unit {
    let mut units = loaded.units.iter();
    units.find(|unit| unit.label == label).expect(label)
}
