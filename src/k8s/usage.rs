//! What an object counts for in a ResourceQuota.

use std::collections::BTreeMap;

use serde_json::Value;

use super::quantity::Quantity;
use crate::model::{Object, Resource};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage(pub BTreeMap<String, Quantity>);

/// What the scopes of a quota look at in a Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodTraits {
    best_effort: bool,
    terminating: bool,
    priority_class: Option<String>,
}

impl Usage {
    pub fn get(&self, resource: &str) -> Quantity {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub fn times(&self, factor: i64) -> Self {
        Self(
            self.0
                .iter()
                .map(|(name, amount)| (name.clone(), amount.times(factor)))
                .collect(),
        )
    }

    pub fn plus(mut self, other: &Self) -> Self {
        other
            .0
            .iter()
            .for_each(|(name, amount)| self.add(name, *amount));
        self
    }

    fn add(&mut self, resource: &str, amount: Quantity) {
        self.0.insert(resource.into(), self.get(resource) + amount);
    }

    /// Each resource at the larger of the two amounts.
    pub fn at_least(mut self, other: &Self) -> Self {
        for (name, amount) in &other.0 {
            self.0.insert(name.clone(), self.get(name).max(*amount));
        }
        self
    }

    pub fn of_object(resource: &Resource, object: &Value) -> Self {
        let (mut usage, one) = (Self::default(), Quantity::whole(1));
        usage.add(&format!("count/{}", resource.qualified_name()), one);
        if resource.group.is_empty() {
            usage.add(&resource.plural, one);
        }
        match (resource.group.as_str(), resource.kind.as_str()) {
            ("", "Pod") => Self::of_pod(&object["spec"]),
            ("", "PersistentVolumeClaim") => Self::of_claim(&object["spec"]),
            ("", "Service") => {
                let (kind, ports) = (object.text("spec.type"), object.list("spec.ports"));
                let allocates = kind == "NodePort"
                    || (kind == "LoadBalancer"
                        && object.at("spec.allocateLoadBalancerNodePorts") != false);
                let node_ports = ports
                    .iter()
                    .filter(|port| allocates || port.get("nodePort").is_some())
                    .count();
                usage.add("services.nodeports", one.times(node_ports as i64));
                usage.add(
                    "services.loadbalancers",
                    one.times((kind == "LoadBalancer").into()),
                );
                usage
            }
            _ => usage,
        }
    }

    pub fn of_claim(spec: &Value) -> Self {
        let (mut usage, one) = (Self::default(), Quantity::whole(1));
        usage.add("count/persistentvolumeclaims", one);
        let class = spec
            .optional_text("storageClassName")
            .map(|class| format!("{class}.storageclass.storage.k8s.io/"));
        for prefix in std::iter::once(String::new()).chain(class) {
            usage.add(&format!("{prefix}persistentvolumeclaims"), one);
            usage.add(
                &format!("{prefix}requests.storage"),
                Quantity::of(spec.at("resources.requests.storage")).unwrap_or_default(),
            );
        }
        usage
    }

    /// Sidecars run beside everything after them; other init containers run one at a time.
    pub fn of_pod(spec: &Value) -> Self {
        let (mut sidecars, mut peak) = (Self::default(), Self::default());
        for container in spec.list("initContainers") {
            let running = sidecars.clone().plus(&Self::of_container(container));
            peak = peak.at_least(&running);
            if container.text("restartPolicy") == "Always" {
                sidecars = running;
            }
        }
        let running = spec
            .list("containers")
            .iter()
            .fold(sidecars, |sum, container| {
                sum.plus(&Self::of_container(container))
            });
        let mut usage = running.at_least(&peak).at_least(&Self::of_container(spec));
        for name in ["cpu", "memory", "ephemeral-storage"] {
            usage.add(
                &format!("requests.{name}"),
                Quantity::of(&spec["overhead"][name]).unwrap_or_default(),
            );
            usage.add(name, usage.get(&format!("requests.{name}")));
        }
        ["pods", "count/pods"]
            .iter()
            .for_each(|name| usage.add(name, Quantity::whole(1)));
        usage
    }

    fn of_container(container: &Value) -> Self {
        let mut usage = Self::default();
        // A request defaults to its limit.
        for (side, source) in [
            ("limits", "limits"),
            ("requests", "limits"),
            ("requests", "requests"),
        ] {
            for (name, amount) in container["resources"].entries(source) {
                usage.0.insert(
                    format!("{side}.{name}"),
                    Quantity::of(amount).unwrap_or_default(),
                );
            }
        }
        usage
    }

    /// From `exceeded quota: q, requested: cpu=1,memory=1Gi, used: …`, which has what admission added to the Pod.
    pub fn corrected_by(self, message: &str) -> Self {
        let requested = message
            .split_once("requested: ")
            .and_then(|(_, rest)| rest.split(", ").next())
            .unwrap_or_default();
        let pairs = requested.split(',').filter_map(|pair| pair.split_once('='));
        self.at_least(&Self(
            pairs
                .filter_map(|(name, amount)| Some((name.into(), Quantity::parse(amount)?)))
                .collect(),
        ))
    }
}

impl PodTraits {
    pub fn of(spec: &Value) -> Self {
        let usage = Usage::of_pod(spec);
        Self {
            best_effort: ["cpu", "memory"]
                .iter()
                .all(|name| usage.get(name) == Quantity::ZERO),
            terminating: !spec["activeDeadlineSeconds"].is_null(),
            priority_class: spec.optional_text("priorityClassName").map(Into::into),
        }
    }
}

/// A quota with scopes counts only the Pods that are in all of them.
pub fn is_in_scope(quota: &Value, pod: Option<&PodTraits>) -> bool {
    let plain = quota
        .texts("spec.scopes")
        .map(|scope| (scope, &Value::Null));
    let selected = quota
        .list("spec.scopeSelector.matchExpressions")
        .iter()
        .map(|it| (it.text("scopeName"), it));
    plain.chain(selected).all(|(scope, expression)| {
        let Some(pod) = pod else { return false };
        let listed = expression
            .texts("values")
            .any(|value| Some(value) == pod.priority_class.as_deref());
        match (scope, expression.text("operator")) {
            ("BestEffort", _) => pod.best_effort,
            ("NotBestEffort", _) => !pod.best_effort,
            ("Terminating", _) => pod.terminating,
            ("NotTerminating", _) => !pod.terminating,
            ("PriorityClass", "In") => listed,
            ("PriorityClass", "NotIn") => !listed,
            ("PriorityClass", "DoesNotExist") => pod.priority_class.is_none(),
            ("PriorityClass", _) => pod.priority_class.is_some(),
            _ => false,
        }
    })
}
