//! The options that both the command line and `.kubevet.yaml` can set, and how the two are weighed.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches, builder::BoolishValueParser};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{DeployerName, deployer::ServerSide, helm::HelmSwitches, parse};
use crate::{cli::paths::canonical, model::ExitRule};

// The file comes with the change, so nothing here may name a credential, a program or an output.
// Nor may a field have a `default_value`, which would override the file.
/// The options that `.kubevet.yaml` can set too.
#[derive(Args, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct SharedOptions {
    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long, value_name = "NS", help_heading = "Deployer")]
    pub namespace: Option<String>,

    /// The deployer creates that namespace, as Argo CD does with CreateNamespace=true
    #[arg(long, switch = (), help_heading = "Deployer")]
    pub create_namespace: Option<bool>,

    /// Whose requests to send, for what no Application or Kustomization declares [default: auto]
    #[arg(long, help_heading = "Deployer")]
    pub deployer: Option<DeployerName>,

    /// An application-level option of Argo CD; implies --deployer argocd
    #[arg(long = "sync-option", value_name = "KEY=VALUE", value_delimiter = ',')]
    #[arg(help_heading = "Deployer")]
    pub sync_options: Vec<String>,

    /// The field manager that Argo CD migrates from; implies --deployer argocd
    #[arg(long, value_name = "NAME", help_heading = "Deployer")]
    pub migrate_manager: Option<String>,

    /// Argo CD's version, where the cluster does not tell it [default: 3.4]
    #[arg(long, value_name = "MAJOR.MINOR", help_heading = "Deployer")]
    pub argocd_version: Option<String>,

    /// As in kubectl apply, which it implies. Under --deployer helm as in Helm 4, where the default is `auto`
    #[arg(long, switch_without_parser = (), value_parser = parse::server_side, help_heading = "Deployer")]
    #[schemars(with = "Option<bool>")]
    pub server_side: Option<ServerSide>,

    /// As in kubectl apply, or in Helm 4
    #[arg(long, switch = (), help_heading = "Deployer")]
    pub force_conflicts: Option<bool>,

    /// Overrides the deployer's field manager
    #[arg(long, value_name = "NAME", help_heading = "Deployer")]
    pub field_manager: Option<String>,

    /// Leave out what matches, as in .gitignore
    #[arg(long, value_name = "GLOB", help_heading = "Sources")]
    pub exclude: Vec<String>,

    /// Check only what an Application, a Flux object or a helmfile deploys
    #[arg(long, switch = (), help_heading = "Sources")]
    pub declared_only: Option<bool>,

    /// A values file for charts that nothing declares
    #[arg(
        short = 'f',
        long,
        value_name = "FILE",
        value_delimiter = ',',
        help_heading = "Helm"
    )]
    pub values: Vec<PathBuf>,

    /// The release name of charts that nothing declares [default: the chart's name]
    #[arg(long, value_name = "NAME", help_heading = "Helm")]
    pub release_name: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub helm: HelmSwitches,

    /// An environment to check helmfiles in [default: helmfile's own]
    #[arg(long = "helmfile-environment", value_name = "NAME")]
    #[arg(value_delimiter = ',', help_heading = "Sources")]
    pub helmfile_environments: Vec<String>,

    /// A URL that means this repository, besides its git remotes
    #[arg(long = "repo-url", value_name = "URL", help_heading = "Sources")]
    pub repo_urls: Vec<String>,

    /// Also check this repository's Applications that live only in the cluster
    #[arg(long, switch = (), help_heading = "Sources")]
    pub apps_from_cluster: Option<bool>,

    /// Ask the cluster about objects of a new namespace by sending them to this empty one
    #[arg(long, value_name = "NS", help_heading = "Checks")]
    pub stand_in_namespace: Option<String>,

    /// Really deploy what the cluster cannot answer, in a sandbox modelled on it
    #[arg(long, switch = (), help_heading = "Checks")]
    pub rehearse: Option<bool>,

    /// Do not dry-run the Pods that workloads would create
    #[arg(long, switch = (), help_heading = "Checks")]
    pub no_pod_probes: Option<bool>,

    /// Do not check whether Pods will start, find a node and get their traffic
    #[arg(long, switch = (), help_heading = "Checks")]
    pub no_rollout_checks: Option<bool>,

    /// The cluster's range of node ports [default: 30000-32767]
    #[arg(long, value_name = "FROM-TO", help_heading = "Checks")]
    #[schemars(regex(pattern = "^[0-9]+-[0-9]+$"))]
    pub node_port_range: Option<String>,

    /// The largest object that the cluster's etcd stores [default: 1572864]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[schemars(range(min = 1))]
    pub max_object_bytes: Option<usize>,

    /// Objects that admission must deny before and after the run, or there is no verdict
    #[arg(long, value_name = "FILE", help_heading = "Checks")]
    pub canary: Option<PathBuf>,

    /// What a fallback does to the exit code [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_fallback: Option<ExitRule>,

    /// What something unchecked does [default: fail]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_unchecked: Option<ExitRule>,

    /// What a warning does [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_warning: Option<ExitRule>,

    /// What a deletion does that loses data or a whole unit [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_deletion: Option<ExitRule>,

    /// What a rejection does that the merge base has too [default: fail]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_existing: Option<ExitRule>,

    /// Show what would change in the cluster
    #[arg(long, switch = (), help_heading = "Output")]
    pub diff: Option<bool>,

    /// The labels and annotations that a diff leaves out, or `none` [default: those of versions and of tracking]
    #[arg(
        long,
        value_name = "KEY",
        value_delimiter = ',',
        help_heading = "Output"
    )]
    pub diff_ignore: Vec<String>,
}

/// Those of the [`SharedOptions`] that a flag or a variable has set.
pub struct GivenOptions(ArgMatches);

impl GivenOptions {
    /// The file's options, overridden by the given ones. Every path in the result is canonical.
    pub fn over(&self, mut file: SharedOptions) -> Result<SharedOptions> {
        let given = SharedOptions::from_arg_matches(&self.0)?;
        if given.overrules_deployer_of(&file) {
            file.forget_deployer();
        }

        let mut options = file.clone();
        options.update_from_arg_matches(&self.0)?;

        // These two add to the file's lists.
        options.exclude = [file.exclude, given.exclude].concat();
        options.repo_urls = [file.repo_urls, given.repo_urls].concat();

        // The file's own paths were resolved when it was read.
        if !given.values.is_empty() {
            let values = given.values.iter().map(|path| canonical(path));
            options.values = values.collect::<Result<_>>()?;
        }
        if let Some(canary) = &given.canary {
            options.canary = Some(canonical(canary)?);
        }
        Ok(options)
    }
}

impl Args for GivenOptions {
    fn augment_args(command: Command) -> Command {
        SharedOptions::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        SharedOptions::augment_args_for_update(command)
    }
}

impl FromArgMatches for GivenOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}

pub fn is_on(switch: Option<bool>) -> bool {
    switch == Some(true)
}

/// Adds `#[arg(switch = ())]` to clap's attributes, which always pass a value.
pub(super) trait Switch {
    /// `--flag` is true, and `--flag=false` overrides the configuration file.
    fn switch(self, _: ()) -> Self;

    /// For a switch that takes further words.
    fn switch_without_parser(self, _: ()) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, (): ()) -> Self {
        self.switch_without_parser(())
            .value_parser(BoolishValueParser::new())
    }

    fn switch_without_parser(self, (): ()) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .hide_possible_values(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn weighed(flags: &[&str], file: Value) -> SharedOptions {
        let command = GivenOptions::augment_args(Command::new("check").no_binary_name(true));
        let given = GivenOptions(command.get_matches_from(flags));
        given.over(serde_json::from_value(file).unwrap()).unwrap()
    }

    #[test]
    fn a_flag_overrides_its_own_key_and_no_other() {
        let options = weighed(&["--diff=false"], json!({"diff": true, "rehearse": true}));

        assert_eq!(options.diff, Some(false));
        assert_eq!(options.rehearse, Some(true));
    }

    #[test]
    fn excludes_add_up_and_sync_options_do_not() {
        let file = json!({"exclude": ["a"], "sync-options": ["Replace=true"]});
        let options = weighed(&["--exclude=b", "--sync-option=Force=true"], file);

        assert_eq!(options.exclude, ["a", "b"]);
        assert_eq!(options.sync_options, ["Force=true"]);
    }

    #[test]
    fn another_deployer_drops_the_options_of_the_files() {
        let options = weighed(&["--deployer=flux"], json!({"server-side": true}));

        assert_eq!(options.server_side, None);
    }

    #[test]
    fn no_option_has_a_default_that_would_override_the_file() {
        let command = SharedOptions::augment_args(Command::new("check"));

        for option in command.get_arguments() {
            assert!(
                option.get_default_values().is_empty(),
                "{}",
                option.get_id()
            );
        }
    }
}
