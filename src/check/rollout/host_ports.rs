//! A host port that a DaemonSet of the deploy, or of the namespace, has taken.

use k8s_openapi::api::apps::v1::DaemonSet;
use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, after::Hosts, started::Started};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::scheduling::{Placement, Rivalry},
    model::{Finding, Object, ObjectKey, Resource, Rule},
};

/// Finds new Pods whose port is in use on their nodes.
pub struct TakenHostPorts;

impl RolloutCheck for TakenHostPorts {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for started in with_host_ports(after) {
            let consequence = "whether a host port is free was not checked";
            after.need_list(
                Resource::of::<DaemonSet>(),
                started.step.namespace(),
                consequence,
                reads,
            );
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let hosts = after.hosts();
        for started in with_host_ports(after) {
            let mut others = other_daemon_sets(after, &started).into_iter();
            let finding =
                others.find_map(|(key, other)| clash(after, &started, &key, other, &hosts));
            if let Some(finding) = finding {
                findings.add(started.step, finding);
            }
        }
    }
}

fn with_host_ports<'a>(after: &ClusterAfter<'a>) -> impl Iterator<Item = Started<'a>> + use<'a> {
    let all = after.started();
    all.filter(|started| !Rivalry::over_ports(&started.pod, &started.pod).is_empty())
}

/// Each with its template.
fn other_daemon_sets<'a>(
    after: &'a ClusterAfter<'_>,
    started: &Started<'_>,
) -> Vec<(ObjectKey, &'a Value)> {
    let (kind, namespace) = (Resource::of::<DaemonSet>(), started.step.namespace());

    let mut sets = Vec::new();
    for set in after.list(&kind, namespace).unwrap_or_default() {
        sets.push((kind.key(namespace, set.name()), set.at("spec.template")));
    }
    for step in after.steps() {
        if step.key.is("apps", "DaemonSet") && step.namespace() != namespace {
            sets.push((step.key.clone(), step.object().at("spec.template")));
        }
    }
    sets.retain(|(key, _)| *key != started.step.key);
    sets
}

/// A DaemonSet needs each of its nodes, and any other workload only one.
fn clash(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    key: &ObjectKey,
    other: &Value,
    hosts: &Hosts,
) -> Option<Finding> {
    let rivalry = Rivalry::over_ports(&started.pod, other).pop()?;
    let old = after.old_template(started).unwrap_or_default();
    if !Rivalry::over_ports(&old, other).is_empty() {
        return None;
    }

    let (own, theirs) = (Placement::of(&started.pod)?, Placement::of(other)?);
    let fit = hosts.nodes.iter().filter(|node| own.fits(node));
    let (taken, free): (Vec<_>, Vec<_>) = fit.partition(|node| theirs.fits(node));
    let has_a_pool = hosts
        .pools
        .iter()
        .any(|pool| own.fits(pool) && !theirs.fits(pool));
    if taken.is_empty() || (!started.is_a_daemon_set() && (!free.is_empty() || has_a_pool)) {
        return None;
    }

    let message = format!(
        "its Pods would stay Pending (\"didn't have free ports\"): {key} takes {rivalry} on their nodes"
    );
    let finding =
        Finding::warning(Rule::Unschedulable, message).hint("use another port, or other nodes");
    Some(
        finding
            .field(started.field(&rivalry.field()))
            .also(after.related(key)),
    )
}
