//! How a deployer goes about a sync, as data. The timeline and the checks read it, and so name no
//! deployer.

use serde_json::Value;

use crate::model::Object;

/// What a deployer does whatever its options are.
#[derive(Debug)]
pub struct Conduct {
    /// As reports show it.
    pub name: &'static str,
    /// When it applies an object, given the object's index among those of the run.
    pub position: fn(&Value, usize) -> Position,
    /// It dry-runs a whole stage before it applies any of it, so no retry gets further.
    pub dry_runs_each_stage: bool,
    /// It starts a unit only when those that the unit depends on are ready.
    pub waits_for_dependencies: bool,
    /// Whether it gets from the first stage to the second only once the first one's awaited objects
    /// are healthy.
    pub has_gate_between: fn(Stage, Stage) -> bool,
    /// Whether it can be set to delete what leaves the repository.
    pub can_prune: bool,
    pub duplicates: Duplicates,
    pub advice: Advice,
}

/// An object's place in its unit's sync. A stage must succeed as a whole before the next one
/// starts. Within it, objects go by rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub stage: Stage,
    /// `None` comes before every write of the stage.
    pub rank: Option<usize>,
}

/// A part of a sync, in the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The Namespace that the deployer itself creates.
    Destination,
    /// What is pulled forward to before whatever needs it.
    Definitions,
    /// Phase 0 is the sync itself, and hooks come before and after.
    Wave { phase: i8, wave: i64 },
}

/// When a hook runs. Its number is the phase of a [`Stage::Wave`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Before = -1,
    Main = 0,
    After = 1,
    OnFailure = 2,
}

/// What becomes of two manifests of one object in a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// Nothing is deployed. The text ends the finding's sentence.
    Fail(&'static str),
    /// The second is applied as an update of the first.
    BothApplied,
    /// The text says why the first is not sent.
    OnlyLastSent(&'static str),
    LastWins,
    /// The one is gone before the other comes, as a hook can be.
    TakeTurns,
}

/// The deployer's own remedies, for the hints of findings.
#[derive(Debug)]
pub struct Advice {
    /// What turns server-side apply on.
    pub server_side_switch: &'static str,
    /// What has an object deleted and created anew.
    pub recreate_switch: Option<&'static str>,
    /// The last resort for fields that another manager owns.
    pub on_conflict: &'static str,
    /// How to have an object applied sooner.
    pub on_order: &'static str,
}

impl Advice {
    pub const KUBECTL: Self = Self {
        server_side_switch: "--server-side",
        recreate_switch: None,
        on_conflict: "take them with --force-conflicts",
        on_order: "in an earlier wave, or in a Kustomization that this one depends on",
    };
}

impl Position {
    pub const DESTINATION: Self = Self {
        stage: Stage::Destination,
        rank: Some(0),
    };
    /// Before the first hook.
    pub const RECORD: Self = Self {
        stage: Stage::Wave {
            phase: Phase::Before as i8,
            wave: i64::MIN,
        },
        rank: None,
    };
    pub const DEFINITIONS: Self = Self {
        stage: Stage::Definitions,
        rank: Some(0),
    };
    /// After all waves of the sync itself, and before the hooks that follow it.
    pub const LAST: Self = Self {
        stage: Stage::Wave {
            phase: Phase::Main as i8,
            wave: i64::MAX,
        },
        rank: None,
    };

    pub fn in_wave(phase: i8, wave: i64, rank: usize) -> Self {
        Self {
            stage: Stage::Wave { phase, wave },
            rank: Some(rank),
        }
    }

    /// Before the writes of a wave of the sync itself.
    pub fn opening_wave(wave: i64) -> Self {
        Self {
            stage: Stage::Wave {
                phase: Phase::Main as i8,
                wave,
            },
            rank: None,
        }
    }
}

/// For a deployer that goes on whatever becomes of an object.
pub fn no_gates(_: Stage, _: Stage) -> bool {
    false
}

/// Helm's order of kinds, which the other deployers have copied.
pub fn rank_by_kind(object: &Value) -> usize {
    let known = KIND_ORDER.iter().position(|kind| *kind == object.kind());
    known.unwrap_or(KIND_ORDER.len())
}

/// Whether other objects can only exist once this one does.
pub fn is_definition(object: &Value) -> bool {
    object.is_crd() || object.is("", "Namespace")
}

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
