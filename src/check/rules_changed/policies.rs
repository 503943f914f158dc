//! What the admission policies that a change brings into force make of an object's next write.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{Outlook, labels::relabels};
use crate::{
    cluster::{Read, Reads},
    k8s::{
        admission::BoundPolicy,
        policy::{Ruling, ruling},
        workload::{Workload, controller_pod},
    },
    model::{Lookup, Object, Resource},
    timeline::{
        Step, Timeline,
        alterations::{ADMISSION, Alteration, RuleKind},
    },
};

const POLICY: &str = "ValidatingAdmissionPolicy";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";

pub fn needs(timeline: &Timeline<'_>, reads: &mut Reads) {
    if !timeline
        .checked_steps()
        .any(|step| may_bring_into_force(timeline, step))
    {
        return;
    }
    for kind in [POLICY, BINDING] {
        if let Some(resource) = timeline.kinds.preferred(ADMISSION, kind) {
            let consequence = "what stays as it is was not held against the new rules";
            reads.add_for_check(Read::List(resource.clone(), None), consequence);
        }
    }
}

/// A binding may select a namespace by its labels.
fn may_bring_into_force(timeline: &Timeline<'_>, step: &Step<'_>) -> bool {
    step.key.is(ADMISSION, POLICY) || step.key.is(ADMISSION, BINDING) || relabels(timeline, step)
}

/// The policies that deny anything after the deploy, or `None` if they are not known.
pub fn denying_after<'a>(timeline: &'a Timeline<'_>) -> Option<Vec<BoundPolicy<'a>>> {
    let all_after = |kind| match timeline.kinds.preferred(ADMISSION, kind) {
        Some(resource) => timeline.all_after(resource).known().ok()?,
        None => Some(Vec::new()),
    };
    Some(BoundPolicy::all_denying(
        &all_after(POLICY)?,
        &all_after(BINDING)?,
    ))
}

/// Those of the `denying` that do so because of the alteration, or `None` if they are not known.
pub fn brought_into_force<'a>(
    timeline: &Timeline<'_>,
    denying: Option<&[BoundPolicy<'a>]>,
    alteration: &Alteration<'_>,
) -> Option<Vec<BoundPolicy<'a>>> {
    let key = &alteration.step.key;
    if !may_bring_into_force(timeline, alteration.step) {
        // Nothing can be told of a mutating policy.
        return (key.group != ADMISSION).then(Vec::new);
    }

    let mut bound = denying?.to_vec();
    match (alteration.kind, timeline.live(alteration.step)) {
        (RuleKind::Policy, _) => bound.retain(|bound| bound.policy.name() == key.name),
        (RuleKind::PolicyBinding, _) => bound.retain(|bound| bound.binding.name() == key.name),
        (_, Lookup::Found(namespace)) => bound.retain(|bound| !bound.selects_namespace(&namespace)),
        (_, Lookup::Absent | Lookup::Unknown(_)) => return None,
    }
    Some(bound)
}

pub fn outlook(
    timeline: &Timeline<'_>,
    policies: Option<&[BoundPolicy<'_>]>,
    step: &Step<'_>,
) -> Outlook {
    // The live object has the defaults that a policy may read.
    let (Some(policies), Some(resource), Lookup::Found(live)) =
        (policies, step.resource(), timeline.live(step))
    else {
        return Outlook::Undecided;
    };
    let namespace = step.namespace().map(|name| timeline.namespace_after(name));
    let pod = Workload::of(&live).map(controller_pod);
    let pods = Resource::of::<Pod>();

    let mut subjects: Vec<(&str, &Resource, &Value)> = vec![("change", resource, &live)];
    subjects.extend(pod.as_ref().map(|pod| ("Pod", &pods, pod)));

    let mut outlook = Outlook::Allowed;
    for bound in policies {
        for (what, resource, object) in &subjects {
            if !bound.applies_to(resource, object, namespace.as_ref()) {
                continue;
            }
            match ruling(bound.policy, object) {
                Ruling::Allows => {}
                Ruling::Undecided => outlook = Outlook::Undecided,
                Ruling::Denies(why) => {
                    let name = bound.policy.name();
                    return Outlook::Refused(format!(
                        "the policy {name} denies its next {what}: {why}"
                    ));
                }
            }
        }
    }
    outlook
}
