//! The files that a Helm source takes values from.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{ApplicationSource, RepoServer, SourceFolder, helm::HelmOptions};
use crate::{
    deployer::argocd::project::normalized_url,
    model::did_you_mean,
    repo::{
        Listing, Obstacle, Tree,
        glob::{self, Star},
        url,
    },
    source::helm::Values,
};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Finds the files of one source.
pub struct ValueFiles<'a> {
    pub server: &'a RepoServer<'a>,
    pub source: &'a ApplicationSource,
    /// Absent for a remote one.
    pub chart: Option<&'a SourceFolder>,
}

/// What an entry leads to.
enum Located {
    File(Arc<Tree>, PathBuf),
    Pattern(Arc<Tree>, PathBuf),
    InRemoteChart(String),
}

impl ValueFiles<'_> {
    /// In their order. No file is used twice, and one that is named outright has its own place even
    /// if a pattern matches it too.
    pub fn of_the_source(&self) -> Result<Vec<Values>, Obstacle> {
        let options = &self.source.helm;
        let optional = options.ignore_missing_value_files;
        let mut entries = Vec::new();
        let mut taken = HashSet::new();
        for entry in &options.value_files {
            let located = self.locate(entry)?;
            let is_repeated = match &located {
                Located::File(tree, path) => !taken.insert((Arc::as_ptr(tree), path.clone())),
                _ => false,
            };
            if !is_repeated || !self.expands_patterns() {
                entries.push((entry, located));
            }
        }

        let mut values = Vec::new();
        for (entry, located) in entries {
            let Located::Pattern(tree, pattern) = located else {
                values.extend(located.into_values(options));
                continue;
            };
            let mut paths = files_matching(&tree, &pattern)?;
            if paths.is_empty() && !optional {
                return Err(Obstacle::Broken(format!(
                    "the pattern `{entry}` of valueFiles matches no file"
                )));
            }
            paths.retain(|path| taken.insert((Arc::as_ptr(&tree), path.clone())));
            for path in paths {
                values.push(Values::File {
                    tree: tree.clone(),
                    path,
                    optional,
                });
            }
        }
        Ok(values)
    }

    pub fn of_parameter(&self, entry: &str) -> Result<Option<Values>, Obstacle> {
        Ok(self.locate(entry)?.into_values(&HelmOptions::default()))
    }

    /// `$name/…` is in the source with that `ref`, `/…` is from the repository's root, and the rest
    /// is in the chart.
    fn locate(&self, entry: &str) -> Result<Located, Obstacle> {
        if entry.contains("://") {
            let why = format!(
                "the values at {} are fetched by Argo CD",
                url::without_credentials(entry)
            );
            return Err(Obstacle::Unsupported(why));
        }

        let root = Path::new("");
        let (first, rest) = entry.split_once('/').unwrap_or((entry, ""));
        if first.starts_with('$') && self.source.is_one_of_a_list() {
            let path = self.server.expand(rest, self.source);
            return self.locate_in(&self.lent_by(first)?, root, path.trim_start_matches('/'));
        }

        let path = self.server.expand(entry, self.source);
        match (self.chart, path.strip_prefix('/')) {
            (Some(chart), Some(from_root)) => {
                self.locate_in(&chart.tree, root, from_root.trim_start_matches('/'))
            }
            (Some(chart), None) => self.locate_in(&chart.tree, &chart.path, &path),
            (None, _) => Ok(Located::InRemoteChart(path)),
        }
    }

    fn locate_in(&self, tree: &Arc<Tree>, folder: &Path, path: &str) -> Result<Located, Obstacle> {
        let resolved = tree.resolve(folder, path)?;
        if path.contains(WILDCARDS) && self.expands_patterns() {
            return Ok(Located::Pattern(tree.clone(), resolved.named));
        }
        Ok(Located::File(tree.clone(), resolved.real))
    }

    fn expands_patterns(&self) -> bool {
        self.server
            .installation
            .version
            .expands_patterns_of_value_files()
    }

    /// `variable` is `$` and the `ref` of another source.
    fn lent_by(&self, variable: &str) -> Result<Arc<Tree>, Obstacle> {
        let name = &variable[1..];
        let sources = self.server.application.sources();
        let Some(lender) = sources
            .iter()
            .find(|source| source.reference.as_deref() == Some(name))
        else {
            let references = sources
                .iter()
                .filter_map(|source| source.reference.as_deref());
            let suggestion = did_you_mean(name, references).map(|text| format!("; {text}"));
            let why = format!(
                "`{variable}` is the `ref` of no source{}",
                suggestion.unwrap_or_default()
            );
            return Err(Obstacle::Missing(why));
        };
        if lender.chart().is_some() {
            return Err(Obstacle::Broken(format!(
                "`{variable}` is a chart, and only a git source can lend files"
            )));
        }

        let lent = self.server.tree_of(lender)?;
        if let Some(chart) = self.chart
            && normalized_url(&lender.repo_url) == normalized_url(&self.source.repo_url)
            && !Arc::ptr_eq(&chart.tree, &lent)
            && !self
                .server
                .context
                .git_sources
                .may_both_be_the_default([&lender.target_revision, &self.source.target_revision])
        {
            let why = format!(
                "`{variable}` is a different revision of the chart's own repository, which Argo CD refuses"
            );
            return Err(Obstacle::Broken(why));
        }
        Ok(lent)
    }
}

impl Located {
    /// `None` for a remote chart's default values, which it has anyway.
    fn into_values(self, options: &HelmOptions) -> Option<Values> {
        let optional = options.ignore_missing_value_files;
        match self {
            Self::File(tree, path) | Self::Pattern(tree, path) => Some(Values::File {
                tree,
                path,
                optional,
            }),
            Self::InRemoteChart(name) if name == "values.yaml" => None,
            Self::InRemoteChart(name) => Some(Values::InChart { name, optional }),
        }
    }
}

impl RepoServer<'_> {
    /// A file that a pattern matched until it was deleted is no input any more, but its folder is.
    pub(super) fn folders_of_patterns(&self, source: &ApplicationSource) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for entry in &source.helm.value_files {
            let Some((fixed, _)) = entry.split_once(WILDCARDS) else {
                continue;
            };
            let (folder, _) = fixed.rsplit_once('/').unwrap_or_default();
            let from_root = if folder.starts_with(['$', '/']) {
                let (_, rest) = folder.split_once('/').unwrap_or_default();
                PathBuf::from(rest.trim_start_matches('/'))
            } else {
                Path::new(&source.path).join(folder)
            };
            // One that leads outside is reported when its files are looked for.
            if let Ok(folder) = self.context.tree.resolve(Path::new(""), from_root) {
                folders.push(folder.real);
            }
        }
        folders
    }
}

fn files_matching(tree: &Tree, pattern: &Path) -> Result<Vec<PathBuf>, Obstacle> {
    let glob = glob::compile(&pattern.to_string_lossy(), Star::StopsAtSlash)
        .map_err(|error| Obstacle::Broken(error.to_string()))?;

    let mut files = Vec::new();
    for file in tree.list(Path::new(""), Listing::All) {
        if glob.is_match(&file) {
            files.push(tree.resolve(Path::new(""), file)?.real);
        }
    }
    Ok(files)
}
