//! A new template that its controller will not act on, for the state that the live object is in.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{ClusterAfter, RolloutCheck};
use crate::{
    check::Findings,
    cluster::Reads,
    dry_run::Update,
    k8s::{
        references::{pull_secrets_of, required_by},
        workload::{Workload, is_lasting},
    },
    model::{Finding, Object, Resource, Rule},
    timeline::Step,
};

/// Finds paused Deployments, and StatefulSets that wait for a Pod.
pub struct HeldUpdates;

impl RolloutCheck for HeldUpdates {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for (step, _) in unready_sets(after) {
            let consequence = "whether a StatefulSet is stuck on a Pod was not checked";
            after.need_list(Resource::of::<Pod>(), step.namespace(), consequence, reads);
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for (step, review) in after.changes() {
            if review.impact.is_held_by_a_pause {
                let message = "its new template would get no Pod, since the Deployment is paused";
                let hint =
                    "`kubectl rollout resume` lets it go on, unless the manifest has `paused`";
                findings.add(
                    step,
                    Finding::warning(Rule::RolloutBlocked, message).hint(hint),
                );
            }
        }

        for (step, live) in unready_sets(after) {
            let pods = after.live_list(&Resource::of::<Pod>(), step.namespace());
            let is_its_own = |pod: &Value| {
                Workload::of(&live).is_some_and(|set| set.selects(pod)) && is_kept_by(step, pod)
            };
            let mut pods = pods.into_iter().flatten();
            if let Some(pod) = pods.find(|pod| is_its_own(pod) && is_stuck(pod)) {
                findings.add(step, waits_for(pod.name()));
            }
        }
    }
}

/// The StatefulSets that get a new template, and replace no Pod until all are ready.
fn unready_sets<'a>(after: &ClusterAfter<'a>) -> Vec<(&'a Step<'a>, Value)> {
    let updated = after.started_where(|step, pods| {
        step.key.is("apps", "StatefulSet") && pods.update != Update::None
    });

    let mut sets = Vec::new();
    for started in updated {
        let live = after
            .updated_by(started.step, started.review)
            .unwrap_or_default();
        let count = |key| live["status"][key].as_u64().unwrap_or(0);
        if live.text("spec.podManagementPolicy") != "Parallel"
            && count("readyReplicas") < count("replicas")
            && !may_be_healed(after, started.step, &live)
        {
            sets.push((started.step, live));
        }
    }
    sets
}

/// Whether the change brings or alters something that the old Pods need.
fn may_be_healed(after: &ClusterAfter<'_>, step: &Step<'_>, live: &Value) -> bool {
    let mut references = required_by(live, step.namespace());
    references.extend(pull_secrets_of(live, step.namespace()));
    references
        .iter()
        .any(|reference| after.alters(&reference.target))
}

/// A Pod beyond the new count is deleted, ready or not.
fn is_kept_by(set: &Step<'_>, pod: &Value) -> bool {
    let ordinal = pod
        .name()
        .rsplit('-')
        .next()
        .and_then(|end| end.parse::<i64>().ok());
    let first = set.object().at("spec.ordinals.start").as_i64().unwrap_or(0);
    // Without a count, the live one stays.
    let replicas = set
        .object()
        .at("spec.replicas")
        .as_i64()
        .unwrap_or(i64::MAX);
    ordinal.is_none_or(|ordinal| ordinal < first.saturating_add(replicas))
}

/// One that has failed is made anew.
fn is_stuck(pod: &Value) -> bool {
    let mut conditions = pod.list("status.conditions").iter();
    is_lasting(pod) && !conditions.any(|one| one["type"] == "Ready" && one["status"] == "True")
}

fn waits_for(pod: &str) -> Finding {
    let message = format!(
        "its roll-out would not start: the Pod {pod} is not ready, and a StatefulSet replaces none \
         until all are"
    );
    Finding::warning(Rule::RolloutBlocked, message).hint(format!(
        "if {pod} cannot recover, delete it after the deploy"
    ))
}
