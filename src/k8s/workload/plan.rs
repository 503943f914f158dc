//! What each kind of workload says about its Pods, brought into one shape.
//!
//! The object may be a manifest that nobody has validated or defaulted, so every field is optional
//! and a null is absent. Each kind reads only its own fields, with the server's types: what does
//! not parse here, the server refuses too.

use k8s_openapi::{
    api::apps::v1::{StatefulSetOrdinals, StatefulSetUpdateStrategy},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::WorkloadKind;

const DEFAULT_REPLICAS: i64 = 1;

/// How many Pods a controller runs, and how it brings them up to date.
pub(super) struct PodPlan {
    pub replicas: i64,
    pub replacement: Replacement,
    pub is_paused: bool,
    /// The number in the name of a StatefulSet's first Pod.
    pub first_ordinal: i64,
}

/// What becomes of the Pods when the template changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replacement {
    /// They stay as they are.
    Never,
    /// An old Pod may go before a new one comes.
    OldPodFirst,
    /// No old Pod may go until a new one runs beside it.
    NewPodFirst,
}

impl PodPlan {
    pub fn of(kind: WorkloadKind, object: &Value) -> Self {
        let spec = &object["spec"];
        match kind {
            WorkloadKind::Deployment => Self::of_deployment(&read(spec)),
            WorkloadKind::ReplicaSet => Self::of_replica_set(&read(spec)),
            WorkloadKind::StatefulSet => Self::of_stateful_set(&read(spec)),
            WorkloadKind::DaemonSet => Self::of_daemon_set(&read(spec), &read(&object["status"])),
            WorkloadKind::Job => Self::of_job(&read(spec)),
            WorkloadKind::CronJob => Self::of_cron_job(&read(spec)),
        }
    }

    fn new(replicas: i64, replacement: Replacement) -> Self {
        Self {
            replicas,
            replacement,
            is_paused: false,
            first_ordinal: 0,
        }
    }

    fn of_deployment(spec: &DeploymentFields) -> Self {
        let replicas = spec.replicas.unwrap_or(DEFAULT_REPLICAS);
        let strategy = spec.strategy.unwrap_or_default();
        let replacement = strategy.replacement(replicas, RollingBounds::DEPLOYMENT);

        Self {
            is_paused: spec.paused == Some(true),
            ..Self::new(replicas, replacement)
        }
    }

    fn of_replica_set(spec: &ReplicaSetFields) -> Self {
        let replicas = spec.replicas.unwrap_or(DEFAULT_REPLICAS);
        Self::new(replicas, Replacement::Never)
    }

    fn of_stateful_set(spec: &StatefulSetFields) -> Self {
        let replicas = spec.replicas.unwrap_or(DEFAULT_REPLICAS);
        let replacement = match &spec.update_strategy {
            Some(strategy) if holds_back_all(strategy, replicas) => Replacement::Never,
            _ => Replacement::OldPodFirst,
        };
        let first_ordinal = spec.ordinals.as_ref().and_then(|ordinals| ordinals.start);

        Self {
            first_ordinal: first_ordinal.unwrap_or(0).into(),
            ..Self::new(replicas, replacement)
        }
    }

    fn of_daemon_set(spec: &DaemonSetFields, status: &DaemonSetNodes) -> Self {
        // How many nodes a new one will match is not known.
        let replicas = status.desired_number_scheduled.unwrap_or(0).max(1);
        let strategy = spec.update_strategy.unwrap_or_default();
        let replacement = strategy.replacement(replicas, RollingBounds::DAEMON_SET);

        Self::new(replicas, replacement)
    }

    fn of_job(spec: &JobFields) -> Self {
        if spec.suspend == Some(true) {
            return Self::new(0, Replacement::Never);
        }

        // A Job gets through its work if its Pods fit one at a time.
        let replicas = spec.parallelism.unwrap_or(1).min(1);
        Self::new(replicas, Replacement::Never)
    }

    fn of_cron_job(spec: &CronJobFields) -> Self {
        let job = spec.job_template.and_then(|template| template.spec);
        let job = job.unwrap_or_default();
        let is_suspended = spec.suspend == Some(true) || job.suspend == Some(true);
        let replicas = if is_suspended { 0 } else { 1 };

        // The next run takes the new template.
        Self::new(replicas, Replacement::OldPodFirst)
    }
}

/// What is absent, or what the server would refuse, reads as the defaults.
fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// Whether a StatefulSet's strategy updates none of its Pods. Those below the partition stay.
fn holds_back_all(strategy: &StatefulSetUpdateStrategy, replicas: i64) -> bool {
    if strategy.type_.as_deref() == Some("OnDelete") {
        return true;
    }
    let rolling_update = strategy.rolling_update.as_ref();
    let partition = rolling_update.and_then(|update| update.partition);
    partition.is_some_and(|partition| i64::from(partition) >= replicas)
}

#[derive(Default, Deserialize)]
struct DeploymentFields {
    replicas: Option<i64>,
    paused: Option<bool>,
    strategy: Option<UpdateStrategy>,
}

#[derive(Default, Deserialize)]
struct ReplicaSetFields {
    replicas: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatefulSetFields {
    replicas: Option<i64>,
    update_strategy: Option<StatefulSetUpdateStrategy>,
    ordinals: Option<StatefulSetOrdinals>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DaemonSetFields {
    update_strategy: Option<UpdateStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DaemonSetNodes {
    desired_number_scheduled: Option<i64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct JobFields {
    parallelism: Option<i64>,
    suspend: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CronJobFields {
    suspend: Option<bool>,
    job_template: Option<JobTemplate>,
}

#[derive(Clone, Copy, Deserialize)]
struct JobTemplate {
    spec: Option<JobFields>,
}

/// A Deployment's `strategy`, or a DaemonSet's `updateStrategy`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: Option<StrategyType>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Deserialize)]
enum StrategyType {
    #[serde(alias = "")]
    RollingUpdate,
    Recreate,
    OnDelete,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<PodCount>,
    max_surge: Option<PodCount>,
}

/// What a kind's rolling update goes by where the manifest says nothing.
struct RollingBounds {
    max_unavailable: PodCount,
    max_surge: PodCount,
}

impl RollingBounds {
    const DEPLOYMENT: Self = Self {
        max_unavailable: PodCount::Percent(25),
        max_surge: PodCount::Percent(25),
    };
    const DAEMON_SET: Self = Self {
        max_unavailable: PodCount::Exactly(1),
        max_surge: PodCount::Exactly(0),
    };
}

impl UpdateStrategy {
    fn replacement(self, replicas: i64, defaults: RollingBounds) -> Replacement {
        match self.r#type {
            Some(StrategyType::OnDelete) => return Replacement::Never,
            Some(StrategyType::Recreate) => return Replacement::OldPodFirst,
            Some(StrategyType::RollingUpdate) | None => {}
        }

        let given = self.rolling_update.unwrap_or_default();
        let max_unavailable = given.max_unavailable.unwrap_or(defaults.max_unavailable);
        let max_surge = given.max_surge.unwrap_or(defaults.max_surge);

        // With neither allowed, the controller takes one Pod down all the same.
        if max_unavailable.rounded_down(replicas) == 0 && !max_surge.is_zero() {
            Replacement::NewPodFirst
        } else {
            Replacement::OldPodFirst
        }
    }
}

/// A number of Pods, written as `2` or as `25%` of the replicas.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "IntOrString")]
enum PodCount {
    Exactly(i64),
    Percent(i64),
}

impl PodCount {
    fn rounded_down(self, replicas: i64) -> i64 {
        match self {
            Self::Exactly(pods) => pods,
            Self::Percent(percent) => percent.saturating_mul(replicas) / 100,
        }
    }

    fn is_zero(self) -> bool {
        matches!(self, Self::Exactly(0) | Self::Percent(0))
    }
}

impl TryFrom<IntOrString> for PodCount {
    type Error = &'static str;

    fn try_from(written: IntOrString) -> Result<Self, Self::Error> {
        let text = match written {
            IntOrString::Int(pods) => return Ok(Self::Exactly(pods.into())),
            IntOrString::String(text) => text,
        };
        match text.strip_suffix('%').map(str::parse) {
            Some(Ok(percent)) => Ok(Self::Percent(percent)),
            _ => Err("expected a number or a percentage"),
        }
    }
}
