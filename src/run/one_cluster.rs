//! Checks all the units of one cluster as one change: survey, dry runs, and the checks.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Run, clusters::Cluster};
use crate::{
    check::{
        self, CheckContext, Findings, kyverno, removals,
        rollout::{self, ClusterAfter},
    },
    cluster::{Facts, Reads, Target},
    deployer::{Unit, implied_namespace},
    dry_run::{self, DryRunner, Moment, ReviewOptions, check_canaries},
    model::{
        ClusterInfo, ClusterRef, Effect, Fate, Finding, Kinds, Lookup, ObjectKey, ObjectResult,
        RemovedObject, Role, UnitId,
    },
    report::mask,
    source::registry,
    timeline::{Ground, Timeline, delta::Loss},
};

/// A read may depend on the result of another, as LimitRanges matter only beside a quota.
const ROUNDS_OF_READS: usize = 2;

/// What a change does to one cluster.
#[derive(Default)]
pub struct Deploy {
    pub units: Vec<Unit>,
    pub losses: Vec<Loss>,
}

/// One cluster's part of the report.
#[derive(Default)]
pub struct ClusterReport {
    /// Absent if it was not asked.
    pub cluster: Option<ClusterInfo>,
    pub results: Vec<ObjectResult>,
    pub removed: Vec<RemovedObject>,
    pub findings: Vec<Finding>,
}

impl ClusterReport {
    /// Each of its units, with the name of the cluster.
    pub fn destinations(&self, cluster: &ClusterRef) -> HashMap<UnitId, String> {
        let name = match (cluster, &self.cluster) {
            (ClusterRef::Context(name) | ClusterRef::Unmapped(name), _) => name,
            (ClusterRef::Default, Some(info)) => &info.name,
            (ClusterRef::Default, None) => return HashMap::new(),
        };
        let removed_from = self.removed.iter().map(|object| &object.unit_id);
        let units = self
            .results
            .iter()
            .map(|result| &result.unit_id)
            .chain(removed_from);
        let units: HashSet<_> = units.collect();
        units
            .into_iter()
            .map(|unit| (unit.clone(), name.clone()))
            .collect()
    }
}

pub async fn check(run: Run<'_>, cluster: ClusterRef, mut deploy: Deploy) -> ClusterReport {
    let may_delete = deploy
        .losses
        .iter()
        .any(|loss| loss.fate != Fate::LeftBehind);
    if !may_delete && !deploy.units.iter().any(has_work) {
        return only_removals(&deploy.losses);
    }
    let cluster = match run.clusters.get(&cluster).await {
        Ok(cluster) => cluster,
        Err(finding) => return unasked(&deploy, *finding),
    };

    for unit in &mut deploy.units {
        add_destination_namespace(unit, &cluster.target);
    }
    check_connected(run, &cluster, &deploy).await
}

async fn check_connected(run: Run<'_>, cluster: &Cluster, deploy: &Deploy) -> ClusterReport {
    let target = &cluster.target;
    let options = &run.settings.review.in_context(&target.info.name);
    let given_namespace = run.settings.load.bare.namespace.as_ref();
    let canary_namespace = given_namespace.unwrap_or(&target.default_namespace);
    let canaries = |moment| check_canaries(target, &options.canaries, canary_namespace, moment);

    let mut timeline = cluster.timeline_of(&deploy.units, &deploy.losses);
    let mut findings = cluster.prepare_for(&timeline).await;

    let (failed_reads, mut canary_failures) = tokio::join!(
        survey(target, &mut timeline, options),
        canaries(Moment::BeforeTheRun)
    );

    mask::learn_from(&secrets_of(&timeline));

    let runner = DryRunner::new(
        target,
        &timeline,
        options,
        run.settings.access.concurrency,
        run.stop,
    );
    let mut reviews = runner.ask_all().await;
    if canary_failures.is_empty() {
        canary_failures = canaries(Moment::AfterTheRun).await;
    }

    let context = CheckContext {
        timeline: &timeline,
        reviews: &reviews,
        options,
        inactive_webhooks: cluster.inactive_webhooks(),
    };
    let mut check_findings = check::run_all(&context);
    findings.extend(check_policies(run, target, &context, &mut check_findings).await);
    findings.extend(check_rollout(run, target, &context, &mut check_findings).await);

    let mut results = Vec::new();
    for step in &timeline.steps {
        if let Some(review) = reviews.take(step) {
            let result = review.conclude(step, check_findings.take(step));
            results.push((step.manifest.role, result));
        }
    }

    findings.extend([canary_failures, failed_reads, reviews.findings].concat());
    findings.extend(check_findings.into_rest(&timeline));
    findings.extend(removals::findings_of(&timeline));
    ClusterReport {
        cluster: Some(target.info.clone()),
        results: dry_run::without_quiet_records(results),
        removed: removals::removed_objects(&timeline),
        findings,
    }
}

/// Reads what the dry runs and the checks need. Returns the findings for the reads that failed.
pub(super) async fn survey(
    target: &Target,
    timeline: &mut Timeline<'_>,
    options: &ReviewOptions,
) -> Vec<Finding> {
    let mut reads = Reads::default();
    for _ in 0..ROUNDS_OF_READS {
        timeline.needs_deleted_objects(&mut reads);
        dry_run::needs(timeline, options, &mut reads);
        check::needs(timeline, &mut reads);
        reads.make(target, &mut timeline.facts).await;
        timeline.settle_deletions();
    }
    reads.failures(target, &timeline.facts).await
}

/// Returns the findings for the reads that failed.
async fn check_rollout(
    run: Run<'_>,
    target: &Target,
    context: &CheckContext<'_>,
    findings: &mut Findings,
) -> Vec<Finding> {
    if !context.options.rollout_checks {
        return Vec::new();
    }
    let mut after = ClusterAfter::new(context);
    let mut reads = Reads::default();
    for _ in 0..ROUNDS_OF_READS {
        rollout::needs(&after, &mut reads);
        reads.make(target, &mut after.facts).await;
    }

    if context.options.verify_images {
        let allowed_hosts = &run.settings.load.allowed_hosts;
        let images = rollout::new_images(&after);
        after.images = registry::ask_about(images, allowed_hosts, run.stop).await;
    }

    rollout::run_all(&after, findings);
    reads.failures(target, &after.facts).await
}

/// Returns the findings for the reads that failed.
async fn check_policies(
    run: Run<'_>,
    target: &Target,
    context: &CheckContext<'_>,
    findings: &mut Findings,
) -> Vec<Finding> {
    let (mut reads, mut facts) = (Reads::default(), Facts::default());
    kyverno::needs(context, &mut reads);
    reads.make(target, &mut facts).await;

    kyverno::run(
        context,
        &facts,
        run.settings.load.render_timeout,
        run.stop,
        findings,
    )
    .await;
    reads.failures(target, &facts).await
}

fn has_work(unit: &Unit) -> bool {
    unit.manifests
        .iter()
        .any(|manifest| manifest.role == Role::Check)
}

/// For `--create-namespace`. A declared unit has its Namespace already, but this one's may be the
/// context's, which is known only now.
fn add_destination_namespace(unit: &mut Unit, target: &Target) {
    if unit.create_namespace && unit.declared_at.is_none() && has_work(unit) {
        let name = unit.namespace.as_ref().unwrap_or(&target.default_namespace);
        unit.manifests.insert(0, implied_namespace(name, None));
    }
}

/// A server may quote these: the live ones, and those that get their values only as they are sent.
fn secrets_of(timeline: &Timeline<'_>) -> Vec<Value> {
    let mut secrets = Vec::new();
    for step in timeline
        .checked_steps()
        .filter(|step| step.key.is("", "Secret"))
    {
        if let Lookup::Found(secret) = timeline.live(step) {
            secrets.push(secret);
        }
        let sent = step.write(None).object;
        if ["data", "stringData"]
            .iter()
            .any(|key| sent[key] != step.object()[key])
        {
            secrets.push(sent);
        }
    }
    secrets
}

/// What the repository alone tells of them.
fn only_removals(losses: &[Loss]) -> ClusterReport {
    let kinds = Kinds::default();
    let timeline = Timeline::new(Vec::new(), losses, &kinds, "", Ground::Blank);
    ClusterReport {
        removed: removals::removed_objects(&timeline),
        findings: removals::findings_of(&timeline),
        ..ClusterReport::default()
    }
}

/// Every object is unchecked, for the one reason that the cluster cannot be asked.
fn unasked(deploy: &Deploy, why: Finding) -> ClusterReport {
    let mut report = only_removals(&deploy.losses);
    for unit in &deploy.units {
        for manifest in unit
            .manifests
            .iter()
            .filter(|manifest| manifest.role == Role::Check)
        {
            let mut result = dry_run::unanswered(unit, manifest, ObjectKey::of(&manifest.object));
            result.findings.push(Finding {
                place: result.place.clone(),
                ..why.clone().with_effect(Effect::Unchecked)
            });
            report.results.push(result);
        }
    }

    if why.effect == Effect::NoVerdict {
        report.findings.push(why);
    }
    report
}
