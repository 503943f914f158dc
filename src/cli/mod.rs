//! The command line: its commands, and how each is carried out.

mod backstop;
mod check;
mod config;
mod delivery;
mod doctor;
#[cfg(test)]
mod generated;
mod hook;
mod init;
mod inventory;
mod job;
mod options;
mod output;
mod paths;
mod rbac;
mod render;
mod settings;
mod snapshot;
mod unusable;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use tracing::Level;

pub use self::output::{LogEvent, say};
use self::{
    hook::HookCommand,
    init::InitArguments,
    options::{CheckOptions, ConnectionOptions, parse, with_variables},
    rbac::RbacArguments,
    render::RenderArguments,
};
use crate::{
    cluster::Target,
    model::{Finding, HintedError, Outcome},
    report::{Detail, mask},
    run, sandbox,
    system::{files, stop::Stop},
};

/// For the commands that talk to a cluster and have no `--timeout`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

const CHECK_EXAMPLES: &str = "\
Examples:
  kubevet check                                 everything here, against the current context
  kubevet check -n shop --create-namespace k8s  as Argo CD would with CreateNamespace=true
  kubevet check --changed-since main --diff     only what this branch changes
  helm template . | kubevet check --sandbox -   with no cluster at all

Each option can also be set as a variable: --on-fallback is KUBEVET_ON_FALLBACK.
Exit codes: 0 nothing would be rejected, 1 something would be, 2 no verdict.";

const RBAC_EXAMPLE: &str = "\
Example:
  kubevet rbac -n shop -n billing | kubectl apply -f -";

/// The whole command line.
#[derive(Parser)]
#[command(version, about, after_help = CHECK_EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: CliCommand,

    /// Show notes and every object; twice, every request too
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,

    /// Show only what decides the outcome, and fallbacks
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Ask the cluster whether these manifests would deploy
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        /// Files, folders, or - for standard input [default: the configuration's paths, else .]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: Box<CheckOptions>,
    },

    /// Write a first .kubevet.yaml and a CI job that fit this repository; overwrites nothing
    Init(InitArguments),

    /// Print what would be deployed, by unit, with Secrets masked
    ///
    /// It asks the cluster what renderers ask, if there is one. Of the options of `check`, those about
    /// checks and reports do nothing here.
    Render(Box<RenderArguments>),

    /// Check commits before git pushes them
    #[command(subcommand)]
    Hook(HookCommand),

    /// Manage the programs behind --sandbox and --rehearse
    #[command(subcommand)]
    Sandbox(SandboxCommand),

    /// Write the cluster's CRDs, policies, classes, namespaces and quotas, for --cluster-state
    Snapshot {
        /// The folder to write to
        dir: PathBuf,
        #[command(flatten)]
        connection: ConnectionOptions,
    },

    /// Print a credential that can dry-run and cannot write
    ///
    /// It has no rights to Secrets (unless --secrets), to admission policies and webhook
    /// configurations (no policy can guard those), or to aggregated APIs (which need not enforce
    /// policies). Those kinds are checked client-side.
    #[command(after_help = RBAC_EXAMPLE)]
    Rbac(RbacArguments),

    /// Say whether the set-up is right, for the cluster and for this repository
    Doctor {
        /// The namespace in which to look at rights [default: the context's]
        #[arg(short, long)]
        namespace: Option<String>,
        #[command(flatten)]
        connection: ConnectionOptions,
    },

    /// Print a completion script
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

#[derive(Subcommand)]
enum SandboxCommand {
    /// Fetch etcd and kube-apiserver into the cache, and print their folder
    Install {
        /// Such as 1.34 [default: the newest that kubevet supports]
        #[arg(long, value_name = "VERSION", value_parser = parse::kube_version)]
        kube_version: Option<String>,
        /// The list of releases with their checksums, for a mirror
        #[arg(long, value_name = "URL", default_value = sandbox::install::INDEX)]
        index_url: String,
    },
}

impl Cli {
    /// Reads the process's arguments and variables. On `--help` or wrong usage, it exits.
    pub fn from_process() -> Self {
        let matches = with_variables(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub async fn run(self) -> Result<Outcome> {
        let detail = self.detail();
        match self.command {
            CliCommand::Check { paths, options } => check::check(paths, *options, detail).await,
            CliCommand::Init(arguments) => init::init(arguments).await,
            CliCommand::Render(arguments) => render::render(*arguments, detail).await,
            CliCommand::Hook(command) => hook::run(command, detail).await,
            CliCommand::Sandbox(command) => run_sandbox_command(command).await,
            CliCommand::Snapshot { dir, connection } => snapshot::snapshot(&connection, &dir).await,
            CliCommand::Rbac(arguments) => rbac::print_credential(arguments).await,
            CliCommand::Doctor {
                namespace,
                connection,
            } => doctor::doctor(&connection, namespace.as_deref()).await,
            CliCommand::Completions { shell } => print_completions(shell),
        }
    }

    pub fn log_level(&self) -> Level {
        match self.verbose {
            0 => Level::WARN,
            1 => Level::INFO,
            _ => Level::DEBUG,
        }
    }

    fn detail(&self) -> Detail {
        if self.quiet {
            Detail::Quiet
        } else if self.verbose > 0 {
            Detail::Verbose
        } else {
            Detail::Normal
        }
    }
}

async fn run_sandbox_command(command: SandboxCommand) -> Result<Outcome> {
    let SandboxCommand::Install {
        kube_version,
        index_url,
    } = command;

    let folder = sandbox::install::install(&index_url, kube_version.as_deref()).await?;
    files::print(&mask::document(&format!("{}\n", folder.display())))?;
    Ok(Outcome::Pass)
}

fn print_completions(shell: Shell) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubevet", &mut script);

    files::print(&mask::document(&String::from_utf8_lossy(&script)))?;
    Ok(Outcome::Pass)
}

/// For the commands that make no report, and so fail with a plain error.
async fn connect(connection: &ConnectionOptions) -> Result<Target> {
    let stop = Stop::on_signal_or_after(COMMAND_TIMEOUT)?;
    match run::connect(connection.access(), None, stop).await {
        Ok(target) => Ok(target),
        Err(finding) => {
            let Finding { message, hint, .. } = *finding;
            Err(HintedError::new(message, hint.unwrap_or_default()).into())
        }
    }
}
