//! From the paths and options of a command to what its run goes by.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{
    config::{self, Baseline, Config},
    options::CheckOptions,
    paths::canonical,
    settings::settings,
    unusable::Unusable,
};
use crate::{
    forge::Platform,
    model::{Effect, Finding, HintedError, Rule},
    repo::{Change, Focus, Git, Heading, Tree},
    report::Detail,
    run::{self, Revisions, Scope, Settings},
};

/// The default branch of the remote, in a clone that knows it.
const REMOTE_HEAD: &str = "origin/HEAD";

/// What a command is to look at, and how.
pub struct Job {
    pub settings: Settings,
    pub tree: Tree,
    pub paths: Vec<PathBuf>,
    repo_root: Option<PathBuf>,
    config_path: PathBuf,
    heading: Heading,
}

impl Job {
    pub fn new(
        mut paths: Vec<PathBuf>,
        options: &CheckOptions,
        platform: Option<&Platform>,
        detail: Detail,
    ) -> Result<Self, Unusable> {
        let repo_root = options.repo_root.as_deref().map(canonical).transpose()?;
        let tree = match &repo_root {
            Some(root) => Tree::checkout(root),
            None => Tree::checkout(&root_around(&paths)?),
        };

        let config = Config::read(&tree, options.config.as_deref())?;
        let config_path = match &options.config {
            Some(path) => canonical(path)?,
            None => tree.in_checkout(Path::new(config::FILE_NAME)),
        };
        if paths.is_empty() {
            paths = config.paths_or(Path::new("."));
        }

        let since = changed_since(options, platform, &tree)?;
        let config = config.within(&Baseline::new(&tree, since.as_deref(), platform), options)?;
        let mut settings = settings(options, config, &tree, detail)?;
        if let Some(platform) = platform {
            let findings = findings_of_ci(platform, since.as_deref(), &tree, &config_path);
            settings.findings.extend(findings);
        }

        let heading = Heading {
            since,
            ..platform.map(Platform::heading).unwrap_or_default()
        };
        Ok(Self {
            settings,
            tree,
            paths,
            repo_root,
            config_path,
            heading,
        })
    }

    pub fn scope(&self) -> Result<Scope> {
        let revisions = Revisions {
            head: None,
            heading: self.heading.clone(),
        };
        Scope::new(
            &self.paths,
            self.repo_root.as_deref(),
            revisions,
            &self.config_path,
        )
    }
}

/// The repository of the first path that is a file or a folder, or else of the current folder.
/// Outside git, that folder is its own root.
pub fn root_around(paths: &[PathBuf]) -> Result<PathBuf> {
    let mut existing = paths.iter().filter_map(|path| path.canonicalize().ok());
    let path = match existing.find(|path| path.is_dir() || path.is_file()) {
        Some(path) => path,
        None => canonical(Path::new("."))?,
    };

    if let Some(git) = Git::around(&path) {
        return Ok(git.root);
    }
    match path.parent() {
        Some(folder) if path.is_file() => Ok(folder.into()),
        _ => Ok(path),
    }
}

/// The revision that `--changed-since` stands for.
fn changed_since(
    options: &CheckOptions,
    platform: Option<&Platform>,
    tree: &Tree,
) -> Result<Option<String>> {
    if options.changed_since.as_deref() != Some("auto") {
        return Ok(options.changed_since.clone());
    }

    if let Some(git) = &tree.git
        && let Some(base) = automatic_base(platform, git)
    {
        return Ok(Some(base));
    }
    bail!(HintedError::new(
        "--changed-since auto finds no base, neither in a CI system nor as origin/HEAD",
        "name a branch",
    ))
}

fn automatic_base(platform: Option<&Platform>, git: &Git) -> Option<String> {
    if let Some(platform) = platform
        && let Some(base) = platform.base(git)
    {
        return Some(base);
    }
    if git.commit(REMOTE_HEAD).is_some() {
        return Some(REMOTE_HEAD.into());
    }
    None
}

/// What only the CI system can tell about the checkout.
fn findings_of_ci(
    platform: &Platform,
    since: Option<&str>,
    tree: &Tree,
    config_path: &Path,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let Some(git) = &tree.git else {
        return findings;
    };

    // Under `--changed-since` the run itself says so. Without it, this is told only if the clone
    // happens to reach the base.
    if since.is_none()
        && let Some(config) = tree.holding(config_path)
        && let Some(change) = change_of_the_request(platform, git, Focus::around([&config]))
        && change.touches(&config)
    {
        findings.push(run::config_changed().at(tree.place(&config)));
    }

    if platform.lacks_the_request(git) {
        findings.push(request_not_checked_out(since));
    }
    findings
}

fn change_of_the_request(platform: &Platform, git: &Git, focus: Focus) -> Option<Change> {
    let base = automatic_base(Some(platform), git)?;
    let merge_base = git.merge_base(&base, "HEAD").ok()?;
    Change::since(git, merge_base, None, focus).ok()
}

fn request_not_checked_out(since: Option<&str>) -> Finding {
    // Compared with itself, the base has no changes, and would pass.
    let effect = match since {
        Some(_) => Effect::NoVerdict,
        None => Effect::Warning,
    };

    let message = "the checkout does not hold the pull request's commits";
    Finding::new(effect, Rule::Usage, message)
        .hint("check out `github.event.pull_request.head.sha`, or run on `pull_request`")
}
