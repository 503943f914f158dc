//! kubevet asks a Kubernetes cluster, before the merge, whether a change will deploy.
//! `docs/architecture.md` is the map.

mod check;
mod cli;
mod cluster;
mod deployer;
mod discover;
mod dry_run;
mod forge;
mod k8s;
mod model;
mod repo;
mod report;
mod run;
mod sandbox;
mod source;
mod system;
mod timeline;
mod yaml;

use std::process::ExitCode;

use tracing_subscriber::{filter::Targets, prelude::*};

use crate::model::Outcome;

fn main() -> ExitCode {
    let cli = cli::Cli::from_process();
    // Only our own events: the libraries' would repeat request bodies, Secrets among them.
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false);
    tracing_subscriber::registry()
        .with(logs)
        .with(Targets::new().with_target("kubevet", cli.log_level()))
        .init();
    #[expect(
        deprecated,
        reason = "kube is built on ring too, and the other provider needs a C build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let result = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| {
            let result = runtime.block_on(cli.run());
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_timeout(std::time::Duration::from_millis(100));
            result
        });
    let outcome = result.unwrap_or_else(|error| {
        cli::say("error", &format!("{error:#}"));
        Outcome::Undecided
    });
    outcome.exit_code().into()
}
