//! Which webhooks and policies apply to an object.

use serde_json::Value;

use super::selector::selects;
use crate::model::{Object, Resource};

/// `rules` are a webhook's, or a policy's `resourceRules`.
pub fn covers(rules: &[Value], resource: &Resource) -> bool {
    rules.iter().any(|rule| {
        let has = |key: &str, wanted: &[&str]| {
            rule.texts(key).any(|it| it == "*" || wanted.contains(&it))
        };
        has("apiGroups", &[&resource.group])
            && has("resources", &[&resource.plural, "*/*"])
            && has("operations", &["CREATE", "UPDATE"])
    })
}

/// Each webhook of these configurations, and whether it mutates.
pub fn webhooks(objects: &[Value]) -> impl Iterator<Item = (&Value, bool)> {
    let configurations = objects
        .iter()
        .filter(|object| object.kind().ends_with("WebhookConfiguration"));
    configurations.flat_map(|it| {
        it.list("webhooks")
            .iter()
            .map(|webhook| (webhook, it.kind().starts_with("Mutating")))
    })
}

/// `matchConditions` are not evaluated, so a webhook may be counted that would not be called.
pub fn would_call(
    webhook: &Value,
    resource: &Resource,
    object: &Value,
    namespace: Option<&Value>,
) -> bool {
    covers(webhook.list("rules"), resource)
        && selects(&webhook["objectSelector"], object)
        && namespace.is_none_or(|namespace| selects(&webhook["namespaceSelector"], namespace))
}
