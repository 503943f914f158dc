//! Writes the files of a commit to a temporary folder.
//!
//! This goes through an index of its own and not through `git archive`, which has an attribute by
//! which a commit could hide a file.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Git, records, run, stdout_of};

const SUBMODULE_MODE: &str = "160000";

impl Git {
    /// Writes all the files of `commit`, or `only` some.
    pub fn export(&self, commit: &str, only: Option<&[PathBuf]>) -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix("kubevet-tree-").tempdir()?;
        self.export_into(folder.path(), commit, only)?;
        Ok(folder)
    }

    fn export_into(&self, folder: &Path, commit: &str, only: Option<&[PathBuf]>) -> Result<()> {
        let index = ScratchIndex::of(self, commit)?;
        let mut entries = index.entries()?;
        if let Some(only) = only {
            let wanted: HashSet<&PathBuf> = only.iter().collect();
            entries.retain(|entry| wanted.contains(&entry.path));
        }
        index.check_out(&entries, folder)?;

        for entry in &entries {
            if let Some(commit) = &entry.submodule_commit {
                self.export_submodule(folder, &entry.path, commit)?;
            }
        }
        Ok(())
    }

    /// One that was never initialised, or lacks the commit, stays empty, as in a fresh work tree.
    fn export_submodule(&self, folder: &Path, path: &Path, commit: &str) -> Result<()> {
        let Some(submodule) = Git::at(&self.root.join(path)) else {
            return Ok(());
        };
        let failed = || format!("cannot read the submodule {}", path.display());
        let Some(commit) = submodule.find_commit(commit).with_context(failed)? else {
            return Ok(());
        };
        submodule
            .export_into(&folder.join(path), &commit, None)
            .with_context(failed)
    }
}

/// An index that holds one commit, and leaves the user's own alone.
struct ScratchIndex<'a> {
    git: &'a Git,
    folder: TempDir,
}

impl<'a> ScratchIndex<'a> {
    fn of(git: &'a Git, commit: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let index = Self { git, folder };
        index.run(&["read-tree", commit], &[])?;
        Ok(index)
    }

    fn entries(&self) -> Result<Vec<IndexEntry>> {
        let listed = self.run(&["ls-files", "--stage", "-z"], &[])?;
        Ok(records(&listed).filter_map(IndexEntry::parse).collect())
    }

    fn check_out(&self, entries: &[IndexEntry], folder: &Path) -> Result<()> {
        let mut paths = Vec::new();
        for entry in entries {
            paths.extend(entry.path.as_os_str().as_bytes());
            paths.push(0);
        }

        let prefix = format!("--prefix={}/", folder.display());
        self.run(&["checkout-index", "-z", "--stdin", &prefix], &paths)?;
        Ok(())
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.git.command(&[]);
        command
            .env("GIT_INDEX_FILE", self.folder.path().join("index"))
            .args(["-c", "core.sparseCheckout=false"])
            .args(["-c", "core.splitIndex=false"])
            .args(arguments);
        stdout_of(run(command, input)?)
    }
}

struct IndexEntry {
    path: PathBuf,
    submodule_commit: Option<String>,
}

impl IndexEntry {
    /// From `<mode> <id> <stage>\t<path>`.
    fn parse(record: &[u8]) -> Option<Self> {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        let path = OsStr::from_bytes(&record[tab + 1..]).into();

        let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
        let submodule_commit = match fields.next()? {
            SUBMODULE_MODE => fields.next().map(String::from),
            _ => None,
        };
        Some(Self {
            path,
            submodule_commit,
        })
    }
}
