use serde_json::json;

use super::*;
use crate::deployer::Unit;
use crate::timeline::{
    change::Change,
    order::{Order, order},
};
use crate::{
    k8s::{patch::three_way, schema::Schema, workload::Workload},
    model::{Kinds, Manifest},
};

/// How the first object stands to the second, which needs it. Each is a kind and its annotations.
fn order_of(tool: &'static Conduct, objects: [(&str, Value); 2]) -> Order {
    let manifest = |(kind, annotations)| {
        Manifest::new(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "annotations": annotations}}),
            None,
        )
    };
    let (unit, kinds) = (
        Unit {
            manifests: objects.map(manifest).into(),
            ..Unit::default()
        },
        Kinds::default(),
    );
    let change = Change::new(&[&unit], &kinds, "default");
    order(tool, &change.items[0], &change.items[1])
}

#[test]
fn argocd_orders_by_phase_then_wave_then_kind_and_pulls_namespaces_forward() {
    let (wave, hook) = (
        |wave: &str| json!({"argocd.argoproj.io/sync-wave": wave}),
        json!({"helm.sh/hook": "pre-install"}),
    );
    for (provider, needer, expected) in [
        (
            ("ServiceAccount", wave("0")),
            ("Pod", wave("0")),
            Order::Before,
        ),
        (
            ("PriorityClass", wave("0")),
            ("Pod", wave("0")),
            Order::Retry,
        ),
        (
            ("ServiceAccount", wave("2")),
            ("Pod", wave("1")),
            Order::Never,
        ),
        (
            ("ServiceAccount", wave("-5")),
            ("Pod", hook.clone()),
            Order::Never,
        ),
        (("Namespace", wave("9")), ("Pod", hook), Order::Before),
    ] {
        assert_eq!(
            order_of(
                argocd::ArgoCd::default().conduct(),
                [provider.clone(), needer]
            ),
            expected,
            "{provider:?}"
        );
    }
}

#[test]
fn in_flux_only_an_earlier_stage_comes_in_time() {
    let before_a_pod = |kind| {
        order_of(
            flux::Flux::default().conduct(),
            [(kind, Value::Null), ("Pod", Value::Null)],
        )
    };
    assert_eq!(
        ["Namespace", "PriorityClass", "ServiceAccount"].map(before_a_pod),
        [Order::Before, Order::Before, Order::Never]
    );
}

#[test]
fn a_merge_patch_deletes_only_what_was_applied_before() {
    let patch = three_way(
        &json!({"a": 1, "b": 1}),
        &json!({"a": 1, "c": [1]}),
        &json!({"a": 2, "b": 1, "theirs": 1}),
        Schema::UNKNOWN,
    );
    assert_eq!(
        Value::from(patch.unwrap()),
        json!({"a": 1, "b": null, "c": [1]})
    );
}

#[test]
fn a_spare_name_differs_and_is_as_long() {
    for name in ["a", "q", "z", "web", "job-qzq", "job-zqz", "é.long-name"] {
        let spare = spare_name(name);
        assert!(
            spare != name && spare.chars().count() == name.chars().count(),
            "{name} {spare}"
        );
    }
}

#[test]
fn only_a_rollout_that_may_take_no_pod_down_needs_room_for_one_more() {
    let needs_surge = |spec: Value| {
        Workload::of(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}))
            .unwrap()
            .needs_surge()
    };
    assert!(needs_surge(json!({"replicas": 3})));
    assert!(!needs_surge(json!({"replicas": 4})));
    assert!(!needs_surge(json!({"strategy": {"type": "Recreate"}})));
}
