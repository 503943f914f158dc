//! Which webhooks and policies apply to an object.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

use super::selector::selects;
use crate::model::{Object, Resource};

/// The requests that a webhook or a policy asks to see.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRule<'a> {
    #[serde(borrow)]
    api_groups: Option<Vec<&'a str>>,
    resources: Option<Vec<&'a str>>,
    operations: Option<Vec<&'a str>>,
}

impl AdmissionRule<'_> {
    fn covers_writes_to(&self, resource: &Resource) -> bool {
        lists_any(self.api_groups.as_deref(), &["*", &resource.group])
            && lists_any(self.resources.as_deref(), &["*", "*/*", &resource.plural])
            && lists_any(self.operations.as_deref(), &["*", "CREATE", "UPDATE"])
    }
}

fn lists_any(listed: Option<&[&str]>, wanted: &[&str]) -> bool {
    let listed = listed.unwrap_or_default();
    listed.iter().any(|word| wanted.contains(word))
}

/// Whether a webhook's `rules`, or a policy's `resourceRules`, cover a write to the resource.
pub fn covers(rules: &[Value], resource: &Resource) -> bool {
    rules
        .iter()
        .any(|rule| match AdmissionRule::deserialize(rule) {
            Ok(rule) => rule.covers_writes_to(resource),
            // What cannot be read may cover anything.
            Err(_) => true,
        })
}

pub fn covers_pods(rules: &[Value]) -> bool {
    covers(rules, &Resource::of::<Pod>())
}

/// A ValidatingAdmissionPolicy, and one binding that puts it into force.
#[derive(Clone, Copy)]
pub struct BoundPolicy<'a> {
    pub policy: &'a Value,
    pub binding: &'a Value,
}

impl<'a> BoundPolicy<'a> {
    /// Without those that only warn or audit.
    pub fn all_denying(policies: &[&'a Value], bindings: &[&'a Value]) -> Vec<Self> {
        let by_name: HashMap<_, _> = policies
            .iter()
            .map(|policy| (policy.name(), *policy))
            .collect();

        let mut bound = Vec::new();
        for binding in bindings {
            let denies = binding
                .texts("spec.validationActions")
                .any(|action| action == "Deny");
            if denies && let Some(policy) = by_name.get(binding.text("spec.policyName")) {
                bound.push(Self { policy, binding });
            }
        }
        bound
    }

    pub fn selects_namespace(&self, namespace: &Value) -> bool {
        let mut matchers = self.matchers().into_iter();
        matchers.all(|matcher| selects(&matcher["namespaceSelector"], namespace))
    }

    pub fn applies_to(
        &self,
        resource: &Resource,
        object: &Value,
        namespace: Option<&Value>,
    ) -> bool {
        let matches = |matcher: &Value| {
            // A binding without rules leaves the choice to its policy.
            let rules = matcher.list("resourceRules");
            (rules.is_empty() || covers(rules, resource))
                && !covers(matcher.list("excludeResourceRules"), resource)
                && selects(&matcher["objectSelector"], object)
        };
        self.matchers().into_iter().all(matches)
            && namespace.is_none_or(|namespace| self.selects_namespace(namespace))
    }

    fn matchers(&self) -> [&'a Value; 2] {
        [
            self.policy.at("spec.matchConstraints"),
            self.binding.at("spec.matchResources"),
        ]
    }
}

/// Each webhook of these configurations, and whether it mutates.
pub fn webhooks(objects: &[Value]) -> impl Iterator<Item = (&Value, bool)> {
    objects
        .iter()
        .filter(|object| object.kind().ends_with("WebhookConfiguration"))
        .flat_map(webhooks_of)
}

fn webhooks_of(configuration: &Value) -> impl Iterator<Item = (&Value, bool)> {
    let mutates = configuration.kind().starts_with("Mutating");
    let webhooks = configuration.list("webhooks").iter();
    webhooks.map(move |webhook| (webhook, mutates))
}

/// Whether no such Pod can be created while the webhook does not answer. With `matchConditions`,
/// that is not known.
pub fn blocks_pods_while_down(webhook: &Value, pod: &Value, namespace: &Value) -> bool {
    let mut rules = webhook.list("rules").to_vec();
    rules.retain(|rule| {
        let mut operations = rule.texts("operations");
        rule["scope"] != "Cluster" && operations.any(|one| one == "CREATE" || one == "*")
    });
    webhook["failurePolicy"] != "Ignore"
        && webhook.list("matchConditions").is_empty()
        && covers_pods(&rules)
        && would_call(webhook, &Resource::of::<Pod>(), pod, Some(namespace))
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn rule_for_pods() -> Value {
        json!({"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]})
    }

    #[rstest]
    #[case::any_group("apiGroups", json!(["*"]), true)]
    #[case::another_group("apiGroups", json!(["apps"]), false)]
    #[case::no_group("apiGroups", json!(null), false)]
    #[case::unreadable("apiGroups", json!([null]), true)]
    #[case::with_subresources("resources", json!(["*/*"]), true)]
    #[case::only_a_subresource("resources", json!(["pods/exec"]), false)]
    #[case::only_deletions("operations", json!(["DELETE"]), false)]
    fn a_rule_covers_a_write_when_all_its_lists_do(
        #[case] key: &str,
        #[case] listed: Value,
        #[case] expected: bool,
    ) {
        let mut rule = rule_for_pods();
        rule[key] = listed;

        assert_eq!(covers(&[rule], &Resource::of::<Pod>()), expected);
    }

    #[test]
    fn a_namespace_selector_spares_only_a_namespace_that_is_known() {
        let webhook = json!({
            "rules": [rule_for_pods()],
            "namespaceSelector": {"matchLabels": {"checked": "yes"}},
        });
        let pods = Resource::of::<Pod>();

        assert!(!would_call(&webhook, &pods, &json!({}), Some(&json!({}))));
        assert!(would_call(&webhook, &pods, &json!({}), None));
    }
}
