//! The artifact that source-controller makes of a GitRepository: the folders of a sparse checkout,
//! with other artifacts included, and without what is ignored.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{
    common::LocalReference,
    ignored::{IGNORE_FILE, IgnoreList, Ignored},
    sources::RevisionSelector,
};
use crate::repo::{Listing, Obstacle, PathKind, Sieve, Tree, View};

/// A GitRepository's `spec`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitRepositorySpec {
    pub url: String,
    #[serde(default, rename = "ref")]
    pub revision: RevisionSelector,
    #[serde(default)]
    ignore: String,
    #[serde(default)]
    pub include: Vec<Inclusion>,
    #[serde(default)]
    sparse_checkout: Vec<String>,
}

/// Copies a part of another GitRepository's artifact.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inclusion {
    pub repository: LocalReference,
    #[serde(default)]
    from_path: String,
    to_path: Option<String>,
}

/// The starts of the paths that are checked out.
struct SparseCheckout(Vec<String>);

impl GitRepositorySpec {
    /// `name` is the GitRepository's, and `included` has the artifact of each inclusion.
    pub fn artifact(
        &self,
        name: &str,
        repository: &Arc<Tree>,
        included: &[Arc<Tree>],
    ) -> Result<Arc<Tree>, Obstacle> {
        let broken = |why| Obstacle::Broken(format!("its GitRepository `{name}` {why}"));

        let checkout = self.check_out(repository).map_err(broken)?;
        let mut view = View::of(&checkout);
        for (inclusion, artifact) in self.include.iter().zip(included) {
            let (from, to) = inclusion.paths(artifact, &checkout).map_err(broken)?;
            view.mount(to, artifact, from);
        }

        let mut lists = ignore_files(repository, &checkout)?;
        lists.push(IgnoreList {
            name: format!("the GitRepository `{name}`"),
            folder: PathBuf::new(),
            text: self.ignore.clone(),
        });
        let view = view.through(Ignored::by(&lists)?);
        Ok(Arc::new(repository.showing(view)))
    }

    fn check_out(&self, repository: &Arc<Tree>) -> Result<Arc<Tree>, String> {
        if self.sparse_checkout.is_empty() {
            return Ok(repository.clone());
        }

        let mut starts = Vec::new();
        for folder in &self.sparse_checkout {
            if !inside(repository, folder).is_some_and(|path| repository.exists(&path)) {
                return Err(format!("checks out `{folder}`, which does not exist"));
            }
            starts.push(folder.strip_prefix("./").unwrap_or(folder).into());
        }
        let view = View::of(repository).through(SparseCheckout(starts));
        Ok(Arc::new(repository.showing(view)))
    }
}

impl Inclusion {
    /// In the other artifact, and in the one that includes it.
    fn paths(&self, artifact: &Tree, checkout: &Tree) -> Result<(PathBuf, PathBuf), String> {
        let (name, from_path) = (&self.repository.name, &self.from_path);
        let from = inside(artifact, from_path).filter(|path| artifact.exists(path));
        let from = from.ok_or_else(|| format!("includes `{from_path}`, which `{name}` lacks"))?;

        // The copy is a rename, which cannot replace a folder.
        let is_taken = |path: &PathBuf| {
            checkout.is_dir(path) && !checkout.list(path, Listing::Committable).is_empty()
        };
        let to_path = self.to_path.as_ref().filter(|path| !path.is_empty());
        let to_path = to_path.unwrap_or(name);
        match inside(checkout, to_path) {
            Some(to) if !is_taken(&to) => Ok((from, to)),
            Some(_) => Err(format!("includes `{name}` at `{to_path}`, which exists")),
            None => Err(format!("includes `{name}` outside of itself")),
        }
    }
}

impl Sieve for SparseCheckout {
    /// go-git compares the text, so `app` brings `apps` too.
    fn objection(&self, path: &Path, _: PathKind) -> Option<String> {
        let path = path.to_string_lossy();
        let is_checked_out = self.0.iter().any(|start| path.starts_with(start));
        (!is_checked_out).then(|| "`sparseCheckout` does not list it".into())
    }
}

/// An absolute path starts at the tree's root.
fn inside(tree: &Tree, path: &str) -> Option<PathBuf> {
    let resolved = tree.resolve(Path::new(""), path.trim_start_matches('/'));
    Some(resolved.ok()?.named)
}

/// Those that are checked out, with the outer ones first.
fn ignore_files(repository: &Tree, checkout: &Tree) -> Result<Vec<IgnoreList>, Obstacle> {
    let mut files = repository.all_named(IGNORE_FILE);
    files.retain(|file| checkout.is_file(file));
    files.sort_by_key(|file| file.iter().count());

    let mut lists = Vec::new();
    for file in files {
        let root = Path::new("");
        lists.push(IgnoreList {
            name: repository.shown(&file),
            text: repository.read_reference(root, &file)?.text.clone(),
            folder: file.parent().unwrap_or(root).into(),
        });
    }
    Ok(lists)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn files_of(mut spec: Value) -> Result<String, Obstacle> {
        let repository = Arc::new(Tree::of_files(&[
            (".sourceignore", "b\n.sourceignore"),
            ("apps/a", ""),
            ("apps/b", ""),
            ("db/.sourceignore", "!b"),
            ("db/b", ""),
        ]));
        let other = Arc::new(Tree::of_files(&[("base/b", ""), ("base/c", "")]));

        spec["url"] = "https://git.example/shop".into();
        let spec = GitRepositorySpec::deserialize(spec).unwrap();
        let artifact = spec.artifact("shop", &repository, &[other])?;
        let files = artifact.list(Path::new(""), Listing::All);
        Ok(Vec::from_iter(files.iter().filter_map(|file| file.to_str())).join(" "))
    }

    fn including(from: &str, to: &str) -> Value {
        json!({"include": [{"repository": {"name": "lib"}, "fromPath": from, "toPath": to}]})
    }

    #[rstest]
    #[case::inner_file_wins(json!({}), "apps/a db/b")]
    #[case::spec_wins(json!({"ignore": "db\n!apps/b"}), "apps/a apps/b")]
    #[case::sparse_without_the_root(json!({"sparseCheckout": ["./apps"]}), "apps/a apps/b")]
    #[case::included_by_its_name(including("", ""), "apps/a db/b lib/base/c")]
    #[case::included_in_part(including("./base", "/apps/x"), "apps/a apps/x/c db/b")]
    fn the_spec_and_the_ignore_files_shape_the_artifact(#[case] spec: Value, #[case] files: &str) {
        assert_eq!(files_of(spec).unwrap(), files);
    }

    #[rstest]
    #[case(json!({"sparseCheckout": ["gone"]}), "`gone`, which does not exist")]
    #[case(including("gone", "x"), "which `lib` lacks")]
    #[case(including("../..", "x"), "which `lib` lacks")]
    #[case(including("base", "apps"), "`apps`, which exists")]
    #[case(including("base", "../x"), "outside")]
    fn a_path_that_does_not_fit_breaks_the_source(#[case] spec: Value, #[case] words: &str) {
        assert!(matches!(files_of(spec), Err(Obstacle::Broken(why)) if why.contains(words)));
    }
}
