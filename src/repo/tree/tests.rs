//! What a tree lets through and lists, and the trees that other tests build.

use std::path::Path;

use rstest::rstest;

use super::*;
use crate::repo::{GitSources, Obstacle, revision};

impl Tree {
    /// A checkout in a temporary folder, with a file for each path and text.
    pub fn of_files(texts: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (path, text) in texts {
            files::write(&root.join(path), text).unwrap();
        }
        Self {
            _temporary: Some(folder),
            ..Self::checkout(&root)
        }
    }

    /// Adds a symlink whose target is relative to the link's folder.
    pub fn with_symlink(self, link: &str, target: &str) -> Self {
        files::symlink(&self.root.join(link), Path::new(target)).unwrap();
        self
    }
}

fn listed(tree: &Tree, listing: Listing) -> Vec<String> {
    let files = tree.list(Path::new("apps"), listing);
    files
        .iter()
        .map(|file| file.display().to_string())
        .collect()
}

#[rstest]
fn no_path_leads_out_of_the_tree_or_into_git(
    #[values("../../a", "/a", "out", "../.git/config", "git/config")] reference: &str,
) {
    let tree = Tree::of_files(&[(".git/config", "")])
        .with_symlink("apps/out", "../..")
        .with_symlink("apps/git", "../.git");

    assert!(tree.resolve(Path::new("apps"), reference).is_err());
}

#[test]
fn a_symlink_resolves_to_both_its_names() {
    let tree = Tree::of_files(&[("base/a.yaml", "")]).with_symlink("apps/link", "../base");

    let resolved = tree
        .resolve(Path::new("apps"), "./x/../link/a.yaml")
        .unwrap();

    assert_eq!(resolved.named, Path::new("apps/link/a.yaml"));
    assert_eq!(resolved.real, Path::new("base/a.yaml"));
}

#[rstest]
#[case(Listing::All, &["apps/.gitignore", "apps/a", "apps/b/c"])]
#[case(Listing::TopLevel, &["apps/.gitignore", "apps/a"])]
#[case(Listing::Committable, &["apps/.gitignore", "apps/b/c"])]
fn a_listing_leaves_out_what_it_says(#[case] listing: Listing, #[case] expected: &[&str]) {
    let tree = Tree::of_files(&[("apps/.gitignore", "a"), ("apps/a", ""), ("apps/b/c", "")]);

    assert_eq!(listed(&tree, listing), expected);
}

fn with_broken_git() -> Tree {
    Tree::of_files(&[(".git", "garbage"), (".gitignore", "a"), ("apps/a", "")])
}

#[test]
fn a_failure_of_git_hides_no_file() {
    assert_eq!(listed(&with_broken_git(), Listing::Committable), ["apps/a"]);
}

#[test]
fn a_failure_of_git_does_not_make_a_source_another_repository() {
    let tree = Arc::new(with_broken_git());

    let result = GitSources::default().tree(&tree, "https://git.example/shop", "main");

    assert!(matches!(result, Err(Obstacle::Unsupported(why)) if why.contains("git failed")));
}

#[test]
fn a_failure_of_git_is_not_taken_for_a_missing_tag() {
    let tree = with_broken_git();

    assert!(revision::pinned_in(tree.git.as_ref().unwrap(), "stable").is_err());
}
