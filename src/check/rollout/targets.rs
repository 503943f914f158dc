//! Ingresses, routes and autoscalers that point at nothing. Something else may create their target,
//! so that is only a warning.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, networking::v1::Ingress};
use serde_json::Value;

use super::{ClusterAfter, RolloutCheck};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::{
        pointers::{GATEWAY_API, Pointer, pointers_of},
        workload::Workload,
    },
    model::{Finding, Lookup, Object, ObjectKey, Resource, Rule},
    timeline::Step,
};

const CONSEQUENCE: &str =
    "whether Ingresses, routes and autoscalers find their targets was not checked";

/// Finds pointers that are new and lead nowhere, or that lose their target.
pub struct Targets;

impl RolloutCheck for Targets {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for (_, pointer) in new_pointers(after) {
            after.need_object(&pointer.target, CONSEQUENCE, reads);
        }
        for (key, _) in diminished(after) {
            for resource in kinds_that_point_at(after, &key) {
                after.need_list(resource, key.namespace.as_deref(), CONSEQUENCE, reads);
            }
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let mut reported = BTreeSet::new();
        for (step, pointer) in new_pointers(after) {
            let may_be_made =
                after.object(&pointer.target).is_absent() && after.has_a_maker_for(&pointer.target);
            if !may_be_made
                && let Some(finding) = unmet(
                    after,
                    &pointer,
                    "it",
                    "neither the cluster nor the change has",
                )
            {
                findings.add(
                    step,
                    finding
                        .field(pointer.field)
                        .also(after.related(&pointer.target)),
                );
                reported.insert((step.key.clone(), pointer.target));
            }
        }

        for (key, live) in diminished(after) {
            let namespace = key.namespace.as_deref();
            for resource in kinds_that_point_at(after, &key) {
                for user in after.list(&resource, namespace).unwrap_or_default() {
                    let user_key = resource.key(namespace, user.name());
                    let mut pointers = pointers_of(user, &user_key);
                    pointers.retain(|pointer| pointer.target == key && pointer.is_met_by(&live));

                    let subject = user_key.to_string();
                    let mut lost = pointers.iter().filter_map(|pointer| {
                        unmet(after, pointer, &subject, "this change removes")
                    });
                    if let Some(finding) = lost.next()
                        && reported.insert((user_key.clone(), key.clone()))
                    {
                        after.report_at(&key, finding.also(after.related(&user_key)), findings);
                    }
                }
            }
        }
    }
}

/// Those that the live object does not have.
fn new_pointers<'a>(after: &ClusterAfter<'a>) -> Vec<(&'a Step<'a>, Pointer)> {
    let mut all = Vec::new();
    for (step, review) in after.changes() {
        let mut pointers = pointers_of(step.object(), &step.key);
        if !pointers.is_empty()
            && let Some(live) = after.updated_by(step, review)
        {
            let old = pointers_of(&live, &step.key);
            let old: HashSet<_> = old.iter().map(Pointer::destination).collect();
            pointers.retain(|new| !old.contains(&new.destination()));
        }
        pointers.retain(|new| after.is_whole() || after.timeline.writes(&new.target));
        all.extend(pointers.into_iter().map(|pointer| (step, pointer)));
    }
    all
}

/// The live Services that lose a port, and the Services and workloads that are deleted.
fn diminished(after: &ClusterAfter<'_>) -> Vec<(ObjectKey, Value)> {
    let mut all = Vec::new();
    for (deletion, live) in after.deleted() {
        if live.is("", "Service") || Workload::of(&live).is_some() {
            all.push((deletion.key.clone(), live));
        }
    }

    for (step, review) in after
        .changes()
        .filter(|(step, _)| step.key.is("", "Service"))
    {
        let live = after.updated_by(step, review).unwrap_or_default();
        let stays = |old: &Value| {
            let mut ports = step.object().list("spec.ports").iter();
            ports.any(|new| new["name"] == old["name"] && new["port"] == old["port"])
        };
        if !live.list("spec.ports").iter().all(stays) {
            all.push((step.key.clone(), live));
        }
    }
    all
}

fn kinds_that_point_at(after: &ClusterAfter<'_>, key: &ObjectKey) -> Vec<Resource> {
    if !key.is("", "Service") {
        return vec![Resource::of::<HorizontalPodAutoscaler>()];
    }
    let routes = ["HTTPRoute", "GRPCRoute"].into_iter();
    let routes = routes.filter_map(|kind| after.timeline.kinds.preferred(GATEWAY_API, kind));
    routes.cloned().chain([Resource::of::<Ingress>()]).collect()
}

/// `cause` ends the sentence "…, which".
fn unmet(
    after: &ClusterAfter<'_>,
    pointer: &Pointer,
    subject: &str,
    cause: &str,
) -> Option<Finding> {
    let target = &pointer.target;
    let missing = match (after.object(target), &pointer.port) {
        (Lookup::Absent, _) => target.to_string(),
        (Lookup::Found(found), Some(port)) if !pointer.is_met_by(&found) => {
            format!("the port {port} of {target}")
        }
        _ => return None,
    };
    let symptom = if target.is("", "Service") {
        "its requests would get a 5xx"
    } else {
        "it would fail with FailedGetScale"
    };

    let message = format!("{subject} names {missing}, which {cause}, so {symptom}");
    let hint = "make the two names agree, unless something else creates it";
    Some(Finding::warning(Rule::TargetMissing, message).hint(hint))
}
