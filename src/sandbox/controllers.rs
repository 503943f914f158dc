//! The three tasks of kube-controller-manager that admission depends on, as requests.

use k8s_openapi::api::{
    core::v1::{ResourceQuota, ServiceAccount},
    rbac::v1::ClusterRole,
};
use serde_json::{Map, Value, json};

use crate::{
    k8s::{
        quantity::Quantity,
        quota::Quota,
        selector::selects,
        usage::{PodTraits, Usage},
        workload::Workload,
    },
    model::{Kinds, Object, Request, Resource, Verb},
};

const MANAGER: &str = "kube-controller-manager";

/// A Pod is refused until its account exists.
pub fn default_account(namespace: &str) -> Request {
    let account = json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": "default", "namespace": namespace},
    });
    let resource = Resource::of::<ServiceAccount>();
    Request::new(&resource, Verb::Create, account, MANAGER)
}

/// A quota without a status is not enforced. What `used` leaves out stays as the quota has it.
pub fn quota_status(quota: &Value, used: &Value) -> Request {
    let mut amounts = Map::new();
    for (name, _) in quota.entries("spec.hard") {
        let known = used.get(name).or(quota.at("status.used").get(name));
        amounts.insert(name.clone(), known.cloned().unwrap_or(json!("0")));
    }

    let mut updated = quota.clone();
    updated["status"] = json!({"hard": quota.at("spec.hard"), "used": amounts});
    updated.unset(&["metadata", "resourceVersion"]);

    let resource = Resource::of::<ResourceQuota>();
    Request::new(&resource, Verb::Update, updated, MANAGER)
}

/// What these objects use of a quota, with every workload at its full number of replicas.
pub fn usage_of(quota: &Value, objects: &[&Value], kinds: &Kinds) -> Value {
    // One that does not parse is refused when it is loaded.
    let Some(counting) = Quota::of(quota) else {
        return Value::Null;
    };

    let mut total = Usage::default();
    for object in objects {
        // What a controller owns is counted through its owner.
        let is_owned = !object.list("metadata.ownerReferences").is_empty();
        if object.namespace() == quota.namespace()
            && !is_owned
            && let Some(resource) = kinds.of(object)
        {
            total = total.plus(&usage_of_object(&counting, resource, object));
            total = total.plus(&usage_of_its_pods(&counting, object));
        }
    }

    let mut used = Map::new();
    for (name, amount) in total.0 {
        used.insert(name, amount.max(Quantity::ZERO).to_string().into());
    }
    used.into()
}

fn usage_of_object(quota: &Quota, resource: &Resource, object: &Value) -> Usage {
    let is_counted = if object.is("", "Pod") {
        quota.counts(Some(&PodTraits::of(&object["spec"])))
    } else {
        quota.counts(None)
    };

    if !is_counted {
        return Usage::default();
    }
    Usage::of_object(resource, object)
}

fn usage_of_its_pods(quota: &Quota, object: &Value) -> Usage {
    let Some(workload) = Workload::of(object) else {
        return Usage::default();
    };

    let pod = &workload.template()["spec"];
    if workload.is_transient() || !quota.counts(Some(&PodTraits::of(pod))) {
        return Usage::default();
    }
    Usage::of_pod(pod).times(workload.replicas())
}

/// One round of filling in aggregated ClusterRoles. `admin` aggregates `edit`, so it takes several.
pub fn aggregate(roles: &[Value]) -> Vec<Request> {
    let resource = Resource::of::<ClusterRole>();

    let mut patches = Vec::new();
    for role in roles {
        if let Some(rules) = aggregated_rules(role, roles)
            && rules != role.list("rules")
        {
            let body = json!({"rules": rules});
            let mut patch = Request::new(&resource, Verb::MergePatch, body, MANAGER);
            patch.name = role.name().into();
            patches.push(patch);
        }
    }
    patches
}

/// `None` for a role that aggregates nothing.
fn aggregated_rules(role: &Value, roles: &[Value]) -> Option<Vec<Value>> {
    let selectors = role.at("aggregationRule.clusterRoleSelectors").as_array()?;

    let mut rules = Vec::new();
    for part in roles {
        let is_selected = selectors.iter().any(|selector| selects(selector, part));
        if is_selected && part.name() != role.name() {
            rules.extend_from_slice(part.list("rules"));
        }
    }
    Some(rules)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_gets_a_usage_for_each_of_its_limits() {
        let quota = json!({
            "spec": {"hard": {"pods": "5", "secrets": "5", "services": "5"}},
            "status": {"used": {"pods": "1", "secrets": "1"}},
        });

        let request = quota_status(&quota, &json!({"pods": "3"}));

        let expected = json!({"pods": "3", "secrets": "1", "services": "0"});
        assert_eq!(request.body["status"]["used"], expected);
    }

    #[test]
    fn a_role_is_patched_only_while_it_lacks_the_rules_that_it_aggregates() {
        let rules = json!([{"verbs": ["get"]}]);
        let part = json!({"metadata": {"name": "part", "labels": {"in": "all"}}, "rules": rules});
        let mut all = json!({
            "metadata": {"name": "all"},
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"in": "all"}}]},
        });
        assert_eq!(aggregate(&[part.clone(), all.clone()]).len(), 1);

        all["rules"] = rules;
        assert!(aggregate(&[part, all]).is_empty());
    }
}
