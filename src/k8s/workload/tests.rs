//! Tests of `k8s::workload`.

use rstest::rstest;
use serde_json::{Value, json};

use super::{Workload, controller_pod};
use crate::model::Object;

fn object(kind: &str, spec: Value) -> Value {
    let api_version = match kind {
        "Job" | "CronJob" => "batch/v1",
        _ => "apps/v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn workload(object: &Value) -> Workload<'_> {
    Workload::of(object).unwrap()
}

#[rstest]
#[case::default("Deployment", json!(null), 1)]
#[case::nulls("Deployment", json!({"replicas": 5, "paused": null, "strategy": null}), 5)]
#[case::empty_type("Deployment", json!({"replicas": 5, "strategy": {"type": ""}}), 5)]
#[case::field_of_another_kind("Deployment", json!({"replicas": 5, "suspend": "no"}), 5)]
#[case::refused_by_the_server("Deployment", json!({"replicas": "five"}), 1)]
#[case::unknown_nodes("DaemonSet", json!({}), 1)]
#[case::one_at_a_time("Job", json!({"parallelism": 9}), 1)]
#[case::suspended("Job", json!({"suspend": true}), 0)]
#[case::suspended_jobs("CronJob", json!({"jobTemplate": {"spec": {"suspend": true}}}), 0)]
fn replicas_are_the_pods_that_need_room(
    #[case] kind: &str,
    #[case] spec: Value,
    #[case] expected: i64,
) {
    assert_eq!(workload(&object(kind, spec)).replicas(), expected);
}

#[rstest]
#[case::rolling("Deployment", json!({}), true)]
#[case::paused("Deployment", json!({"paused": true}), false)]
#[case::scaled_to_zero("Deployment", json!({"replicas": 0}), false)]
#[case::never_rolls("ReplicaSet", json!({}), false)]
#[case::scaled_up("ReplicaSet", json!({"replicas": 2}), true)]
#[case::on_delete("DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), false)]
#[case::on_delete("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), false)]
#[case::partitioned(
    "StatefulSet",
    json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
    false
)]
fn a_new_template_starts_pods_only_where_the_controller_rolls_it_out(
    #[case] kind: &str,
    #[case] spec: Value,
    #[case] expected: bool,
) {
    let live = object(kind, json!({"template": {"spec": {"hostname": "old"}}}));
    let next = object(kind, spec);

    assert_eq!(workload(&next).starts_pods(Some(workload(&live))), expected);
}

#[test]
fn the_same_template_starts_pods_only_when_it_is_resumed() {
    let running = object("Deployment", json!({}));
    let paused = object("Deployment", json!({"paused": true}));

    assert!(workload(&running).starts_pods(Some(workload(&paused))));
    assert!(!workload(&running).starts_pods(Some(workload(&running))));
}

#[rstest]
#[case::a_quarter_is_none(json!({"replicas": 3}), true)]
#[case::a_quarter_is_one(json!({"replicas": 4}), false)]
#[case::recreate(json!({"strategy": {"type": "Recreate"}}), false)]
#[case::no_surge(json!({"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}), false)]
#[case::null(json!({"strategy": {"rollingUpdate": {"maxUnavailable": null}}}), true)]
fn only_a_rollout_that_may_take_no_pod_down_needs_room_for_one_more(
    #[case] spec: Value,
    #[case] expected: bool,
) {
    let deployment = object("Deployment", spec);

    assert_eq!(workload(&deployment).needs_surge(), expected);
}

fn stateful_set() -> Value {
    let spec = json!({
        "replicas": 3,
        "ordinals": {"start": 5},
        "template": {"spec": {"volumes": [{"name": "data"}, {"name": "tmp"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    });
    object("StatefulSet", spec)
}

#[test]
fn only_new_replicas_get_claims() {
    let claims = workload(&stateful_set()).volume_claims(1);

    let names: Vec<_> = claims.iter().map(Object::name).collect();
    assert_eq!(names, ["data-web-6", "data-web-7"]);
}

#[test]
fn a_stateful_sets_pod_has_its_own_name_and_claims() {
    let pod = controller_pod(workload(&stateful_set()));

    assert_eq!(pod.name(), "web-5");
    assert_eq!(
        pod["spec"]["volumes"],
        json!([
            {"name": "tmp"},
            {"name": "data", "persistentVolumeClaim": {"claimName": "data-web-5"}},
        ])
    );
}

#[rstest]
#[case("Deployment", "ReplicaSet")]
#[case("CronJob", "Job")]
#[case("DaemonSet", "DaemonSet")]
fn a_pod_is_owned_by_what_creates_it(#[case] kind: &str, #[case] owner: &str) {
    let pod = controller_pod(workload(&object(kind, json!({}))));

    assert_eq!(pod.list("metadata.ownerReferences")[0].kind(), owner);
}
