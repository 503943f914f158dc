//! What the server and kubectl add to an object.

use serde_json::Value;

use crate::model::Object;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn strip_bookkeeping(object: &mut Value) {
    object.unset(&["status"]);
    for key in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
        "selfLink",
    ] {
        object.unset(&["metadata", key]);
    }
}

/// A dry run's answer without the values that the server made up, unless `asked` (or the live object) has them.
pub fn without_generated(mut object: Value, asked: &[&Value]) -> Value {
    strip_bookkeeping(&mut object);
    let was_given = |path: &str| asked.iter().any(|it| !it.at(path).is_null());
    if object.is("", "Service") {
        if !was_given("spec.clusterIP") && !was_given("spec.clusterIPs") {
            object.unset(&["spec", "clusterIP"]);
            object.unset(&["spec", "clusterIPs"]);
        }
        if !was_given("spec.healthCheckNodePort") {
            object.unset(&["spec", "healthCheckNodePort"]);
        }
        let given = |port: &Value| {
            asked
                .iter()
                .flat_map(|it| it.list("spec.ports"))
                .any(|it| it["nodePort"] == port["nodePort"])
        };
        object
            .list_mut("spec.ports")
            .iter_mut()
            .filter(|port| !given(port))
            .for_each(|port| _ = port.unset(&["nodePort"]));
    }
    if object.is("batch", "Job") && !was_given("spec.selector") {
        object.unset(&["spec", "selector"]);
        for key in [
            "controller-uid",
            "job-name",
            "batch.kubernetes.io/controller-uid",
            "batch.kubernetes.io/job-name",
        ] {
            object.unset(&["spec", "template", "metadata", "labels", key]);
            object.unset(&["metadata", "labels", key]);
        }
    }
    object
}
