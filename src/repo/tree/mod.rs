//! The files of one repository at one revision. Paths are relative to its root, and none may leave
//! it: a path that the change gives goes through [`Tree::resolve`] before it is read.

mod commit_files;
mod listing;
mod names;
mod overlay;
mod resolve;
#[cfg(test)]
mod tests;
mod view;

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub use self::{
    listing::Listing,
    view::{PathKind, Sieve, View},
};
use self::{listing::TreePaths, overlay::Overlay, view::Presence};
use super::{Change, Focus, Git, git::Committed, read_source};
use crate::{
    model::{Finding, SourceFile},
    system::files,
};

/// The user's checkout, a commit exported from it, or an artifact put together from its files.
pub struct Tree {
    /// Where the files are.
    root: PathBuf,
    /// Where the user has them, which differs from `root` unless this is the checkout.
    checkout: PathBuf,
    pub git: Option<Git>,
    /// A pinned revision is not touched by the change.
    pub is_pinned: bool,
    /// For another repository than the one that is checked: its host and path.
    foreign_name: Option<PathBuf>,
    /// For an artifact, whose files are those of other trees and not those in `root`.
    view: Option<View>,
    /// For a commit whose files are not all in `root`.
    overlay: Option<Overlay>,
    memo: TreeMemo,
    /// Removes `root` when the tree is dropped.
    _temporary: Option<TempDir>,
}

/// What is found out only once.
#[derive(Default)]
struct TreeMemo {
    head: OnceLock<Option<String>>,
    /// `None` if git does not say.
    tracked_though_ignored: OnceLock<Option<Vec<PathBuf>>>,
    by_name: Mutex<HashMap<&'static str, Vec<PathBuf>>>,
    paths: OnceLock<TreePaths>,
}

impl Tree {
    /// The files as the user has them. `root` must be canonical.
    pub fn checkout(root: &Path) -> Self {
        Self {
            root: root.into(),
            checkout: root.into(),
            git: Git::at(root),
            is_pinned: false,
            foreign_name: None,
            view: None,
            overlay: None,
            memo: TreeMemo::default(),
            _temporary: None,
        }
    }

    /// The same repository at `commit`.
    pub fn at_commit(&self, commit: &str) -> Result<Self> {
        Ok(self.overlaid(commit, Overlay::at_commit(self.own_git()?, commit)?))
    }

    /// The same repository at the merge base of the `change` that has led to this tree.
    pub fn before_change(&self, change: &Arc<Change>) -> Result<Self> {
        let overlay = match &self.overlay {
            Some(own) => own.before(change)?,
            None => Overlay::before_change(self.own_git()?, change)?,
        };
        Ok(self.overlaid(&change.merge_base, overlay))
    }

    /// A tree that has only some `paths` of the `commit`.
    pub fn part_of_commit(&self, commit: &str, paths: &[PathBuf]) -> Result<Self> {
        let wanted: HashSet<_> = paths.iter().collect();
        let is_wanted = |file: &Committed| wanted.contains(&file.path);
        self.exported_from(self.own_git()?, commit, &Focus::around(paths), &is_wanted)
    }

    /// The same repository at a commit that the change does not touch.
    pub(super) fn pinned_at(&self, commit: &str) -> Result<Self> {
        let mut tree = self.at_commit(commit)?;
        tree.is_pinned = true;
        Ok(tree)
    }

    /// The same, where only `git` has the commit.
    pub(super) fn pinned_from(&self, git: &Git, commit: &str) -> Result<Self> {
        let mut tree = self.exported_from(git, commit, &Focus::default(), &|_| true)?;
        tree.is_pinned = true;
        Ok(tree)
    }

    /// A commit of another repository, whose files are shown below `name`.
    pub(super) fn foreign(git: &Git, commit: &str, name: &str) -> Result<Self> {
        let mut tree = Self::checkout(&git.root).pinned_from(git, commit)?;
        tree.git = None;
        tree.foreign_name = Some(name.into());
        Ok(tree)
    }

    fn own_git(&self) -> Result<&Git> {
        let git = self.git.as_ref();
        git.with_context(|| format!("{} is not a git repository", self.checkout.display()))
    }

    fn overlaid(&self, commit: &str, overlay: Overlay) -> Self {
        Self {
            overlay: Some(overlay),
            ..self.named_as(commit)
        }
    }

    fn exported_from(
        &self,
        git: &Git,
        commit: &str,
        focus: &Focus,
        is_wanted: &dyn Fn(&Committed) -> bool,
    ) -> Result<Self> {
        let folder = git.export(&git.files_of(commit, focus)?, is_wanted)?;
        Ok(Self {
            root: folder.path().canonicalize()?,
            _temporary: Some(folder),
            ..self.named_as(commit)
        })
    }

    /// All of a tree at `commit` but its files.
    fn named_as(&self, commit: &str) -> Self {
        let mut tree = Self {
            is_pinned: self.is_pinned,
            foreign_name: self.foreign_name.clone(),
            ..Self::checkout(&self.checkout)
        };
        tree.memo.head = OnceLock::from(Some(commit.to_owned()));
        tree
    }

    /// An artifact of this repository, which has what `view` shows.
    pub fn showing(&self, view: View) -> Self {
        let mut tree = Self {
            is_pinned: view.is_pinned(),
            foreign_name: self.foreign_name.clone(),
            git: self.git.clone(),
            view: Some(view),
            ..Self::checkout(&self.checkout)
        };
        tree.memo.head = self.memo.head.clone();
        tree
    }

    /// The commit that the tree is at, if it is in git.
    pub fn head(&self) -> Option<&str> {
        let ask_git = || self.git.as_ref()?.commit("HEAD");
        self.memo.head.get_or_init(ask_git).as_deref()
    }

    /// The submodule that `path` lies in, if its files are not there.
    pub fn absent_submodule_around(&self, path: &Path) -> Option<PathBuf> {
        let file = self.read_reference(Path::new(""), ".gitmodules").ok()?;
        let settings = file.text.lines().filter_map(|line| line.split_once('='));
        for (key, value) in settings {
            let submodule = Path::new(value.trim());
            if key.trim() != "path" || !path.starts_with(submodule) {
                continue;
            }
            if !self.is_dir(submodule) || self.list(submodule, Listing::All).is_empty() {
                return Some(submodule.into());
            }
        }
        None
    }

    pub fn exists(&self, path: &Path) -> bool {
        matches!(self.presence(path), Presence::There(_))
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.presence(path) == Presence::There(PathKind::File)
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.presence(path) == Presence::There(PathKind::Folder)
    }

    pub fn is_symlink(&self, path: &Path) -> bool {
        if let Some(overlay) = &self.overlay {
            return overlay.is_symlink(path);
        }
        self.view.is_none() && self.root.join(path).is_symlink()
    }

    /// Why an artifact lacks a path that its repository has, in words that can follow "since".
    pub fn why_omitted(&self, path: &Path) -> Option<String> {
        match self.view.as_ref()?.presence(path) {
            Presence::Omitted(why) => Some(why),
            Presence::There(_) | Presence::Absent => None,
        }
    }

    fn presence(&self, path: &Path) -> Presence {
        if let Some(view) = &self.view {
            return view.presence(path);
        }
        if let Some(overlay) = &self.overlay {
            return overlay.presence(path);
        }
        match self.root.join(path).metadata() {
            Ok(found) if found.is_dir() => Presence::There(PathKind::Folder),
            Ok(found) if found.is_file() => Presence::There(PathKind::File),
            _ => Presence::Absent,
        }
    }

    fn on_disk(&self, path: &Path) -> io::Result<PathBuf> {
        if let Some(overlay) = &self.overlay {
            return overlay.on_disk(path);
        }
        let Some(view) = &self.view else {
            return Ok(self.root.join(path));
        };
        match view.original(path) {
            Some((tree, original)) if view.has_file(path) => tree.on_disk(&original),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// The text of a file that the change names, relative to `folder`.
    pub fn read_reference(
        &self,
        folder: &Path,
        reference: impl AsRef<Path>,
    ) -> Result<Arc<SourceFile>, Box<Finding>> {
        self.read(&self.resolve(folder, reference)?.real)
    }

    /// The text of a file. `path` must have been resolved.
    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
        read_source(
            self.on_disk(path).and_then(files::open),
            self.unread_file(path),
        )
    }

    /// The bytes of a file that need not be text. `path` must have been resolved.
    pub fn read_bytes(&self, path: &Path) -> io::Result<Vec<u8>> {
        files::read(self.on_disk(path)?)
    }

    /// Copies a file to a place outside the tree. `path` must have been resolved.
    pub fn copy_out(&self, path: &Path, to: &Path) -> io::Result<()> {
        files::copy(&self.on_disk(path)?, to)
    }
}
