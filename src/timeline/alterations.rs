//! A change that edits policy, quota or namespace labels has its other objects judged by the old ones.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{
    change::Item,
    order::{Order, order},
};
use crate::deployer::Conduct;
use crate::{
    dry_run::{Judgement, World},
    k8s::{admission::covers, selector::picks_parameter, wording::Cause, workload::Workload},
    model::{Action, Finding, Object, ObjectKey, Resource, Rule, count},
};

const ADMISSION: &str = "admissionregistration.k8s.io";

/// These are examined first, so that it is known which of them really change.
pub fn sets_rules(item: &Item<'_>) -> bool {
    item.key.group == ADMISSION
        || ["Namespace", "ResourceQuota", "LimitRange"]
            .iter()
            .any(|kind| item.key.is("", kind))
}

/// Whether a binding among the `admission` objects hands this object to its policy.
pub fn is_parameter(item: &Item<'_>, admission: &[Value]) -> bool {
    let takes_its_kind = |name: &str| {
        admission.iter().any(|it| {
            it.name() == name
                && item.key.is(
                    it.at("spec.paramKind").group(),
                    it.text("spec.paramKind.kind"),
                )
        })
    };
    admission.iter().any(|binding| {
        let reference = binding.at("spec.paramRef");
        reference.is_object()
            && picks_parameter(reference, item.object())
            && reference
                .optional_text("namespace")
                .is_none_or(|namespace| Some(namespace) == item.key.namespace.as_deref())
            && takes_its_kind(binding.text("spec.policyName"))
    })
}

pub fn alters_rules(world: World<'_>, item: &Item<'_>, judgement: &Judgement) -> bool {
    let relabels = || {
        let (live, next) = (
            world.facts.namespace(&item.key.name).known().ok().flatten(),
            judgement.trial.object.as_ref(),
        );
        live.zip(next)
            .is_some_and(|(live, next)| live.at("metadata.labels") != next.at("metadata.labels"))
    };
    judgement.is_sent()
        && judgement.trial.is_accepted()
        && judgement.action != Action::Unchanged
        && (!item.key.is("", "Namespace") || relabels())
}

/// Whether `rule` is in force, and may matter, by the time that `item` or its Pods are admitted.
pub fn affects(world: World<'_>, rule: &Item<'_>, item: &Item<'_>, tool: &'static Conduct) -> bool {
    let (has_pods, Some(resource)) = (Workload::of(item.object()).is_some(), item.resource())
    else {
        return false;
    };
    let in_reach =
        |rules| covers(rules, resource) || (has_pods && covers(rules, &Resource::of::<Pod>()));
    let same_namespace = rule.key.namespace == item.key.namespace;
    let applies = match rule.key.kind.as_str() {
        "Namespace" => item.key.namespace.as_ref() == Some(&rule.key.name),
        "ResourceQuota" => same_namespace,
        "LimitRange" => {
            same_namespace
                && (has_pods || item.key.is("", "Pod") || item.key.is("", "PersistentVolumeClaim"))
        }
        kind if kind.ends_with("WebhookConfiguration") => rule
            .object()
            .list("webhooks")
            .iter()
            .any(|it| in_reach(it.list("rules"))),
        kind => {
            let name = rule
                .object()
                .optional_text("spec.policyName")
                .unwrap_or(&rule.key.name);
            let key = ObjectKey::new(ADMISSION, kind.trim_end_matches("Binding"), None, name);
            // A parameter, or a policy that is already in the cluster, may bear on anything.
            let policy = world.change.with_key(&key).last();
            let is_new = |policy: &&Item<'_>| {
                policy
                    .resource()
                    .is_none_or(|it| world.facts.live(it, &key).known().ok().flatten().is_none())
            };
            policy.filter(is_new).is_none_or(|policy| {
                in_reach(policy.object().list("spec.matchConstraints.resourceRules"))
            })
        }
    };
    applies
        && item.key.group != ADMISSION
        && rule.index != item.index
        && (order(tool, rule, item) != Order::Never || has_pods)
}

/// Whether `rule` is the very thing that refused.
pub fn is_cause(rule: &Item<'_>, cause: &Cause) -> bool {
    match (rule.key.kind.as_str(), cause) {
        ("Namespace", Cause::PodSecurity | Cause::Policy { .. }) => true,
        ("LimitRange", Cause::LimitRange | Cause::QuotaNeedsResources)
        | ("ResourceQuota", Cause::QuotaNeedsResources) => true,
        (kind, Cause::Policy { policy, .. }) if kind.ends_with("AdmissionPolicy") => {
            rule.key.name == *policy
        }
        (kind, Cause::Policy { binding, .. }) if kind.ends_with("PolicyBinding") => {
            rule.key.name == *binding
        }
        // What is left is a policy's parameter.
        (_, Cause::Policy { .. }) => !sets_rules(rule),
        _ => false,
    }
}

pub fn is_webhook(rule: &Item<'_>) -> bool {
    rule.key.kind.ends_with("WebhookConfiguration")
}

pub fn warning(rule: &Item<'_>, affected: usize) -> Finding {
    let hint = match is_webhook(rule) {
        true => "deploy this on its own first to have the rest judged by it",
        false => "--rehearse judges them by the new rules too",
    };
    let message = format!(
        "this alters the rules for {} of the change, which the cluster judged by the old ones",
        count(affected, "other object")
    );
    Finding::warning(Rule::RulesChanged, message).hint(hint)
}
