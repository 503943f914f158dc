//! A stand-in namespace answers for one that is yet to be made, but only as far as the two are alike.

use serde_json::Value;

use crate::{
    dry_run::World,
    k8s::{admission::webhooks, selector::selects, wording::Cause},
    model::{Finding, Object, ObjectKey, Rule, list_some},
    timeline::limits::ENFORCE,
};

pub struct Pair<'a> {
    pub stand_in: &'a Value,
    pub new: Value,
    /// The target's webhook configurations, policies and bindings.
    pub admission: &'a [Value],
}

/// The namespace as it will be after the change.
pub fn namespace_to_be(world: World<'_>, name: &str) -> Value {
    let brought = world
        .change
        .with_key(&ObjectKey::of_namespace(name))
        .last()
        .map(|item| item.object().clone());
    let mut namespace = world
        .facts
        .namespace(name)
        .known()
        .ok()
        .flatten()
        .unwrap_or_default();
    brought
        .iter()
        .flat_map(|it| it.entries("metadata.labels"))
        .for_each(|(key, value)| namespace.set_label(key, value.clone()));
    namespace.set(&["metadata", "name"], name);
    namespace.set_label("kubernetes.io/metadata.name", name);
    namespace
}

impl Pair<'_> {
    /// Each webhook, policy and binding with its namespace selector.
    fn selectors(&self) -> impl Iterator<Item = (&str, &Value)> {
        let of_policies = self.admission.iter().flat_map(|it| {
            [
                "spec.matchResources.namespaceSelector",
                "spec.matchConstraints.namespaceSelector",
            ]
            .map(|path| (it.name(), it.at(path)))
        });
        webhooks(self.admission)
            .map(|(webhook, _)| (webhook.text("name"), &webhook["namespaceSelector"]))
            .chain(of_policies)
    }

    /// Whether the refusal comes only from the stand-in's own labels, quota or limits.
    pub fn is_to_blame(&self, cause: &Cause) -> bool {
        let spares_new = |name: &str| {
            self.selectors()
                .any(|(owner, selector)| owner == name && !selects(selector, &self.new))
        };
        let strictness = |namespace: &Value| {
            ["baseline", "restricted"]
                .iter()
                .position(|level| namespace.label(ENFORCE) == Some(level))
        };
        match cause {
            Cause::QuotaExceeded(_) | Cause::QuotaNeedsResources | Cause::LimitRange => true,
            Cause::PodSecurity => {
                strictness(self.stand_in) > strictness(&self.new)
                    || self.new.label(ENFORCE) == Some("privileged")
            }
            Cause::Webhook(name) => spares_new(name),
            Cause::Policy { policy, binding } => spares_new(policy) || spares_new(binding),
            _ => false,
        }
    }

    /// A rehearsal makes up for differences in policies and Pod Security, but not in webhooks.
    pub fn differences(&self, rehearsed: bool) -> Option<Finding> {
        let is_webhook =
            |name: &str| webhooks(self.admission).any(|(webhook, _)| webhook.text("name") == name);
        let differing = self.selectors().filter(|(_, selector)| {
            selects(selector, self.stand_in) != selects(selector, &self.new)
        });
        let mut names: Vec<_> = differing
            .map(|(name, _)| name)
            .filter(|name| !rehearsed || is_webhook(name))
            .collect();
        names.dedup();
        if !rehearsed && self.stand_in.label(ENFORCE) != self.new.label(ENFORCE) {
            names.push("Pod Security");
        }
        (!names.is_empty()).then(|| {
            let message = format!(
                "the labels of the stand-in {} differ from those of {} in a way that matters to {}",
                self.stand_in.name(),
                self.new.name(),
                list_some(&names, 8)
            );
            Finding::warning(Rule::StandInDiffers, message)
                .hint("label the stand-in like the new namespace; --rehearse covers policies and Pod Security")
        })
    }
}
