//! The few things that kubevet asks of git.

mod cache;
mod export;
mod fetch;

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

pub use self::{
    cache::Fetched,
    export::{Committed, CommittedKind},
    fetch::{Refs, Remote},
};
use super::Focus;
use crate::{
    model::HintedError,
    system::{children::Watched, program},
};

/// git exports these to a hook. A child that runs git somewhere else would then act on the user's
/// repository.
pub const LOCAL_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];

/// The exit code with which a query says "there is none". A failure has another.
const NOTHING_FOUND: i32 = 1;

/// A clone, as the `git` on PATH sees it.
#[derive(Clone, Debug)]
pub struct Git {
    pub root: PathBuf,
}

impl Git {
    /// The repository that holds `path`, which must be absolute.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors().find_map(Self::at)
    }

    /// The repository whose root is `folder`.
    pub fn at(folder: &Path) -> Option<Self> {
        if !folder.join(".git").exists() {
            return None;
        }
        Some(Self {
            root: folder.into(),
        })
    }

    /// The repository that holds the current folder.
    pub fn here() -> Result<Self> {
        Self::around(&std::env::current_dir()?)
            .context("this is not inside a git repository; run the command in one")
    }

    /// The commit that `revision` names, with a tag peeled. It is `None` if there is no such one.
    pub fn find_commit(&self, revision: &str) -> Result<Option<String>> {
        // The revision may come from a manifest, so it must never be taken for an option.
        let peeled = format!("{revision}^{{commit}}");
        self.query(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &peeled,
        ])
    }

    /// As [`Self::find_commit`], for a guess or a label, where a failure of git may read as "none".
    pub fn commit(&self, revision: &str) -> Option<String> {
        self.find_commit(revision).ok().flatten()
    }

    /// The commit at which `head` left the history of `revision`.
    pub fn merge_base(&self, revision: &str, head: &str) -> Result<String> {
        let base = self.commit(revision);
        if let Some(base) = &base
            && let Ok(merge_base) = self.text(&["merge-base", base, head])
        {
            return Ok(merge_base);
        }

        if self.text(&["rev-parse", "--is-shallow-repository"])? == "true" {
            bail!(HintedError::new(
                format!("this clone is shallow, and does not reach the merge base with {revision}"),
                "set `fetch-depth: 0` on actions/checkout, or `GIT_DEPTH: 0` in GitLab CI, \
                 or run `git fetch --unshallow`",
            ));
        }
        if base.is_none() {
            bail!(HintedError::new(
                format!("git knows no revision `{revision}`"),
                "fetch it, or check the name",
            ));
        }
        bail!(HintedError::new(
            format!("{revision} shares no history with {head}"),
            "name the branch that this one will be merged into",
        ))
    }

    /// Both names of a renamed file count. Without `head`, the work tree is compared, untracked
    /// files included.
    pub(super) fn changed_files(
        &self,
        base: &str,
        head: Option<&str>,
        focus: &Focus,
    ) -> Result<Vec<PathBuf>> {
        if let Some(head) = head {
            return self.diff(&[base, head], focus);
        }

        let mut changed = self.diff(&[base], focus)?;
        let untracked = self.list(&["ls-files", "--others", "--exclude-standard", "-z"], focus)?;
        changed.extend(records(&untracked).map(path_of));
        Ok(changed)
    }

    /// The files that differ between two commits, or between one and the work tree.
    pub(super) fn diff(&self, commits: &[&str], focus: &Focus) -> Result<Vec<PathBuf>> {
        let diff = ["diff", "--name-only", "--no-renames", "--no-ext-diff", "-z"];
        let listed = self.list(&[&diff[..], commits].concat(), focus)?;
        Ok(records(&listed).map(path_of).collect())
    }

    /// The files that git takes for unchanged without looking, as those outside a sparse checkout.
    pub(super) fn unwatched_files(&self, focus: &Focus) -> Result<Vec<PathBuf>> {
        const WATCHED: &[u8] = b"H ";
        let listed = self.list(&["ls-files", "-v", "-z"], focus)?;
        let unwatched = records(&listed).filter(|record| !record.starts_with(WATCHED));
        let paths = unwatched.filter_map(|record| record.get(WATCHED.len()..));
        Ok(paths.map(path_of).collect())
    }

    /// Whether `path` is committed or staged, in any case of letters, since a disk may ignore that.
    pub fn tracks(&self, path: &Path) -> Result<bool> {
        let inside = path.strip_prefix(&self.root)?;
        let inside = inside.to_str().context("the path is not UTF-8")?;
        let found = self.paths(&["ls-files", "-z", "--", &format!(":(literal,icase){inside}")])?;
        Ok(!found.is_empty())
    }

    /// The URLs that the clone fetches from and pushes to.
    pub(super) fn remote_urls(&self) -> Result<Vec<String>> {
        let keys = r"^remote\..*\.(push)?url$";
        let Some(settings) = self.query(&["config", "--get-regexp", keys])? else {
            // `git config` also finds nothing in a repository that it refuses to open.
            self.text(&["rev-parse", "--git-dir"])?;
            return Ok(Vec::new());
        };

        let settings = settings.lines().filter_map(|line| line.split_once(' '));
        Ok(settings.map(|(_key, url)| url.into()).collect())
    }

    /// The commit of each branch, where that of `origin` beats the local one, and `origin`'s default
    /// branch.
    pub(super) fn branches(&self) -> Result<(Refs, Option<String>)> {
        const REMOTE: &str = "refs/remotes/origin/";
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listed = self.text(&["for-each-ref", format, "refs/heads/", REMOTE])?;

        let mut tips = Refs::new();
        let mut default = None;
        for line in listed.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [name, commit] => {
                    let name = name
                        .trim_start_matches("refs/heads/")
                        .trim_start_matches(REMOTE);
                    tips.insert(name.into(), commit.into());
                }
                [_head, _, target] => default = target.strip_prefix(REMOTE).map(Into::into),
                _ => {}
            }
        }
        Ok((tips, default))
    }

    pub(super) fn current_branch(&self) -> Result<Option<String>> {
        self.query(&["symbolic-ref", "--quiet", "--short", "HEAD"])
    }

    /// The files that are committed although a `.gitignore` matches them.
    pub(super) fn tracked_though_ignored(&self) -> Result<Vec<PathBuf>> {
        self.paths(&[
            "ls-files",
            "--cached",
            "--ignored",
            "--exclude-per-directory=.gitignore",
            "-z",
        ])
    }

    /// What a command prints, trimmed.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = run(self.command(arguments), &[])?;
        Ok(trimmed(&stdout_of(output)?))
    }

    /// As [`Self::text`], for a command that may find nothing.
    fn query(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = run(self.command(arguments), &[])?;
        if output.status.code() == Some(NOTHING_FOUND) {
            return Ok(None);
        }
        Ok(Some(trimmed(&stdout_of(output)?)))
    }

    /// The paths that a command prints with `-z`.
    fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let listed = stdout_of(run(self.command(arguments), &[])?)?;
        Ok(records(&listed).map(path_of).collect())
    }

    /// What a command prints for the paths in `focus`.
    fn list(&self, arguments: &[&str], focus: &Focus) -> Result<Vec<u8>> {
        let mut command = self.command(&["--literal-pathspecs"]);
        command.args(arguments).arg("--").args(focus.paths());
        stdout_of(run(command, &[])?)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program::command("git");
        for name in LOCAL_VARIABLES {
            command.env_remove(name);
        }
        command.arg("-C").arg(&self.root).args(arguments);
        program::lead_group_unless_at_terminal(&mut command);
        command
    }
}

fn run(mut command: Command, input: &[u8]) -> Result<Output> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| HintedError::new(format!("cannot run git: {error}"), "install it"))?;
    let _watched = Watched::new(child.id());

    // git may fill its output before it has read all its input. If it stops reading, its exit code
    // says why.
    let output = std::thread::scope(|scope| {
        if let Some(mut stdin) = child.stdin.take() {
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    });
    Ok(output?)
}

fn stdout_of(output: Output) -> Result<Vec<u8>> {
    ensure!(
        output.status.code().is_some(),
        "git ended with {}",
        output.status
    );
    ensure!(
        output.status.success(),
        "git failed: {}",
        trimmed(&output.stderr)
    );
    Ok(output.stdout)
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn path_of(record: &[u8]) -> PathBuf {
    OsStr::from_bytes(record).into()
}

/// With `-z`, git ends each record with a zero byte.
fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|record| !record.is_empty())
}
