//! The Pods that a workload's controller would create: how many, when, and what they look like.

mod plan;
mod pod;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::plan::{PodPlan, Replacement};
pub use self::pod::controller_pod;
use super::selector::selects;
use crate::model::{FieldPath, Object};

/// The most claims to work out per template, since `replicas` is whatever the change says.
const MAX_CLAIMS: i64 = 1000;

/// An object whose controller creates Pods from a template.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub object: &'a Value,
    kind: WorkloadKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkloadKind {
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

impl<'a> Workload<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        let kind = match (object.group(), object.kind()) {
            ("apps", "Deployment") => WorkloadKind::Deployment,
            ("apps", "ReplicaSet") => WorkloadKind::ReplicaSet,
            ("apps", "StatefulSet") => WorkloadKind::StatefulSet,
            ("apps", "DaemonSet") => WorkloadKind::DaemonSet,
            ("batch", "Job") => WorkloadKind::Job,
            ("batch", "CronJob") => WorkloadKind::CronJob,
            _ => return None,
        };
        Some(Self { object, kind })
    }

    /// The Pod template. It stays raw JSON, because it is sent to the server as a probe.
    pub fn template(&self) -> &'a Value {
        self.object.at(self.template_path())
    }

    pub fn template_field(&self) -> FieldPath {
        FieldPath::of(self.template_path())
    }

    /// Its Pods finish and give their quota back, so they need room for only one at a time.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, WorkloadKind::Job | WorkloadKind::CronJob)
    }

    /// How many Pods need room at once.
    pub fn replicas(&self) -> i64 {
        self.plan().replicas
    }

    /// Whether going from `live` to this makes the controller create a Pod, now or on a schedule.
    pub fn starts_pods(&self, live: Option<Workload<'_>>) -> bool {
        let plan = self.plan();
        let is_running = plan.replicas > 0 && !plan.is_paused;
        let Some(live) = live else {
            return is_running;
        };

        // Even a paused Deployment scales.
        let live_plan = live.plan();
        if plan.replicas > live_plan.replicas {
            return true;
        }
        if !is_running || plan.replacement == Replacement::Never {
            return false;
        }

        // A Deployment that is resumed rolls out whatever was changed during the pause.
        live_plan.is_paused || self.template() != live.template()
    }

    pub fn is_paused(&self) -> bool {
        self.plan().is_paused
    }

    /// Whether the Pod is one of its own, by its selector.
    pub fn selects(&self, pod: &Value) -> bool {
        let selector = self.object.at("spec.selector");
        selector.is_object() && selects(selector, pod)
    }

    /// A rolling update that may take no Pod down must start a new one beside the old.
    pub fn needs_surge(&self) -> bool {
        self.plan().replacement == Replacement::NewPodFirst
    }

    /// The claims of a StatefulSet's replicas, less the first `existing` of them.
    pub fn volume_claims(&self, existing: i64) -> Vec<Value> {
        let plan = self.plan();

        let mut claims = Vec::new();
        for template in self.claim_templates() {
            for replica in existing..plan.replicas.min(MAX_CLAIMS) {
                let ordinal = plan.first_ordinal.saturating_add(replica);
                claims.push(self.claim(template, ordinal));
            }
        }
        claims
    }

    fn plan(&self) -> PodPlan {
        PodPlan::of(self.kind, self.object)
    }

    fn template_path(&self) -> &'static str {
        match self.kind {
            WorkloadKind::CronJob => "spec.jobTemplate.spec.template",
            _ => "spec.template",
        }
    }

    /// Raw JSON, for the same reason as the Pod template.
    pub fn claim_templates(&self) -> &'a [Value] {
        match self.kind {
            WorkloadKind::StatefulSet => self.object.list("spec.volumeClaimTemplates"),
            _ => &[],
        }
    }

    fn claim(&self, template: &Value, ordinal: i64) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {
                "name": self.claim_name(template, ordinal),
                "namespace": self.object.namespace(),
                "labels": template.at("metadata.labels"),
                "annotations": template.at("metadata.annotations"),
            },
            "spec": template["spec"],
        })
    }

    fn claim_name(&self, template: &Value, ordinal: i64) -> String {
        format!("{}-{}-{ordinal}", template.name(), self.object.name())
    }
}

/// A Pod itself, or a workload's template.
pub fn pod_in(object: &Value) -> Option<&Value> {
    match Workload::of(object) {
        Some(workload) => Some(workload.template()),
        None => object.is("", "Pod").then_some(object),
    }
}

/// Whether a live Pod has neither ended nor been told to.
pub fn is_lasting(pod: &Value) -> bool {
    let has_ended = matches!(pod.text("status.phase"), "Succeeded" | "Failed");
    !has_ended && pod.at("metadata.deletionTimestamp").is_null()
}

/// Whether a Pod or a template is restarted for ever, and not run to its end.
pub fn is_kept_running(pod: &Value) -> bool {
    matches!(pod.text("spec.restartPolicy"), "" | "Always")
}

/// Where a Pod or a workload has the spec of its Pods.
pub fn pod_spec_field(object: &Value) -> FieldPath {
    match Workload::of(object) {
        Some(workload) => workload.template_field().key("spec"),
        None => FieldPath::of("spec"),
    }
}

/// Of a Pod or a template, with its init containers.
pub fn containers_of(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.list("spec.containers")
        .iter()
        .chain(pod.list("spec.initContainers"))
}
