//! Reads `managedFields`: who owns which field.

use serde_json::Value;

use crate::model::{FieldPath, Object, Segment};

/// Where the member `name` of a field set (`f:key`, `k:{keys}` or `v:value`) is in `value`.
pub fn find_member(name: &str, value: &Value) -> Option<Segment> {
    let (kind, rest) = name.split_once(':')?;
    if kind == "f" {
        return value
            .get(rest)
            .filter(|it| !it.is_null())
            .map(|_| Segment::Key(rest.into()));
    }
    let wanted: Value = serde_json::from_str(rest).ok()?;
    let is_it = |item: &Value| match kind {
        // A manifest may leave out a key that has a default, which in practice is a port's protocol.
        "k" => wanted.entries("").all(|(key, wanted)| {
            item.get(key)
                .map_or(wanted == "TCP" || wanted == "", |it| it == wanted)
        }),
        _ => *item == wanted,
    };
    value.list("").iter().position(is_it).map(Segment::Index)
}

pub fn child<'a>(value: &'a Value, segment: &Segment) -> &'a Value {
    match segment {
        Segment::Key(key) => &value[key],
        Segment::Index(index) => &value[index],
    }
}

/// The leaves of a field set that the manifest sets too: their path in the manifest, and their live value.
pub fn shared_leaves(set: &Value, manifest: &Value, live: &Value) -> Vec<(FieldPath, Value)> {
    let mut leaves = Vec::new();
    for (name, subset) in set.entries("") {
        let Some((in_manifest, in_live)) = find_member(name, manifest).zip(find_member(name, live))
        else {
            continue;
        };
        let (wanted, live) = (child(manifest, &in_manifest), child(live, &in_live));
        let path = FieldPath(vec![in_manifest]);
        if subset.entries("").next().is_some() {
            leaves.extend(
                shared_leaves(subset, wanted, live)
                    .into_iter()
                    .map(|(tail, value)| (path.join(&tail.0), value)),
            );
        } else if !live.is_object() {
            leaves.push((path, live.clone()));
        }
    }
    leaves
}

/// Per manager, the fields whose value a forced apply changes, and which it so takes.
pub fn fields_taken(
    manifest: &Value,
    manager: &str,
    taken_over: &[usize],
    live: &Value,
    result: &Value,
) -> Vec<(String, Vec<FieldPath>)> {
    let entries = live.list("metadata.managedFields").iter().enumerate();
    let others = entries
        .filter(|(index, entry)| !taken_over.contains(index) && entry.text("manager") != manager);
    let taken = others.map(|(_, entry)| {
        // The result, not the manifest, since the server rewrites values such as `0.5` CPUs.
        let set = &entry["fieldsV1"];
        let changed = shared_leaves(set, manifest, live)
            .into_iter()
            .zip(shared_leaves(set, manifest, result));
        let fields: Vec<_> = changed
            .filter(|(before, after)| before != after)
            .map(|((field, _), _)| field)
            .collect();
        (entry.text("manager").to_owned(), fields)
    });
    taken.filter(|(_, fields)| !fields.is_empty()).collect()
}
