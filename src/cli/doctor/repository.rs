//! What the doctor finds in the repository around: its units, and what keeps any from being checked.

use std::path::Path;

use anyhow::Result;

use super::{Diagnosis, DoctorLine};
use crate::{
    cli::{
        inventory::Inventory,
        job::Job,
        options::{CheckOptions, ConnectionOptions},
    },
    model::list_some,
    repo::Git,
    report::Detail,
};

const MOST_NAMES: usize = 5;

pub async fn examine(connection: &ConnectionOptions) -> Vec<DoctorLine> {
    match lines_for_the_repository(connection).await {
        Ok(lines) => lines,
        Err(error) => vec![Diagnosis::Warn(format!("{error:#}")).about("repository")],
    }
}

async fn lines_for_the_repository(connection: &ConnectionOptions) -> Result<Vec<DoctorLine>> {
    // Outside git, the current folder may be a whole home.
    let Ok(git) = Git::here() else {
        return Ok(vec![
            Diagnosis::Ok("not in one, so none was looked at".into()).about("repository"),
        ]);
    };
    let mut job = Job::new(Vec::new(), &CheckOptions::unset()?, None, Detail::Quiet)?;
    if job.paths == [Path::new(".")] {
        job.paths = vec![git.root];
    }
    let inventory = Inventory::take(&mut job).await?;

    Ok(vec![
        units(&inventory).about("repository"),
        clusters(&inventory, &job, connection).about("clusters"),
        programs(&inventory).about("programs"),
    ])
}

fn units(inventory: &Inventory) -> Diagnosis {
    let broken = inventory
        .0
        .findings
        .iter()
        .find(|finding| finding.rejects());
    match (inventory.summary(), broken) {
        (summary, Some(finding)) => Diagnosis::Warn(format!(
            "{summary}; `kubevet render` shows errors such as: {}",
            finding.message.lines().next().unwrap_or_default()
        )),
        (summary, None) if summary.is_empty() => {
            Diagnosis::Warn("nothing to check; set `paths` in .kubevet.yaml".into())
        }
        (summary, None) => Diagnosis::Ok(summary),
    }
}

fn clusters(inventory: &Inventory, job: &Job, connection: &ConnectionOptions) -> Diagnosis {
    let contexts = connection.access().contexts();
    let mappings = job.settings.load.clusters.iter();
    let mut absent: Vec<_> = mappings.map(|mapping| &mapping.context).collect();
    absent.retain(|wanted| contexts.iter().all(|(name, _)| name != *wanted));

    let unmapped = Vec::from_iter(inventory.unmapped_clusters());
    if !unmapped.is_empty() {
        let names = list_some(&unmapped, MOST_NAMES);
        return Diagnosis::Warn(format!(
            "not mapped under `clusters` in .kubevet.yaml: {names}"
        ));
    }
    if !absent.is_empty() {
        return Diagnosis::Warn(format!(
            "not in the kubeconfig: {}",
            list_some(&absent, MOST_NAMES)
        ));
    }
    Diagnosis::Ok("each destination has a context".into())
}

fn programs(inventory: &Inventory) -> Diagnosis {
    match &inventory.missing_programs()[..] {
        [] => Diagnosis::Ok("all that the repository needs are on PATH".into()),
        missing => Diagnosis::Warn(format!(
            "the repository needs {}; install that",
            missing.join(", ")
        )),
    }
}
