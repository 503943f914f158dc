//! A commit as a tree, without a copy of all its files. Only those that the checkout has otherwise
//! are exported, so a comparison costs what the change does.

use std::{
    collections::HashSet,
    io,
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use rustix::io::Errno;

use super::{
    Listing, PathKind,
    commit_files::{CommitEntry, CommitFiles},
    view::Presence,
};
use crate::repo::{Change, Focus, Git, git::CommittedKind};

/// As many as Linux follows in one path.
const MOST_SYMLINKS: usize = 40;

/// One commit.
pub(super) struct Overlay {
    git: Git,
    near: CommitFiles,
    /// For a merge base, of which `near` has only what is in the focus of this change.
    change: Option<Arc<Change>>,
    /// `None` after a failure, which the change reports.
    all: OnceLock<Option<CommitFiles>>,
}

impl Overlay {
    pub fn at_commit(git: &Git, commit: &str) -> Result<Self> {
        let on_all = Focus::default();
        let files = with_unwatched(git, commit, &on_all, &git.diff(&[commit], &on_all)?)?;
        Ok(Self::with(git, files, None))
    }

    /// The merge base of a change to the checkout.
    pub fn before_change(git: &Git, change: &Arc<Change>) -> Result<Self> {
        let files = with_unwatched(
            git,
            &change.merge_base,
            &change.focus,
            change.files_so_far(),
        )?;
        Ok(Self::with(git, files, Some(change.clone())))
    }

    /// The merge base of a change that has led to this commit.
    pub fn before(&self, change: &Change) -> Result<Self> {
        let differing = self.near.differing.iter().chain(change.all_files());
        let files = CommitFiles::of(
            &self.git,
            &change.merge_base,
            &Focus::default(),
            differing.cloned().collect(),
        )?;
        Ok(Self::with(&self.git, files, None))
    }

    fn with(git: &Git, near: CommitFiles, change: Option<Arc<Change>>) -> Self {
        Self {
            git: git.clone(),
            near,
            change,
            all: OnceLock::new(),
        }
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

        Ok(self.place_of(&real).ok_or(Errno::NOENT)?)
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
                let target = self.place_of(&here)?.read_link().ok()?;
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

    fn place_of(&self, path: &Path) -> Option<PathBuf> {
        self.files_around(path)?.on_disk(path)
    }

    fn entry(&self, path: &Path) -> Option<&CommitEntry> {
        // The root is in no focus, and is no entry either.
        path.file_name()?;
        self.files_around(path)?.entry(path)
    }

    fn below(&self, folder: &Path) -> &[CommitEntry] {
        self.files_around(folder)
            .map_or(&[], |files| files.below(folder))
    }

    fn files_around(&self, path: &Path) -> Option<&CommitFiles> {
        let Some(change) = self
            .change
            .as_ref()
            .filter(|change| !change.focus.has(path))
        else {
            return Some(&self.near);
        };
        let all = self.all.get_or_init(|| {
            let files = with_unwatched(
                &self.git,
                &change.merge_base,
                &Focus::default(),
                change.all_files(),
            );
            files.map_err(|error| change.note_failure(error)).ok()
        });
        all.as_ref()
    }
}

fn with_unwatched(
    git: &Git,
    commit: &str,
    focus: &Focus,
    changed: &[PathBuf],
) -> Result<CommitFiles> {
    let mut differing = HashSet::from_iter(git.unwatched_files(focus)?);
    differing.extend(changed.iter().cloned());
    CommitFiles::of(git, commit, focus, differing)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{repo::Tree, system::files};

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

    fn before_change(checkout: &Tree) -> (Tree, Arc<Change>) {
        let focus = Focus::around([&"apps/a".into()]);
        let change = Change::since(checkout.own_git().unwrap(), "HEAD".into(), None, focus);
        let change = Arc::new(change.unwrap());
        (checkout.before_change(&change).unwrap(), change)
    }

    #[test]
    fn what_is_out_of_focus_is_looked_at_only_when_it_is_needed() {
        let checkout = edited_checkout();
        let (base, change) = before_change(&checkout);
        let removed = PathBuf::from("base/removed");

        assert!(base.is_file(Path::new("apps/a")) && change.touches(Path::new("apps/new")));
        assert!(!change.files_so_far().contains(&removed));

        assert!(change.touches(&removed) && !change.touches(Path::new("apps-old")));
        assert!(change.files_so_far().contains(&removed));
    }

    #[test]
    fn a_late_failure_of_git_is_not_taken_for_an_absent_file() {
        let checkout = edited_checkout();
        let (base, change) = before_change(&checkout);
        files::write(&checkout.root.join(".git/HEAD"), "garbage").unwrap();

        assert!(!base.exists(Path::new("base/removed")));

        assert!(change.failure().is_some());
    }

    #[rstest]
    #[case::any(|checkout: &Tree| checkout.at_commit("HEAD").unwrap())]
    #[case::merge_base(|checkout: &Tree| before_change(checkout).0)]
    fn a_commit_reads_as_a_whole_copy_of_it_does(#[case] open: fn(&Tree) -> Tree) {
        let checkout = edited_checkout();
        let overlay = open(&checkout);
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
