//! The order in which Flux's apply library sends a set of objects, as in `ssa/sort.go` of
//! fluxcd/pkg.

use serde_json::Value;

use crate::{
    deployer::{Position, conduct::is_definition},
    model::Object,
};

/// Flux waits for each of these before it starts the next.
#[derive(Clone, Copy)]
pub enum ApplyStage {
    Definitions,
    Classes,
    Main,
}

/// Stands for every kind that is not listed.
const OTHERS: &str = "";

const KIND_ORDER: [&str; 26] = [
    "CustomResourceDefinition",
    "Namespace",
    "ClusterRole",
    "ClusterClass",
    "RuntimeClass",
    "PriorityClass",
    "StorageClass",
    "VolumeSnapshotClass",
    "IngressClass",
    "GatewayClass",
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
    OTHERS,
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

pub fn position(object: &Value, _: usize) -> Position {
    Position::in_wave(0, stage_of(object) as i64, rank_of(object))
}

pub fn stage_of(object: &Value) -> ApplyStage {
    if is_definition(object) || object.kind() == "ClusterRole" {
        ApplyStage::Definitions
    } else if object.kind().ends_with("Class") {
        ApplyStage::Classes
    } else {
        ApplyStage::Main
    }
}

pub fn rank_of(object: &Value) -> usize {
    let rank = |kind| KIND_ORDER.iter().position(|listed| *listed == kind);
    rank(object.kind()).or(rank(OTHERS)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn classes_come_before_their_users_and_webhooks_last() {
        let kinds = [
            "ClusterRole",
            "WidgetClass",
            "ConfigMap",
            "Secret",
            "Deployment",
            "PersistentVolumeClaim",
            "ValidatingWebhookConfiguration",
        ];

        let positions = kinds.map(|kind| position(&json!({"kind": kind}), 0));

        assert!(positions.is_sorted_by(|one, next| one < next));
    }
}
