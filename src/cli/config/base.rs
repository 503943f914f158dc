//! Holds the change's configuration to what the one at the merge base allows.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Config, FILE_NAME,
    keys::{self, TrustedChoices},
    named,
};
use crate::{
    cli::options::{CheckOptions, SharedOptions},
    forge::Platform,
    repo::Tree,
    yaml,
};

/// All that can tell what a change is compared with.
pub struct Baseline<'a> {
    head: &'a Tree,
    /// From `--changed-since`, or from the push.
    since: Option<&'a str>,
    platform: Option<&'a Platform>,
}

impl Config {
    /// Without what would show more of a cluster than the merge base's file allows.
    pub fn within(mut self, baseline: &Baseline<'_>, options: &CheckOptions) -> Result<Self> {
        let given = options.shared.over(SharedOptions::default())?;
        // Most runs show nothing that is at stake, and need not ask git.
        let has_switch = keys::any_switch_is_on(&self.shared) || keys::any_switch_is_on(&given);
        if !has_switch && !keys::names_a_release(&self) {
            return Ok(self);
        }
        let Some(base) = baseline.config(options.config.as_deref()) else {
            return Ok(self);
        };

        let access = options.connection.access();
        let trusted = TrustedChoices {
            base,
            given,
            current_context: access.current_context(),
            given_context: access.context,
            has_cluster: !options.sandbox && options.cluster_state.is_none(),
        };
        keys::withhold(&mut self, &trusted);
        yaml::place_findings(&mut self.withheld.findings, self.origin.as_ref());
        Ok(self)
    }
}

impl<'a> Baseline<'a> {
    pub fn new(head: &'a Tree, since: Option<&'a str>, platform: Option<&'a Platform>) -> Self {
        Self {
            head,
            since,
            platform,
        }
    }

    /// `None` if no merge base is known, or if no change can edit the file. One that the merge base
    /// lacks, or has in a state that cannot be read, allows no more than an empty one.
    fn config(&self, named: Option<&Path>) -> Option<Config> {
        let repository = named::repository_of(self.head);
        let path = match named {
            Some(path) => named::path_in(&repository, path)?,
            None => repository.holding(&self.head.in_checkout(Path::new(FILE_NAME)))?,
        };

        let git = repository.git.as_ref()?;
        let since = match self.since {
            Some(since) => since.into(),
            None => self.platform?.base(git)?,
        };
        match git.merge_base(&since, self.head.head().unwrap_or("HEAD")) {
            Ok(commit) => Some(config_at(&repository, &commit, path).unwrap_or_default()),
            Err(_) if self.since.is_some() => Some(Config::default()),
            // A CI job need not fetch any history, unless it asks for a comparison.
            Err(_) => None,
        }
    }
}

fn config_at(repository: &Tree, commit: &str, path: PathBuf) -> Option<Config> {
    // It is the file itself, or else a symlink on the way to it.
    let on_the_way: Vec<_> = path.ancestors().map(PathBuf::from).collect();
    let mut tree = repository.part_of_commit(commit, &on_the_way).ok()?;
    if on_the_way.iter().any(|part| tree.is_symlink(part)) {
        tree = repository.at_commit(commit).ok()?;
    }

    let file = tree.read_reference(Path::new(""), path).ok()?;
    Config::parse(&file).ok()
}
