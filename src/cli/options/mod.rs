//! The options of a check, as the command line gives them.
//!
//! Each option is one field. Its flag, its variable, its line in `--help` and in `docs/options.md`
//! all come from that field, and for one of [`SharedOptions`] so does its key in `.kubevet.yaml`.

mod connection;
mod deployer;
mod helm;
pub mod parse;
mod shared;

use std::{path::PathBuf, time::Duration};

use clap::{Args, ColorChoice, FromArgMatches, builder::BoolishValueParser};

pub use self::{
    connection::ConnectionOptions,
    deployer::DeployerName,
    helm::HelmArguments,
    shared::{GivenOptions, SharedOptions, is_on},
};
use crate::{
    report::{DEFAULT_COMMENT_KEY, Format},
    sandbox,
};

/// All that `kubevet check` and the pre-push hook take.
#[derive(Args)]
pub struct CheckOptions {
    #[command(flatten)]
    pub connection: ConnectionOptions,

    /// Use no cluster: check against a throwaway API server on loopback
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Cluster")]
    pub sandbox: bool,

    /// The objects that the sandbox starts with, such as a snapshot; implies --sandbox
    #[arg(long, value_name = "DIR", help_heading = "Cluster")]
    pub cluster_state: Option<PathBuf>,

    /// The Kubernetes version of the sandbox, such as 1.34
    #[arg(long, value_name = "VERSION", help_heading = "Cluster")]
    #[arg(value_parser = parse::kube_version)]
    pub kube_version: Option<String>,

    /// Fetch the sandbox's programs if the run needs some that are not there
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Cluster")]
    pub install_sandbox: bool,

    /// The list of the sandbox's releases with their checksums, for a mirror
    #[arg(long, value_name = "URL", default_value = sandbox::install::INDEX, help_heading = "Cluster")]
    pub index_url: String,

    /// The time for the whole run; 0 means no limit
    #[arg(long, value_name = "TIME", help_heading = "Cluster")]
    #[arg(default_value = "10m", value_parser = parse::duration)]
    pub timeout: Duration,

    #[command(flatten)]
    pub shared: GivenOptions,

    /// Check only what differs from the merge base with REF; `auto` takes it from the CI system
    #[arg(long, value_name = "REF", help_heading = "Sources")]
    pub changed_since: Option<String>,

    #[command(flatten)]
    pub helm: HelmArguments,

    /// An environment variable that helmfiles may read, and so the author of a change
    #[arg(
        long = "helmfile-variable",
        value_name = "NAME",
        help_heading = "Sources"
    )]
    #[arg(value_delimiter = ',')]
    pub helmfile_variables: Vec<String>,

    /// Fetch charts, git repositories, remote bases and images only from these hosts; `none` forbids all [default: any]
    #[arg(long, value_name = "HOST", help_heading = "Sources")]
    #[arg(value_delimiter = ',')]
    pub allow_remote: Vec<String>,

    /// Ask the registries whether each newly named image exists, with your Docker credentials
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Checks")]
    pub verify_images: bool,

    /// The time for one run of a renderer, or one call of git to a remote
    #[arg(long, value_name = "TIME", help_heading = "Sources")]
    #[arg(default_value = "2m", value_parser = parse::duration)]
    pub render_timeout: Duration,

    /// Render everything anew, and keep nothing of it
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Sources")]
    pub no_render_cache: bool,

    /// The folder that no path of the change may leave [default: git's top level, else the path]
    #[arg(long, value_name = "DIR", help_heading = "Sources")]
    pub repo_root: Option<PathBuf>,

    /// The configuration file [default: .kubevet.yaml at the repository's root]
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    pub config: Option<PathBuf>,

    /// What goes to standard output
    #[arg(long, default_value = "human", help_heading = "Output")]
    pub format: Format,

    /// Also write a JUnit report
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    junit: Option<PathBuf>,

    /// Also write a report in this format
    #[arg(long = "output", value_name = "FORMAT=FILE", help_heading = "Output")]
    #[arg(value_parser = parse::report_file)]
    outputs: Vec<ReportFile>,

    /// Keep one comment up to date on the pull or merge request, with GITHUB_TOKEN or GITLAB_TOKEN
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Output")]
    pub comment: bool,

    /// Tells this check's comment from those of other checks on the request
    #[arg(long, value_name = "KEY", help_heading = "Output")]
    #[arg(default_value = DEFAULT_COMMENT_KEY, value_parser = parse::comment_key)]
    pub comment_key: String,

    /// The number of the request [default: from the CI system]
    #[arg(long, value_name = "N", help_heading = "Output")]
    pub pr: Option<u64>,

    /// When to use colour
    #[arg(long, value_name = "WHEN", help_heading = "Output")]
    #[arg(default_value = "auto")]
    pub color: ColorChoice,
}

/// A report to write besides the one on standard output.
#[derive(Clone)]
pub struct ReportFile {
    pub format: Format,
    pub path: PathBuf,
}

impl CheckOptions {
    /// As they are without any flag or variable.
    pub fn unset() -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("check"));
        Self::from_arg_matches(&command.try_get_matches_from(["check"])?)
    }

    pub fn report_files(&self) -> Vec<ReportFile> {
        let mut files = Vec::new();
        if let Some(path) = self.junit.clone() {
            let format = Format::Junit;
            files.push(ReportFile { format, path });
        }
        files.extend_from_slice(&self.outputs);
        files
    }
}

/// `--on-fallback` is `KUBEVET_ON_FALLBACK`.
pub fn variable_of(option: &clap::Arg) -> Option<String> {
    let flag = option.get_long()?;
    Some(format!("KUBEVET_{}", flag.to_uppercase().replace('-', "_")))
}

/// Lets every option, of every subcommand, be set by its variable.
pub fn with_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(with_variable)
        .mut_subcommands(with_variables)
}

/// An empty variable counts as unset, since that is how CI passes an omitted input.
fn with_variable(option: clap::Arg) -> clap::Arg {
    if let Some(name) = variable_of(&option)
        && let Some(value) = std::env::var_os(&name)
        && !value.is_empty()
    {
        return option.env(name).hide_env(true);
    }
    option
}
