//! When a deployer applies an object, and so whether what it needs is there in time.

use super::change::Item;
use crate::{
    deployer::{Tool, argocd, helm},
    model::{Object, Role},
};

const KIND_ORDER: [&str; 30] = [
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
];

/// A stage must succeed as a whole before the next one starts. Within it, objects go by rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    stage: (i8, i64),
    rank: usize,
}

/// How the object that provides something stands to the one that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Before,
    /// Another unit provides it, at a time of its own.
    Sibling,
    /// The first attempt fails, and a retry gets through.
    Retry,
    Never,
}

pub fn step(tool: Tool, item: &Item<'_>) -> Step {
    let object = item.object();
    let by_kind = KIND_ORDER
        .iter()
        .position(|kind| *kind == object.kind())
        .unwrap_or(KIND_ORDER.len());
    let defines = object.is_crd() || object.is("", "Namespace");
    let (stage, rank) = match tool {
        _ if item.manifest.role == Role::Implied => ((i8::MIN, 0), 0),
        Tool::Kubectl => ((0, 0), item.index),
        // Argo CD pulls these forward to whatever needs them.
        Tool::ArgoCd | Tool::Unknown if defines => ((i8::MIN, 1), 0),
        Tool::Helm if object.is_crd() => ((i8::MIN, 1), 0),
        Tool::ArgoCd => (
            (argocd::phase(object).unwrap_or(0), argocd::wave(object)),
            by_kind,
        ),
        Tool::Helm | Tool::Unknown => {
            let rank = if object.kind().ends_with("Class") {
                0
            } else {
                by_kind
            };
            (
                (helm::phase(object).unwrap_or(0), argocd::wave(object)),
                rank,
            )
        }
        Tool::Flux if defines || object.kind() == "ClusterRole" => ((0, 0), 0),
        Tool::Flux if object.kind().ends_with("Class") => ((0, 1), 0),
        Tool::Flux => ((0, 2), by_kind),
        Tool::Spinnaker => ((0, 0), by_kind),
    };
    Step { stage, rank }
}

pub fn order(tool: Tool, provider: &Item<'_>, needer: &Item<'_>) -> Order {
    if !std::ptr::eq(provider.unit, needer.unit) {
        return match (
            needer.unit.depends_on.contains(&provider.unit.name),
            provider.unit.depends_on.contains(&needer.unit.name),
        ) {
            (true, _) => Order::Before,
            (false, true) if tool == Tool::Flux => Order::Never,
            (false, _) => Order::Sibling,
        };
    }
    let (provided, needed) = (step(tool, provider), step(tool, needer));
    match provided.stage.cmp(&needed.stage) {
        std::cmp::Ordering::Less => Order::Before,
        std::cmp::Ordering::Greater => Order::Never,
        // Flux dry-runs a whole stage before it applies any of it.
        _ if tool == Tool::Flux => Order::Never,
        _ if provided.rank < needed.rank => Order::Before,
        _ => Order::Retry,
    }
}
