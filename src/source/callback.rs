//! Kustomize and git are given kubevet itself in place of the programs that they start, so that
//! those are confined too, and kubevet is its own renderer of Jsonnet. In each case it is started
//! by a symlink, whose name tells it what it was called for.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use tokio::runtime::Builder;

use super::{confinement::ssh, jsonnet::evaluate, kustomize::inflation, renderer::Scratch};
use crate::system::{apart, files};

/// A part that kubevet plays as a renderer, or inside one.
#[derive(Clone, Copy)]
pub enum Callback {
    Helm,
    Jsonnet,
    Ssh,
    Tunnel,
}

impl Callback {
    /// The part that this process was started for, if any.
    pub fn of_this_process() -> Option<Self> {
        let all = [Self::Helm, Self::Jsonnet, Self::Ssh, Self::Tunnel];
        all.into_iter()
            .find(|callback| apart::is_started_as(callback.name()))
    }

    /// Plays it. What it prints goes to the renderer, and never to the user.
    pub fn run(self) -> ExitCode {
        let arguments: Vec<_> = env::args_os().skip(1).collect();
        self.run_with(&arguments).unwrap_or_else(|error| {
            // The exit code is all that can be said if this fails.
            _ = writeln!(io::stderr(), "{error:#}");
            ExitCode::FAILURE
        })
    }

    fn run_with(self, arguments: &[OsString]) -> Result<ExitCode> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        match self {
            Self::Helm => runtime.block_on(inflation::run_helm(arguments)),
            Self::Jsonnet => evaluate::run_jsonnet(arguments),
            Self::Ssh => ssh::start(arguments),
            Self::Tunnel => runtime.block_on(ssh::tunnel(arguments)),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Helm => "kubevet-as-helm",
            Self::Jsonnet => "kubevet-as-jsonnet",
            Self::Ssh => "kubevet-as-ssh",
            Self::Tunnel => "kubevet-as-tunnel",
        }
    }

    /// Makes the program that a renderer in `scratch` can call, and returns its path.
    pub(super) fn install(self, scratch: &Scratch) -> io::Result<PathBuf> {
        let link = scratch.path().join(self.name());
        files::symlink(&link, &env::current_exe()?)?;
        Ok(link)
    }
}
