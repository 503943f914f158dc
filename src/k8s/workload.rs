//! The Pods that a workload's controller would create.

use serde_json::{Value, json};

use crate::model::{FieldPath, Object};

/// Stands for the hashes and times that controllers put in names. Both are ten characters long.
const HASH: &str = "5d8f7c9b64";
const OWNER_UID: &str = "00000000-0000-4000-8000-000000000000";
/// Per template. `replicas` is whatever the change says.
const MAX_CLAIMS: i64 = 1000;

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub object: &'a Value,
    template_path: &'static str,
}

impl<'a> Workload<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        let template_path = match (object.group(), object.kind()) {
            ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
            | ("batch", "Job") => "spec.template",
            ("batch", "CronJob") => "spec.jobTemplate.spec.template",
            _ => return None,
        };
        Some(Self {
            object,
            template_path,
        })
    }

    pub fn template(&self) -> &'a Value {
        self.object.at(self.template_path)
    }

    pub fn template_field(&self) -> FieldPath {
        FieldPath::of(self.template_path)
    }

    /// Its Pods finish and give their quota back, so they need room for only one at a time.
    pub fn is_transient(&self) -> bool {
        self.object.group() == "batch"
    }

    pub fn replicas(&self) -> i64 {
        let number = |path: &str| self.object.at(path).as_i64().unwrap_or(1);
        match self.object.kind() {
            "Job" | "CronJob"
                if self.object.is_true("spec.suspend")
                    || self.object.is_true("spec.jobTemplate.spec.suspend") =>
            {
                0
            }
            "Job" => number("spec.parallelism").min(1),
            "CronJob" => 1,
            // How many nodes a new one will match is not known.
            "DaemonSet" => number("status.desiredNumberScheduled").max(1),
            _ => number("spec.replicas"),
        }
    }

    /// Whether going from `live` to this makes the controller create a Pod, now or on a schedule.
    pub fn starts_pods(&self, live: Option<Workload<'_>>) -> bool {
        let Some(live) = live else {
            return self.replicas() > 0 && !self.object.is_true("spec.paused");
        };
        let rolls = !matches!(self.object.kind(), "ReplicaSet" | "Job")
            && !self.object.is_true("spec.paused")
            && self.object.text("spec.updateStrategy.type") != "OnDelete"
            && self
                .object
                .at("spec.updateStrategy.rollingUpdate.partition")
                .as_i64()
                .is_none_or(|first| first < self.replicas());
        let resumed = live.object.is_true("spec.paused");
        self.replicas() > live.replicas()
            || (self.replicas() > 0 && rolls && (resumed || self.template() != live.template()))
    }

    /// The claims of a StatefulSet's replicas, less the first `existing` of them.
    pub fn volume_claims(&self, existing: i64) -> Vec<Value> {
        let first = self.object.at("spec.ordinals.start").as_i64().unwrap_or(0);
        let of_template = |template: &'a Value| {
            (existing..self.replicas().min(MAX_CLAIMS)).map(move |index| {
                let name = format!(
                    "{}-{}-{}",
                    template.name(),
                    self.object.name(),
                    first.saturating_add(index)
                );
                json!({
                    "apiVersion": "v1",
                    "kind": "PersistentVolumeClaim",
                    "metadata": {
                        "name": name,
                        "namespace": self.object.namespace(),
                        "labels": template.at("metadata.labels"),
                        "annotations": template.at("metadata.annotations"),
                    },
                    "spec": template["spec"],
                })
            })
        };
        self.object
            .list("spec.volumeClaimTemplates")
            .iter()
            .flat_map(of_template)
            .collect()
    }

    /// A rolling update that may take no Pod down must start a new one beside the old.
    pub fn needs_surge(&self) -> bool {
        let (strategy, default) = match self.object.kind() {
            "Deployment" => (self.object.at("spec.strategy"), json!("25%")),
            "DaemonSet" => (self.object.at("spec.updateStrategy"), json!(1)),
            _ => return false,
        };
        let may_be_down = strategy["rollingUpdate"]
            .get("maxUnavailable")
            .unwrap_or(&default);
        let percent = may_be_down
            .text("")
            .strip_suffix('%')
            .and_then(|percent| percent.parse::<i64>().ok());
        let no_surge = [json!(0), json!("0%")].contains(strategy.at("rollingUpdate.maxSurge"));
        let may_be_down = may_be_down
            .as_i64()
            .or(percent.map(|percent| percent.saturating_mul(self.replicas()) / 100));
        matches!(strategy.text("type"), "" | "RollingUpdate") && may_be_down == Some(0) && !no_surge
    }
}

pub fn controller_pod(workload: Workload<'_>) -> Value {
    let (object, template) = (workload.object, workload.template());
    let (kind, name) = (object.kind(), object.name());
    let (owner_kind, owner) = match kind {
        "Deployment" => ("ReplicaSet", format!("{name}-{HASH}")),
        "CronJob" => ("Job", format!("{name}-29000000")),
        _ => (kind, name.to_owned()),
    };
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "generateName": format!("{owner}-"),
        "namespace": object.namespace(),
        "labels": template.at("metadata.labels"),
        "annotations": template.at("metadata.annotations"),
        // Without `blockOwnerDeletion`, which some clusters let only the controller set.
        "ownerReferences": [{"apiVersion": object.api_version(), "kind": owner_kind, "name": owner,
            "uid": object.optional_text("metadata.uid").unwrap_or(OWNER_UID), "controller": true}],
    }});
    match owner_kind {
        "ReplicaSet" if kind == "Deployment" => pod.set_label("pod-template-hash", HASH),
        "DaemonSet" => {
            pod.set_label("controller-revision-hash", HASH);
            pod.set_label("pod-template-generation", "1");
        }
        "Job" => {
            for prefix in ["", "batch.kubernetes.io/"] {
                pod.set_label(&format!("{prefix}job-name"), owner.as_str());
                pod.set_label(&format!("{prefix}controller-uid"), OWNER_UID);
            }
        }
        "StatefulSet" => as_first_of_set(&mut pod, object),
        _ => {}
    }
    pod
}

fn as_first_of_set(pod: &mut Value, set: &Value) {
    let ordinal = set.at("spec.ordinals.start").as_i64().unwrap_or(0);
    let name = format!("{}-{ordinal}", set.name());
    pod.set_label("controller-revision-hash", format!("{}-{HASH}", set.name()));
    pod.set_label("statefulset.kubernetes.io/pod-name", name.as_str());
    pod.set_label("apps.kubernetes.io/pod-index", ordinal.to_string());
    pod.set(&["metadata", "name"], name.as_str());
    pod.set(&["spec", "hostname"], name.as_str());
    pod.set(&["spec", "subdomain"], set.text("spec.serviceName"));
    let claims = set.list("spec.volumeClaimTemplates");
    let own = pod.list("spec.volumes").iter().filter(|volume| {
        !claims
            .iter()
            .any(|claim| claim.name() == volume.text("name"))
    });
    let claimed = claims.iter().map(|claim| {
        let source = json!({"claimName": format!("{}-{name}", claim.name())});
        json!({"name": claim.name(), "persistentVolumeClaim": source})
    });
    // The controller's claims come last here, so that the indices in a refusal are the template's own.
    let volumes: Vec<_> = own.cloned().chain(claimed).collect();
    pod.set(&["spec", "volumes"], volumes);
}
