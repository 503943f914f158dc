//! Whether a namespace's new labels make any difference to admission.

use serde_json::Value;

use crate::{
    cluster::{Read, Reads},
    k8s::{pod_security::has_known_controls, selector::selects},
    model::{Lookup, Object, Resource},
    timeline::{Step, Timeline, alterations::ADMISSION},
};

/// Where webhooks, policies and bindings have a `namespaceSelector`, besides each of `webhooks`.
const MATCHERS: [&str; 2] = ["spec.matchConstraints", "spec.matchResources"];

pub fn needs(timeline: &Timeline<'_>, reads: &mut Reads) {
    if timeline
        .checked_steps()
        .any(|step| relabels(timeline, step))
    {
        for resource in admission_kinds(timeline) {
            let consequence = "it is not known what a namespace's new labels select";
            reads.add_for_check(Read::List(resource.clone(), None), consequence);
        }
    }
}

pub fn relabels(timeline: &Timeline<'_>, step: &Step<'_>) -> bool {
    if !step.key.is("", "Namespace") {
        return false;
    }
    let Lookup::Found(live) = timeline.live(step) else {
        return false;
    };
    let mut labels = step.object().entries("metadata.labels");
    labels.any(|(key, value)| live.label(key) != value.as_str())
}

/// Pod Security has a check of its own, for the versions that it knows.
pub fn decide_nothing(timeline: &Timeline<'_>, namespace: &Step<'_>, before: &Value) -> bool {
    let after = timeline.namespace_after(&namespace.key.name);
    let is_indifferent = |resource| match timeline.all_after(resource) {
        Lookup::Found(rules) => rules.iter().all(|rule| treats_alike(rule, before, &after)),
        Lookup::Absent | Lookup::Unknown(_) => false,
    };
    has_known_controls(&after) && admission_kinds(timeline).all(is_indifferent)
}

fn admission_kinds<'a>(timeline: &'a Timeline<'_>) -> impl Iterator<Item = &'a Resource> {
    let kinds = timeline.kinds;
    kinds.all().filter(|resource| {
        resource.group == ADMISSION && kinds.preferred(ADMISSION, &resource.kind) == Some(resource)
    })
}

fn treats_alike(rule: &Value, before: &Value, after: &Value) -> bool {
    let reads_the_namespace = rule["spec"].to_string().contains("namespaceObject");
    let mut matchers = rule
        .list("webhooks")
        .iter()
        .chain(MATCHERS.map(|field| rule.at(field)));

    !reads_the_namespace
        && matchers.all(|matcher| {
            let selector = &matcher["namespaceSelector"];
            selects(selector, before) == selects(selector, after)
        })
}
