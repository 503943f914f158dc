//! LimitRanges, and the changes that lift a Pod's refusal by one, by Pod Security or by a quota's demands.

use serde_json::Value;

use super::change::Item;
use crate::{
    dry_run::World,
    k8s::{
        quantity::Quantity,
        wording::{Cause, Refusal},
    },
    model::{Object, ObjectKey},
};

pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
/// In a refusal at the level `restricted`, these words mean that `baseline` refuses too.
const BASELINE_VIOLATIONS: [&str; 9] = [
    "privileged (",
    "host namespaces",
    "hostPort",
    "hostPath",
    "hostProcess",
    "must not include",
    "sysctls",
    "procMount",
    "Unconfined",
];

pub fn in_change<'a>(world: World<'a>, namespace: &str) -> impl Iterator<Item = &'a Item<'a>> {
    let is_range = move |it: &&Item<'_>| {
        it.is_checked()
            && it.key.is("", "LimitRange")
            && it.key.namespace.as_deref() == Some(namespace)
    };
    world.change.items.iter().filter(is_range)
}

/// A Pod or template with the resources that these ranges would give it.
pub fn with_defaults(pod: &Value, ranges: &[&Value]) -> Value {
    let mut pod = pod.clone();
    let limits = ranges
        .iter()
        .flat_map(|range| range.list("spec.limits"))
        .filter(|limit| limit.text("type") == "Container");
    for (limit, list) in
        limits.flat_map(|limit| [(limit, "spec.containers"), (limit, "spec.initContainers")])
    {
        for container in pod.list_mut(list) {
            // A request defaults to the container's own limit before admission sees it.
            let own = container.at("resources.limits").clone();
            for (side, defaults) in [
                ("requests", &own),
                ("requests", &limit["defaultRequest"]),
                ("limits", &limit["default"]),
                ("limits", &limit["max"]),
            ] {
                for (resource, amount) in defaults.entries("") {
                    if container["resources"][side][resource].is_null() {
                        container.set(&["resources", side, resource], amount.clone());
                    }
                }
            }
        }
    }
    pod
}

/// The Pod with the default resources that a LimitRange of the change would give it, if there are any.
pub fn with_default_resources<'a>(
    world: World<'a>,
    item: &Item<'_>,
    pod: &Value,
) -> Option<(Value, &'a Item<'a>)> {
    let defaulted = in_change(world, item.key.namespace.as_deref()?)
        .map(|range| (with_defaults(pod, &[range.object()]), range));
    defaulted
        .into_iter()
        .find(|(defaulted, _)| defaulted != pod)
}

/// The object of the change that lifts this refusal of a Pod.
pub fn lifted_by<'a>(world: World<'a>, item: &Item<'_>, refusal: &Refusal) -> Option<&'a Item<'a>> {
    let (namespace, message) = (item.key.namespace.as_deref()?, refusal.message.as_str());
    let changed = |key: ObjectKey| world.change.with_key(&key).find(|it| it.is_checked());
    match refusal.cause {
        Cause::PodSecurity => changed(ObjectKey::of_namespace(namespace)).filter(|it| {
            match it.object().label(ENFORCE) {
                Some("baseline") => {
                    message.contains("\"restricted:")
                        && !BASELINE_VIOLATIONS
                            .iter()
                            .any(|words| message.contains(words))
                }
                level => level == Some("privileged"),
            }
        }),
        Cause::LimitRange => {
            in_change(world, namespace).find(|range| widens_every_bound(world, range, message))
        }
        // `failed quota: team: must specify limits.cpu for: a; requests.cpu for: a`
        Cause::QuotaNeedsResources => {
            let (name, demands) = message
                .split_once("failed quota: ")?
                .1
                .split_once(": must specify ")?;
            let is_dropped = |quota: &&Item<'_>| {
                demands
                    .split([' ', ','])
                    .all(|word| quota.object()["spec"]["hard"].get(word).is_none())
            };
            changed(ObjectKey::new("", "ResourceQuota", Some(namespace), name)).filter(is_dropped)
        }
        _ => None,
    }
}

/// Each part reads like `maximum cpu usage per Container is 1, but limit is 4`.
fn widens_every_bound(world: World<'_>, range: &Item<'_>, message: &str) -> bool {
    let Some(live) = range.resource().and_then(|resource| {
        world
            .facts
            .live(resource, &range.key)
            .known()
            .ok()
            .flatten()
    }) else {
        return false;
    };
    let words: Vec<_> = message
        .split([' ', ',', '[', ']'])
        .filter(|word| !word.is_empty())
        .collect();
    let is_widened = |at: usize| {
        let [
            side,
            resource,
            "usage",
            "per",
            scope,
            "is",
            old,
            "but",
            _,
            "is",
            wanted,
            ..,
        ] = words[at..]
        else {
            return false;
        };
        let bound = |range: &Value| {
            let limits = range
                .list("spec.limits")
                .iter()
                .filter(|limit| limit.text("type") == scope);
            limits
                .into_iter()
                .find_map(|limit| Quantity::of(&limit[&side[..3]][resource]))
        };
        let allows = |new: Quantity| {
            Quantity::parse(wanted).is_some_and(|wanted| {
                if side == "maximum" {
                    wanted <= new
                } else {
                    wanted >= new
                }
            })
        };
        bound(&live) == Quantity::parse(old) && bound(range.object()).is_none_or(allows)
    };
    !message.contains(" ratio ")
        && (0..words.len())
            .filter(|at| matches!(words[*at], "maximum" | "minimum"))
            .all(is_widened)
}
