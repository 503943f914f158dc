//! Several Pods for a claim that only one can have.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{ClusterAfter, RolloutCheck, started::Started};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::{
        volumes::{claims_of, has_only_mode},
        workload::{Workload, is_kept_running, pod_in},
    },
    model::{FieldPath, Finding, Lookup, ObjectKey, Resource, Rule},
    timeline::Step,
};

/// Finds replicas, or workloads of the deploy, that all mount one ReadWriteOncePod claim.
pub struct SharedClaim;

/// A claim that new Pods must share.
struct Contest<'a> {
    step: &'a Step<'a>,
    claim: ObjectKey,
    /// Without one, they are its own replicas.
    rival: Option<&'a Step<'a>>,
}

impl RolloutCheck for SharedClaim {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for contest in contests(after) {
            let consequence = "whether Pods can share a claim was not checked";
            after.need_object(&contest.claim, consequence, reads);
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for contest in contests(after) {
            if let Lookup::Found(claim) = after.object(&contest.claim)
                && has_only_mode(&claim, "ReadWriteOncePod")
            {
                findings.add(contest.step, contest.finding());
            }
        }
    }
}

fn contests<'a>(after: &ClusterAfter<'a>) -> Vec<Contest<'a>> {
    let holders = holders(after);

    let mut contests = Vec::new();
    for started in after.started_where(|step, _| !claims_in(step).is_empty()) {
        let step = started.step;
        for claim in claims_in(step) {
            let mut others = holders.get(&claim).into_iter().flatten().copied();
            let rival = others.find(|other| other.key != step.key);
            if started.pods.replicas > 1 {
                contests.push(Contest {
                    step,
                    claim,
                    rival: None,
                });
            } else if rival.is_some() && !has_had(after, &started, &claim) {
                contests.push(Contest { step, claim, rival });
            }
        }
    }
    contests
}

/// By claim, the workloads of the deploy that keep a Pod on it.
fn holders<'a>(after: &ClusterAfter<'a>) -> HashMap<ObjectKey, Vec<&'a Step<'a>>> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for step in after.steps() {
        let holds = |workload: Workload<'_>| {
            workload.replicas() > 0 && is_kept_running(workload.template())
        };
        if Workload::of(step.object()).is_some_and(holds) {
            for claim in claims_in(step) {
                holders.entry(claim).or_default().push(step);
            }
        }
    }
    holders
}

fn has_had(after: &ClusterAfter<'_>, started: &Started<'_>, claim: &ObjectKey) -> bool {
    let old = after.old_template(started).unwrap_or_default();
    claims_of(&old).any(|name| name == claim.name)
}

/// Those of the template, and so not a StatefulSet's own.
fn claims_in(step: &Step<'_>) -> Vec<ObjectKey> {
    let claims = Resource::of::<PersistentVolumeClaim>();
    let names = pod_in(step.object()).into_iter().flat_map(claims_of);
    names
        .map(|name| claims.key(step.namespace(), name))
        .collect()
}

impl Contest<'_> {
    fn finding(&self) -> Finding {
        let claim = &self.claim;
        let Some(rival) = self.rival else {
            let message =
                format!("all but one of its Pods would stay Pending: {claim} is ReadWriteOncePod");
            return Finding::error(Rule::Unschedulable, message)
                .hint("run one replica, or give each a claim of its own with a StatefulSet")
                .field(FieldPath::of("spec.replicas"));
        };

        let message = format!(
            "its Pod would stay Pending while {} runs: both mount {claim}, which is ReadWriteOncePod",
            rival.key
        );
        Finding::warning(Rule::Unschedulable, message)
            .hint("give each a claim of its own")
            .also(rival.as_related())
    }
}
