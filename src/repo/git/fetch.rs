//! Asks another repository for its branches and tags, and fetches one commit of it. git has the
//! user's own credentials for that, and may not ask for more.

use std::{
    collections::BTreeMap, os::unix::process::CommandExt, path::Path, process::Stdio, sync::mpsc,
    thread, time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Git, stdout_of};
use crate::system::{children::Watched, files};

/// A repository that may be contacted.
pub struct Remote<'a> {
    pub url: &'a str,
    /// A redirect could lead to a host that is not allowed.
    pub follows_redirects: bool,
    pub timeout: Duration,
}

/// The commit of each ref, by its full name.
pub type Refs = BTreeMap<String, String>;

impl Remote<'_> {
    pub fn refs(&self) -> Result<Refs> {
        let folder = tempfile::tempdir()?;
        let listed = self.ask(&Git::empty(folder.path())?, &["ls-remote"], &[])?;

        // A tag's commit follows the tag itself.
        let mut refs = Refs::new();
        for (commit, name) in listed.lines().filter_map(|line| line.split_once('\t')) {
            refs.insert(name.trim_end_matches("^{}").into(), commit.into());
        }
        Ok(refs)
    }

    /// Makes a repository in `folder` that has the commit, and returns that commit's whole hash.
    /// It is `None` if the remote has no such commit.
    pub fn fetch(&self, hash: &str, folder: &Path) -> Result<Option<String>> {
        let git = Git::empty(folder)?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

        // Not every server hands out a commit by its hash, and none by a short one.
        let shallow = [&fetch[..], &["--depth=1"]].concat();
        if self.ask(&git, &shallow, &[hash]).is_err() {
            self.ask(
                &git,
                &fetch,
                &["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"],
            )?;
        }
        git.find_commit(hash)
    }

    fn ask(&self, git: &Git, subcommand: &[&str], after_url: &[&str]) -> Result<String> {
        let mut command = git.command(&[]);
        if !self.follows_redirects {
            command.args(["-c", "http.followRedirects=false"]);
        }
        let child = command
            .args(subcommand)
            .args(["--", self.url])
            .args(after_url)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let _watched = Watched::new(child.id());
        let group = Pid::from_child(&child);

        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));
        let Ok(output) = receiver.recv_timeout(self.timeout) else {
            kill_process_group(group, Signal::KILL)?;
            bail!(
                "git took longer than the --render-timeout of {}",
                humantime::format_duration(self.timeout)
            );
        };
        Ok(String::from_utf8_lossy(&stdout_of(output?)?).into())
    }
}

impl Git {
    /// A new repository, in which nothing is ever checked out.
    fn empty(folder: &Path) -> Result<Self> {
        let git = Self {
            root: folder.into(),
        };
        git.text(&["init", "--quiet", "--template="])?;

        // A filter such as LFS would run a program, and contact a host, that the commit chooses.
        files::write(&folder.join(".git/info/attributes"), "* -filter\n")?;
        Ok(git)
    }
}
