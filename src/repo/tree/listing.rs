//! Lists the files of a tree.

#![allow(
    clippy::disallowed_methods,
    reason = "everything else walks the repository through this module"
)]

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::PoisonError,
};

use ignore::{DirEntry, WalkBuilder};

use super::Tree;

/// Which of the files below a folder are wanted. git's own folder never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    All,
    /// Only those directly in the folder.
    TopLevel,
    /// Leaves out what `.gitignore` matches, unless git tracks it all the same.
    Committable,
}

/// All that a tree could commit, each list in the order of its texts.
pub struct TreePaths {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

impl Tree {
    /// The files and symlinks below `folder`, in order. Symlinks are not followed.
    pub fn list(&self, folder: &Path, listing: Listing) -> Vec<PathBuf> {
        if let Some(view) = &self.view {
            return view.list(folder, listing);
        }
        if let Some(overlay) = &self.overlay {
            return overlay.list(folder, listing);
        }
        let mut walk = self.start_walk(folder);
        match listing {
            Listing::All => self.finish_walk(&walk),
            Listing::TopLevel => self.finish_walk(walk.max_depth(Some(1))),
            Listing::Committable => self.committable(folder, walk.parents(self.git.is_some())),
        }
    }

    /// The files below `folder` that could be committed, and that an artifact leaves out.
    pub fn omitted(&self, folder: &Path) -> Vec<PathBuf> {
        let Some(view) = &self.view else {
            return Vec::new();
        };
        let mut files = view.unsifted_list(folder, Listing::Committable);
        files.retain(|file| !view.has_file(file));
        files
    }

    /// The files of this name that could be committed. The tree is walked once for each name.
    pub fn all_named(&self, name: &'static str) -> Vec<PathBuf> {
        let search = || {
            let mut files = self.list(Path::new(""), Listing::Committable);
            files.retain(|file| file.ends_with(name));
            files
        };
        let by_name = self.memo.by_name.lock();
        let mut by_name = by_name.unwrap_or_else(PoisonError::into_inner);
        by_name.entry(name).or_insert_with(search).clone()
    }

    /// For matching many patterns against. The tree is walked once.
    pub fn committable_paths(&self) -> &TreePaths {
        self.memo.paths.get_or_init(|| {
            let files = self.list(Path::new(""), Listing::Committable).into_iter();
            let mut files: Vec<_> = files.map(|file| file.display().to_string()).collect();
            files.sort();

            let folders = folders_of(&files).into_iter().map(Into::into).collect();
            TreePaths { files, folders }
        })
    }

    fn committable(&self, folder: &Path, walk: &mut WalkBuilder) -> Vec<PathBuf> {
        // Only the checkout can hold files that are not committed.
        if self.root != self.checkout {
            return self.finish_walk(walk);
        }
        // Without git's word on what it tracks, any ignored file may be deployed.
        let Some(tracked) = self.tracked_though_ignored() else {
            return self.finish_walk(walk);
        };

        let mut files = self.finish_walk(walk.git_ignore(true).require_git(self.git.is_some()));
        for file in tracked {
            if file.starts_with(folder) && self.is_file(file) {
                files.push(file.clone());
            }
        }
        files.sort();
        files.dedup();
        files
    }

    fn tracked_though_ignored(&self) -> Option<&[PathBuf]> {
        let Some(git) = &self.git else {
            return Some(&[]);
        };
        let ask_git = || match git.tracked_though_ignored() {
            Ok(files) => Some(files),
            Err(error) => {
                tracing::warn!("files that .gitignore matches are checked too: {error}");
                None
            }
        };
        let tracked = self.memo.tracked_though_ignored.get_or_init(ask_git);
        tracked.as_deref()
    }

    fn start_walk(&self, folder: &Path) -> WalkBuilder {
        let mut walk = WalkBuilder::new(self.root.join(folder));
        walk.standard_filters(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        walk
    }

    fn finish_walk(&self, walk: &WalkBuilder) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for path in walk.build().filter_map(listed_path) {
            if let Ok(inside) = path.strip_prefix(&self.root) {
                files.push(inside.to_owned());
            }
        }
        files.sort();
        files
    }
}

fn folders_of(files: &[String]) -> BTreeSet<&str> {
    let mut folders = BTreeSet::new();
    for file in files {
        for (slash, _) in file.match_indices('/') {
            folders.insert(&file[..slash]);
        }
    }
    folders
}

fn listed_path(entry: Result<DirEntry, ignore::Error>) -> Option<PathBuf> {
    match entry {
        Ok(entry) if entry.file_type()?.is_dir() => None,
        Ok(entry) => Some(entry.into_path()),
        // A folder that cannot be listed stays in, so that reading it reports why.
        Err(ignore::Error::WithPath { path, err }) if err.is_io() => Some(path.join("*.yaml")),
        Err(_) => None,
    }
}
