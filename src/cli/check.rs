//! `kubevet check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    config::{self, Config},
    options::Options,
    output,
    settings::{canonical, settings},
};
use crate::{
    forge::Platform,
    model::{Effect, Finding, Outcome, Report, Rule},
    repo::{git::Git, tree::Tree},
    report::Detail,
    run::{self, Revisions, Scope},
    system::stop::Stop,
};

/// Why a run cannot start. It is still a report, so that every report file is written.
pub struct Unusable(Vec<Finding>);

impl From<anyhow::Error> for Unusable {
    fn from(error: anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let (message, hint) = text
            .split_once("; ")
            .unwrap_or((&text, "see `kubevet check --help`"));
        Self(vec![Finding::no_verdict(Rule::Usage, message).hint(hint)])
    }
}

impl From<Vec<Finding>> for Unusable {
    fn from(findings: Vec<Finding>) -> Self {
        Self(findings)
    }
}

impl From<Unusable> for Report {
    fn from(unusable: Unusable) -> Self {
        Self {
            findings: unusable.0,
            ..Self::default()
        }
    }
}

pub async fn check(paths: Vec<PathBuf>, options: &Options, detail: Detail) -> Result<Outcome> {
    let platform = Platform::detect();
    let report = report(paths, options, platform.as_ref(), detail)
        .await
        .unwrap_or_else(Report::from);
    output::deliver(&report, options, platform.as_ref(), detail).await
}

async fn report(
    mut paths: Vec<PathBuf>,
    options: &Options,
    platform: Option<&Platform>,
    detail: Detail,
) -> Result<Report, Unusable> {
    let repo_root = options.repo_root.as_deref().map(canonical).transpose()?;
    let first = paths.iter().find_map(|path| {
        path.canonicalize()
            .ok()
            .filter(|path| path.is_dir() || path.is_file())
    });
    let tree = Tree::checkout(&repo_root.clone().map_or_else(|| root_of(first), Ok)?);
    let mut config = Config::read(&tree, options.config.as_deref())?;
    if paths.is_empty() {
        paths = if config.paths.is_empty() {
            vec![".".into()]
        } else {
            std::mem::take(&mut config.paths)
        };
    }
    let config_path = options.config.as_deref().map_or_else(
        || Ok(tree.in_checkout(config::FILE_NAME.as_ref())),
        canonical,
    )?;
    let mut settings = settings(options, config, &tree, super::shows_progress(detail))?;
    let since =
        match options.changed_since.as_deref() {
            Some("auto") => Some(base(platform, &tree).context(
                "--changed-since auto finds no base, neither in a CI system nor as origin/HEAD; name a branch",
            )?),
            named => named.map(Into::into),
        };
    if since.is_none() && platform.is_some() {
        settings
            .findings
            .extend(edited_config(platform, &tree, &config_path));
    }
    if platform
        .zip(tree.git.as_ref())
        .is_some_and(|(platform, git)| platform.lacks_the_request(git))
    {
        let effect = if since.is_some() {
            Effect::NoVerdict
        } else {
            Effect::Warning
        };
        let finding = Finding::new(
            effect,
            Rule::Usage,
            "the checkout does not hold the pull request's commits",
        );
        settings.findings.push(
            finding
                .hint("check out `github.event.pull_request.head.sha`, or run on `pull_request`"),
        );
    }
    let stop = Stop::on_signal_or_after(options.timeout).context("cannot handle signals")?;
    // Dialling the cluster starts here, so that it overlaps with asking git and reading the files.
    let clusters = run::Clusters::new(&settings, &stop);
    let scope = Scope::new(
        &paths,
        repo_root.as_deref(),
        Revisions { head: None, since },
        &config_path,
    )?;
    Ok(run::check(&settings, &scope, &clusters, &stop).await)
}

fn root_of(path: Option<PathBuf>) -> Result<PathBuf> {
    let path = path.map_or_else(|| canonical(Path::new(".")), Ok)?;
    let own = if path.is_dir() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    };
    Ok(Git::around(&path).map_or_else(|| own.into(), |git| git.root))
}

fn base(platform: Option<&Platform>, tree: &Tree) -> Option<String> {
    let git = tree.git.as_ref()?;
    platform
        .and_then(|platform| platform.base(git))
        .or_else(|| git.commit("origin/HEAD").map(|_| "origin/HEAD".into()))
}

/// Without `--changed-since`, this is told only if the clone happens to reach the base.
fn edited_config(platform: Option<&Platform>, tree: &Tree, config: &Path) -> Option<Finding> {
    let (git, config) = (tree.git.as_ref()?, tree.holding(config)?);
    let changed = git
        .changed_files(&git.merge_base(&base(platform, tree)?, "HEAD").ok()?, None)
        .ok()?;
    changed
        .contains(&config)
        .then(|| run::config_changed().at(tree.place(&config)))
}
