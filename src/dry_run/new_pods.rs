//! What is kept of the Pods that a step starts, for the checks of its roll-out.

use serde_json::{Value, json};

use super::probe::Probe;
use crate::{
    k8s::workload::{Workload, controller_pod},
    model::Object,
};

/// The Pods that a write or a controller creates.
#[derive(Debug)]
pub struct NewPods {
    /// As text: parsed, thousands of them would take many times the memory.
    pod: String,
    /// With a DaemonSet, one.
    pub replicas: i64,
    pub update: Update,
}

/// What becomes of the old Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// There are none, or they stay.
    None,
    OldPodFirst,
    NewPodFirst,
}

impl NewPods {
    /// `stored` is a Pod or a workload, and `old` the live one that it updates.
    pub(super) fn of(stored: &Value, old: Option<&Value>, probe: Option<&Probe>) -> Self {
        let Some(workload) = Workload::of(stored) else {
            return Self::of_pod(stored, 1, Update::None);
        };

        let old = old.and_then(Workload::of);
        let update = match old.filter(|old| old.template() != workload.template()) {
            None => Update::None,
            Some(_) if workload.needs_surge() => Update::NewPodFirst,
            Some(_) => Update::OldPodFirst,
        };
        match probe.and_then(|probe| probe.evidence.answer.stored()) {
            Some(admitted) => Self::of_pod(admitted, workload.replicas(), update),
            None => Self::of_pod(&controller_pod(workload), workload.replicas(), update),
        }
    }

    /// With what admission adds, as far as a dry run has shown that.
    pub fn pod(&self) -> Value {
        serde_json::from_str(&self.pod).unwrap_or_default()
    }

    fn of_pod(pod: &Value, replicas: i64, update: Update) -> Self {
        let pod = json!({"metadata": {"labels": pod.at("metadata.labels")}, "spec": pod["spec"]});
        Self {
            pod: pod.to_string(),
            replicas,
            update,
        }
    }
}
