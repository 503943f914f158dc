//! Works out an object as it will be after a takeover of field ownership. A dry run cannot show it: the change of
//! owners is never stored, and an apply may not carry `managedFields`.

use serde_json::Value;

use super::{Takeover, Write};
use crate::k8s::generated::LAST_APPLIED;
use crate::{
    k8s::{
        managed_fields::{child, find_member},
        patch::apply_merge,
        schema::Schema,
    },
    model::{Object, Segment},
};

pub fn predict(write: &Write, takeover: &Takeover, live: &Value, schema: Schema<'_>) -> Value {
    let is_ours = |index: usize, entry: &Value| {
        takeover.entries.contains(&index)
            || (entry.text("manager") == write.manager && entry.text("operation") == "Apply")
    };
    let (mut ours, mut others) = (Value::Null, Value::Null);
    for (index, entry) in live.list("metadata.managedFields").iter().enumerate() {
        union(
            if is_ours(index, entry) {
                &mut ours
            } else {
                &mut others
            },
            &entry["fieldsV1"],
        );
    }
    let mut next = live.clone();
    prune(&mut next, &ours, &others, &write.object);
    apply_merge(&mut next, &write.object, schema);
    // For this one manager the server keeps the annotation, so that client-side apply stays possible.
    if let (Some(text), "kubectl") = (live.annotation(LAST_APPLIED), write.manager.as_str()) {
        next.set_annotation(LAST_APPLIED, text);
    }
    next
}

fn union(into: &mut Value, set: &Value) {
    if into.is_null() {
        *into = serde_json::Map::new().into();
    }
    for (name, subset) in set.entries("") {
        union(&mut into[name], subset);
    }
}

/// Removes what only we own and the manifest omits.
fn prune(value: &mut Value, ours: &Value, others: &Value, manifest: &Value) {
    for (name, subset) in ours.entries("") {
        let Some(segment) = find_member(name, value) else {
            continue;
        };
        let applied = find_member(name, manifest).map(|segment| child(manifest, &segment));
        let theirs = &others[name];
        // Owning a field inside a list item does not keep the item.
        let kept_by_others = match segment {
            Segment::Key(_) => !theirs.is_null(),
            Segment::Index(_) => theirs
                .as_object()
                .is_some_and(|it| it.is_empty() || it.contains_key(".")),
        };
        let owns_whole = subset.entries("").next().is_none() || subset.get(".").is_some();
        match (
            segment,
            applied.is_none() && !kept_by_others && owns_whole,
            &mut *value,
        ) {
            (Segment::Key(key), true, Value::Object(map)) => _ = map.remove(&key),
            (Segment::Index(index), true, Value::Array(items)) => _ = items.remove(index),
            (Segment::Key(key), false, value) => {
                prune(
                    &mut value[&key],
                    subset,
                    theirs,
                    applied.unwrap_or(&Value::Null),
                );
                if applied.is_none()
                    && value[&key]
                        .as_object()
                        .is_some_and(serde_json::Map::is_empty)
                    && !kept_by_others
                {
                    value.unset(&[&key]);
                }
            }
            (Segment::Index(index), false, value) => prune(
                &mut value[index],
                subset,
                theirs,
                applied.unwrap_or(&Value::Null),
            ),
            _ => {}
        }
    }
}
