//! The addresses that a Service picks for itself, and the Pods that it leads to.

use std::fmt;

use serde_json::Value;

use crate::model::{FieldPath, Object};

/// Something of which a cluster has only one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    NodePort(u64),
    ClusterIp(String),
}

/// An address, and the first field that names it.
pub struct NamedAddress {
    pub address: Address,
    pub field: FieldPath,
}

/// The labels that its Pods must have. Without any, its endpoints are not Kubernetes' business.
pub fn selector_of(service: &Value) -> Vec<(&String, &Value)> {
    if service.text("spec.type") == "ExternalName" {
        return Vec::new();
    }
    service.entries("spec.selector").collect()
}

/// `pod` may be a template.
pub fn selects_pod(service: &Value, pod: &Value) -> bool {
    let selector = selector_of(service);
    let labels = pod.at("metadata.labels");
    !selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == **value)
}

/// The addresses that a Service names, each once. Any other object has none.
pub fn addresses_of(object: &Value) -> Vec<NamedAddress> {
    if !object.is("", "Service") {
        return Vec::new();
    }

    let mut named: Vec<NamedAddress> = Vec::new();
    for field in address_fields(object) {
        if let Some(address) = field.get(object).and_then(Address::of)
            && named.iter().all(|earlier| earlier.address != address)
        {
            named.push(NamedAddress { address, field });
        }
    }
    named
}

fn address_fields(service: &Value) -> Vec<FieldPath> {
    let mut fields = vec![
        FieldPath::of("spec.clusterIP"),
        FieldPath::of("spec.healthCheckNodePort"),
    ];
    for index in 0..service.list("spec.ports").len() {
        fields.push(FieldPath::of("spec.ports").index(index).key("nodePort"));
    }
    for index in 0..service.list("spec.clusterIPs").len() {
        fields.push(FieldPath::of("spec.clusterIPs").index(index));
    }
    fields
}

impl Address {
    /// `None` for a value that leaves the choice to the server, or asks for no address.
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Number(port) => port.as_u64().filter(|port| *port != 0).map(Self::NodePort),
            Value::String(ip) if !ip.is_empty() && ip != "None" => {
                Some(Self::ClusterIp(ip.clone()))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodePort(port) => write!(out, "nodePort {port}"),
            Self::ClusterIp(ip) => write!(out, "clusterIP {ip}"),
        }
    }
}
