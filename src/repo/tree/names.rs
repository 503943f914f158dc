//! What a file of a tree is called elsewhere: in the repository, in the checkout, and in a report.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::Tree;
use crate::model::{Place, SourceFile};

static CURRENT_FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_dir().unwrap_or_default());

impl Tree {
    /// The path in the repository whose change would change `path`. For another repository's file,
    /// that is one which this repository does not have.
    pub fn repository_path(&self, path: &Path) -> PathBuf {
        if let Some((tree, original)) = self.original(path) {
            return tree.repository_path(&original);
        }
        match &self.foreign_name {
            Some(name) => name.join(path),
            None => path.to_owned(),
        }
    }

    /// Where the user has `path`.
    pub fn in_checkout(&self, path: &Path) -> PathBuf {
        self.checkout.join(path)
    }

    /// The path in this tree of a canonical path in the checkout.
    pub fn holding(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.checkout).ok().map(Path::to_owned)
    }

    /// As the user would type it.
    pub fn shown(&self, path: &Path) -> String {
        if let Some((tree, original)) = self.original(path) {
            return tree.shown(&original);
        }
        if self.foreign_name.is_some() {
            return self.repository_path(path).display().to_string();
        }
        let full = self.in_checkout(&self.repository_path(path));
        let typed = as_typed(&full, &CURRENT_FOLDER, &self.checkout);
        if typed.as_os_str().is_empty() {
            return ".".into();
        }
        typed.display().to_string().trim_end_matches('/').into()
    }

    /// The first line of a file.
    pub fn place(&self, path: &Path) -> Place {
        self.unread_file(path).place(1)
    }

    /// A file with its names, and no text yet.
    pub(super) fn unread_file(&self, path: &Path) -> SourceFile {
        if let Some((tree, original)) = self.original(path) {
            return tree.unread_file(&original);
        }
        let mut file = SourceFile {
            name: self.shown(path),
            ..SourceFile::default()
        };
        if self.git.is_some() && self.foreign_name.is_none() {
            file.repo_path = Some(self.repository_path(path).display().to_string());
        }
        file
    }

    /// Where an artifact has the path from.
    fn original(&self, path: &Path) -> Option<(&Self, PathBuf)> {
        self.view.as_ref()?.original(path)
    }
}

/// `path` relative to `here`. From outside the checkout, one that would take more than one `..`
/// stays absolute.
fn as_typed(path: &Path, here: &Path, checkout: &Path) -> PathBuf {
    for (climbs, above) in here.ancestors().enumerate() {
        if climbs > 1 && !here.starts_with(checkout) {
            break;
        }
        if let Ok(below) = path.strip_prefix(above) {
            return Path::new(&"../".repeat(climbs)).join(below);
        }
    }
    path.to_owned()
}
