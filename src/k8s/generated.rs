//! What the server and kubectl add to an object.

use serde_json::Value;

use crate::model::Object;

/// Where client-side apply keeps the manifest that it applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const BOOKKEEPING: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
];

/// The labels that go with a Job's generated selector.
const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// Removes the status, and the metadata that the server keeps for itself.
pub fn strip_bookkeeping(object: &mut Value) {
    object.unset(&["status"]);
    for key in BOOKKEEPING {
        object.unset(&["metadata", key]);
    }
}

/// A dry run's answer without the values that the server made up. A value stays if one of `asked`,
/// such as the manifest and the live object, has it.
pub fn without_generated(mut object: Value, asked: &[&Value]) -> Value {
    strip_bookkeeping(&mut object);

    if object.is("", "Service") {
        strip_allocated_addresses(&mut object, asked);
    }
    if object.is("batch", "Job") && !was_given("spec.selector", asked) {
        strip_job_selector(&mut object);
    }
    object
}

fn strip_allocated_addresses(service: &mut Value, asked: &[&Value]) {
    if !was_given("spec.clusterIP", asked) && !was_given("spec.clusterIPs", asked) {
        service.unset(&["spec", "clusterIP"]);
        service.unset(&["spec", "clusterIPs"]);
    }
    if !was_given("spec.healthCheckNodePort", asked) {
        service.unset(&["spec", "healthCheckNodePort"]);
    }

    for port in service.list_mut("spec.ports") {
        if !was_node_port_given(&port["nodePort"], asked) {
            port.unset(&["nodePort"]);
        }
    }
}

fn strip_job_selector(job: &mut Value) {
    job.unset(&["spec", "selector"]);
    for label in JOB_LABELS {
        job.unset(&["metadata", "labels", label]);
        job.unset(&["spec", "template", "metadata", "labels", label]);
    }
}

fn was_given(path: &str, asked: &[&Value]) -> bool {
    asked.iter().any(|object| !object.at(path).is_null())
}

fn was_node_port_given(node_port: &Value, asked: &[&Value]) -> bool {
    let mut ports = asked.iter().flat_map(|service| service.list("spec.ports"));
    ports.any(|port| port["nodePort"] == *node_port)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_keeps_only_the_addresses_that_were_asked_for() {
        let asked = json!({"spec": {"ports": [{"port": 80, "nodePort": 30080}, {"port": 443}]}});
        let answer = json!({"apiVersion": "v1", "kind": "Service", "spec": {
            "clusterIP": "10.0.0.1",
            "ports": [{"port": 80, "nodePort": 30080}, {"port": 443, "nodePort": 31234}],
        }});

        assert_eq!(without_generated(answer, &[&asked])["spec"], asked["spec"]);
    }

    #[test]
    fn a_job_keeps_its_selector_only_if_it_was_asked_for() {
        let answer = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"labels": {"job-name": "migrate"}},
            "spec": {"selector": {}},
        });
        assert_eq!(without_generated(answer.clone(), &[&answer]), answer);

        let stripped = without_generated(answer, &[]);
        assert_eq!(stripped["spec"], json!({}));
        assert_eq!(stripped.label("job-name"), None);
    }
}
