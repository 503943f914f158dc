//! The options of every command that talks to a cluster.

use std::{path::PathBuf, time::Duration};

use clap::{Args, value_parser};

use super::parse;
use crate::cluster::Access;

/// Which cluster to ask, as whom, and how hard.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionOptions {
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
    #[arg(long, value_name = "TIME", default_value = "35s", value_parser = parse::duration)]
    request_timeout: Duration,

    /// The most requests in flight at once. Beyond 32, they grow only while the server keeps up
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    concurrency: u16,

    /// Requests per second at most
    #[arg(long, value_name = "N", value_parser = parse::rate)]
    qps: Option<f64>,
}

impl ConnectionOptions {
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
