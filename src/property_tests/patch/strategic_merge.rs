//! What a server does with a strategic merge patch, for the one kind in `objects`.

use serde_json::Value;

use super::{identities_in, identity_of};
use crate::model::Object;

pub fn apply(object: &mut Value, patch: &Value) {
    let Value::Object(map) = object else {
        return object.clone_from(patch);
    };
    if let Some(Value::Array(retained)) = patch.get("$retainKeys") {
        map.retain(|key, _| retained.iter().any(|name| name == key));
    }

    for (key, change) in patch.entries("") {
        if change.is_null() {
            map.remove(key);
        } else if !key.starts_with('$') {
            let field = map.entry(key).or_insert(Value::Null);
            match (key.as_str(), field) {
                ("ports" | "finalizers", Value::Array(items)) => merge_items(items, change),
                ("spec" | "strategy", field) => apply(field, change),
                (_, field) => field.clone_from(change),
            }
        }
    }

    for (key, field) in map {
        if let Value::Array(items) = field {
            let deleted = patch[format!("$deleteFromPrimitiveList/{key}")].list("");
            items.retain(|item| !deleted.contains(item));

            let order = identities_in(&patch[format!("$setElementOrder/{key}")]);
            items.sort_by_key(|item| order.iter().position(|next| *next == identity_of(item)));
        }
    }
}

fn merge_items(items: &mut Vec<Value>, changes: &Value) {
    for change in changes.list("") {
        let is_meant = |item: &Value| identity_of(item) == identity_of(change);
        if change["$patch"] == "delete" {
            items.retain(|item| !is_meant(item));
        } else if let Some(index) = items.iter().position(is_meant) {
            apply(&mut items[index], change);
        } else {
            items.push(change.clone());
        }
    }
}
