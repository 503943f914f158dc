//! Several Pods for a claim that only one can have.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{ClusterAfter, RolloutCheck, started::Started};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::volumes::{claims_of, has_only_mode},
    model::{FieldPath, Finding, Lookup, ObjectKey, Resource, Rule},
};

/// Finds replicas that all mount one ReadWriteOncePod claim.
pub struct SharedClaim;

impl RolloutCheck for SharedClaim {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for claim in replicated(after).flat_map(|started| common_claims(&started)) {
            after.need_object(
                &claim,
                "whether replicas can share a claim was not checked",
                reads,
            );
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let is_exclusive = |key: &ObjectKey| match after.object(key) {
            Lookup::Found(claim) => has_only_mode(&claim, "ReadWriteOncePod"),
            Lookup::Absent | Lookup::Unknown(_) => false,
        };
        for started in replicated(after) {
            if let Some(claim) = common_claims(&started).into_iter().find(is_exclusive) {
                let message = format!(
                    "all but one of its Pods would stay Pending: {claim} is ReadWriteOncePod"
                );
                let finding = Finding::error(Rule::Unschedulable, message)
                    .hint("run one replica, or give each a claim of its own with a StatefulSet");
                findings.add(started.step, finding.field(FieldPath::of("spec.replicas")));
            }
        }
    }
}

fn replicated<'a>(after: &ClusterAfter<'a>) -> impl Iterator<Item = Started<'a>> + use<'a> {
    after.started_where(|_, pods| pods.replicas > 1)
}

/// Those of the template, and so not a StatefulSet's own.
fn common_claims(started: &Started<'_>) -> Vec<ObjectKey> {
    let claims = Resource::of::<PersistentVolumeClaim>();
    let names = claims_of(&started.step.object()["spec"]["template"]);
    names
        .map(|name| claims.key(started.step.namespace(), name))
        .collect()
}
