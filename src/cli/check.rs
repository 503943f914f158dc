//! `kubevet check`: from the options to a run, and from its report to the outcome.

use std::{path::PathBuf, slice, sync::Arc};

use anyhow::Result;

use super::{
    backstop::Backstop,
    delivery::Delivery,
    job::{Job, root_around},
    options::CheckOptions,
    output,
    unusable::Unusable,
};
use crate::{
    forge::Platform,
    model::{Outcome, Report},
    report::Detail,
    run,
    system::stop::Stop,
};

pub async fn check(paths: Vec<PathBuf>, options: CheckOptions, detail: Detail) -> Result<Outcome> {
    let delivery = Arc::new(Delivery {
        checked: checked_folders(&paths, &options),
        platform: Platform::detect(),
        options,
        detail,
    });
    let backstop = Backstop::start(&delivery)?;

    let run = run_check(paths, &delivery, &backstop.stop);
    let report = backstop.guard(run).await.unwrap_or_else(Report::from);

    output::deliver(report, &delivery).await
}

fn checked_folders(paths: &[PathBuf], options: &CheckOptions) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for path in paths.iter().chain(&options.repo_root) {
        folders.extend(root_around(slice::from_ref(path)));
    }
    if folders.is_empty() {
        folders.extend(root_around(&[]));
    }
    folders
}

async fn run_check(
    paths: Vec<PathBuf>,
    delivery: &Delivery,
    stop: &Stop,
) -> Result<Report, Unusable> {
    let job = Job::new(
        paths,
        &delivery.options,
        delivery.platform.as_ref(),
        delivery.detail,
    )?;

    // Dialling the cluster starts here, so that it overlaps with asking git and reading the files.
    let clusters = run::Clusters::new(&job.settings, stop);
    let scope = job.scope()?;

    Ok(run::check(&job.settings, &scope, &clusters, stop).await)
}
