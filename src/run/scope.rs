//! What a run looks at: the paths, the repositories that hold them, and the two revisions that it compares.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{Settings, clusters::Clusters};
use crate::{
    discover::{Changed, Loaded, Loader, Start, read_stream},
    model::{Finding, Rule, SourceFile},
    repo::{git::Git, tree::Tree},
    system::stop::Stop,
};

#[derive(Default)]
pub struct Revisions {
    /// A commit to check in place of the work tree.
    pub head: Option<Arc<Tree>>,
    /// Only what differs from the merge base with this is checked.
    pub since: Option<String>,
}

#[derive(Default)]
pub struct Scope {
    repositories: Vec<Repository>,
    streams: Vec<Arc<SourceFile>>,
    /// The unit of the plain files.
    name: String,
    pub findings: Vec<Finding>,
}

struct Repository {
    root: PathBuf,
    tree: Arc<Tree>,
    paths: Vec<PathBuf>,
    comparison: Option<Comparison>,
}

struct Comparison {
    base: String,
    files: Vec<PathBuf>,
    /// Absent when the change may affect anything.
    changed: Option<Changed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Head,
    Base,
    /// Only the changed files of the base, which is enough where there are only plain files.
    ChangedInBase,
}

impl Scope {
    /// `config` is the configuration file, since a change to it may change every verdict.
    pub fn new(
        paths: &[PathBuf],
        repo_root: Option<&Path>,
        revisions: Revisions,
        config: &Path,
    ) -> Result<Self> {
        let mut scope = Self::default();
        for path in paths {
            scope
                .add(path, repo_root, revisions.head.as_ref())
                .unwrap_or_else(|finding| scope.findings.push(*finding));
        }
        scope.name = match (&scope.repositories[..], paths) {
            ([Repository { tree, paths, .. }], [_])
                if tree.git.is_some() && !paths[0].as_os_str().is_empty() =>
            {
                paths[0].display().to_string()
            }
            _ => "manifests".into(),
        };
        let Some(since) = &revisions.since else {
            return Ok(scope);
        };
        for repository in &mut scope.repositories {
            let tree = &repository.tree;
            let git = tree.git.as_ref().with_context(|| {
                format!(
                    "--changed-since needs a git repository, and {} is none",
                    repository.root.display()
                )
            })?;
            let head = revisions.head.as_ref().and_then(|tree| tree.head());
            let base = git.merge_base(since, head.unwrap_or("HEAD"))?;
            let files = git.changed_files(&base, head)?;
            let config = tree.holding(config).filter(|config| files.contains(config));
            scope.findings.extend(
                config
                    .iter()
                    .map(|config| config_changed().at(tree.place(config))),
            );
            // What has changed behind a link, or inside a submodule, is not traced.
            let affects_anything = config.is_some()
                || files
                    .iter()
                    .any(|file| tree.is_symlink(file) || tree.is_dir(file));
            repository.comparison = Some(Comparison {
                base,
                changed: (!affects_anything).then(|| Changed::new(&files)),
                files,
            });
        }
        Ok(scope)
    }

    fn add(
        &mut self,
        path: &Path,
        repo_root: Option<&Path>,
        pushed: Option<&Arc<Tree>>,
    ) -> Result<(), Box<Finding>> {
        let shown = path.display().to_string();
        let unusable = |why: String| {
            Finding::no_verdict(Rule::PathUnreadable, format!("cannot read {shown}: {why}"))
                .hint("check the path")
        };
        let (root, inside) = match pushed {
            Some(tree) => (
                tree.in_checkout(Path::new("")),
                tree.holding(path)
                    .ok_or_else(|| unusable("it is outside the repository".into()))?,
            ),
            None if shown == "-" => {
                return read_stream(Ok(std::io::stdin()), "<stdin>")
                    .map(|file| self.streams.push(file));
            }
            None if path
                .metadata()
                .is_ok_and(|it| !it.is_file() && !it.is_dir()) =>
            {
                return read_stream(std::fs::File::open(path), &shown)
                    .map(|file| self.streams.push(file));
            }
            None => {
                let real = path
                    .canonicalize()
                    .map_err(|error| unusable(error.to_string()))?;
                let own = if real.is_dir() {
                    &real
                } else {
                    real.parent().unwrap_or(&real)
                };
                let root = repo_root
                    .filter(|root| real.starts_with(root))
                    .map(Into::into)
                    .or_else(|| Git::around(&real).map(|git| git.root));
                let root: PathBuf = root.unwrap_or_else(|| own.into());
                (
                    root.clone(),
                    real.strip_prefix(&root).unwrap_or(&real).to_owned(),
                )
            }
        };
        match self
            .repositories
            .iter_mut()
            .find(|repository| repository.root == root)
        {
            Some(repository) => repository.paths.push(inside),
            None => {
                let tree = pushed
                    .cloned()
                    .unwrap_or_else(|| Arc::new(Tree::checkout(&root)));
                self.repositories.push(Repository {
                    root,
                    tree,
                    paths: vec![inside],
                    comparison: None,
                });
            }
        }
        Ok(())
    }

    pub fn is_comparison(&self) -> bool {
        self.repositories
            .iter()
            .any(|repository| repository.comparison.is_some())
    }

    pub fn commit(&self) -> Option<String> {
        self.repositories.first()?.tree.head().map(Into::into)
    }

    pub(super) async fn load_base(
        &self,
        head: &Loaded,
        settings: &Settings,
        clusters: &Clusters<'_>,
        stop: &Stop,
    ) -> Loaded {
        if !head.has_structure {
            let base = self
                .load(Side::ChangedInBase, settings, clusters, stop)
                .await;
            if !base.has_structure {
                return base;
            }
        }
        self.load(Side::Base, settings, clusters, stop).await
    }

    pub(super) async fn load(
        &self,
        side: Side,
        settings: &Settings,
        clusters: &Clusters<'_>,
        stop: &Stop,
    ) -> Loaded {
        let mut loaded = Loaded::default();
        let loader = |tree, changed| Loader {
            options: &settings.load,
            tree,
            changed,
            clusters,
            stop,
        };
        for Repository {
            tree,
            paths,
            comparison,
            ..
        } in &self.repositories
        {
            let tree = match (side, comparison) {
                (Side::Head, _) => Ok(tree.clone()),
                (_, None) => continue,
                (_, Some(it)) => tree
                    .at_commit(
                        &it.base,
                        (side == Side::ChangedInBase && it.changed.is_some()).then_some(&it.files),
                    )
                    .map(Arc::new),
            };
            let starts: Vec<_> = paths.iter().cloned().map(Start::Path).collect();
            match tree {
                Ok(tree) => loaded.extend(
                    loader(tree, comparison.as_ref().and_then(|it| it.changed.as_ref()))
                        .load(&starts, &self.name)
                        .await,
                ),
                Err(error) => {
                    tracing::warn!(
                        "the merge base cannot be read, so deletions and old failures do not show: {error}"
                    )
                }
            }
        }
        if side == Side::Head && !self.streams.is_empty() {
            let here = std::env::current_dir().unwrap_or_default();
            let tree = Arc::new(Tree::checkout(
                &Git::around(&here).map_or(here, |git| git.root),
            ));
            let starts: Vec<_> = self.streams.iter().cloned().map(Start::Stream).collect();
            loaded.extend(loader(tree, None).load(&starts, &self.name).await);
        }
        loaded
    }
}

pub fn config_changed() -> Finding {
    Finding::warning(
        Rule::ConfigChanged,
        "this change edits kubevet's configuration, and was checked by the new one",
    )
    .hint("review its waivers, exclusions and clusters")
}
