//! Works out an object as it will be after a takeover of field ownership. A dry run cannot show it:
//! the change of owners is never stored, and an apply may not carry `managedFields`.

use serde_json::{Map, Value};

use super::{Takeover, Write, kubectl};
use crate::{
    k8s::{
        generated::LAST_APPLIED,
        managed_fields::{child, find_member},
        patch::apply_merge,
        schema::Schema,
    },
    model::{Object, Segment},
};

/// The live object once the deployer has taken the fields over and applied its manifest.
pub fn predict(write: &Write, takeover: &Takeover, live: &Value, schema: Schema<'_>) -> Value {
    let mut ours = Value::Null;
    let mut theirs = Value::Null;
    for (index, entry) in live.list("metadata.managedFields").iter().enumerate() {
        let is_own = entry.text("manager") == write.manager && entry.text("operation") == "Apply";
        if is_own || takeover.entries.contains(&index) {
            add_fields(&mut ours, &entry["fieldsV1"]);
        } else {
            add_fields(&mut theirs, &entry["fieldsV1"]);
        }
    }

    let mut next = live.clone();
    remove_omitted(&mut next, &ours, &theirs, &write.object);
    apply_merge(&mut next, &write.object, schema);

    // For this one manager the server keeps the annotation, so that client-side apply stays
    // possible.
    if write.manager == kubectl::SERVER_SIDE_MANAGER
        && let Some(text) = live.annotation(LAST_APPLIED)
    {
        next.set_annotation(LAST_APPLIED, text);
    }
    next
}

/// Both are sets of fields, in the form of `fieldsV1`.
fn add_fields(set: &mut Value, more: &Value) {
    if set.is_null() {
        *set = Map::new().into();
    }
    for (name, subset) in more.entries("") {
        add_fields(&mut set[name], subset);
    }
}

/// Removes from `value` what only we own and the manifest omits.
fn remove_omitted(value: &mut Value, ours: &Value, theirs: &Value, manifest: &Value) {
    for (name, our_part) in ours.entries("") {
        let Some(member) = find_member(name, value) else {
            continue;
        };
        let their_part = &theirs[name];
        let applied = find_member(name, manifest).map(|member| child(manifest, &member));

        let is_unwanted = applied.is_none() && !keeps(their_part, &member);
        if is_unwanted && owns_whole(our_part) {
            remove(value, &member);
            continue;
        }

        let inner = match &member {
            Segment::Key(key) => &mut value[key],
            Segment::Index(index) => &mut value[index],
        };
        remove_omitted(inner, our_part, their_part, applied.unwrap_or(&Value::Null));

        let is_emptied = inner.as_object().is_some_and(Map::is_empty);
        if is_unwanted && is_emptied && matches!(member, Segment::Key(_)) {
            remove(value, &member);
        }
    }
}

/// Owning a field inside a map keeps the map, but owning one inside a list item does not keep the
/// item.
fn keeps(owned: &Value, member: &Segment) -> bool {
    match member {
        Segment::Key(_) => !owned.is_null(),
        Segment::Index(_) => owns_whole(owned),
    }
}

/// An empty set stands for a leaf, and `.` for a map or list item itself.
fn owns_whole(owned: &Value) -> bool {
    let fields = owned.as_object();
    fields.is_some_and(|fields| fields.is_empty() || fields.contains_key("."))
}

fn remove(value: &mut Value, member: &Segment) {
    match (value, member) {
        (Value::Object(map), Segment::Key(key)) => {
            map.remove(key);
        }
        (Value::Array(items), Segment::Index(index)) => {
            items.remove(*index);
        }
        _ => {}
    }
}
