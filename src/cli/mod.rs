//! The command line: its commands, and how each is carried out.

mod check;
mod config;
mod doctor;
mod hook;
mod options;
mod output;
mod settings;
mod snapshot;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::options::{Connection, Options};
use crate::{
    cluster::{Target, rbac},
    model::Outcome,
    run, sandbox,
    system::{files, stop::Stop},
    yaml,
};
pub use output::say;
use output::shows_progress;

const EXAMPLES: &str = "\
Examples:
  kubevet check                                 everything here, against the current context
  kubevet check -n shop --create-namespace k8s  as Argo CD would with CreateNamespace=true
  kubevet check --changed-since main --diff     only what this branch changes
  helm template . | kubevet check --sandbox -   with no cluster at all

Each option can also be set as a variable: --on-fallback is KUBEVET_ON_FALLBACK.
Exit codes: 0 nothing would be rejected, 1 something would be, 2 no verdict.";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show notes and every object; twice, every request too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Output")]
    verbose: u8,
    /// Show only what decides the outcome, and fallbacks
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Ask the cluster whether these manifests would deploy
    #[command(after_help = EXAMPLES)]
    Check {
        /// Files, folders, or - for standard input [default: the configuration's paths, else .]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Check commits before git pushes them
    #[command(subcommand)]
    Hook(hook::Command),
    /// Manage the programs behind --sandbox and --rehearse
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Write the cluster's CRDs, policies, classes, namespaces and quotas, for --cluster-state
    Snapshot {
        dir: PathBuf,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print a credential that can dry-run and cannot write
    ///
    /// It has no rights to Secrets (unless --secrets), to admission policies and webhook configurations (no policy
    /// can guard those), or to aggregated APIs (which need not enforce policies). Those kinds are checked client-side.
    #[command(after_help = "Example:\n  kubevet rbac -n shop -n billing | kubectl apply -f -")]
    Rbac(RbacArgs),
    /// Say whether the set-up is right
    Doctor {
        /// The namespace in which to look at rights [default: the context's]
        #[arg(short, long)]
        namespace: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum SandboxCommand {
    /// Fetch etcd and kube-apiserver into the cache, and print their folder
    Install {
        /// Such as 1.34 [default: the newest]
        #[arg(long, value_name = "VERSION", value_parser = options::kube_version)]
        kube_version: Option<String>,
        /// The list of releases with their checksums, for a mirror
        #[arg(long, value_name = "URL", default_value = sandbox::install::INDEX)]
        index_url: String,
    },
}

#[derive(Args)]
struct RbacArgs {
    /// Grant rights only in this namespace; repeat for more [default: the whole cluster]
    #[arg(short, long = "namespace", value_name = "NS", value_delimiter = ',', value_parser = options::dns_label)]
    namespaces: Vec<String>,
    /// Include Secrets. The right to dry-run one is the right to read it
    #[arg(long)]
    secrets: bool,
    /// The name of the account, its roles and the policy
    #[arg(long, default_value = "kubevet", value_parser = options::dns_label)]
    name: String,
    /// The namespace of the account
    #[arg(long, value_name = "NS", default_value = "kubevet", value_parser = options::dns_label)]
    account_namespace: String,
    #[command(flatten)]
    connection: Connection,
}

/// Gives every option its variable. An empty one counts as unset, since that is how CI passes an omitted input.
fn with_variables(command: clap::Command) -> clap::Command {
    let with_variable = |argument: clap::Arg| {
        let name = argument
            .get_long()
            .map(|long| format!("KUBEVET_{}", long.to_uppercase().replace('-', "_")));
        match name.filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty())) {
            Some(name) => argument.env(name).hide_env(true),
            None => argument,
        }
    };
    command
        .mut_args(with_variable)
        .mut_subcommands(with_variables)
}

impl Cli {
    pub fn from_process() -> Self {
        Self::from_arg_matches(&with_variables(Self::command()).get_matches())
            .unwrap_or_else(|error| error.exit())
    }

    pub fn log_level(&self) -> tracing::Level {
        [
            tracing::Level::WARN,
            tracing::Level::INFO,
            tracing::Level::DEBUG,
        ][usize::from(self.verbose.min(2))]
    }

    pub async fn run(self) -> Result<Outcome> {
        let detail = match (self.quiet, self.verbose) {
            (true, _) => crate::report::Detail::Quiet,
            (false, 0) => crate::report::Detail::Normal,
            (false, _) => crate::report::Detail::Verbose,
        };
        match self.command {
            Command::Check { paths, options } => {
                return check::check(paths, &options, detail).await;
            }
            Command::Hook(command) => return hook::run(command, detail).await,
            Command::Doctor {
                namespace,
                connection,
            } => {
                return doctor::doctor(connect(&connection).await, namespace).await;
            }
            Command::Snapshot { dir, connection } => {
                snapshot::snapshot(&connect(&connection).await?, &dir).await?
            }
            Command::Rbac(arguments) => print_rbac(arguments).await?,
            Command::Sandbox(SandboxCommand::Install {
                kube_version,
                index_url,
            }) => {
                files::print(&format!(
                    "{}\n",
                    sandbox::install::install(&index_url, kube_version.as_deref())
                        .await?
                        .display()
                ))?;
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "kubevet", &mut script);
                files::print(&String::from_utf8_lossy(&script))?;
            }
        }
        Ok(Outcome::Pass)
    }
}

async fn connect(connection: &Connection) -> Result<Target> {
    let stop = Stop::on_signal_or_after(Duration::from_secs(600))?;
    run::connect(connection.access(), None, stop)
        .await
        .map_err(|finding| anyhow!("{}; {}", finding.message, finding.hint.unwrap_or_default()))
}

async fn print_rbac(
    RbacArgs {
        namespaces,
        secrets,
        name,
        account_namespace,
        connection,
    }: RbacArgs,
) -> Result<()> {
    let target = connect(&connection).await?;
    let aggregated = rbac::aggregated_groups(&target).await.map_err(|reply| {
        anyhow!(run::connection_finding(&reply.failure, "cannot list APIServices").message)
    })?;
    let next = format!(
        "# Apply this as an administrator, then: kubectl create token {name} -n {account_namespace}\n"
    );
    let manifests = rbac::manifests(
        &rbac::Options {
            name,
            account_namespace,
            namespaces,
            secrets,
        },
        &target.kinds,
        aggregated,
    )
    .context(
        "this cluster serves no ValidatingAdmissionPolicy, \
             so nothing could keep the credential from writing; that takes Kubernetes 1.30",
    )?;
    Ok(files::print(
        &manifests.iter().fold(next, |text, manifest| {
            text + "---\n" + &yaml::write(manifest)
        }),
    )?)
}
