//! A ResourceQuota: what it allows, what is in use, and what it counts.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ScopeSelector, ScopedResourceSelectorRequirement as Scope};
use serde::Deserialize;
use serde_json::Value;

use super::{quantity::Quantity, usage::PodTraits, workload::containers_of};
use crate::model::Object;

/// A ResourceQuota of the cluster or of the change.
pub struct Quota {
    pub hard: BTreeMap<String, Quantity>,
    /// Empty until the controller has counted.
    pub used: BTreeMap<String, Quantity>,
    scopes: Vec<Scope>,
}

/// k8s-openapi's own type refuses a number as an amount, which the server takes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct QuotaSpec {
    hard: Option<BTreeMap<String, Quantity>>,
    scopes: Option<Vec<String>>,
    scope_selector: Option<ScopeSelector>,
}

impl Quota {
    /// `None` for a manifest that the server refuses.
    pub fn of(object: &Value) -> Option<Self> {
        let spec = Option::<QuotaSpec>::deserialize(&object["spec"])
            .ok()?
            .unwrap_or_default();
        let used = Option::<BTreeMap<_, _>>::deserialize(object.at("status.used")).ok()?;

        let selected = spec
            .scope_selector
            .and_then(|selector| selector.match_expressions);
        let mut scopes = selected.unwrap_or_default();
        for scope_name in spec.scopes.unwrap_or_default() {
            scopes.push(Scope {
                scope_name,
                operator: "Exists".into(),
                values: None,
            });
        }
        Some(Self {
            hard: spec.hard.unwrap_or_default(),
            used: used.unwrap_or_default(),
            scopes,
        })
    }

    /// A quota with scopes counts only the Pods that are in all of them. `pod` is absent for what
    /// is no Pod.
    pub fn counts(&self, pod: Option<&PodTraits>) -> bool {
        self.scopes
            .iter()
            .all(|scope| pod.is_some_and(|pod| is_in(scope, pod)))
    }

    /// Whether it may refuse something that `other` allows.
    pub fn is_tighter_than(&self, other: &Self) -> bool {
        let is_lower = |(resource, limit): (&String, &Quantity)| {
            other.hard.get(resource).is_none_or(|theirs| limit < theirs)
        };
        self.scopes != other.scopes || self.hard.iter().any(is_lower)
    }

    /// A resource that the quota limits, and for which a container of the Pod names no amount.
    pub fn unnamed_resource_of(&self, pod: &Value) -> Option<String> {
        if !self.counts(Some(&PodTraits::of(&pod["spec"]))) {
            return None;
        }
        let is_unnamed = |name: &&String| {
            let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
            // A request defaults to the limit.
            let lacks_it = |container: &Value| {
                let resources = &container["resources"];
                resources[side][resource].is_null() && resources["limits"][resource].is_null()
            };
            ["cpu", "memory"].contains(&resource) && containers_of(pod).any(lacks_it)
        };
        self.hard.keys().find(is_unnamed).cloned()
    }

    pub fn has_scopes(&self) -> bool {
        !self.scopes.is_empty()
    }

    /// The limit on `resource`, if `amount` is above it.
    pub fn exceeded_by(&self, resource: &str, amount: Quantity) -> Option<Quantity> {
        self.hard
            .get(resource)
            .copied()
            .filter(|hard| amount > *hard)
    }
}

fn is_in(scope: &Scope, pod: &PodTraits) -> bool {
    let class = pod.priority_class.as_ref();
    let is_listed = scope
        .values
        .iter()
        .flatten()
        .any(|value| Some(value) == class);

    match (scope.scope_name.as_str(), scope.operator.as_str()) {
        ("BestEffort", _) => pod.best_effort,
        ("NotBestEffort", _) => !pod.best_effort,
        ("Terminating", _) => pod.terminating,
        ("NotTerminating", _) => !pod.terminating,
        ("PriorityClass", "In") => is_listed,
        ("PriorityClass", "NotIn") => !is_listed,
        ("PriorityClass", "DoesNotExist") => class.is_none(),
        ("PriorityClass", _) => class.is_some(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_scoped_quota_counts_only_its_own_pods() {
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["high"]});
        let quota =
            Quota::of(&json!({"spec": {"scopeSelector": {"matchExpressions": [scope]}}})).unwrap();
        let counts = |spec: Value| quota.counts(Some(&PodTraits::of(&spec)));

        assert!(counts(json!({"priorityClassName": "high"})));
        assert!(!counts(json!({})));
        assert!(!quota.counts(None));
    }
}
