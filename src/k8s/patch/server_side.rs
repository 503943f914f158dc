//! How server-side apply merges a manifest into an object.

use std::{
    collections::{HashSet, VecDeque},
    mem,
};

use serde_json::{Map, Value};

use crate::k8s::schema::Schema;

/// Lays `applied` over `base`, as server-side apply does.
pub fn apply_merge(base: &mut Value, applied: &Value, schema: Schema<'_>) {
    match (base, applied) {
        (Value::Object(base), Value::Object(applied)) if !is_atomic_map(schema) => {
            merge_maps(base, applied, schema);
        }
        (Value::Array(base), Value::Array(applied)) if !is_atomic_list(schema) => {
            *base = merge_lists(mem::take(base), applied, schema);
        }
        (base, applied) => base.clone_from(applied),
    }
}

fn is_atomic_map(schema: Schema<'_>) -> bool {
    schema.text("x-kubernetes-map-type") == "atomic"
}

fn is_atomic_list(schema: Schema<'_>) -> bool {
    schema.identity_of(&Value::Null).is_none()
}

fn merge_maps(base: &mut Map<String, Value>, applied: &Map<String, Value>, schema: Schema<'_>) {
    for (key, value) in applied {
        if !value.is_null() {
            let field = base.entry(key).or_insert(Value::Null);
            apply_merge(field, value, schema.field_or_unknown(key));
        }
    }
}

/// The applied items come in their own order. Items of other managers keep their place in front of
/// the next applied one.
fn merge_lists(base: Vec<Value>, applied: &[Value], schema: Schema<'_>) -> Vec<Value> {
    let identity = |item: &Value| schema.identity_of(item);
    let applied_identities: HashSet<_> = applied.iter().map(identity).collect();

    let mut rest = VecDeque::from(base);
    let mut merged = Vec::new();
    for item in applied {
        while let Some(foreign) =
            rest.pop_front_if(|old| !applied_identities.contains(&identity(old)))
        {
            merged.push(foreign);
        }

        let mut next = take_same(&mut rest, item, schema).unwrap_or(Value::Null);
        apply_merge(&mut next, item, schema.items());
        merged.push(next);
    }

    merged.extend(rest);
    merged
}

/// Takes the item that has the identity of `wanted` out of `items`.
fn take_same(items: &mut VecDeque<Value>, wanted: &Value, schema: Schema<'_>) -> Option<Value> {
    let identity = schema.identity_of(wanted);
    let index = items
        .iter()
        .position(|item| schema.identity_of(item) == identity)?;
    items.remove(index)
}
