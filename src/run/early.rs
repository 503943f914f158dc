//! Asks the clusters about units while others still render.
//!
//! No verdict comes of it, since that takes the whole timeline. What was read and what was accepted
//! is only kept, so that the check need not wait for it again.

use std::collections::BTreeMap;

use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::{Run, clusters::Cluster, one_cluster};
use crate::{
    deployer::Unit,
    dry_run::{DryRunner, ReviewOptions},
    report::mask,
};

/// Fewer objects take the check a single round trip, so nothing is gained.
const FEWEST_OBJECTS: usize = 32;
/// The check waits for the last batch, which must not be long.
const MOST_OBJECTS: usize = 128;
const MOST_UNITS_WAITING: usize = 256;

/// The result of `load`, which is to send each unit as it gets ready.
pub async fn while_asking<T>(
    run: Run<'_>,
    load: impl AsyncFnOnce(Option<&Sender<Unit>>) -> T,
) -> T {
    // A sandbox is prepared for the whole change, and a canary must be the first to be sent.
    if run.settings.sandbox.is_some() || !run.settings.review.canaries.is_empty() {
        return load(None).await;
    }

    let (sender, ready) = channel(MOST_UNITS_WAITING);
    let loading = async move { load(Some(&sender)).await };
    tokio::join!(loading, ask_in_batches(run, ready)).0
}

async fn ask_in_batches(run: Run<'_>, mut ready: Receiver<Unit>) {
    let mut batch = Vec::new();
    let mut objects = 0;
    while let Some(unit) = ready.recv().await
        && !ready.is_closed()
    {
        objects += unit.manifests.len();
        batch.push(unit);

        if objects >= MOST_OBJECTS || (objects >= FEWEST_OBJECTS && ready.is_empty()) {
            ask_about(run, std::mem::take(&mut batch)).await;
            objects = 0;
        }
    }
}

async fn ask_about(run: Run<'_>, units: Vec<Unit>) {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for unit in units {
        mask::learn_from(unit.manifests.iter().map(|manifest| &manifest.object));
        let cluster = run.clusters.resolve(&unit.id.cluster).await;
        by_cluster.entry(cluster).or_default().push(unit);
    }

    for (cluster, units) in by_cluster {
        // The check reports one that cannot be asked.
        if let Ok(cluster) = run.clusters.get(&cluster).await {
            ask_cluster(run, &cluster, &units).await;
        }
    }
}

async fn ask_cluster(run: Run<'_>, cluster: &Cluster, units: &[Unit]) {
    let target = &cluster.target;
    let options = ReviewOptions {
        rehearse: false,
        progress: false,
        ..run.settings.review.in_context(&target.info.name)
    };

    let mut timeline = cluster.timeline_of(units, &[]);
    one_cluster::survey(target, &mut timeline, &options).await;

    let runner = DryRunner::new(
        target,
        &timeline,
        &options,
        run.settings.access.concurrency,
        run.stop,
    );
    target.early_answers.collect(runner.ask_all()).await;

    timeline.facts.forget_failures();
    cluster.early_facts.replace(timeline.facts);
}
