//! One check from start to end. This is the only module that knows the order of the steps.

pub mod clusters;
mod scope;
mod session;
mod settings;

use std::collections::BTreeMap;

use futures_util::future::join_all;

use self::scope::Side;
use crate::{
    discover::Loaded,
    model::{Effect, Finding, Report, Role, Rule},
    report::{redact::Redactor, waivers},
    system::stop::Stop,
    timeline::deletions,
};
pub use clusters::{Clusters, connect, connection_finding};
pub use scope::{Revisions, Scope, config_changed};
pub use settings::{Checks, SandboxTarget, Settings};

pub async fn check(
    settings: &Settings,
    scope: &Scope,
    clusters: &Clusters<'_>,
    stop: &Stop,
) -> Report {
    let mut redactor = Redactor::default();
    let mut head = scope.load(Side::Head, settings, clusters, stop).await;
    let mut removed = Vec::new();
    if scope.is_comparison() {
        let base = scope.load_base(&head, settings, clusters, stop).await;
        removed = deletions::findings(&base.units, &head.units, &head.unknown_units);
    }
    let mut report = judge(&mut head, settings, clusters, stop, &mut redactor).await;
    drop(head);
    if scope.is_comparison() && report.all_findings().any(|(_, finding)| finding.rejects()) {
        let mut base = scope.load(Side::Base, settings, clusters, stop).await;
        let failing = |name: &String| {
            report
                .results
                .iter()
                .any(|it| it.unit == *name && it.findings.iter().any(Finding::rejects))
        };
        let passing = base.units.iter_mut().filter(|unit| !failing(&unit.label));
        passing
            .flat_map(|unit| &mut unit.manifests)
            .for_each(|manifest| manifest.role = Role::Context);
        let base = judge(&mut base, settings, clusters, stop, &mut redactor).await;
        deletions::mark_existing(&mut report, &base);
    }
    report.commit = scope.commit();
    report.findings.splice(
        ..0,
        scope.findings.iter().chain(&settings.findings).cloned(),
    );
    report.findings.extend(removed);
    if let Some(reason) = stop.reason() {
        let finding = Finding::no_verdict(Rule::Incomplete, reason).hint(
            "the report is incomplete; run again, with a longer --timeout if that was the cause",
        );
        report.findings.insert(0, finding);
    } else if report.results.is_empty()
        && !scope.is_comparison()
        && report
            .findings
            .iter()
            .all(|it| it.effect > Effect::Unchecked)
    {
        let hint =
            "name the files or folders that hold manifests, and check .gitignore and --exclude";
        report.findings.push(
            Finding::no_verdict(Rule::NoObjects, "no Kubernetes objects were found").hint(hint),
        );
    }
    let today = k8s_openapi::jiff::Timestamp::now()
        .to_zoned(k8s_openapi::jiff::tz::TimeZone::UTC)
        .date();
    waivers::apply(&settings.waivers, today, &mut report);
    redactor.apply(&mut report);
    report
}

async fn judge(
    loaded: &mut Loaded,
    settings: &Settings,
    clusters: &Clusters<'_>,
    stop: &Stop,
    redactor: &mut Redactor,
) -> Report {
    let manifests = loaded.units.iter().flat_map(|unit| &unit.manifests);
    manifests
        .map(|manifest| &manifest.object)
        .chain(&loaded.secrets)
        .for_each(|object| redactor.learn(object));
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for unit in &mut loaded.units {
        by_cluster
            .entry(clusters.resolve(&unit.id.cluster).await)
            .or_default()
            .push(unit);
    }
    let sessions = by_cluster
        .into_iter()
        .map(|(cluster, units)| session::check(clusters, cluster, units, settings, stop));
    let mut report = Report {
        findings: std::mem::take(&mut loaded.findings),
        files_passed_over: loaded.files_passed_over,
        gates: settings.gates,
        ..Report::default()
    };
    for session in join_all(sessions).await {
        session
            .live_secrets
            .iter()
            .for_each(|secret| redactor.learn(secret));
        report.clusters.extend(session.cluster);
        report.results.extend(session.results);
        report.findings.extend(session.findings);
    }
    report
}
