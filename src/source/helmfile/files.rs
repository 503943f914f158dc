//! The files that a helmfile names. kubevet opens them, and helmfile never gets to see their paths.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, ready},
};

use super::withheld::WithheldPart;
use crate::{
    model::{Finding, SourceFile},
    repo::{
        Listing, Tree,
        glob::{self, Star},
        url,
    },
    source::{Input, RenderContext, Rendered, Source, not_rendered},
};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A repository, with a record of the paths that were looked for in it.
pub(super) struct Files<'a> {
    pub tree: &'a Arc<Tree>,
    sought: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> Files<'a> {
    pub fn new(tree: &'a Arc<Tree>) -> Self {
        Self {
            tree,
            sought: RefCell::default(),
        }
    }

    /// Where `reference` leads from `folder`, whether or not there is anything.
    pub fn resolve(&self, folder: &Path, reference: &str) -> Result<PathBuf, Box<Finding>> {
        let path = self.vetted(folder, reference)?;
        self.record(&path)?;
        Ok(path)
    }

    /// The files and folders that `pattern` names, in order.
    pub fn matching(&self, folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, Box<Finding>> {
        let mut paths = vec![self.vetted(folder, pattern)?];
        if pattern.contains(WILDCARDS) {
            paths = self.expanded(&paths[0]);
        }
        for path in &paths {
            self.record(path)?;
        }
        paths.retain(|path| self.tree.exists(path));
        Ok(paths)
    }

    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
        self.tree.read(&self.record(path)?)
    }

    /// Returns the path with its symlinks followed.
    pub fn record(&self, path: &Path) -> Result<PathBuf, Box<Finding>> {
        let real = self.tree.resolve(Path::new(""), path)?.real;
        self.sought.borrow_mut().extend([path.into(), real.clone()]);
        Ok(real)
    }

    /// Records a folder with all that is in it. The repository's root would cover everything.
    pub fn record_folder(&self, folder: &Path) {
        if let Ok(real) = self.record(folder)
            && !real.as_os_str().is_empty()
        {
            let files = self.tree.list(&real, Listing::All);
            self.sought.borrow_mut().extend(files);
        }
    }

    /// A source that reads what was recorded.
    pub fn into_source(self, failure: Option<Finding>) -> FilesRead {
        FilesRead {
            tree: self.tree.clone(),
            paths: self.sought.into_inner(),
            failure,
        }
    }

    fn vetted(&self, folder: &Path, reference: &str) -> Result<PathBuf, Box<Finding>> {
        if let Some(withheld) = WithheldPart::found_in(reference) {
            return Err(withheld.finding().into());
        }
        if is_remote(reference) {
            return Err(not_fetched(reference).into());
        }
        Ok(self.tree.resolve(folder, reference)?.named)
    }

    fn expanded(&self, pattern: &Path) -> Vec<PathBuf> {
        let is_literal = |path: &&Path| !path.to_string_lossy().contains(WILDCARDS);
        let start = pattern.ancestors().find(is_literal).unwrap_or(pattern);
        // Go's patterns have no alternatives.
        let pattern = pattern.to_string_lossy().replace('{', "[{]");
        let (Ok(pattern), Ok(resolved)) = (
            glob::compile(&pattern, Star::StopsAtSlash),
            self.tree.resolve(Path::new(""), start),
        ) else {
            return Vec::new();
        };

        let mut found = BTreeSet::new();
        for file in self.tree.list(&resolved.real, Listing::All) {
            let named = start.join(file.strip_prefix(&resolved.real).unwrap_or(&file));
            let paths = named.ancestors().take_while(|path| *path != start);
            found.extend(
                paths
                    .filter(|path| pattern.is_match(path))
                    .map(Path::to_owned),
            );
        }
        found.into_iter().collect()
    }
}

/// Whether it is an address for go-getter, such as `git::https://git.example/shop@values.yaml`.
pub(super) fn is_remote(reference: &str) -> bool {
    reference.contains("://") || reference.contains("::")
}

/// The query of an address may hold a key.
pub(super) fn not_fetched(address: &str) -> Finding {
    let address = address.split('?').next().unwrap_or_default();
    let address = address.split_once("::").map_or(address, |(_, url)| url);
    let address = url::normalize(address);
    not_rendered(format!(
        "it needs {address}, and helmfile may fetch nothing"
    ))
}

/// A source without objects. It ties files to a unit, so that a change to one touches that unit, and
/// none is taken for a manifest or a bare chart.
pub struct FilesRead {
    tree: Arc<Tree>,
    paths: BTreeSet<PathBuf>,
    /// Why the objects that they would give are not known.
    failure: Option<Finding>,
}

impl FilesRead {
    /// For a unit that has several releases.
    pub fn about(mut self, release: &str) -> Self {
        let prefix = format!("release {release}");
        self.failure = self.failure.map(|failure| failure.prefixed(&prefix));
        self
    }
}

impl Source for FilesRead {
    fn inputs(&self) -> Vec<Input<'_>> {
        let tree = &self.tree;
        self.paths.iter().map(|path| Input { tree, path }).collect()
    }

    fn render<'a>(
        &'a self,
        _: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        let rendered = match &self.failure {
            Some(failure) => Err(failure.clone().into()),
            None => Ok(Rendered::default()),
        };
        ready(rendered).boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::model::Rule;

    fn matching(pattern: &str) -> Result<Vec<PathBuf>, Box<Finding>> {
        let tree = Tree::of_files(&[("apps/a/x.yaml", ""), ("apps/b/deep/x.yaml", "")]);
        let tree = Arc::new(tree.with_symlink("apps/out", "../.."));
        Files::new(&tree).matching(Path::new("apps"), pattern)
    }

    #[rstest]
    #[case("*/x.yaml", &["apps/a/x.yaml"])]
    #[case("[ab]", &["apps/a", "apps/b"])]
    #[case("../apps/a/x.yaml", &["apps/a/x.yaml"])]
    #[case("absent.yaml", &[])]
    fn a_wildcard_stays_within_one_name(#[case] pattern: &str, #[case] found: &[&str]) {
        let found: Vec<_> = found.iter().map(PathBuf::from).collect();
        assert_eq!(matching(pattern), Ok(found));
    }

    #[rstest]
    fn no_pattern_leaves_the_repository(#[values("../../*", "/*", "out", "o*")] pattern: &str) {
        assert_eq!(matching(pattern).unwrap_err().rule, Rule::OutsideRepository);
    }

    #[test]
    fn an_address_is_named_without_its_credentials() {
        let finding = not_fetched("git::https://me:hunter2@git.example/shop?sshkey=hunter2");

        assert!(finding.message.contains("git.example/shop"));
        assert!(!finding.message.contains("hunter2"));
    }
}
