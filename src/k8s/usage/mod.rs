//! What an object counts for in a ResourceQuota.

mod specs;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::specs::{CountedClaim, CountedPod, CountedService, read};
use super::quantity::Quantity;
use crate::model::Resource;

/// Amounts by the names that a quota gives them, such as `requests.cpu` and `count/pods`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage(pub BTreeMap<String, Quantity>);

/// What the scopes of a quota look at in a Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodTraits {
    pub(super) best_effort: bool,
    pub(super) terminating: bool,
    pub(super) priority_class: Option<String>,
}

impl Usage {
    /// What the object itself uses. The Pods of a workload are not part of that.
    pub fn of_object(resource: &Resource, object: &Value) -> Self {
        let spec = &object["spec"];
        match (resource.group.as_str(), resource.kind.as_str()) {
            ("", "Pod") => Self::of_pod(spec),
            ("", "PersistentVolumeClaim") => Self::of_claim(spec),
            ("", "Service") => Self::one_of(resource).plus(&read::<CountedService>(spec).usage()),
            _ => Self::one_of(resource),
        }
    }

    pub fn of_pod(spec: &Value) -> Self {
        read::<CountedPod>(spec).usage()
    }

    pub fn of_claim(spec: &Value) -> Self {
        read::<CountedClaim>(spec).usage()
    }

    pub fn get(&self, resource: &str) -> Quantity {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub fn times(&self, factor: i64) -> Self {
        let mut product = self.clone();
        for amount in product.0.values_mut() {
            *amount = amount.times(factor);
        }
        product
    }

    pub fn plus(mut self, other: &Self) -> Self {
        for (name, amount) in &other.0 {
            self.add(name, *amount);
        }
        self
    }

    /// Each resource at the larger of the two amounts.
    pub fn at_least(mut self, other: &Self) -> Self {
        for (name, amount) in &other.0 {
            self.set(name, self.get(name).max(*amount));
        }
        self
    }

    /// A quota can count the objects of any kind, and a core kind also by its bare name.
    fn one_of(resource: &Resource) -> Self {
        let mut usage = Self::default();
        usage.count(&format!("count/{}", resource.qualified_name()));
        if resource.group.is_empty() {
            usage.count(&resource.plural);
        }
        usage
    }

    fn set(&mut self, resource: &str, amount: Quantity) {
        self.0.insert(resource.into(), amount);
    }

    fn add(&mut self, resource: &str, amount: Quantity) {
        self.set(resource, self.get(resource) + amount);
    }

    fn count(&mut self, resource: &str) {
        self.add(resource, Quantity::whole(1));
    }
}

impl PodTraits {
    pub fn of(spec: &Value) -> Self {
        let pod = read::<CountedPod>(spec);
        let usage = pod.usage();

        Self {
            best_effort: usage.get("cpu") == Quantity::ZERO
                && usage.get("memory") == Quantity::ZERO,
            terminating: pod.active_deadline_seconds.is_some(),
            priority_class: pod.priority_class_name.filter(|name| !name.is_empty()),
        }
    }
}
