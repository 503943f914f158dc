//! The few things that kubevet asks of git.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

/// git exports these to a hook. A child that runs git somewhere else would then act on the user's repository.
pub const LOCAL_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];

#[derive(Clone, Debug)]
pub struct Git {
    pub root: PathBuf,
}

impl Git {
    /// The repository that holds `path`, which must be absolute.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors()
            .find(|folder| folder.join(".git").exists())
            .map(|root| Self { root: root.into() })
    }

    pub fn here() -> Result<Self> {
        Self::around(&std::env::current_dir()?)
            .context("this is not inside a git repository; run the command in one")
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        LOCAL_VARIABLES
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        command.arg("-C").arg(&self.root).args(arguments);
        command
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(
            String::from_utf8_lossy(&output(self.command(arguments), &[])?)
                .trim()
                .into(),
        )
    }

    fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let listed = output(self.command(arguments), &[])?;
        Ok(listed
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    /// Peels a tag. The revision may come from a manifest, so it is never taken for an option.
    pub fn commit(&self, revision: &str) -> Option<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .ok()
    }

    pub fn remote_urls(&self) -> Vec<String> {
        let listed = self
            .text(&["config", "--get-regexp", r"^remote\..*\.(push)?url$"])
            .unwrap_or_default();
        listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(_, url)| url.into())
            .collect()
    }

    pub fn tracked_though_ignored(&self) -> Vec<PathBuf> {
        self.paths(&[
            "ls-files",
            "--cached",
            "--ignored",
            "--exclude-per-directory=.gitignore",
            "-z",
        ])
        .unwrap_or_default()
    }

    pub fn merge_base(&self, revision: &str, head: &str) -> Result<String> {
        let base = self.commit(revision);
        if let Some(found) = base
            .as_ref()
            .and_then(|base| self.text(&["merge-base", base, head]).ok())
        {
            return Ok(found);
        }
        if self.text(&["rev-parse", "--is-shallow-repository"])? == "true" {
            bail!(
                "this clone is shallow, and does not reach the merge base with {revision}; \
                 set `fetch-depth: 0` on actions/checkout, or `GIT_DEPTH: 0` in GitLab CI, \
                 or run `git fetch --unshallow`"
            );
        }
        ensure!(
            base.is_some(),
            "git knows no revision `{revision}`; fetch it, or check the name"
        );
        bail!(
            "{revision} shares no history with {head}; name the branch that this one will be merged into"
        )
    }

    /// Both names of a renamed file count. Without `head`, the work tree is compared, untracked files included.
    pub fn changed_files(&self, base: &str, head: Option<&str>) -> Result<Vec<PathBuf>> {
        let arguments = [
            "diff",
            "--name-only",
            "--no-renames",
            "--no-ext-diff",
            "-z",
            base,
        ]
        .into_iter()
        .chain(head)
        .chain(["--"]);
        let mut changed = self.paths(&arguments.collect::<Vec<_>>())?;
        if head.is_none() {
            changed.extend(self.paths(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        }
        Ok(changed)
    }

    /// Writes a commit's files, or only some, to a temporary folder. Unlike `git archive`, this has no attribute by
    /// which a commit could hide a file.
    pub fn export(&self, commit: &str, only: Option<&[PathBuf]>) -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix("kubevet-tree-").tempdir()?;
        self.export_into(folder.path(), commit, only)?;
        Ok(folder)
    }

    fn export_into(&self, folder: &Path, commit: &str, only: Option<&[PathBuf]>) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let with_index = |arguments: &[&str], input: &[u8]| {
            let mut command = self.command(
                &[
                    &[
                        "-c",
                        "core.sparseCheckout=false",
                        "-c",
                        "core.splitIndex=false",
                    ],
                    arguments,
                ]
                .concat(),
            );
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            output(command, input)
        };
        with_index(&["read-tree", commit], &[])?;
        let listed = with_index(&["ls-files", "--stage", "-z"], &[])?;
        let only: Option<HashSet<_>> =
            only.map(|paths| paths.iter().map(PathBuf::as_path).collect());
        let (mut wanted, mut submodules) = (Vec::new(), Vec::new());
        // Each entry is `<mode> <id> <stage>\t<path>`.
        for entry in listed.split(|byte| *byte == 0) {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else {
                continue;
            };
            let (about, path) = (
                String::from_utf8_lossy(&entry[..tab]),
                Path::new(OsStr::from_bytes(&entry[tab + 1..])),
            );
            if only.as_ref().is_none_or(|only| only.contains(path)) {
                wanted.extend(entry[tab + 1..].iter().chain(&[0]));
                submodules.extend(
                    about
                        .strip_prefix("160000 ")
                        .and_then(|rest| Some((path, rest.split(' ').next()?.to_owned()))),
                );
            }
        }
        with_index(
            &[
                "checkout-index",
                "-z",
                "--stdin",
                &format!("--prefix={}/", folder.display()),
            ],
            &wanted,
        )?;
        for (path, commit) in submodules
            .into_iter()
            .filter(|(path, _)| self.root.join(path).join(".git").exists())
        {
            // One that lacks the commit stays empty, as one that was never initialised is in the work tree.
            _ = Self {
                root: self.root.join(path),
            }
            .export_into(&folder.join(path), &commit, None);
        }
        Ok(())
    }
}

fn output(mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned.context("cannot run git; install it")?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })?;
    ensure!(
        output.status.success(),
        "git failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
