//! Three nodes, the real scheduler, and a stand-in for their kubelets. That starts a Pod once it has a
//! node and all that it requires, so that waves turn healthy and hooks end.
//!
//! `one` and `two` are workers with 4 CPUs each, and `control` is tainted.

use std::{thread, time::Duration};

use crate::support::{ControlPlane, Value, items, json};

const PAUSE: Duration = Duration::from_millis(500);

pub fn start(plane: &'static ControlPlane) {
    add_node(plane, "one", None);
    add_node(plane, "two", None);
    add_node(
        plane,
        "control",
        Some("node-role.kubernetes.io/control-plane"),
    );

    let kubeconfig = plane.kubeconfig("admin");
    let flags = format!(
        "--kubeconfig={} --leader-elect=false --secure-port=0",
        kubeconfig.display()
    );
    plane.spawn("kube-scheduler", &flags);

    thread::spawn(move || {
        loop {
            for pod in items(&plane.read("/api/v1/pods?fieldSelector=spec.nodeName!%3D")) {
                tend(plane, pod);
            }
            thread::sleep(PAUSE);
        }
    });
}

/// A role is both a label and a taint.
fn add_node(plane: &ControlPlane, name: &str, role: Option<&str>) {
    let mut labels = json!({
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
    });
    let mut taints = Vec::new();
    if let Some(role) = role {
        labels[role] = "".into();
        taints.push(json!({"key": role, "effect": "NoSchedule"}));
    }

    let room = json!({"cpu": "4", "memory": "1Ti", "pods": "1000"});
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    plane.admin(&["create", "--filename=-"], &node.to_string());

    // They take the place of the taint that a new node gets for not being ready.
    let path = format!("/api/v1/nodes/{name}");
    plane.patch(&path, &json!({"spec": {"taints": taints}}));
}

fn tend(plane: &ControlPlane, pod: &Value) {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap();
    let name = pod["metadata"]["name"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");

    if pod["metadata"]["deletionTimestamp"].is_string() {
        plane.delete(&format!("{path}?gracePeriodSeconds=0"));
    } else if pod["status"]["phase"] == "Pending" {
        let status = match what_it_lacks(plane, namespace, &pod["spec"]) {
            Some(message) => json!({"message": message}),
            None => started(pod),
        };
        plane.patch(&format!("{path}/status"), &json!({"status": status}));
    }
}

/// One that is not to be restarted has done its work at once.
fn started(pod: &Value) -> Value {
    let (phase, is_ready) = match pod["spec"]["restartPolicy"].as_str() {
        Some("Always") => ("Running", "True"),
        _ => ("Succeeded", "False"),
    };
    json!({
        "phase": phase,
        "message": null,
        "conditions": [{"type": "Ready", "status": is_ready}],
        // For the endpoints. Nothing connects to it.
        "podIP": format!("192.0.2.{}", fastrand::u8(1..255)),
    })
}

/// The first ConfigMap, Secret or key that is named anywhere below `part`, and is absent.
fn what_it_lacks(plane: &ControlPlane, namespace: &str, part: &Value) -> Option<String> {
    if let Some(parts) = part.as_array() {
        let mut parts = parts.iter();
        return parts.find_map(|part| what_it_lacks(plane, namespace, part));
    }

    let mut entries = part.as_object()?.iter();
    entries.find_map(|(key, value)| match key.as_str() {
        // The account's own volume has a ConfigMap that no controller here publishes.
        "projected" => None,
        "configMap" | "configMapRef" | "configMapKeyRef" => {
            absence(plane, namespace, "configmaps", value)
        }
        "secret" | "secretRef" | "secretKeyRef" => absence(plane, namespace, "secrets", value),
        _ => what_it_lacks(plane, namespace, value),
    })
}

fn absence(
    plane: &ControlPlane,
    namespace: &str,
    resource: &str,
    reference: &Value,
) -> Option<String> {
    if reference["optional"] == true {
        return None;
    }
    let name = reference["name"].as_str();
    let name = format!("{resource}/{}", name.or(reference["secretName"].as_str())?);

    let object = plane.read(&format!("/api/v1/namespaces/{namespace}/{name}"));
    if object.is_null() {
        return Some(format!("{name} not found"));
    }

    let items = reference["items"].as_array().into_iter().flatten();
    let mut keys = items
        .chain([reference])
        .filter_map(|one| one["key"].as_str());
    let key =
        keys.find(|key| object["data"][key].is_null() && object["binaryData"][key].is_null())?;
    Some(format!("no key {key} in {name}"))
}

/// What the scheduler, the kubelet and the controllers say of the Pods that do not run.
pub fn obstacles(plane: &ControlPlane, namespace: &str) -> Vec<String> {
    let core = format!("/api/v1/namespaces/{namespace}");
    let pending = plane.read(&format!("{core}/pods?fieldSelector=status.phase%3DPending"));
    let refusals = plane.read(&format!(
        "{core}/events?fieldSelector=reason%3DFailedCreate"
    ));

    let mut speakers: Vec<_> = items(&refusals).iter().collect();
    for pod in items(&pending) {
        speakers.push(&pod["status"]);
        speakers.extend(pod["status"]["conditions"].as_array().into_iter().flatten());
    }
    speakers
        .iter()
        .filter_map(|speaker| speaker["message"].as_str().map(String::from))
        .collect()
}

pub fn have_all_rolled_out(plane: &ControlPlane, namespace: &str) -> bool {
    ["deployments", "statefulsets", "daemonsets"]
        .iter()
        .all(|resource| {
            let workloads = plane.read(&format!("/apis/apps/v1/namespaces/{namespace}/{resource}"));
            items(&workloads).iter().all(has_rolled_out)
        })
}

fn has_rolled_out(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = match status.get("desiredNumberScheduled") {
        Some(nodes) => (nodes, &["updatedNumberScheduled", "numberReady"][..]),
        None => (
            &workload["spec"]["replicas"],
            &["replicas", "updatedReplicas", "readyReplicas"][..],
        ),
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts
            .iter()
            .all(|count| *wanted == status[count].as_u64().unwrap_or(0))
}
