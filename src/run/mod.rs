//! One check from start to end. This is the only module that knows the order of its parts.

mod base_as_live;
mod clusters;
mod early;
mod existing;
mod one_cluster;
mod scope;
mod settings;
mod stand_alone;

use std::{collections::BTreeMap, mem};

use futures_util::future::join_all;
use k8s_openapi::jiff::{Timestamp, tz::TimeZone};
use tokio::sync::mpsc::Sender;

pub use self::{
    clusters::{Clusters, connect},
    scope::{Revisions, Scope, config_changed},
    settings::{SandboxTarget, Settings},
};
use self::{one_cluster::Deploy, scope::Sides};
use crate::{
    discover::Loaded,
    model::{Effect, Finding, Report, Rule},
    report::{mask, waivers},
    system::stop::Stop,
    timeline::delta::{self, Loss},
};

/// What every part of a run goes by.
#[derive(Clone, Copy)]
struct Run<'a> {
    settings: &'a Settings,
    clusters: &'a Clusters<'a>,
    stop: &'a Stop,
}

/// Loads what the scope deploys, has each cluster judge its part, and puts the report together.
pub async fn check(
    settings: &Settings,
    scope: &Scope,
    clusters: &Clusters<'_>,
    stop: &Stop,
) -> Report {
    let run = Run {
        settings,
        clusters,
        stop,
    };
    mask::learn_from(settings.review.canaries.iter().map(|canary| &canary.object));

    let loading = async |ready: Option<&Sender<_>>| scope.load(run, ready).await;
    let Sides { head, mut base } = early::while_asking(run, loading).await;
    // A diff shows what the merge base has.
    learn_secrets_of(&mut base);
    let losses = delta::losses(&base.units, &head.units, &head.unknown_units);

    let not_prepared = clusters
        .deploy_in_the_sandbox(&base.units, &head.units)
        .await
        .err();

    let mut report = judge(run, head, losses).await;
    report.findings.extend(not_prepared.map(|finding| *finding));
    report.commit = scope.commit();
    report.findings.splice(
        ..0,
        [scope.findings.clone(), settings.findings.clone()].concat(),
    );

    let may_have_old_findings = report
        .all_findings()
        .any(|(_, finding)| existing::may_be_old(finding));
    if may_have_old_findings && scope.is_comparison() && settings.tells_old_failures {
        let mut base = scope.with_context(run, base).await;
        existing::narrow_to_findings(&mut base.units, &report);
        existing::mark(&mut report, &judge(run, base, Vec::new()).await);
    }

    say_if_incomplete(&mut report, scope, stop);
    say_each_once(&mut report.findings);

    waive(settings, &mut report);
    report
}

pub fn waive(settings: &Settings, report: &mut Report) {
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    waivers::apply(&settings.waivers, today, report);
}

/// Only loads what the scope deploys. Its Secrets are known to the mask from then on.
pub async fn render(
    settings: &Settings,
    scope: &Scope,
    clusters: &Clusters<'_>,
    stop: &Stop,
) -> Loaded {
    let run = Run {
        settings,
        clusters,
        stop,
    };
    let mut loaded = scope.load(run, None).await.head;

    learn_secrets_of(&mut loaded);

    loaded.findings.splice(..0, scope.findings.clone());
    loaded.findings.extend(stop.reason().map(incomplete));
    say_each_once(&mut loaded.findings);
    loaded
}

fn learn_secrets_of(loaded: &mut Loaded) {
    mask::learn(mem::take(&mut loaded.secrets));
    let manifests = loaded.units.iter().flat_map(|unit| &unit.manifests);
    mask::learn_from(manifests.map(|manifest| &manifest.object));
}

/// Checks the units of each cluster together, and the clusters side by side.
async fn judge(run: Run<'_>, mut loaded: Loaded, losses: Vec<Loss>) -> Report {
    learn_secrets_of(&mut loaded);

    let mut by_cluster = BTreeMap::<_, Deploy>::new();
    for unit in loaded.units {
        let cluster = run.clusters.resolve(&unit.id.cluster).await;
        by_cluster.entry(cluster).or_default().units.push(unit);
    }
    for loss in losses {
        let cluster = run.clusters.resolve(&loss.unit.id.cluster).await;
        by_cluster.entry(cluster).or_default().losses.push(loss);
    }
    let checks = by_cluster.into_iter().map(async |(cluster, deploy)| {
        let part = one_cluster::check(run, cluster.clone(), deploy).await;
        (cluster, part)
    });

    let mut report = Report {
        findings: loaded.findings,
        files_passed_over: loaded.files_passed_over,
        exit_rules: run.settings.exit_rules,
        ..Report::default()
    };
    for (cluster, part) in join_all(checks).await {
        report.destinations.extend(part.destinations(&cluster));
        // One sandbox may stand for several clusters.
        if let Some(cluster) = part.cluster
            && report
                .clusters
                .iter()
                .all(|known| known.name != cluster.name)
        {
            report.clusters.push(cluster);
        }
        report.results.extend(part.results);
        report.removed.extend(part.removed);
        report.findings.extend(part.findings);
    }
    report
}

/// A run that was cut short, or has found nothing to check, is no pass.
fn say_if_incomplete(report: &mut Report, scope: &Scope, stop: &Stop) {
    if let Some(reason) = stop.reason() {
        report.findings.insert(0, incomplete(reason));
        return;
    }

    let is_explained = report
        .findings
        .iter()
        .any(|finding| finding.effect <= Effect::Unchecked);
    let is_empty = report.results.is_empty() && report.removed.is_empty();
    if is_empty && !scope.is_comparison() && !is_explained {
        let hint =
            "name the files or folders that hold manifests, and check .gitignore and --exclude";
        report.findings.push(
            Finding::no_verdict(Rule::NoObjects, "no Kubernetes objects were found").hint(hint),
        );
    }
}

/// `reason` is why the run had to stop.
pub fn incomplete(reason: String) -> Finding {
    let hint = "the report is incomplete; run again, with a longer --timeout if that was the cause";
    Finding::no_verdict(Rule::Incomplete, reason).hint(hint)
}

/// A cluster that cannot be reached, for one, is met by every part that needs it.
fn say_each_once(findings: &mut Vec<Finding>) {
    let mut said = std::collections::HashSet::new();
    findings.retain(|finding| {
        let place = finding
            .place
            .as_ref()
            .map(|place| (place.to_string(), place.column));
        said.insert((finding.rule, finding.message.clone(), place))
    });
}
