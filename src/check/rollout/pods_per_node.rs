//! A DaemonSet that is new or for more nodes, against quota. The sum of the change counts one Pod of
//! it, which is certain; this counts one for each node.

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, started::Started};
use crate::{
    check::Findings,
    dry_run::Span,
    k8s::{
        quantity::Quantity,
        quota::Quota,
        scheduling::Placement,
        usage::{PodTraits, Usage},
    },
    model::{Finding, ObjectKey, Rule, count},
};

/// Finds DaemonSets for which a quota has room on only some nodes.
pub struct PodsPerNode;

struct NodeCount {
    wanted: usize,
    /// Those whose Pods are in the quota's use or in the sum of the change.
    counted: usize,
}

impl RolloutCheck for PodsPerNode {
    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let hosts = after.hosts();
        for started in after.started_where(|step, _| step.key.is("apps", "DaemonSet")) {
            let namespace = started.namespace();
            if !after.is_whole() || !after.timeline.has_quota(namespace) {
                continue;
            }

            let nodes_for = |pod: &Value| {
                let placement = Placement::of(pod)?;
                Some(
                    hosts
                        .nodes
                        .iter()
                        .filter(|node| placement.is_meant_for(node))
                        .count(),
                )
            };
            let old = after.old_template(&started);
            let nodes = NodeCount {
                wanted: nodes_for(&started.pod).unwrap_or(0),
                counted: old.and_then(|old| nodes_for(&old)).unwrap_or(1),
            };
            for versions in after.timeline.quotas_of(namespace) {
                let Some(mut quota) = Quota::of(versions.after) else {
                    continue;
                };
                if let Some(live) = versions.before.and_then(Quota::of) {
                    quota.used = live.used;
                }
                if let Some(finding) = excess(after, &started, &nodes, &versions.key, &quota) {
                    findings.add(started.step, finding);
                }
            }
        }
    }
}

fn excess(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    nodes: &NodeCount,
    key: &ObjectKey,
    quota: &Quota,
) -> Option<Finding> {
    let spec = &started.pod["spec"];
    if !quota.counts(Some(&PodTraits::of(spec))) {
        return None;
    }
    let further_nodes = nodes.wanted.checked_sub(nodes.counted)?;
    let further_pods = Usage::of_pod(spec).times(i64::try_from(further_nodes).ok()?);

    quota.hard.iter().find_map(|(resource, limit)| {
        let used = quota.used.get(resource).copied().unwrap_or_default();
        let with_one_pod = used + added_by_the_change(after, started, quota, resource);
        let with_all = with_one_pod + further_pods.get(resource);
        if with_one_pod > *limit || with_all <= *limit {
            return None;
        }

        let message = format!(
            "some of its Pods would be refused with \"exceeded quota\": one on each of {} brings \
             {resource} to {with_all}, and {key} allows {limit}",
            count(nodes.wanted, "node")
        );
        let hint = "raise the quota, or ask for less or for fewer nodes";
        Some(Finding::warning(Rule::QuotaExceeded, message).hint(hint))
    })
}

fn added_by_the_change(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    quota: &Quota,
    resource: &str,
) -> Quantity {
    after
        .changes()
        .filter(|(step, _)| step.namespace() == started.step.namespace())
        .flat_map(|(_, review)| &review.impact.demands)
        .filter(|demand| demand.span == Span::Lasting && quota.counts(demand.pod.as_ref()))
        .map(|demand| demand.usage.get(resource))
        .sum()
}
