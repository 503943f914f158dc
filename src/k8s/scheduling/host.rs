//! A node that is there, or one that a Karpenter NodePool could start.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement as Requirement, Taint};
use serde_json::{Map, Value, json};

use super::read;
use crate::{k8s::quantity::Quantity, model::Object};

/// Its group and kind.
pub const NODE_POOL: (&str, &str) = ("karpenter.sh", "NodePool");
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCHITECTURE: &str = "kubernetes.io/arch";
/// The only field that a selector can match. No label has such a key in practice.
const NAME_FIELD: &str = "metadata.name";

/// These say how a node fares just now, and not what it is for.
const PASSING_TAINTS: [&str; 5] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
];
/// Karpenter picks a machine that has such a label, where the pool leaves it open.
const MACHINE_LABELS: [&str; 7] = [
    "kubernetes.io",
    "k8s.io",
    "k8s.aws",
    "karpenter.sh",
    "karpenter.azure.com",
    "eks.amazonaws.com",
    "csi.aws.com",
];

/// What a Pod could run on.
#[derive(Debug)]
pub struct Host {
    labels: BTreeMap<String, LabelValues>,
    /// Those that keep Pods away.
    pub(super) taints: Vec<Taint>,
    /// Of a node, what is allocatable. Of a pool, its limits.
    room: BTreeMap<String, Quantity>,
    is_a_pool: bool,
}

/// What a label may turn out to be.
#[derive(Clone, Debug)]
enum LabelValues {
    OneOf(Vec<String>),
    AnyBut(Vec<String>),
}

impl Host {
    /// `None` for a node that was made for one Pod, and says nothing of the next.
    pub fn of_node(node: &Value) -> Option<Self> {
        if node.label("eks.amazonaws.com/compute-type") == Some("fargate") {
            return None;
        }
        let mut labels = exact_labels(node);
        labels.insert(NAME_FIELD.into(), LabelValues::exactly(node.name()));

        Some(Self {
            labels,
            taints: lasting_taints(node.at("spec.taints")),
            room: read(node.at("status.allocatable")),
            is_a_pool: false,
        })
    }

    pub fn of_pool(pool: &Value) -> Self {
        let template = pool.at("spec.template");
        let mut labels = exact_labels(template);
        labels.insert(
            "karpenter.sh/nodepool".into(),
            LabelValues::exactly(pool.name()),
        );
        // A new node has none of the names that a Pod may ask for.
        labels.insert(HOSTNAME.into(), LabelValues::exactly(""));

        for requirement in read::<Vec<Requirement>>(template.at("spec.requirements")) {
            let values = requirement.values.unwrap_or_default();
            let values = match requirement.operator.as_str() {
                "In" => LabelValues::OneOf(values),
                "NotIn" => LabelValues::AnyBut(values),
                "DoesNotExist" => continue,
                _ => LabelValues::AnyBut(Vec::new()),
            };
            labels.entry(requirement.key).or_insert(values);
        }

        Self {
            labels,
            taints: lasting_taints(template.at("spec.taints")),
            room: read(pool.at("spec.limits")),
            is_a_pool: true,
        }
    }

    /// For a node of a snapshot, which may stand for any name.
    pub fn of_any_name(mut self) -> Self {
        for key in [NAME_FIELD, HOSTNAME] {
            self.labels
                .insert(key.into(), LabelValues::AnyBut(Vec::new()));
        }
        self
    }

    pub fn name(&self) -> Option<&str> {
        self.label(NAME_FIELD)
    }

    /// `None` also if it is open.
    pub fn label(&self, key: &str) -> Option<&str> {
        match self.labels.get(key)? {
            LabelValues::OneOf(values) if values.len() == 1 => Some(&values[0]),
            _ => None,
        }
    }

    pub(super) fn has_room(&self, resource: &str, wanted: Quantity) -> bool {
        match self.room.get(resource) {
            Some(room) => wanted <= *room,
            None => self.is_a_pool,
        }
    }

    pub(super) fn may_meet(&self, requirement: &Requirement) -> bool {
        match self.labels.get(&requirement.key) {
            Some(LabelValues::OneOf(values)) => {
                values.iter().any(|value| meets(Some(value), requirement))
            }
            Some(LabelValues::AnyBut(barred)) => {
                let mut listed = requirement.values.iter().flatten();
                requirement.operator != "In" || listed.any(|value| !barred.contains(value))
            }
            None if self.is_a_pool && is_of_the_machine(&requirement.key) => true,
            None => meets(None, requirement),
        }
    }
}

impl LabelValues {
    fn exactly(value: &str) -> Self {
        Self::OneOf(vec![value.into()])
    }
}

/// A node without its name, and without all that tells it from another of its kind.
pub fn shape_of(node: &Value) -> Value {
    let hostname = node.label(HOSTNAME).unwrap_or(node.name());
    let mut labels = Map::new();
    for (key, value) in node.entries("metadata.labels") {
        let is_its_own = value == node.name() || value == hostname || key.ends_with("instance-id");
        if !is_its_own {
            labels.insert(key.clone(), value.clone());
        }
    }

    let mut taints = lasting_taints(node.at("spec.taints"));
    for taint in &mut taints {
        taint.time_added = None;
    }
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"labels": labels},
        "spec": {"taints": taints},
        "status": {"allocatable": node.at("status.allocatable")},
    })
}

fn exact_labels(object: &Value) -> BTreeMap<String, LabelValues> {
    object
        .entries("metadata.labels")
        .map(|(key, value)| (key.clone(), LabelValues::exactly(value.text(""))))
        .collect()
}

fn lasting_taints(written: &Value) -> Vec<Taint> {
    let mut taints: Vec<Taint> = read(written);
    taints.retain(|taint| {
        let is_passing = PASSING_TAINTS.iter().any(|key| taint.key.starts_with(key));
        taint.effect != "PreferNoSchedule" && !is_passing
    });
    taints
}

fn is_of_the_machine(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| {
        let is_a_role = domain.starts_with("node-role.") || domain.starts_with("node-restriction.");
        !is_a_role && MACHINE_LABELS.iter().any(|known| domain.ends_with(known))
    })
}

fn meets(value: Option<&String>, requirement: &Requirement) -> bool {
    let listed = requirement.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(listed.first()));

    match requirement.operator.as_str() {
        "In" => value.is_some_and(|value| listed.contains(value)),
        "NotIn" => value.is_none_or(|value| !listed.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => true,
    }
}
