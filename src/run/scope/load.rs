//! Finds and renders the units of a scope, at its head or at its merge base.

use std::sync::Arc;

use super::{Checkout, Scope};
use crate::{
    discover::{Changed, Loaded, Loader, Start},
    model::{Finding, Rule},
    repo::{Git, Tree},
    run::Run,
};

/// How much of the merge base is taken out of git.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Export {
    Whole,
    ChangedFiles,
}

impl Scope {
    pub(in crate::run) async fn load_head(&self, run: Run<'_>) -> Loaded {
        let mut loaded = Loaded::default();
        for repository in &self.repositories {
            loaded.extend(
                self.load_paths(run, repository, repository.tree.clone())
                    .await,
            );
        }

        if !self.streams.is_empty() {
            // A declaration that is piped in reads its sources from the repository around.
            let here = std::env::current_dir().unwrap_or_default();
            let root = Git::around(&here).map_or(here, |git| git.root);
            let starts: Vec<_> = self.streams.iter().cloned().map(Start::Stream).collect();
            loaded.extend(
                self.load(run, Arc::new(Tree::checkout(&root)), None, &starts)
                    .await,
            );
        }
        loaded
    }

    pub(in crate::run) async fn load_base(&self, run: Run<'_>) -> Result<Loaded, Box<Finding>> {
        self.load_from_git(run, Export::Whole).await
    }

    /// Enough of the merge base to see what the change removes. Where there are only plain files,
    /// that is the changed ones.
    pub(in crate::run) async fn load_changed_base(
        &self,
        run: Run<'_>,
        head: &Loaded,
    ) -> Result<Loaded, Box<Finding>> {
        if !head.has_structure {
            let base = self.load_from_git(run, Export::ChangedFiles).await?;
            if !base.has_structure {
                return Ok(base);
            }
        }
        self.load_base(run).await
    }

    async fn load_from_git(&self, run: Run<'_>, export: Export) -> Result<Loaded, Box<Finding>> {
        let mut loaded = Loaded::default();
        for repository in &self.repositories {
            let Some(comparison) = &repository.comparison else {
                continue;
            };
            let only = match (export, &comparison.changed) {
                (Export::ChangedFiles, Some(_)) => Some(comparison.files.as_slice()),
                _ => None,
            };

            let exported = repository.tree.at_commit(&comparison.merge_base, only);
            let tree = exported.map_err(|error| base_unreadable(&error))?;
            loaded.extend(self.load_paths(run, repository, Arc::new(tree)).await);
        }
        Ok(loaded)
    }

    async fn load_paths(&self, run: Run<'_>, repository: &Checkout, tree: Arc<Tree>) -> Loaded {
        let starts: Vec<_> = repository.paths.iter().cloned().map(Start::Path).collect();
        let changed = repository
            .comparison
            .as_ref()
            .and_then(|comparison| comparison.changed.as_ref());
        self.load(run, tree, changed, &starts).await
    }

    async fn load(
        &self,
        run: Run<'_>,
        tree: Arc<Tree>,
        changed: Option<&Changed>,
        starts: &[Start],
    ) -> Loaded {
        let loader = Loader {
            options: &run.settings.load,
            tree,
            changed,
            clusters: run.clusters,
            stop: run.stop,
        };
        loader.load(starts, &self.label).await
    }
}

fn base_unreadable(error: &anyhow::Error) -> Box<Finding> {
    let message =
        format!("cannot read the merge base, so what the change removes is not known: {error:#}");
    let hint = "fetch it with its files, as `fetch-depth: 0` without a filter does";
    Box::new(Finding::no_verdict(Rule::PathUnreadable, message).hint(hint))
}
