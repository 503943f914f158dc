//! Which nodes kube-scheduler could give a Pod, if nothing else ran on them.
//!
//! The Pod may be a template that nobody has validated. What does not parse here, the server refuses.

mod host;
mod rivalry;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{
    host::{ARCHITECTURE, HOSTNAME, Host, NODE_POOL, shape_of},
    rivalry::Rivalry,
};
use super::{quantity::Quantity, usage::Usage};
use crate::model::{FieldPath, Object};

const REQUIRED_AFFINITY: &str =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const SPREAD: &str = "topologySpreadConstraints";

/// What a Pod asks of its node.
#[derive(Debug, Default, PartialEq)]
pub struct Placement {
    selector: BTreeMap<String, String>,
    /// Any one of them must hold, if there is one.
    terms: Vec<NodeSelectorTerm>,
    tolerations: Vec<Toleration>,
    /// The labels that it must be spread over.
    spread_keys: Vec<String>,
    requests: BTreeMap<String, Quantity>,
}

/// Why a node cannot take a Pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    /// The last that is looked at comes first, as it is the nearest miss.
    Room {
        resource: String,
        wanted: Quantity,
    },
    Spread {
        key: String,
    },
    Taint(String),
    Affinity {
        key: String,
    },
    Selector {
        key: String,
        value: String,
    },
}

impl Placement {
    /// `None` for a Pod that kube-scheduler does not place.
    pub fn of(pod: &Value) -> Option<Self> {
        let spec = &pod["spec"];
        let is_placed_by_default = matches!(spec.text("schedulerName"), "" | "default-scheduler");
        if !is_placed_by_default || spec.optional_text("nodeName").is_some() {
            return None;
        }

        let mut requests = BTreeMap::new();
        for (name, amount) in Usage::of_pod(spec).0 {
            if let Some(resource) = name.strip_prefix("requests.")
                && amount > Quantity::ZERO
            {
                requests.insert(resource.into(), amount);
            }
        }
        let spreads = spec.list(SPREAD).iter();
        let spreads = spreads.filter(|spread| spread["whenUnsatisfiable"] == "DoNotSchedule");

        Some(Self {
            spread_keys: spreads
                .map(|spread| spread.text("topologyKey").into())
                .collect(),
            selector: read(&spec["nodeSelector"]),
            terms: read::<NodeSelector>(spec.at(REQUIRED_AFFINITY)).node_selector_terms,
            tolerations: read(&spec["tolerations"]),
            requests,
        })
    }

    pub fn fits(&self, host: &Host) -> bool {
        self.exclusion_from(host).is_none()
    }

    /// Whether both go by the same labels.
    pub fn picks_as(&self, other: &Self) -> bool {
        self.selector == other.selector && self.terms == other.terms
    }

    /// Whether a DaemonSet makes a Pod for the node, which it does whatever room that has.
    pub fn is_meant_for(&self, host: &Host) -> bool {
        matches!(
            self.exclusion_from(host),
            None | Some(Exclusion::Room { .. } | Exclusion::Spread { .. })
        )
    }

    /// The first reason, in the order in which an author would think of them.
    pub fn exclusion_from(&self, host: &Host) -> Option<Exclusion> {
        for (key, value) in &self.selector {
            if !host.may_meet(&has_label(key, value)) {
                let (key, value) = (key.clone(), value.clone());
                return Some(Exclusion::Selector { key, value });
            }
        }
        if let Some(key) = unmet_key(&self.terms, host) {
            return Some(Exclusion::Affinity { key });
        }
        if let Some(taint) = host.taints.iter().find(|taint| !self.tolerates(taint)) {
            return Some(Exclusion::Taint(taint.key.clone()));
        }
        if let Some(key) = self
            .spread_keys
            .iter()
            .find(|key| !host.may_meet(&has_key(key)))
        {
            return Some(Exclusion::Spread { key: key.clone() });
        }

        let mut requests = self.requests.iter();
        let (resource, wanted) =
            requests.find(|(resource, wanted)| !host.has_room(resource, **wanted))?;
        Some(Exclusion::Room {
            resource: resource.clone(),
            wanted: *wanted,
        })
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| {
            let is_blank_or = |own: &Option<String>, theirs: &str| {
                own.as_deref()
                    .is_none_or(|own| own.is_empty() || own == theirs)
            };
            let has_its_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default()
                    == taint.value.as_deref().unwrap_or_default();

            is_blank_or(&toleration.effect, &taint.effect)
                && is_blank_or(&toleration.key, &taint.key)
                && has_its_value
        })
    }
}

impl Exclusion {
    /// Where the Pod's spec says it. Requests are the sum of many fields.
    pub fn field(&self) -> FieldPath {
        match self {
            Self::Room { resource, .. } => FieldPath::of("resources.requests").key(resource),
            Self::Spread { .. } => FieldPath::of(SPREAD),
            Self::Taint(_) => FieldPath::of("tolerations"),
            Self::Affinity { .. } => FieldPath::of(REQUIRED_AFFINITY),
            Self::Selector { key, .. } => FieldPath::of("nodeSelector").key(key),
        }
    }
}

/// As the subject of "excludes 2 nodes".
impl fmt::Display for Exclusion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room { resource, wanted } => {
                write!(
                    out,
                    "the request for {wanted} {resource} (Insufficient {resource})"
                )
            }
            Self::Spread { key } => write!(out, "the spread over the missing label `{key}`"),
            Self::Taint(key) => write!(out, "the untolerated taint `{key}`"),
            Self::Affinity { key } => write!(out, "the required node affinity for `{key}`"),
            Self::Selector { key, value } => write!(out, "the nodeSelector `{key}={value}`"),
        }
    }
}

/// Whether a PersistentVolume can be used from the node.
pub fn reaches(volume: &Value, host: &Host) -> bool {
    let selector: NodeSelector = read(volume.at("spec.nodeAffinity.required"));
    unmet_key(&selector.node_selector_terms, host).is_none()
}

/// If no term holds, the key that the first one fails on.
fn unmet_key(terms: &[NodeSelectorTerm], host: &Host) -> Option<String> {
    let mut first = None;
    for term in terms {
        let requirements = term.match_expressions.iter().chain(&term.match_fields);
        let unmet = requirements.flatten().find(|one| !host.may_meet(one))?;
        first.get_or_insert_with(|| unmet.key.clone());
    }
    first
}

fn has_label(key: &str, value: &str) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: key.into(),
        operator: "In".into(),
        values: Some(vec![value.into()]),
    }
}

fn has_key(key: &str) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: key.into(),
        operator: "Exists".into(),
        values: None,
    }
}

fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}
