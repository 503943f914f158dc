//! What keeps two Pods apart.

use std::fmt;

use serde_json::Value;

use super::{HOSTNAME, Host};
use crate::{
    k8s::{selector::selects, workload::containers_of},
    model::{FieldPath, Object},
};

const ANTI_AFFINITY: &str =
    "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const ANY_ADDRESS: [&str; 2] = ["", "0.0.0.0"];

/// One reason why two Pods cannot run side by side.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rivalry {
    HostPort(u64),
    AntiAffinity { topology_key: String },
}

/// A port that a Pod takes on its node.
struct HostPort<'a> {
    number: u64,
    protocol: &'a str,
    address: &'a str,
}

impl Rivalry {
    /// Both are Pods or templates of that namespace.
    pub fn between(one: &Value, other: &Value, namespace: &str) -> Vec<Self> {
        let mut rivalries = Self::over_ports(one, other);

        // The scheduler honours the terms of a Pod that is there, too.
        for (pod, rival) in [(one, other), (other, one)] {
            for term in pod["spec"].list(ANTI_AFFINITY) {
                if covers(term, namespace) && repels(term, pod, rival) {
                    let topology_key = term.text("topologyKey").into();
                    rivalries.push(Self::AntiAffinity { topology_key });
                }
            }
        }
        rivalries
    }

    /// Those that hold across namespaces.
    pub fn over_ports(one: &Value, other: &Value) -> Vec<Self> {
        let taken = host_ports(other);
        let mut ports = host_ports(one);
        ports.retain(|port| taken.iter().any(|theirs| port.collides_with(theirs)));
        ports
            .iter()
            .map(|port| Self::HostPort(port.number))
            .collect()
    }

    /// The part of the cluster that has room for only one of the two. A node outside all is free.
    pub fn domain_of<'a>(&self, node: &'a Host) -> Option<&'a str> {
        match self {
            Self::HostPort(_) => node.name(),
            Self::AntiAffinity { topology_key } => node.label(topology_key),
        }
    }

    /// Whether each node is a domain of its own.
    pub fn is_about_nodes(&self) -> bool {
        !matches!(self, Self::AntiAffinity { topology_key } if topology_key != HOSTNAME)
    }

    /// What its domains are, in a message.
    pub fn noun_for_domain(&self) -> String {
        match self {
            Self::AntiAffinity { topology_key } if !self.is_about_nodes() => {
                format!("`{topology_key}`")
            }
            _ => "node".into(),
        }
    }

    /// In the Pod's spec.
    pub fn field(&self) -> FieldPath {
        match self {
            Self::HostPort(_) => FieldPath::of("containers"),
            Self::AntiAffinity { .. } => FieldPath::of(ANTI_AFFINITY),
        }
    }
}

impl fmt::Display for Rivalry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostPort(number) => write!(out, "hostPort {number}"),
            Self::AntiAffinity { .. } => write!(out, "the required anti-affinity"),
        }
    }
}

impl HostPort<'_> {
    fn collides_with(&self, other: &Self) -> bool {
        let shares_an_address = self.address == other.address
            || ANY_ADDRESS.contains(&self.address)
            || ANY_ADDRESS.contains(&other.address);
        self.number == other.number && self.protocol == other.protocol && shares_an_address
    }
}

fn host_ports(pod: &Value) -> Vec<HostPort<'_>> {
    let key = if pod.is_true("spec.hostNetwork") {
        "containerPort"
    } else {
        "hostPort"
    };

    let mut ports = Vec::new();
    for port in containers_of(pod).flat_map(|container| container.list("ports")) {
        if let Some(number @ 1..) = port[key].as_u64() {
            ports.push(HostPort {
                number,
                protocol: port.optional_text("protocol").unwrap_or("TCP"),
                address: port.text("hostIP"),
            });
        }
    }
    ports
}

/// Whether the term surely means the namespace of its own Pod. Its labels are not looked at.
fn covers(term: &Value, namespace: &str) -> bool {
    match term["namespaceSelector"].as_object() {
        Some(selector) if selector.is_empty() => true,
        None if term.list("namespaces").is_empty() => true,
        _ => term.texts("namespaces").any(|named| named == namespace),
    }
}

fn repels(term: &Value, pod: &Value, rival: &Value) -> bool {
    let agrees_on = |key| pod.label(key) == rival.label(key);

    term["labelSelector"].is_object()
        && selects(&term["labelSelector"], rival)
        && term.texts("matchLabelKeys").all(agrees_on)
        && !term.texts("mismatchLabelKeys").any(agrees_on)
}
