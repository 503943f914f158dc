//! The files that differ from the merge base.
//!
//! git takes long to look at all of a large work tree. So it is first asked only about the folders
//! in focus, and about the rest when a path there is first needed.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Error, Result};

use super::Git;

/// These bear on files in any folder.
const ALWAYS_IN_FOCUS: [&str; 2] = [".gitattributes", ".gitmodules"];

/// Each is an argument of git, and is held against each path.
const MOST_IN_FOCUS: usize = 32;

/// The change to one repository.
pub struct Change {
    git: Git,
    pub merge_base: String,
    pub(super) focus: Focus,
    near: ChangedFiles,
    all: OnceLock<ChangedFiles>,
    failure: OnceLock<Error>,
}

/// Files and folders at the top of a repository. With none, all of it is in focus.
#[derive(Clone, Default)]
pub struct Focus(Vec<PathBuf>);

#[derive(Default)]
struct ChangedFiles {
    files: Vec<PathBuf>,
    /// With every folder above them.
    touched: HashSet<PathBuf>,
    /// One is a symlink or a submodule, and what has changed behind that is not known.
    has_a_link: bool,
}

impl Change {
    /// Without `head`, the work tree is compared. Two commits are quickly compared in full.
    pub fn since(git: &Git, merge_base: String, head: Option<&str>, focus: Focus) -> Result<Self> {
        let focus = if head.is_some() {
            Focus::default()
        } else {
            focus
        };
        let files = git.changed_files(&merge_base, head, &focus)?;
        Ok(Self::with(git.clone(), merge_base, focus, files))
    }

    #[cfg(test)]
    pub fn of_files(files: &[PathBuf]) -> Self {
        let git = Git {
            root: PathBuf::new(),
        };
        Self::with(git, String::new(), Focus::default(), files.to_vec())
    }

    fn with(git: Git, merge_base: String, focus: Focus, files: Vec<PathBuf>) -> Self {
        Self {
            git,
            merge_base,
            focus,
            near: ChangedFiles::of(files),
            all: OnceLock::new(),
            failure: OnceLock::new(),
        }
    }

    /// Whether the file, or any in the folder, may differ.
    pub fn touches(&self, path: &Path) -> bool {
        if self.focus.has(path) {
            return self.near.touched.contains(path);
        }
        let all = self.all();
        all.has_a_link || all.touched.contains(path)
    }

    /// They include each that differs among the paths that were asked about.
    pub fn files_so_far(&self) -> &[PathBuf] {
        &self.all.get().unwrap_or(&self.near).files
    }

    pub fn all_files(&self) -> &[PathBuf] {
        &self.all().files
    }

    /// Why what lies outside the focus could not be read, if it was needed.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(super) fn note_failure(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }

    fn all(&self) -> &ChangedFiles {
        if self.focus.is_on_all() {
            return &self.near;
        }
        self.all.get_or_init(|| {
            let files = self
                .git
                .changed_files(&self.merge_base, None, &Focus::default());
            let mut all = ChangedFiles::of(files.unwrap_or_else(|error| {
                self.note_failure(error);
                self.near.files.clone()
            }));

            let mut paths = all.files.iter().map(|file| self.git.root.join(file));
            all.has_a_link = paths.any(|path| path.is_symlink() || path.is_dir());
            all
        })
    }
}

impl ChangedFiles {
    fn of(files: Vec<PathBuf>) -> Self {
        let paths = files.iter().flat_map(|file| file.ancestors());
        Self {
            touched: paths.map(Path::to_owned).collect(),
            files,
            has_a_link: false,
        }
    }
}

impl Focus {
    /// On what holds these paths.
    pub fn around<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut tops = Vec::from(ALWAYS_IN_FOCUS.map(PathBuf::from));
        for path in paths {
            let Some(top) = path.iter().next() else {
                return Self::default();
            };
            tops.push(top.into());
        }
        tops.sort();
        tops.dedup();
        if tops.len() > MOST_IN_FOCUS {
            return Self::default();
        }
        Self(tops)
    }

    pub(super) fn is_on_all(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.is_on_all() || self.0.iter().any(|top| path.starts_with(top))
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.0
    }
}
