//! The Pod that a controller makes of a template, with the name, owner and labels that admission
//! would see.

use serde_json::{Value, json};

use super::{Workload, WorkloadKind};
use crate::model::Object;

/// Stands for the hash that controllers put in names and labels, and is as long.
const HASH: &str = "5d8f7c9b64";
/// Stands for the time, in minutes since 1970, that a CronJob puts in the name of a Job.
const SCHEDULED_MINUTE: &str = "29000000";
/// Stands for the UID of an owner that does not exist yet.
const OWNER_UID: &str = "00000000-0000-4000-8000-000000000000";

/// The object that directly owns a workload's Pods.
struct PodOwner<'a> {
    kind: &'a str,
    name: String,
}

/// The first Pod that the workload's controller would send to the server.
pub fn controller_pod(workload: Workload<'_>) -> Value {
    let owner = owner_of_pods(workload);
    let mut pod = pod_from_template(workload, &owner);

    match workload.kind {
        WorkloadKind::Deployment => pod.set_label("pod-template-hash", HASH),
        WorkloadKind::ReplicaSet => {}
        WorkloadKind::StatefulSet => make_first_of_set(&mut pod, workload),
        WorkloadKind::DaemonSet => {
            pod.set_label("controller-revision-hash", HASH);
            pod.set_label("pod-template-generation", "1");
        }
        WorkloadKind::Job | WorkloadKind::CronJob => {
            pod.set_label("job-name", owner.name.as_str());
            pod.set_label("controller-uid", OWNER_UID);
            pod.set_label("batch.kubernetes.io/job-name", owner.name.as_str());
            pod.set_label("batch.kubernetes.io/controller-uid", OWNER_UID);
        }
    }
    pod
}

fn owner_of_pods(workload: Workload<'_>) -> PodOwner<'_> {
    let name = workload.object.name();
    match workload.kind {
        WorkloadKind::Deployment => PodOwner {
            kind: "ReplicaSet",
            name: format!("{name}-{HASH}"),
        },
        WorkloadKind::CronJob => PodOwner {
            kind: "Job",
            name: format!("{name}-{SCHEDULED_MINUTE}"),
        },
        _ => PodOwner {
            kind: workload.object.kind(),
            name: name.to_owned(),
        },
    }
}

fn pod_from_template(workload: Workload<'_>, owner: &PodOwner<'_>) -> Value {
    let object = workload.object;
    let template = workload.template();

    // Without `blockOwnerDeletion`, which some clusters let only the controller set.
    let owner_reference = json!({
        "apiVersion": object.api_version(),
        "kind": owner.kind,
        "name": owner.name,
        "uid": object.optional_text("metadata.uid").unwrap_or(OWNER_UID),
        "controller": true,
    });

    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-", owner.name),
            "namespace": object.namespace(),
            "labels": template.at("metadata.labels"),
            "annotations": template.at("metadata.annotations"),
            "ownerReferences": [owner_reference],
        },
        "spec": template["spec"],
    })
}

/// A StatefulSet's Pod has a fixed name, and volumes of its own.
fn make_first_of_set(pod: &mut Value, set: Workload<'_>) {
    let set_name = set.object.name();
    let ordinal = set.plan().first_ordinal;
    let name = format!("{set_name}-{ordinal}");

    pod.set(&["metadata", "name"], name.as_str());
    pod.set(&["spec", "hostname"], name.as_str());
    pod.set(&["spec", "subdomain"], set.object.text("spec.serviceName"));

    pod.set_label("controller-revision-hash", format!("{set_name}-{HASH}"));
    pod.set_label("statefulset.kubernetes.io/pod-name", name);
    pod.set_label("apps.kubernetes.io/pod-index", ordinal.to_string());

    pod.set(&["spec", "volumes"], volumes_of_replica(set, ordinal));
}

/// A claim replaces the template's volume of the same name. The claims come last here, unlike in
/// the controller, so that the indices in a refusal are the template's own.
fn volumes_of_replica(set: Workload<'_>, ordinal: i64) -> Vec<Value> {
    let claims = set.claim_templates();

    let mut volumes = set.template().list("spec.volumes").to_vec();
    volumes.retain(|volume| {
        let name = volume.text("name");
        claims.iter().all(|claim| claim.name() != name)
    });

    for claim in claims {
        volumes.push(json!({
            "name": claim.name(),
            "persistentVolumeClaim": {"claimName": set.claim_name(claim, ordinal)},
        }));
    }
    volumes
}
