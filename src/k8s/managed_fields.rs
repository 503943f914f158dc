//! Reads `managedFields`: who owns which field.
//!
//! A manager's *field set* is a tree in the shape of the object. Each key of it names a *member*
//! of the value at that place: `f:replicas` a field, `k:{"name":"web"}` a list item by its keys,
//! and `v:"text"` a list item by its value.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{FieldPath, Object, Segment};

/// Per manager, the fields whose value a forced apply changes, and which it so takes. `taken_over`
/// are the indices of the entries that `manager` makes its own beforehand.
pub fn fields_taken(
    manifest: &Value,
    manager: &str,
    taken_over: &[usize],
    live: &Value,
    result: &Value,
) -> Vec<(String, Vec<FieldPath>)> {
    let mut taken = Vec::new();
    for (index, entry) in live.list("metadata.managedFields").iter().enumerate() {
        // The server wrote these entries, so only a doctored one does not parse.
        let Ok(entry) = ManagedFieldsEntry::deserialize(entry) else {
            continue;
        };
        let owner = entry.manager.unwrap_or_default();
        if owner == manager || taken_over.contains(&index) {
            continue;
        }

        let FieldsV1(set) = entry.fields_v1.unwrap_or_default();
        let fields = changed_leaves(&set, manifest, live, result);
        if !fields.is_empty() {
            taken.push((owner, fields));
        }
    }
    taken
}

/// Goes by the result, not the manifest, since the server rewrites values such as `0.5` CPUs.
fn changed_leaves(set: &Value, manifest: &Value, live: &Value, result: &Value) -> Vec<FieldPath> {
    let before = shared_leaves(set, manifest, live);
    let after = shared_leaves(set, manifest, result);

    let mut changed = Vec::new();
    for (before, after) in before.into_iter().zip(after) {
        if before != after {
            let (field, _) = before;
            changed.push(field);
        }
    }
    changed
}

/// The leaves of a field set that the manifest sets too: their path in the manifest, and their live
/// value.
pub fn shared_leaves(set: &Value, manifest: &Value, live: &Value) -> Vec<(FieldPath, Value)> {
    let mut leaves = Vec::new();
    for (name, subset) in set.entries("") {
        let Some(in_manifest) = find_member(name, manifest) else {
            continue;
        };
        let Some(in_live) = find_member(name, live) else {
            continue;
        };
        let wanted = child(manifest, &in_manifest);
        let live = child(live, &in_live);
        let path = FieldPath(vec![in_manifest]);

        let has_members = subset.entries("").next().is_some();
        if has_members {
            for (tail, value) in shared_leaves(subset, wanted, live) {
                leaves.push((path.join(&tail.0), value));
            }
        } else if !live.is_object() {
            leaves.push((path, live.clone()));
        }
    }
    leaves
}

/// What is left of `value` without all that is not in the field set.
pub fn owned_part(set: &Value, value: &Value) -> Value {
    let mut members = set.entries("").filter(|(name, _)| *name != ".").peekable();
    if members.peek().is_none() {
        return value.clone();
    }

    let mut fields = Map::new();
    let mut items = BTreeMap::new();
    for (name, subset) in members {
        match find_member(name, value) {
            Some(Segment::Key(key)) => {
                let part = owned_part(subset, &value[&key]);
                fields.insert(key, part);
            }
            Some(Segment::Index(index)) => {
                items.insert(index, owned_part(subset, &value[index]));
            }
            None => {}
        }
    }
    if value.is_array() {
        items.into_values().collect()
    } else {
        fields.into()
    }
}

/// Where the member `name` of a field set is in `value`.
pub fn find_member(name: &str, value: &Value) -> Option<Segment> {
    let mut items = value.list("").iter();
    match SetMember::parse(name)? {
        SetMember::Field(key) if value[key].is_null() => None,
        SetMember::Field(key) => Some(Segment::Key(key.into())),
        SetMember::ItemWithKeys(keys) => items
            .position(|item| has_keys(item, &keys))
            .map(Segment::Index),
        SetMember::ItemWithValue(wanted) => {
            items.position(|item| *item == wanted).map(Segment::Index)
        }
    }
}

/// The part of `value` that `segment` names, or null.
pub fn child<'a>(value: &'a Value, segment: &Segment) -> &'a Value {
    segment.get(value).unwrap_or(&Value::Null)
}

/// One key of a field set.
enum SetMember<'a> {
    Field(&'a str),
    ItemWithKeys(Value),
    ItemWithValue(Value),
}

impl<'a> SetMember<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        match name.split_once(':')? {
            ("f", key) => Some(Self::Field(key)),
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::ItemWithKeys),
            ("v", value) => serde_json::from_str(value).ok().map(Self::ItemWithValue),
            _ => None,
        }
    }
}

fn has_keys(item: &Value, keys: &Value) -> bool {
    keys.entries("").all(|(key, wanted)| match item.get(key) {
        Some(given) => given == wanted,
        // A manifest may leave out a key that has a default, which in practice is a port's
        // protocol.
        None => wanted == "TCP" || wanted == "",
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::field("f:a", json!({"a": 1}), Some(Segment::Key("a".into())))]
    #[case::null_field("f:a", json!({"a": null}), None)]
    #[case::value(r#"v:"b""#, json!(["a", "b"]), Some(Segment::Index(1)))]
    #[case::default_key(
        r#"k:{"port":53,"protocol":"TCP"}"#,
        json!([{"port": 53, "protocol": "UDP"}, {"port": 53}]),
        Some(Segment::Index(1))
    )]
    #[case::the_value_itself(".", json!({".": 1}), None)]
    fn a_member_is_found_by_its_name_keys_or_value(
        #[case] name: &str,
        #[case] value: Value,
        #[case] expected: Option<Segment>,
    ) {
        assert_eq!(find_member(name, &value), expected);
    }

    #[test]
    fn a_forced_apply_takes_only_what_it_changes_from_another_manager() {
        let set = json!({"f:spec": {"f:replicas": {}, "f:cpu": {}}});
        let live = json!({
            "metadata": {"managedFields": [
                {"manager": "ours", "fieldsV1": set},
                {"manager": "taken-over", "fieldsV1": set},
                {"manager": "autoscaler", "fieldsV1": set, "time": "2024-01-01T00:00:00Z"},
            ]},
            "spec": {"replicas": 5, "cpu": "500m"},
        });
        let manifest = json!({"spec": {"replicas": 2, "cpu": 0.5}});
        let result = json!({"spec": {"replicas": 2, "cpu": "500m"}});

        assert_eq!(
            fields_taken(&manifest, "ours", &[1], &live, &result),
            [("autoscaler".into(), vec![FieldPath::of("spec.replicas")])]
        );
    }
}
