//! The files that a commit has within one focus, and where each can be read.

use std::{
    collections::HashSet,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tempfile::TempDir;

use super::{Listing, Tree};
use crate::repo::{
    Focus, Git,
    git::{Committed, CommittedKind},
};

/// Those that the checkout may have otherwise are exported.
pub(super) struct CommitFiles {
    /// In the order of their paths' bytes.
    entries: Vec<CommitEntry>,
    export: TempDir,
    checkout: PathBuf,
    pub differing: HashSet<PathBuf>,
}

pub(super) struct CommitEntry {
    pub path: PathBuf,
    pub kind: CommittedKind,
    is_exported: bool,
}

impl CommitFiles {
    /// The checkout may differ from the commit only at the paths in `differing`.
    pub fn of(git: &Git, commit: &str, focus: &Focus, differing: HashSet<PathBuf>) -> Result<Self> {
        // Other attributes can make the same contents other bytes, as with line endings.
        let attributes = differing
            .iter()
            .filter(|path| path.ends_with(".gitattributes"));
        let rewritten: Vec<_> = attributes.filter_map(|path| path.parent()).collect();
        let is_exported = |file: &Committed| {
            file.kind != CommittedKind::File
                || differing.contains(&file.path)
                || rewritten.iter().any(|folder| file.path.starts_with(folder))
        };

        let committed = git.files_of(commit, focus)?;
        let export = git.export(&committed, &is_exported)?;

        let exported = Tree::checkout(export.path());
        let mut entries = Vec::new();
        for file in committed {
            if file.kind == CommittedKind::Submodule {
                entries.extend(files_of_submodule(&exported, &file.path));
            }
            entries.push(CommitEntry {
                is_exported: is_exported(&file),
                kind: file.kind,
                path: file.path,
            });
        }
        entries.sort_by(|one, other| bytes_of(&one.path).cmp(bytes_of(&other.path)));

        Ok(Self {
            entries,
            export,
            checkout: git.root.clone(),
            differing,
        })
    }

    pub fn on_disk(&self, path: &Path) -> Option<PathBuf> {
        if self.entry(path)?.is_exported {
            Some(self.export.path().join(path))
        } else {
            Some(self.checkout.join(path))
        }
    }

    pub fn entry(&self, path: &Path) -> Option<&CommitEntry> {
        let entries = &self.entries;
        let position = entries.binary_search_by(|entry| bytes_of(&entry.path).cmp(bytes_of(path)));
        Some(&entries[position.ok()?])
    }

    pub fn below(&self, folder: &Path) -> &[CommitEntry] {
        let with_slash = folder.join("");
        let prefix = bytes_of(&with_slash);

        let start = self
            .entries
            .partition_point(|entry| bytes_of(&entry.path) < prefix);
        let from_there = &self.entries[start..];
        &from_there[..from_there.partition_point(|entry| bytes_of(&entry.path).starts_with(prefix))]
    }
}

fn files_of_submodule(exported: &Tree, submodule: &Path) -> Vec<CommitEntry> {
    let entry_of = |path: PathBuf| CommitEntry {
        kind: if exported.is_symlink(&path) {
            CommittedKind::Symlink
        } else {
            CommittedKind::File
        },
        is_exported: true,
        path,
    };
    let paths = exported.list(submodule, Listing::All);
    paths.into_iter().map(entry_of).collect()
}

/// These compare far more quickly than paths do.
fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
