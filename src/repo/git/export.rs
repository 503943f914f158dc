//! Lists the files of a commit, and writes them to a temporary folder.
//!
//! This goes through an index of its own and not through `git archive`, which has an attribute by
//! which a commit could hide a file.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Git, path_of, records, run, stdout_of};
use crate::repo::Focus;

/// A path of a commit.
pub struct Committed {
    pub path: PathBuf,
    pub kind: CommittedKind,
    /// `<mode> <type> <id>`
    description: Box<str>,
}

/// What git stores at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommittedKind {
    File,
    Symlink,
    Submodule,
}

impl Git {
    pub fn files_of(&self, commit: &str, focus: &Focus) -> Result<Vec<Committed>> {
        let listed = self.list(&["ls-tree", "-r", "-z", commit], focus)?;
        Ok(records(&listed).filter_map(Committed::parse).collect())
    }

    /// Writes those that are wanted of `all` the files of a commit.
    pub fn export(
        &self,
        all: &[Committed],
        is_wanted: &dyn Fn(&Committed) -> bool,
    ) -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix("kubevet-tree-").tempdir()?;
        self.export_into(folder.path(), all, is_wanted)?;
        Ok(folder)
    }

    fn export_into(
        &self,
        folder: &Path,
        all: &[Committed],
        is_wanted: &dyn Fn(&Committed) -> bool,
    ) -> Result<()> {
        let wanted: Vec<_> = all.iter().filter(|file| is_wanted(file)).collect();
        if wanted.is_empty() {
            return Ok(());
        }

        // These say how the others are written.
        let attributes = all
            .iter()
            .filter(|file| file.path.ends_with(".gitattributes"));
        let index = ScratchIndex::of(self, wanted.iter().copied().chain(attributes))?;
        index.check_out(&wanted, folder)?;

        for file in wanted {
            if file.kind == CommittedKind::Submodule {
                self.export_submodule(folder, &file.path, file.id())?;
            }
        }
        Ok(())
    }

    /// One that was never initialised, or lacks the commit, stays empty, as in a fresh work tree.
    fn export_submodule(&self, folder: &Path, path: &Path, commit: &str) -> Result<()> {
        let Some(submodule) = Git::at(&self.root.join(path)) else {
            return Ok(());
        };
        let export = || match submodule.find_commit(commit)? {
            Some(commit) => submodule.export_into(
                &folder.join(path),
                &submodule.files_of(&commit, &Focus::default())?,
                &|_| true,
            ),
            None => Ok(()),
        };
        export().with_context(|| format!("cannot read the submodule {}", path.display()))
    }
}

/// An index that leaves the user's own alone.
struct ScratchIndex<'a> {
    git: &'a Git,
    folder: TempDir,
}

impl<'a> ScratchIndex<'a> {
    fn of<'f>(git: &'a Git, files: impl Iterator<Item = &'f Committed>) -> Result<Self> {
        let mut records = Vec::new();
        for file in files {
            records.extend([file.description.as_bytes(), b"\t", file.path_bytes(), b"\0"].concat());
        }

        let folder = tempfile::tempdir()?;
        let index = Self { git, folder };
        index.run(&["update-index", "-z", "--index-info"], &records)?;
        Ok(index)
    }

    fn check_out(&self, files: &[&Committed], folder: &Path) -> Result<()> {
        let mut paths = Vec::new();
        for file in files {
            paths.extend(file.path_bytes());
            paths.push(0);
        }

        let prefix = format!("--prefix={}/", folder.display());
        self.run(&["checkout-index", "-z", "--stdin", &prefix], &paths)
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<()> {
        let mut command = self.git.command(&[]);
        command
            .env("GIT_INDEX_FILE", self.folder.path().join("index"))
            .args(["-c", "core.sparseCheckout=false"])
            .args(["-c", "core.splitIndex=false"])
            .args(["-c", "core.symlinks=true"])
            .args(arguments);
        stdout_of(run(command, input)?)?;
        Ok(())
    }
}

impl Committed {
    /// From `<mode> <type> <id>\t<path>`.
    fn parse(record: &[u8]) -> Option<Self> {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        let description = str::from_utf8(&record[..tab]).ok()?;
        let kind = match description.split(' ').next()? {
            "120000" => CommittedKind::Symlink,
            "160000" => CommittedKind::Submodule,
            _ => CommittedKind::File,
        };
        Some(Self {
            path: path_of(&record[tab + 1..]),
            kind,
            description: description.into(),
        })
    }

    fn id(&self) -> &str {
        self.description.rsplit(' ').next().unwrap_or_default()
    }

    fn path_bytes(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }
}
