//! How quota counts a Pod, a claim and a Service, each by its spec.
//!
//! The object may be a manifest that nobody has validated, so every field is optional and a null is
//! absent. A spec that does not parse here is one that the server refuses, and so uses nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::Usage;
use crate::{k8s::quantity::Quantity, model::Object};

/// The resources that a quota can also limit by their bare name, which means their requests.
const STANDARD_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub(super) fn read<T: DeserializeOwned + Default>(spec: &Value) -> T {
    T::deserialize(spec).unwrap_or_default()
}

/// The fields of a Pod's spec that quota looks at.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CountedPod {
    init_containers: Option<Vec<CountedContainer>>,
    containers: Option<Vec<CountedContainer>>,
    /// What the Pod asks for as a whole.
    resources: Option<CountedResources>,
    #[serde(default)]
    overhead: CountedAmounts,
    pub active_deadline_seconds: Option<i64>,
    pub priority_class_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CountedContainer {
    resources: Option<CountedResources>,
    restart_policy: Option<String>,
}

impl CountedContainer {
    fn usage(&self) -> Usage {
        match &self.resources {
            Some(resources) => resources.usage(),
            None => Usage::default(),
        }
    }

    /// Holds only for an init container.
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl CountedPod {
    pub fn usage(&self) -> Usage {
        let mut usage = self.peak_of_containers();
        if let Some(resources) = &self.resources {
            usage = usage.at_least(&resources.usage());
        }

        for name in STANDARD_RESOURCES {
            let requests = format!("requests.{name}");
            usage.add(&requests, self.overhead.get(name));
            usage.add(name, usage.get(&requests));
        }

        usage.count("pods");
        usage.count("count/pods");
        usage
    }

    /// Sidecars run beside everything after them; other init containers run one at a time.
    fn peak_of_containers(&self) -> Usage {
        let mut running = Usage::default();
        let mut peak = Usage::default();

        for container in self.init_containers.iter().flatten() {
            let while_starting = running.clone().plus(&container.usage());
            peak = peak.at_least(&while_starting);
            if container.is_sidecar() {
                running = while_starting;
            }
        }

        for container in self.containers.iter().flatten() {
            running = running.plus(&container.usage());
        }
        running.at_least(&peak)
    }
}

/// The fields of a PersistentVolumeClaim's spec that quota looks at.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CountedClaim {
    storage_class_name: Option<String>,
    resources: Option<CountedResources>,
}

impl CountedClaim {
    pub fn usage(&self) -> Usage {
        let storage = match &self.resources {
            Some(resources) => resources.requests.get("storage"),
            None => Quantity::ZERO,
        };

        let mut usage = Usage::default();
        usage.count("count/persistentvolumeclaims");
        usage.count("persistentvolumeclaims");
        usage.add("requests.storage", storage);

        if let Some(class) = &self.storage_class_name
            && !class.is_empty()
        {
            let class = format!("{class}.storageclass.storage.k8s.io");
            usage.count(&format!("{class}/persistentvolumeclaims"));
            usage.add(&format!("{class}/requests.storage"), storage);
        }
        usage
    }
}

/// The fields of a Service's spec that quota looks at.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CountedService {
    r#type: Option<String>,
    ports: Option<Vec<CountedPort>>,
    allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CountedPort {
    node_port: Option<i32>,
}

impl CountedService {
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        if self.r#type.as_deref() == Some("LoadBalancer") {
            usage.count("services.loadbalancers");
        }
        for port in self.ports.iter().flatten() {
            if self.allocates_node_ports() || port.node_port.is_some() {
                usage.count("services.nodeports");
            }
        }
        usage
    }

    fn allocates_node_ports(&self) -> bool {
        match self.r#type.as_deref() {
            Some("NodePort") => true,
            Some("LoadBalancer") => self.allocate_load_balancer_node_ports.unwrap_or(true),
            _ => false,
        }
    }
}

/// The `resources` of a container, a Pod or a claim.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CountedResources {
    requests: CountedAmounts,
    limits: CountedAmounts,
}

impl CountedResources {
    fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for (name, limit) in &self.limits.0 {
            usage.set(&format!("limits.{name}"), *limit);
            // A request defaults to its limit.
            usage.set(&format!("requests.{name}"), *limit);
        }
        for (name, request) in &self.requests.0 {
            usage.set(&format!("requests.{name}"), *request);
        }
        usage
    }
}

/// Quantities by the name of their resource, as in `requests`.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct CountedAmounts(BTreeMap<String, Quantity>);

impl CountedAmounts {
    fn get(&self, name: &str) -> Quantity {
        self.0.get(name).copied().unwrap_or_default()
    }
}

/// One odd amount must not void the others: the server takes a bare `Mi`, which a template with an
/// empty value leaves behind, as zero.
impl From<Value> for CountedAmounts {
    fn from(written: Value) -> Self {
        let mut amounts = BTreeMap::new();
        for (name, amount) in written.entries("") {
            if !amount.is_null() {
                amounts.insert(name.clone(), Quantity::of(amount).unwrap_or_default());
            }
        }
        Self(amounts)
    }
}
