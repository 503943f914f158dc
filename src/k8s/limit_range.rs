//! A LimitRange: the bounds that it sets, and the resources that it gives to containers.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::Value;

use super::{quantity::Quantity, workload::containers_of};
use crate::model::Object;

/// Amounts by resource, as they are written.
type Amounts = BTreeMap<String, Value>;

/// A LimitRange of the cluster or of the change.
pub struct Limits(Vec<Limit>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    #[serde(rename = "type")]
    scope: String,
    min: Option<Amounts>,
    max: Option<Amounts>,
    default: Option<Amounts>,
    default_request: Option<Amounts>,
}

/// An end of the range that a resource must keep to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Minimum,
    Maximum,
}

/// A resource outside its range, as the server reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub bound: Bound,
    pub resource: String,
    pub scope: String,
    pub allowed: Quantity,
    pub asked: Quantity,
}

impl Limits {
    /// `None` for a manifest that the server refuses.
    pub fn of(range: &Value) -> Option<Self> {
        let limits = Option::<Vec<Limit>>::deserialize(range.at("spec.limits")).ok()?;
        Some(Self(limits.unwrap_or_default()))
    }

    /// Gives the containers of a Pod or template the resources that they leave out.
    pub fn add_defaults(&self, pod: &mut Value) {
        for limit in self.0.iter().filter(|limit| limit.scope == "Container") {
            for list in ["spec.containers", "spec.initContainers"] {
                for container in pod.list_mut(list) {
                    limit.add_defaults(container);
                }
            }
        }
    }

    /// The first bound for containers that the Pod is outside of.
    pub fn breach_by(&self, pod: &Value) -> Option<Breach> {
        let limits = self.0.iter().filter(|limit| limit.scope == "Container");
        let mut pairs =
            limits.flat_map(|limit| containers_of(pod).map(move |container| (limit, container)));
        pairs.find_map(|(limit, container)| limit.breach_by(container))
    }

    /// Whether the bound that was breached is this range's.
    pub fn is_breached_by(&self, breach: &Breach) -> bool {
        self.bound_for(breach) == Some(breach.allowed)
    }

    /// Whether this range allows what was refused.
    pub fn allows(&self, breach: &Breach) -> bool {
        match (self.bound_for(breach), breach.bound) {
            (None, _) => true,
            (Some(minimum), Bound::Minimum) => breach.asked >= minimum,
            (Some(maximum), Bound::Maximum) => breach.asked <= maximum,
        }
    }

    fn bound_for(&self, breach: &Breach) -> Option<Quantity> {
        let mut limits = self.0.iter().filter(|limit| limit.scope == breach.scope);
        limits.find_map(|limit| {
            let amounts = match breach.bound {
                Bound::Minimum => limit.min.as_ref()?,
                Bound::Maximum => limit.max.as_ref()?,
            };
            Quantity::of(amounts.get(&breach.resource)?)
        })
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            resource,
            scope,
            allowed,
            asked,
            ..
        } = self;
        let bound = match self.bound {
            Bound::Minimum => "minimum",
            Bound::Maximum => "maximum",
        };
        write!(
            out,
            "the {bound} {resource} per {scope} is {allowed}, and it has {asked}"
        )
    }
}

impl Limit {
    fn breach_by(&self, container: &Value) -> Option<Breach> {
        for (bound, amounts) in [(Bound::Minimum, &self.min), (Bound::Maximum, &self.max)] {
            for (resource, allowed) in amounts.iter().flatten() {
                let allowed = Quantity::of(allowed)?;
                let sides = ["requests", "limits"].iter();
                let mut amounts =
                    sides.filter_map(|side| Quantity::of(&container["resources"][side][resource]));
                let outside = amounts.find(|asked| match bound {
                    Bound::Minimum => *asked < allowed,
                    Bound::Maximum => *asked > allowed,
                });

                if let Some(asked) = outside {
                    return Some(Breach {
                        bound,
                        resource: resource.clone(),
                        scope: self.scope.clone(),
                        allowed,
                        asked,
                    });
                }
            }
        }
        None
    }

    fn add_defaults(&self, container: &mut Value) {
        // A request defaults to the container's own limit before admission sees it.
        let own_limits = Amounts::deserialize(container.at("resources.limits")).ok();
        fill_in(container, "requests", own_limits.as_ref());
        fill_in(container, "requests", self.default_request.as_ref());
        fill_in(container, "limits", self.default.as_ref());
        fill_in(container, "limits", self.max.as_ref());
    }
}

fn fill_in(container: &mut Value, side: &str, defaults: Option<&Amounts>) {
    for (resource, amount) in defaults.into_iter().flatten() {
        if container["resources"][side][resource].is_null() {
            container.set(&["resources", side, resource], amount.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_containers_own_limit_is_its_request_before_any_default() {
        let limit = json!({"type": "Container", "defaultRequest": {"cpu": 1, "memory": "1Gi"}});
        let limits = Limits::of(&json!({"spec": {"limits": [limit]}})).unwrap();
        let mut pod = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": 2}}}]}});

        limits.add_defaults(&mut pod);

        let requests = &pod["spec"]["containers"][0]["resources"]["requests"];
        assert_eq!(*requests, json!({"cpu": 2, "memory": "1Gi"}));
    }
}
