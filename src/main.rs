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
#[cfg(test)]
mod property_tests;
mod repo;
mod report;
mod run;
mod sandbox;
mod source;
mod system;
mod timeline;
mod yaml;

use std::{panic, process::ExitCode, time::Duration};

use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    cli::{Cli, LogEvent},
    model::Outcome,
    source::Callback,
};

fn main() -> ExitCode {
    choose_cryptography();
    if let Some(callback) = Callback::of_this_process() {
        return callback.run();
    }
    if let Some(exit_code) = deployer::argocd::run_as_jq() {
        return exit_code;
    }

    let cli = Cli::from_process();
    start_logging(cli.log_level());
    // The usual hook would go around the mask, and a panic may quote the text that caused it.
    panic::set_hook(Box::new(|panic| cli::say("error", &panic.to_string())));

    let outcome = run_to_the_end(cli).unwrap_or_else(|error| {
        cli::say("error", &format!("{error:#}"));
        Outcome::Undecided
    });
    outcome.exit_code().into()
}

fn run_to_the_end(cli: Cli) -> anyhow::Result<Outcome> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(cli.run());

    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

/// Only kubevet's own events: the libraries' would repeat request bodies, Secrets among them.
fn start_logging(level: tracing::Level) {
    let to_stderr = tracing_subscriber::fmt::layer()
        .with_writer(LogEvent::default)
        .without_time()
        .with_target(false);
    let own_events = Targets::new().with_target("kubevet", level);
    tracing_subscriber::registry()
        .with(to_stderr)
        .with(own_events)
        .init();
}

#[expect(
    deprecated,
    reason = "kube is built on ring too, and the other provider needs a C build"
)]
fn choose_cryptography() {
    // It fails only if one is chosen already.
    _ = rustls::crypto::ring::default_provider().install_default();
}
