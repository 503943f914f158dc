//! Objects that need each other. A refusal is excused only when another object of the change removes its cause.

use serde_json::Value;

use super::{Cause, Need, Refusal, World};
use crate::{
    model::{Finding, Object, ObjectKey, Quantity, Rule},
    plan::{Item, Order, Tool},
};

/// What to say when `provider` does not come before the object that needs it.
pub fn order_finding(provider: &Item<'_>, order: Order) -> Option<Finding> {
    let key = &provider.key;
    Some(match order {
        Order::Before => return None,
        Order::Sibling => Finding::warning(
            Rule::ApplyOrder,
            format!("this needs {key}, which `{}` deploys at a time of its own", provider.unit.name),
        )
        .hint("deploy that one first; until then this fails"),
        Order::Retry => Finding::warning(
            Rule::ApplyOrder,
            format!("this needs {key}, which is applied later: the first attempt fails, and a retry gets through"),
        )
        .hint(format!("apply {key} first")),
        Order::Never => Finding::error(
            Rule::ApplyOrder,
            format!("this needs {key}, which the deployer applies only after this has succeeded"),
        )
        .hint(format!("apply {key} first: in an earlier wave, or in a Kustomization that this one depends on")),
    })
}

impl Need {
    pub fn key(&self, namespace: Option<&str>) -> ObjectKey {
        let namespaced = matches!(self.kind, "ServiceAccount" | "Role");
        ObjectKey::new(self.group, self.kind, namespace.filter(|_| namespaced), &self.name)
    }

    /// The fields of a Pod's spec that express the need. A binding cannot be asked about without its role.
    pub fn pod_fields(&self) -> &'static [&'static str] {
        match self.kind {
            "ServiceAccount" => &["serviceAccountName", "serviceAccount"],
            "PriorityClass" => &["priorityClassName", "priority", "preemptionPolicy"],
            "RuntimeClass" => &["runtimeClassName", "overhead"],
            _ => &[],
        }
    }

    /// Whether a denial may be about the very field that was left out in order to ask.
    pub fn may_explain(&self, refusal: &Refusal) -> bool {
        let words = refusal.message.to_lowercase().replace([' ', '-'], "");
        matches!(refusal.cause, Cause::Webhook(_) | Cause::Policy { .. }) && words.contains(&self.kind.to_lowercase())
    }
}

/// `None` if nothing meets the need. Controllers retry their Pods, so for a probe the order does not matter.
pub fn excuse(world: World<'_>, item: &Item<'_>, tool: Tool, need: &Need, is_probe: bool) -> Option<Vec<Finding>> {
    let key = need.key(item.key.namespace.as_deref());
    let Some((provider, order)) = world.change.provider(&key, item, tool) else {
        return world
            .blank
            .then(|| vec![Finding::note(Rule::Assumed, format!("{key} is taken to exist in the real cluster"))]);
    };
    let assumed = Finding::note(Rule::Assumed, format!("{key} comes with this change, so this was checked without it"));
    Some([Some(assumed), order_finding(provider, order).filter(|_| !is_probe)].into_iter().flatten().collect())
}

/// The object of the change that lifts a Pod's refusal by Pod Security or a LimitRange, if that can be told for sure.
pub fn lifted_by<'a>(world: World<'a>, item: &Item<'_>, refusal: &Refusal) -> Option<&'a Item<'a>> {
    let namespace = item.key.namespace.as_deref()?;
    match refusal.cause {
        Cause::PodSecurity => world.change.with_key(&ObjectKey::of_namespace(namespace)).find(|it| {
            it.is_checked() && it.object().label("pod-security.kubernetes.io/enforce") == Some("privileged")
        }),
        Cause::LimitRange => {
            limit_ranges(world, namespace).find(|range| raises_every_maximum(world, range, &refusal.message))
        }
        _ => None,
    }
}

fn limit_ranges<'a>(world: World<'a>, namespace: &str) -> impl Iterator<Item = &'a Item<'a>> {
    let is_range = move |it: &&Item<'_>| {
        it.is_checked() && it.key.is("", "LimitRange") && it.key.namespace.as_deref() == Some(namespace)
    };
    world.change.items.iter().filter(is_range)
}

/// Each part reads `maximum cpu usage per Container is 1, but limit is 4`.
fn raises_every_maximum(world: World<'_>, range: &Item<'_>, message: &str) -> bool {
    let Some(live) = range.resource().and_then(|resource| world.facts.live(resource, &range.key).found()) else {
        return false;
    };
    let is_raised = |part: &str| {
        let words: Vec<_> = part.split([' ', ',', ']']).filter(|word| !word.is_empty()).collect();
        let [resource, "usage", "per", scope, "is", old, "but", _, "is", wanted, ..] = words[..] else { return false };
        let maximum = |range: &Value| {
            range
                .list("spec.limits")
                .iter()
                .filter(|limit| limit.text("type") == scope)
                .find_map(|limit| Quantity::of(&limit["max"][resource]))
        };
        maximum(&live) == Quantity::parse(old)
            && maximum(range.object()).is_none_or(|new| Some(new) >= Quantity::parse(wanted))
    };
    !message.contains("minimum ") && !message.contains(" ratio ") && message.split("maximum ").skip(1).all(is_raised)
}

/// The Pod with the default resources that a LimitRange of the change would give it, if that alters it.
pub fn with_default_resources<'a>(world: World<'a>, item: &Item<'_>, pod: &Value) -> Option<(Value, &'a Item<'a>)> {
    limit_ranges(world, item.key.namespace.as_deref()?).find_map(|range| {
        let mut defaulted = pod.clone();
        for limit in range.object().list("spec.limits").iter().filter(|limit| limit.text("type") == "Container") {
            for (side, source) in [("limits", "default"), ("limits", "max"), ("requests", "defaultRequest")] {
                for list in ["spec.containers", "spec.initContainers"] {
                    for container in defaulted.list_mut(list) {
                        for (resource, amount) in limit.entries(source) {
                            if container["resources"][side][resource].is_null() {
                                container.set(&["resources", side, resource], amount.clone());
                            }
                        }
                    }
                }
            }
        }
        (defaulted != *pod).then_some((defaulted, range))
    })
}
