//! Tests of `k8s::patch`.

use rstest::rstest;
use serde_json::{Value, json};

use super::{MissingMergeKey, apply_merge, three_way};
use crate::k8s::schema::{KindSchema, Schema};

/// A kind with one field for each way to merge.
fn kind() -> KindSchema {
    let schema = json!({"properties": {
        "finalizers": {"x-kubernetes-patch-strategy": "merge"},
        "ports": {"x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "port"},
        "strategy": {"x-kubernetes-patch-strategy": "retainKeys"},
        "selector": {"x-kubernetes-patch-strategy": "replace", "x-kubernetes-map-type": "atomic"},
    }});
    let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
    KindSchema::of_crd(&json!({"spec": {"versions": [version]}}), "v1").unwrap()
}

/// The patch for an object that nobody has touched since it was applied.
fn patch(live: &Value, manifest: &Value) -> Result<Value, MissingMergeKey> {
    three_way(live, manifest, live, kind().root()).map(Value::from)
}

#[test]
fn a_merge_patch_deletes_only_what_was_applied_before() {
    let last_applied = json!({"a": 1, "b": 1});
    let manifest = json!({"a": 1, "c": [1]});
    let live = json!({"a": 2, "b": 1, "theirs": 1});

    let patch = three_way(&last_applied, &manifest, &live, Schema::UNKNOWN).unwrap();

    assert_eq!(Value::from(patch), json!({"a": 1, "b": null, "c": [1]}));
}

#[test]
fn an_unchanged_object_needs_no_patch() {
    let object = json!({"finalizers": ["a"], "ports": [{"port": 80}], "strategy": {"type": "A"}});

    assert_eq!(patch(&object, &object).unwrap(), json!({}));
}

#[rstest]
#[case::scalars(
    json!({"finalizers": ["a", "b"]}),
    json!({"finalizers": ["b", "c"]}),
    json!({
        "finalizers": ["c"],
        "$deleteFromPrimitiveList/finalizers": ["a"],
        "$setElementOrder/finalizers": ["b", "c"],
    })
)]
#[case::maps(
    json!({"ports": [{"port": 1}, {"port": 2, "name": "old", "protocol": "TCP"}]}),
    json!({"ports": [{"port": 2, "name": "new", "protocol": "TCP"}, {"port": 3}]}),
    json!({
        "ports": [{"port": 2, "name": "new"}, {"port": 3}, {"port": 1, "$patch": "delete"}],
        "$setElementOrder/ports": [{"port": 2}, {"port": 3}],
    })
)]
#[case::only_the_order(
    json!({"ports": [{"port": 1}, {"port": 2}]}),
    json!({"ports": [{"port": 2}, {"port": 1}]}),
    json!({"$setElementOrder/ports": [{"port": 2}, {"port": 1}]})
)]
#[case::a_twin_is_lost_with_the_one_deleted(
    json!({"ports": [{"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP"}]}),
    json!({"ports": [{"port": 53, "protocol": "TCP"}]}),
    json!({
        "ports": [{"port": 53, "$patch": "delete"}],
        "$setElementOrder/ports": [{"port": 53}],
    })
)]
#[case::retained_keys(
    json!({"strategy": {"type": "A", "a": 1}}),
    json!({"strategy": {"type": "B"}}),
    json!({"strategy": {"type": "B", "a": null, "$retainKeys": ["type"]}})
)]
#[case::replaced_even_if_the_same(
    json!({"selector": {"a": 1}}),
    json!({"selector": {"a": 1}}),
    json!({"selector": {"a": 1}})
)]
fn a_strategic_patch_has_kubectls_directives(
    #[case] live: Value,
    #[case] manifest: Value,
    #[case] expected: Value,
) {
    assert_eq!(patch(&live, &manifest).unwrap(), expected);
}

#[test]
fn an_item_without_its_merge_key_is_named() {
    let manifest = json!({"ports": [{"port": 80}, {"name": "web"}]});

    let MissingMergeKey(field) = patch(&json!({"ports": []}), &manifest).unwrap_err();

    assert_eq!(field.to_string(), ".ports[1].port");
}

#[rstest]
#[case::map(json!({"a": 1, "b": 1}), json!({"a": 2, "b": null}), json!({"a": 2, "b": 1}))]
#[case::atomic_map(
    json!({"selector": {"a": 1}}),
    json!({"selector": {"b": 1}}),
    json!({"selector": {"b": 1}})
)]
#[case::atomic_list(json!({"args": [1]}), json!({"args": [2]}), json!({"args": [2]}))]
#[case::items_of_others_keep_their_place(
    json!({"ports": [{"port": 1}, {"port": 2, "name": "kept"}, {"port": 3}]}),
    json!({"ports": [{"port": 4}, {"port": 2}]}),
    json!({"ports": [{"port": 1}, {"port": 4}, {"port": 2, "name": "kept"}, {"port": 3}]})
)]
fn server_side_apply_merges_all_that_is_not_atomic(
    #[case] mut object: Value,
    #[case] applied: Value,
    #[case] expected: Value,
) {
    apply_merge(&mut object, &applied, kind().root());

    assert_eq!(object, expected);
}
