//! A tree that shows parts of other trees, as an archive of them would, without copying a file.
//!
//! Like such an archive it holds no symlinks, so no path leads out of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Listing, Tree};

/// What a tree is made of.
#[derive(Default)]
pub struct View {
    /// By where each one shows.
    mounts: BTreeMap<PathBuf, Mount>,
    sieve: Option<Box<dyn Sieve>>,
}

/// A file or folder of another tree.
struct Mount {
    tree: Arc<Tree>,
    path: PathBuf,
}

/// Decides what a view leaves out.
pub trait Sieve: Send + Sync {
    /// Why the path is left out, in words that can follow "since".
    fn objection(&self, path: &Path, kind: PathKind) -> Option<String>;
}

/// What a path leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathKind {
    File,
    Folder,
}

/// Whether a tree has a path.
#[derive(PartialEq, Eq)]
pub(super) enum Presence {
    There(PathKind),
    /// A view leaves it out, for this reason.
    Omitted(String),
    Absent,
}

impl View {
    /// All of `tree`.
    pub fn of(tree: &Arc<Tree>) -> Self {
        let mut view = Self::default();
        view.mount(PathBuf::new(), tree, PathBuf::new());
        view
    }

    /// Shows `path` of `tree` under the name `at`. Both must have been resolved.
    pub fn mount(&mut self, at: PathBuf, tree: &Arc<Tree>, path: PathBuf) {
        let tree = tree.clone();
        self.mounts.insert(at, Mount { tree, path });
    }

    pub fn through(mut self, sieve: impl Sieve + 'static) -> Self {
        self.sieve = Some(Box::new(sieve));
        self
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.mounts.values().all(|mount| mount.tree.is_pinned)
    }

    /// The tree that `path` comes from, and what it is called there.
    pub(super) fn original(&self, path: &Path) -> Option<(&Tree, PathBuf)> {
        let mut folders = path.ancestors();
        let (at, mount) = folders.find_map(|folder| self.mounts.get_key_value(folder))?;
        Some((&mount.tree, rebased(path, at, &mount.path)))
    }

    pub(super) fn presence(&self, path: &Path) -> Presence {
        let kind = match self.unsifted_presence(path) {
            Presence::There(kind) => kind,
            lacking => return lacking,
        };
        let sieve = self.sieve.as_ref();
        let Some(why) = sieve.and_then(|sieve| sieve.objection(path, kind)) else {
            return Presence::There(kind);
        };

        // A folder comes back with any file in it.
        if kind == PathKind::Folder && !self.list(path, Listing::All).is_empty() {
            return Presence::There(kind);
        }
        Presence::Omitted(why)
    }

    pub(super) fn has_file(&self, path: &Path) -> bool {
        self.presence(path) == Presence::There(PathKind::File)
    }

    pub(super) fn list(&self, folder: &Path, listing: Listing) -> Vec<PathBuf> {
        let mut files = self.unsifted_list(folder, listing);
        files.retain(|file| self.has_file(file));
        files
    }

    pub(super) fn unsifted_list(&self, folder: &Path, listing: Listing) -> Vec<PathBuf> {
        let mut parts = Vec::from_iter(self.mounts_below(folder));
        parts.push(folder);

        let mut files = Vec::new();
        for part in parts {
            let Some((tree, original)) = self.original(part) else {
                continue;
            };
            if tree.view.is_none() && tree.is_file(&original) {
                files.push(part.to_owned());
            } else if !is_behind_a_symlink(tree, &original) {
                let listed = tree.list(&original, listing);
                files.extend(listed.iter().map(|file| rebased(file, &original, part)));
            }
        }

        if listing == Listing::TopLevel {
            files.retain(|file| file.parent() == Some(folder));
        }
        files.sort();
        files.dedup();
        files
    }

    fn unsifted_presence(&self, path: &Path) -> Presence {
        if self.mounts_below(path).next().is_some() {
            return Presence::There(PathKind::Folder);
        }
        match self.original(path) {
            Some((tree, original)) if is_behind_a_symlink(tree, &original) => {
                Presence::Omitted("it is a symlink, or lies behind one".into())
            }
            Some((tree, original)) => tree.presence(&original),
            None => Presence::Absent,
        }
    }

    fn mounts_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let from_there = self.mounts.range(folder.to_owned()..);
        from_there
            .map(|(at, _)| at.as_path())
            .take_while(move |at| at.starts_with(folder))
            .filter(move |at| *at != folder)
    }
}

fn is_behind_a_symlink(tree: &Tree, path: &Path) -> bool {
    path.ancestors().any(|part| tree.is_symlink(part))
}

/// `path`, which is `from` or lies below it, in the same place below `to`.
fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    let inside = path.iter().skip(from.iter().count());
    to.iter().chain(inside).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Leaves out every folder, and the files named `b`.
    struct NoB;

    impl Sieve for NoB {
        fn objection(&self, path: &Path, kind: PathKind) -> Option<String> {
            (kind == PathKind::Folder || path.ends_with("b")).then(|| "of the sieve".into())
        }
    }

    fn view() -> Tree {
        let own = Tree::of_files(&[("apps/a", "own"), ("apps/b", ""), ("old/b", "")])
            .with_symlink("apps/link", "a")
            .with_symlink("outside", "/");
        let other = Tree::of_files(&[("deploy/a", "other"), ("deploy/b", ""), ("c", "")]);

        let own = Arc::new(own);
        let mut view = View::of(&own);
        view.mount("apps/more/x".into(), &Arc::new(other), "deploy".into());
        own.showing(view.through(NoB))
    }

    #[test]
    fn a_view_lists_its_parts_without_symlinks_and_what_the_sieve_drops() {
        let files = view().list(Path::new(""), Listing::All);

        assert_eq!(files, ["apps/a", "apps/more/x/a"].map(PathBuf::from));
    }

    #[test]
    fn a_mounted_file_is_read_and_named_where_it_comes_from() {
        let (tree, path) = (view(), Path::new("apps/more/x/a"));

        assert_eq!(tree.read(path).unwrap().text, "other");
        assert_eq!(tree.repository_path(path), Path::new("deploy/a"));
        assert!(tree.is_dir(Path::new("apps/more")));
    }

    #[rstest]
    #[case("apps/b", "sieve")]
    #[case("apps/more/x/b", "sieve")]
    #[case("old", "sieve")]
    #[case("apps/link", "symlink")]
    #[case("outside/etc/passwd", "symlink")]
    fn what_is_left_out_cannot_be_read_and_says_why(#[case] path: &str, #[case] why: &str) {
        let tree = view();
        let path = tree.resolve(Path::new(""), path).unwrap().real;

        assert!(tree.why_omitted(&path).unwrap().contains(why));
        assert!(!tree.exists(&path) && tree.read_bytes(&path).is_err());
        assert!(tree.list(&path, Listing::All).is_empty());
    }
}
