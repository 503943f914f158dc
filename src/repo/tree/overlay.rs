//! A commit as a tree, without a copy of all its files. Only those that the checkout has otherwise
//! are exported, so a comparison costs what the change does.

use std::{
    collections::HashSet,
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use anyhow::Result;
use rustix::io::Errno;
use tempfile::TempDir;

use super::{Listing, PathKind, Tree, view::Presence};
use crate::repo::{
    Git,
    git::{Committed, CommittedKind},
};

/// As many as Linux follows in one path.
const MOST_SYMLINKS: usize = 40;

/// Which paths a commit has, and where each can be read.
pub(super) struct Overlay {
    /// In the order of their paths' bytes.
    entries: Vec<OverlayEntry>,
    export: TempDir,
    checkout: PathBuf,
    /// The paths at which the checkout may differ from the commit.
    pub differing: HashSet<PathBuf>,
}

struct OverlayEntry {
    path: PathBuf,
    kind: CommittedKind,
    is_exported: bool,
}

impl Overlay {
    pub fn of(git: &Git, commit: &str, differing: HashSet<PathBuf>) -> Result<Self> {
        let committed = git.files_of(commit)?;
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
        let export = git.export(&committed, &is_exported)?;

        let exported = Tree::checkout(export.path());
        let mut entries = Vec::new();
        for file in committed {
            if file.kind == CommittedKind::Submodule {
                entries.extend(files_of_submodule(&exported, &file.path));
            }
            entries.push(OverlayEntry {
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

    pub fn presence(&self, path: &Path) -> Presence {
        match self.follow_symlinks(path) {
            Some(real) => self.presence_of_real(&real),
            None => Presence::Absent,
        }
    }

    pub fn is_symlink(&self, path: &Path) -> bool {
        self.entry(path)
            .is_some_and(|entry| entry.kind == CommittedKind::Symlink)
    }

    /// The errors are those that a copy would give.
    pub fn on_disk(&self, path: &Path) -> io::Result<PathBuf> {
        let real = self.follow_symlinks(path).ok_or(Errno::NOENT)?;
        match self.presence_of_real(&real) {
            Presence::There(PathKind::File) => {}
            Presence::There(PathKind::Folder) => return Err(Errno::ISDIR.into()),
            Presence::Omitted(_) | Presence::Absent => return Err(Errno::NOENT.into()),
        }

        if self.entry(&real).is_some_and(|entry| entry.is_exported) {
            Ok(self.export.path().join(real))
        } else {
            Ok(self.checkout.join(real))
        }
    }

    /// As a walk of the folder would give them.
    pub fn list(&self, folder: &Path, listing: Listing) -> Vec<PathBuf> {
        let Some(real) = self.follow_symlinks(folder) else {
            return Vec::new();
        };
        if self.presence_of_real(&real) == Presence::There(PathKind::File) {
            return vec![folder.into()];
        }

        let mut files = Vec::new();
        for entry in self.below(&real) {
            let is_too_deep = listing == Listing::TopLevel && entry.path.parent() != Some(&real);
            if entry.kind != CommittedKind::Submodule
                && !is_too_deep
                && let Ok(inside) = entry.path.strip_prefix(&real)
            {
                files.push(folder.join(inside));
            }
        }
        files.sort();
        files
    }

    /// `None` if they lead out of the tree. A path that leads nowhere stays as it is.
    pub fn follow_symlinks(&self, path: &Path) -> Option<PathBuf> {
        let mut followed = 0;
        let real = self.walk(PathBuf::new(), path, &mut followed)?;
        if followed > MOST_SYMLINKS
            || (followed > 0 && self.presence_of_real(&real) == Presence::Absent)
        {
            return Some(path.into());
        }
        Some(real)
    }

    /// Where `path` leads from the folder `here`.
    fn walk(&self, mut here: PathBuf, path: &Path, followed: &mut usize) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::Normal(name) => here.push(name),
                Component::CurDir => {}
                Component::ParentDir => here = here.parent()?.into(),
                Component::RootDir | Component::Prefix(_) => return None,
            }

            if *followed <= MOST_SYMLINKS && self.is_symlink(&here) {
                *followed += 1;
                let target = self.export.path().join(&here).read_link().ok()?;
                here = self.walk(here.parent()?.into(), &target, followed)?;
            }
        }
        Some(here)
    }

    fn presence_of_real(&self, path: &Path) -> Presence {
        match self.entry(path).map(|entry| entry.kind) {
            Some(CommittedKind::File) => Presence::There(PathKind::File),
            Some(CommittedKind::Submodule) => Presence::There(PathKind::Folder),
            Some(CommittedKind::Symlink) => Presence::Absent,
            None if path.as_os_str().is_empty() || !self.below(path).is_empty() => {
                Presence::There(PathKind::Folder)
            }
            None => Presence::Absent,
        }
    }

    fn entry(&self, path: &Path) -> Option<&OverlayEntry> {
        let entries = &self.entries;
        let position = entries.binary_search_by(|entry| bytes_of(&entry.path).cmp(bytes_of(path)));
        Some(&entries[position.ok()?])
    }

    fn below(&self, folder: &Path) -> &[OverlayEntry] {
        let with_slash = folder.join("");
        let prefix = bytes_of(&with_slash);

        let start = self
            .entries
            .partition_point(|entry| bytes_of(&entry.path) < prefix);
        let from_there = &self.entries[start..];
        &from_there[..from_there.partition_point(|entry| bytes_of(&entry.path).starts_with(prefix))]
    }
}

fn files_of_submodule(exported: &Tree, submodule: &Path) -> Vec<OverlayEntry> {
    let entry_of = |path: PathBuf| OverlayEntry {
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

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::system::files;

    const PATHS: [&str; 17] = [
        "",
        "apps",
        "apps-old",
        "apps/a",
        "apps/edited",
        "apps/hidden",
        "apps/new",
        "apps/ignored",
        "apps/link",
        "apps/link/removed",
        "apps/link/deep",
        "apps/chain",
        "apps/loop",
        "apps/nowhere",
        "base",
        "base/removed",
        "base/deep/c",
    ];

    /// A work tree that has left its commit in every way.
    fn edited_checkout() -> Tree {
        let tree = Tree::of_files(&[
            (".gitignore", "ignored"),
            ("apps/a", "a"),
            ("apps/edited", "before"),
            ("apps/hidden", "before"),
            ("apps-old/a", "old"),
            ("base/removed", "b"),
            ("base/deep/c", "c"),
        ])
        .with_symlink("apps/link", "../base")
        .with_symlink("apps/chain", "link/deep/../removed")
        .with_symlink("apps/loop", "loop")
        .with_symlink("apps/nowhere", "absent")
        .with_symlink("up", "..")
        .with_symlink("absolute", "/");

        let git = Git {
            root: tree.root.clone(),
        };
        for command in [
            "init",
            "add --all",
            "-c user.name=a -c user.email=a@example.invalid -c commit.gpgSign=false commit --no-verify --message=a",
            "update-index --assume-unchanged apps/hidden",
            "rm -r base",
        ] {
            git.text(&Vec::from_iter(command.split(' '))).unwrap();
        }
        for path in ["apps/edited", "apps/hidden", "apps/new", "apps/ignored"] {
            files::write(&tree.root.join(path), "after the commit").unwrap();
        }
        Tree {
            git: Some(git),
            ..tree
        }
    }

    #[test]
    fn a_commit_reads_as_a_whole_copy_of_it_does() {
        let checkout = edited_checkout();
        let overlay = checkout.at_commit("HEAD").unwrap();
        let copy = checkout
            .pinned_from(checkout.own_git().unwrap(), "HEAD")
            .unwrap();

        for path in PATHS.map(Path::new) {
            let view_of = |tree: &Tree| {
                let is_listed = tree.is_dir(path) && !tree.is_symlink(path);
                (
                    (tree.is_dir(path), tree.is_file(path), tree.is_symlink(path)),
                    tree.read_bytes(path).ok(),
                    tree.resolve(Path::new(""), path).unwrap().real,
                    is_listed
                        .then(|| [Listing::All, Listing::TopLevel].map(|how| tree.list(path, how))),
                )
            };
            assert_eq!(view_of(&overlay), view_of(&copy), "{path:?}");
        }
    }

    #[test]
    fn what_the_checkout_has_unchanged_is_not_copied() {
        let checkout = edited_checkout();
        let overlay = checkout.at_commit("HEAD").unwrap();

        let unchanged = Path::new("apps/a");
        assert_eq!(
            overlay.on_disk(unchanged).unwrap(),
            checkout.in_checkout(unchanged)
        );
    }

    #[rstest]
    fn no_symlink_leads_out_of_a_commit(#[values("up", "absolute/etc/passwd")] path: &str) {
        let checkout = edited_checkout();
        let overlay = checkout.at_commit("HEAD").unwrap();

        assert!(overlay.resolve(Path::new(""), path).is_err());
        assert!(overlay.read_bytes(Path::new(path)).is_err());
    }
}
