//! Finds and renders the units of a scope, at its head and at its merge base.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::Sender;

use super::{Checkout, Comparison, Scope};
use crate::{
    deployer::Unit,
    discover::{Discovery, Loaded, Loader, Start},
    model::{Finding, Provenance, Rule},
    repo::{Change, Git, GitSources, Tree},
    run::Run,
    timeline::MergeBase,
};

/// A failed read may have hidden units of the merge base. Its other faults are not the change's.
const FAILED_READS: [Rule; 4] = [
    Rule::ClusterUnreachable,
    Rule::ConnectionUnusable,
    Rule::CredentialsRejected,
    Rule::NoAccess,
];

/// The units of both revisions.
#[derive(Default)]
pub struct Sides {
    pub head: Loaded,
    /// Empty without a merge base. Where there are only plain files, it has only the changed ones.
    pub base: Loaded,
}

impl Scope {
    pub(in crate::run) async fn load(&self, run: Run<'_>, ready: Option<&Sender<Unit>>) -> Sides {
        let mut sides = Sides::default();
        for repository in &self.repositories {
            let Sides { head, base } = self.load_repository(run, repository, ready).await;
            sides.head.extend(head);
            sides.base.extend(base);

            if repository
                .git_sources
                .get()
                .is_some_and(GitSources::all_miss_the_change)
            {
                sides.head.findings.push(not_followed());
            }
        }

        if !self.streams.is_empty() {
            sides.head.extend(self.load_streams(run).await);
        }
        sides
    }

    /// The merge base with its unchanged plain files too, which its own verdict may rest on.
    pub(in crate::run) async fn with_context(&self, run: Run<'_>, base: Loaded) -> Loaded {
        let mut provenances = base.units.iter().map(|unit| &unit.id.provenance);
        if provenances.any(|provenance| *provenance != Provenance::LooseFiles) {
            return base;
        }

        let mut whole = Loaded::default();
        for repository in &self.repositories {
            // Without the base, no failure is taken for an old one.
            if let Some(comparison) = &repository.comparison
                && let Ok(base) = self.start_whole_base(run, repository, comparison).await
            {
                whole.extend(base.load().await);
            }
        }
        whole
    }

    async fn load_repository(
        &self,
        run: Run<'_>,
        repository: &Checkout,
        ready: Option<&Sender<Unit>>,
    ) -> Sides {
        let head = self.start(run, repository, repository.tree.clone()).await;
        let Some(comparison) = &repository.comparison else {
            return Sides::without_base(head.announcing_to(ready).load().await);
        };

        match self.start_base(run, repository, comparison, &head).await {
            Ok(base) => {
                let (mut head, base) = head.load_against(base.announcing_to(ready)).await;
                for finding in &base.findings {
                    if FAILED_READS.contains(&finding.rule) {
                        head.findings.push(finding.clone());
                    }
                }
                head.findings
                    .extend(comparison.change.failure().map(base_unreadable));
                comparison.base_of(&base).compare(&mut head.units);
                Sides { head, base }
            }
            Err(error) => {
                let mut head = head.load().await;
                head.findings.push(base_unreadable(&error));
                Sides::without_base(head)
            }
        }
    }

    /// A declaration that is piped in reads its sources from the repository around.
    async fn load_streams(&self, run: Run<'_>) -> Loaded {
        let here = std::env::current_dir().unwrap_or_default();
        let root = Git::around(&here).map_or(here, |git| git.root);
        let git_sources = run.settings.load.git_sources(self.heading.clone());
        let loader = loader(run, Arc::new(Tree::checkout(&root)), &git_sources, None);

        let starts: Vec<_> = self.streams.iter().cloned().map(Start::Stream).collect();
        let discovery = Discovery::start(loader, &starts, &self.label).await;
        discovery.load().await
    }

    /// Where there are only plain files, only the changed ones are taken out of git.
    async fn start_base<'a>(
        &self,
        run: Run<'a>,
        repository: &'a Checkout,
        comparison: &Comparison,
        head: &Discovery<'_>,
    ) -> Result<Discovery<'a>> {
        if !comparison.is_untraceable && !head.has_structure() {
            let tree = repository.tree.part_of_commit(
                &comparison.change.merge_base,
                comparison.change.files_so_far(),
            )?;
            let base = self.start(run, repository, Arc::new(tree)).await;
            if !base.has_structure() {
                return Ok(base);
            }
        }
        self.start_whole_base(run, repository, comparison).await
    }

    async fn start_whole_base<'a>(
        &self,
        run: Run<'a>,
        repository: &'a Checkout,
        comparison: &Comparison,
    ) -> Result<Discovery<'a>> {
        let tree = repository.tree.before_change(&comparison.change)?;
        Ok(self.start(run, repository, Arc::new(tree)).await)
    }

    async fn start<'a>(
        &self,
        run: Run<'a>,
        repository: &'a Checkout,
        tree: Arc<Tree>,
    ) -> Discovery<'a> {
        let comparison = repository.comparison.as_ref();
        let changed = comparison.and_then(Comparison::traceable_change);

        let starts: Vec<_> = repository.paths.iter().cloned().map(Start::Path).collect();
        let git_sources = repository
            .git_sources
            .get_or_init(|| run.settings.load.git_sources(self.heading.clone()));
        Discovery::start(
            loader(run, tree, git_sources, changed),
            &starts,
            &self.label,
        )
        .await
    }
}

impl Comparison {
    fn traceable_change(&self) -> Option<&Change> {
        (!self.is_untraceable).then_some(&self.change)
    }

    fn base_of<'a>(&self, base: &'a Loaded) -> MergeBase<'a> {
        MergeBase {
            units: &base.units,
            unknown: &base.unknown_units,
            changed_files: self
                .change
                .files_so_far()
                .iter()
                .map(|file| file.display().to_string())
                .collect(),
        }
    }
}

impl Sides {
    fn without_base(head: Loaded) -> Self {
        Self {
            head,
            base: Loaded::default(),
        }
    }
}

fn loader<'a>(
    run: Run<'a>,
    tree: Arc<Tree>,
    git_sources: &'a GitSources,
    changed: Option<&'a Change>,
) -> Loader<'a> {
    Loader {
        options: &run.settings.load,
        tree,
        git_sources,
        changed,
        clusters: run.clusters,
        stop: run.stop,
    }
}

fn base_unreadable(error: &anyhow::Error) -> Finding {
    let message =
        format!("cannot read the merge base, so what the change removes is not known: {error:#}");
    let hint = "fetch it with its files, as `fetch-depth: 0` without a filter does";
    Finding::no_verdict(Rule::PathUnreadable, message).hint(hint)
}

/// As in a request into another topic branch.
fn not_followed() -> Finding {
    let message = "no source follows the branch that gets this change, so what they deploy was checked without it";
    Finding::warning(Rule::PartlyChecked, message)
        .hint("to check it as it will arrive, name the default branch in --changed-since")
}
