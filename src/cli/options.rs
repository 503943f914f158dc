//! The options of a check, as the command line gives them.

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use serde::Deserialize;

use crate::{
    cluster::Access,
    model::Gate,
    report::{DEFAULT_COMMENT_KEY, Format},
};

trait Switch {
    /// `--flag` is true, and `--flag=false` overrides the configuration file. clap's attributes always pass a value.
    fn switch(self, _: ()) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, (): ()) -> Self {
        let optional = self
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true");
        optional
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .hide_possible_values(true)
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// As in kubectl. With no kubeconfig at all, in-cluster credentials are used
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// As in kubectl
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Impersonate this user
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Impersonate this group too
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// The time for one request; 0 means no limit
    #[arg(long, value_name = "TIME", default_value = "35s", value_parser = duration)]
    request_timeout: Duration,
    /// Requests in flight at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1000))]
    concurrency: u16,
    /// Requests per second at most
    #[arg(long, value_name = "N", value_parser = rate)]
    qps: Option<f64>,
}

/// The options that `.kubevet.yaml` can set too. None of them names a credential, a program or an output.
#[derive(Args, Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Shared {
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
    #[arg(
        long = "sync-option",
        value_name = "KEY=VALUE",
        value_delimiter = ',',
        help_heading = "Deployer"
    )]
    pub sync_options: Vec<String>,
    /// The field manager that Argo CD migrates from; implies --deployer argocd
    #[arg(long, value_name = "NAME", help_heading = "Deployer")]
    pub migrate_manager: Option<String>,
    /// As in kubectl apply; implies --deployer kubectl
    #[arg(long, switch = (), help_heading = "Deployer")]
    pub server_side: Option<bool>,
    /// As in kubectl apply
    #[arg(long, switch = (), help_heading = "Deployer")]
    pub force_conflicts: Option<bool>,
    /// Overrides the deployer's field manager
    #[arg(long, value_name = "NAME", help_heading = "Deployer")]
    pub field_manager: Option<String>,

    /// Leave out what matches, as in .gitignore
    #[arg(long, value_name = "GLOB", help_heading = "Sources")]
    pub exclude: Vec<String>,
    /// A values file for charts that nothing declares
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    pub values: Vec<PathBuf>,
    /// The release name of charts that nothing declares [default: the chart's name]
    #[arg(long, value_name = "NAME", help_heading = "Sources")]
    pub release_name: Option<String>,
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
    /// The cluster's range of node ports [default: 30000-32767]
    #[arg(long, value_name = "FROM-TO", help_heading = "Checks")]
    pub node_port_range: Option<String>,
    /// The largest object that the cluster's etcd stores [default: 1572864]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    pub max_object_bytes: Option<usize>,
    /// Objects that admission must deny before and after the run, or there is no verdict
    #[arg(long, value_name = "FILE", help_heading = "Checks")]
    pub canary: Option<PathBuf>,

    /// What a fallback does to the exit code [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_fallback: Option<Gate>,
    /// What something unchecked does [default: fail]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_unchecked: Option<Gate>,
    /// What a warning does [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_warning: Option<Gate>,
    /// What a rejection does that the merge base has too [default: fail]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    pub on_existing: Option<Gate>,
    /// Show what would change in the cluster
    #[arg(long, switch = (), help_heading = "Output")]
    pub diff: Option<bool>,
}

#[derive(Args, Clone)]
pub struct Options {
    #[command(flatten)]
    pub connection: Connection,
    /// Use no cluster: check against a throwaway API server on loopback
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Cluster")]
    pub sandbox: bool,
    /// The objects that the sandbox starts with, such as a snapshot; implies --sandbox
    #[arg(long, value_name = "DIR", help_heading = "Cluster")]
    pub cluster_state: Option<PathBuf>,
    /// The Kubernetes version of the sandbox, such as 1.34
    #[arg(long, value_name = "VERSION", value_parser = kube_version, help_heading = "Cluster")]
    pub kube_version: Option<String>,
    /// The time for the whole run; 0 means no limit
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration, help_heading = "Cluster")]
    pub timeout: Duration,
    #[command(flatten)]
    pub shared: Shared,

    /// Check only what differs from the merge base with REF; `auto` takes it from the CI system
    #[arg(long, value_name = "REF", help_heading = "Sources")]
    pub changed_since: Option<String>,
    /// A value for charts that nothing declares, as in helm
    #[arg(long = "set", value_name = "KEY=VALUE", help_heading = "Sources")]
    pub sets: Vec<String>,
    /// Fetch charts and remote bases only from these hosts; `none` forbids all [default: any]
    #[arg(
        long,
        value_name = "HOST",
        value_delimiter = ',',
        help_heading = "Sources"
    )]
    pub allow_remote: Vec<String>,
    /// The time for one run of helm or kustomize
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration, help_heading = "Sources")]
    pub render_timeout: Duration,
    /// The folder that no path of the change may leave [default: git's top level, else the path]
    #[arg(long, value_name = "DIR", help_heading = "Sources")]
    pub repo_root: Option<PathBuf>,
    /// [default: .kubevet.yaml at the repository's root]
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    pub config: Option<PathBuf>,

    /// What goes to standard output
    #[arg(long, default_value = "human", help_heading = "Output")]
    pub format: Format,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub junit: Option<PathBuf>,
    /// Also write a report in this format
    #[arg(long = "output", value_name = "FORMAT=FILE", value_parser = output, help_heading = "Output")]
    pub outputs: Vec<ReportFile>,
    /// Keep one comment up to date on the pull or merge request, with GITHUB_TOKEN or GITLAB_TOKEN
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Output")]
    pub comment: bool,
    /// Tells this check's comment from those of other checks on the request
    #[arg(long, value_name = "KEY", default_value = DEFAULT_COMMENT_KEY, value_parser = comment_key, help_heading = "Output")]
    pub comment_key: String,
    /// The number of the request [default: from the CI system]
    #[arg(long, value_name = "N", help_heading = "Output")]
    pub pr: Option<u64>,
    /// When to use colour
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Output"
    )]
    pub color: clap::ColorChoice,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeployerName {
    Auto,
    Kubectl,
    Argocd,
    Flux,
    Spinnaker,
}

/// A report to write besides the one on standard output.
#[derive(Clone)]
pub struct ReportFile {
    pub format: Format,
    pub path: PathBuf,
}

impl Options {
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

impl Connection {
    pub fn access(&self) -> Access {
        Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            user: self.user.clone(),
            groups: self.groups.clone(),
            request_timeout: self.request_timeout,
            connect_timeout: None,
            concurrency: self.concurrency.into(),
            qps: self.qps,
        }
    }
}

/// As in kubectl, a bare number is seconds, and 0 is no limit.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))?;
    Ok(if duration.is_zero() {
        YEAR
    } else {
        duration.min(YEAR)
    })
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| *rate >= 0.01)
        .ok_or("expected a number of at least 0.01")
}

fn output(text: &str) -> Result<ReportFile, String> {
    let names: Vec<_> = Format::value_variants()
        .iter()
        .filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()))
        .collect();
    let parsed = text
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .and_then(|(format, path)| {
            Some(ReportFile {
                format: Format::from_str(format, false).ok()?,
                path: path.into(),
            })
        });
    parsed.ok_or_else(|| {
        format!(
            "expected FORMAT=FILE, where FORMAT is one of {}",
            names.join(", ")
        )
    })
}

fn comment_key(text: &str) -> Result<String, &'static str> {
    let is_safe = (1..=100).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./: ".contains(c));
    is_safe
        .then(|| text.into())
        .ok_or("expected up to 100 letters, digits, spaces and - _ . / :")
}

pub fn kube_version(text: &str) -> Result<String, &'static str> {
    crate::sandbox::minor_of(text)
        .map(|_| text.into())
        .ok_or("expected a version such as 1.34")
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    let is_label = (1..=63).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_label
        .then(|| text.into())
        .ok_or("expected up to 63 lowercase letters, digits and -")
}

pub fn port_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (from, to) = text.split_once('-')?;
    Some(from.parse().ok()?..=to.parse().ok()?)
        .filter(|range| !range.is_empty() && *range.start() > 0 && *range.end() <= 65_535)
}
