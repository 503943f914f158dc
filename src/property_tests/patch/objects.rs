//! Objects of a kind with one field for each way to merge. They have so few names and values that
//! any two have much in common.

use std::sync::LazyLock;

use arbitrary::Unstructured;
use serde_json::{Value, json};

use crate::k8s::schema::KindSchema;

pub const FIELDS: [&str; 7] = [
    "name",
    "args",
    "finalizers",
    "strategy",
    "selector",
    "spec",
    "ports",
];
pub const MERGE_KEY: &str = "port";
pub const IDENTITIES: [u8; 3] = [0, 1, 2];

const MAX_DEPTH: usize = 2;

/// `spec`, and each item of `ports`, has all the fields again.
pub static KIND: LazyLock<KindSchema> = LazyLock::new(|| {
    let atomic = |strategy: &str| json!({"x-kubernetes-patch-strategy": strategy, "x-kubernetes-map-type": "atomic"});
    let fields = json!({
        "finalizers": {"x-kubernetes-patch-strategy": "merge"},
        "strategy": atomic("retainKeys"),
        "selector": atomic("replace"),
        "spec": {"$ref": "#/Node"},
        "ports": {
            "x-kubernetes-patch-strategy": "merge",
            "x-kubernetes-patch-merge-key": MERGE_KEY,
            "items": {"$ref": "#/Node"},
        },
    });
    let schema = json!({"$ref": "#/Node", "Node": {"properties": fields}});
    let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
    KindSchema::of_crd(&json!({"spec": {"versions": [version]}}), "v1").expect("it is served")
});

/// An object that fits the kind, with no null and no item twice.
pub fn valid(choices: &mut Unstructured<'_>) -> Value {
    node(choices, MAX_DEPTH)
}

/// An object with the kind's names, and any value under each.
pub fn any(choices: &mut Unstructured<'_>) -> Value {
    any_map(choices, MAX_DEPTH)
}

fn node(choices: &mut Unstructured<'_>, depth: usize) -> Value {
    let mut node = json!({});
    for name in some_of(choices, &FIELDS) {
        node[name] = match name {
            "name" => pick(choices, &IDENTITIES).into(),
            "args" | "finalizers" => some_of(choices, &IDENTITIES).into(),
            "strategy" | "selector" => {
                json!({pick(choices, &["a", "b"]): 1, "type": pick(choices, &IDENTITIES)})
            }
            _ if depth == 0 => continue,
            "spec" => self::node(choices, depth - 1),
            _ => ports(choices, depth - 1),
        };
    }
    node
}

fn ports(choices: &mut Unstructured<'_>, depth: usize) -> Value {
    let mut items = Vec::new();
    for identity in some_of(choices, &IDENTITIES) {
        let mut item = node(choices, depth);
        item[MERGE_KEY] = identity.into();
        items.push(item);
    }
    items.into()
}

fn any_map(choices: &mut Unstructured<'_>, depth: usize) -> Value {
    let mut map = json!({});
    for name in some_of(choices, &["ports", MERGE_KEY, "finalizers", "strategy"]) {
        map[name] = any_value(choices, depth);
    }
    map
}

fn any_value(choices: &mut Unstructured<'_>, depth: usize) -> Value {
    match pick(choices, &["null", "number", "map", "list"]) {
        "null" => Value::Null,
        "map" if depth > 0 => any_map(choices, depth - 1),
        "list" if depth > 0 => {
            let items = some_of(choices, &IDENTITIES).into_iter();
            items.map(|_| any_value(choices, depth - 1)).collect()
        }
        _ => pick(choices, &IDENTITIES).into(),
    }
}

/// When the input has run out, every choice is the first.
fn pick<T: Copy>(choices: &mut Unstructured<'_>, among: &[T]) -> T {
    *choices.choose(among).expect("there is a choice")
}

/// In any order, and none twice.
fn some_of<T: Copy>(choices: &mut Unstructured<'_>, among: &[T]) -> Vec<T> {
    let mut rest = among.to_vec();
    let mut chosen = Vec::new();
    for _ in 0..choices.int_in_range(0..=among.len()).unwrap_or_default() {
        let index = choices.choose_index(rest.len()).unwrap_or_default();
        chosen.push(rest.remove(index));
    }
    chosen
}
