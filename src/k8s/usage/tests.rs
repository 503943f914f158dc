//! Tests of `k8s::usage`.

use k8s_openapi::api::core::v1::Service;
use rstest::rstest;
use serde_json::{Value, json};

use super::Usage;
use crate::{k8s::quantity::Quantity, model::Resource};

fn limited_to(cpus: u32) -> Value {
    json!({"resources": {"limits": {"cpu": cpus}}})
}

#[rstest]
#[case::steady_state(1, 4)]
#[case::start(9, 10)]
fn a_pod_uses_the_larger_of_its_start_and_its_steady_state(
    #[case] cpus_to_start: u32,
    #[case] expected: i64,
) {
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}});
    let usage = Usage::of_pod(&json!({
        "initContainers": [sidecar, limited_to(cpus_to_start)],
        "containers": [limited_to(1), limited_to(2)],
    }));

    assert_eq!(usage.get("requests.cpu"), Quantity::whole(expected));
}

#[rstest]
#[case::no_resources(json!(null))]
#[case::no_requests(json!({"requests": null}))]
#[case::no_amount(json!({"requests": {"cpu": null}}))]
#[case::bare_suffix(json!({"requests": {"memory": "Mi"}}))]
fn what_a_template_left_empty_hides_no_other_usage(#[case] resources: Value) {
    let usage = Usage::of_pod(&json!({
        "initContainers": null,
        "overhead": null,
        "containers": [{"resources": resources}, limited_to(2)],
    }));

    assert_eq!(usage.get("cpu"), Quantity::whole(2));
}

#[test]
fn a_claim_counts_for_its_storage_class_too() {
    let usage = Usage::of_claim(&json!({
        "storageClassName": "fast",
        "resources": {"requests": {"storage": 5}},
    }));

    assert_eq!(usage.get("requests.storage"), Quantity::whole(5));
    assert_eq!(
        usage.get("fast.storageclass.storage.k8s.io/requests.storage"),
        Quantity::whole(5)
    );
}

#[rstest]
#[case::node_port(json!({"type": "NodePort"}), 2)]
#[case::load_balancer(json!({"type": "LoadBalancer"}), 2)]
#[case::only_given(json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}), 1)]
fn a_service_uses_the_node_ports_that_it_gets(#[case] mut spec: Value, #[case] expected: i64) {
    spec["ports"] = json!([{"nodePort": 30080}, {"nodePort": null}]);

    let usage = Usage::of_object(&Resource::of::<Service>(), &json!({"spec": spec}));

    assert_eq!(usage.get("services.nodeports"), Quantity::whole(expected));
    assert_eq!(usage.get("count/services"), Quantity::whole(1));
}
