//! What would change in the cluster: the live object against the server's answer, less the
//! bookkeeping.

mod authors;
mod images;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use self::{
    authors::{ObjectStates, differences},
    images::image_changes,
};
use super::generated::{LAST_APPLIED, without_generated};
use crate::model::{FieldChange, Object};

/// The first of these that tells all items of a list apart is what pairs them.
const LIST_KEYS: [&[&str]; 5] = [
    &["port", "protocol"],
    &["containerPort", "protocol"],
    &["name"],
    &["mountPath"],
    &["type"],
];

/// Where a Secret's values can be. Tools copy them into annotations.
const SECRET_FIELDS: [&str; 3] = [".data", ".stringData", ".metadata.annotations"];
const MASK: &str = "***";

/// The fields that differ, with a Secret's values masked. `before` is null for an object that is
/// created.
pub fn changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare("", &comparable(before), &comparable(after), &mut changes);

    if after.is("", "Secret") {
        for change in &mut changes {
            mask_secret_values(change);
        }
    }
    changes
}

/// The object without its bookkeeping, and without what names it.
fn comparable(object: &Value) -> Value {
    let mut object = without_generated(object.clone(), &[object]);
    object.unset(&["apiVersion"]);
    object.unset(&["kind"]);
    object.unset(&["metadata", "name"]);
    object.unset(&["metadata", "namespace"]);
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    object
}

fn mask_secret_values(change: &mut FieldChange) {
    let holds_values = SECRET_FIELDS
        .iter()
        .any(|field| change.field.starts_with(field));
    if !holds_values {
        return;
    }

    if let Some(before) = &mut change.before {
        *before = MASK.into();
    }
    if let Some(after) = &mut change.after {
        *after = MASK.into();
    }
}

/// A side that is absent is null, and compares as an empty map or list.
fn compare(field: &str, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    if before == after {
        return;
    }

    if is_map(before) && is_map(after) {
        compare_maps(field, before, after, changes);
    } else if is_list_of_maps(before) && is_list_of_maps(after) {
        compare_lists(field, before, after, changes);
    } else {
        changes.push(change(field, before, after));
    }
}

fn is_map(value: &Value) -> bool {
    value.is_object() || value.is_null()
}

fn is_list_of_maps(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(Value::is_object),
        other => other.is_null(),
    }
}

fn compare_maps(field: &str, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    let entries = before.entries("").chain(after.entries(""));
    let keys: BTreeSet<_> = entries.map(|(key, _)| key).collect();

    // An empty map can mean something, as `emptyDir: {}` does.
    if keys.is_empty() && !field.contains(".metadata") {
        changes.push(change(field, before, after));
    }
    for key in keys {
        let field = format!("{field}.{key}");
        compare(&field, &before[key], &after[key], changes);
    }
}

fn compare_lists(field: &str, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    for keys in LIST_KEYS {
        if let Some(old) = NamedItems::of(before, keys)
            && let Some(new) = NamedItems::of(after, keys)
        {
            compare_by_name(field, &old, &new, changes);
            return;
        }
    }

    let length = before.list("").len().max(after.list("").len());
    for index in 0..length {
        let field = format!("{field}[{index}]");
        compare(&field, &before[index], &after[index], changes);
    }
}

/// The removed items come first. A new order is worth saying only if nothing else changes.
fn compare_by_name(
    field: &str,
    old: &NamedItems<'_>,
    new: &NamedItems<'_>,
    changes: &mut Vec<FieldChange>,
) {
    let changes_so_far = changes.len();

    let removed = old.names.iter().filter(|name| new.get(name).is_null());
    for name in removed.chain(&new.names) {
        let field = format!("{field}[{name}]");
        compare(&field, old.get(name), new.get(name), changes);
    }

    if changes.len() == changes_so_far && old.names != new.names {
        changes.push(FieldChange {
            field: format!("{field} (order)"),
            before: Some(old.names.clone().into()),
            after: Some(new.names.clone().into()),
        });
    }
}

fn change(field: &str, before: &Value, after: &Value) -> FieldChange {
    FieldChange {
        field: field.into(),
        before: unless_null(before),
        after: unless_null(after),
    }
}

fn unless_null(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        value => Some(value.clone()),
    }
}

/// The items of a list, each under a name such as `port=80,protocol=TCP`.
#[derive(Default)]
struct NamedItems<'a> {
    /// In the order of the list.
    names: Vec<String>,
    by_name: BTreeMap<String, &'a Value>,
}

impl<'a> NamedItems<'a> {
    /// `None` unless `keys` tell all items apart.
    fn of(list: &'a Value, keys: &[&str]) -> Option<Self> {
        let mut named = Self::default();
        for item in list.list("") {
            let name = name_of(item, keys)?;
            if named.by_name.contains_key(&name) {
                return None;
            }
            named.names.push(name.clone());
            named.by_name.insert(name, item);
        }
        Some(named)
    }

    fn get(&self, name: &str) -> &'a Value {
        self.by_name.get(name).copied().unwrap_or(&Value::Null)
    }
}

fn name_of(item: &Value, keys: &[&str]) -> Option<String> {
    let mut parts = Vec::new();
    for key in keys {
        let json = item.get(key)?.to_string();
        parts.push(format!("{key}={}", json.trim_matches('"')));
    }
    Some(parts.join(","))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::bookkeeping(json!({}), json!({"metadata": {"uid": "1"}, "status": {"a": 1}}), &[])]
    #[case::empty_map(json!({}), json!({"emptyDir": {}}), &[".emptyDir"])]
    #[case::scalars(json!({"args": [1, 2]}), json!({"args": [1, 3]}), &[".args"])]
    #[case::by_name(
        json!({"env": [{"name": "a"}, {"name": "b", "value": "1"}]}),
        json!({"env": [{"name": "b", "value": "2"}]}),
        &[".env[name=a].name", ".env[name=b].value"]
    )]
    #[case::by_index_where_names_repeat(
        json!({"env": [{"name": "a"}, {"name": "a"}]}),
        json!({"env": [{"name": "a"}, {"name": "a", "value": "1"}]}),
        &[".env[1].value"]
    )]
    #[case::order(
        json!({"env": [{"name": "a"}, {"name": "b"}]}),
        json!({"env": [{"name": "b"}, {"name": "a"}]}),
        &[".env (order)"]
    )]
    fn a_change_names_the_smallest_field_that_differs(
        #[case] before: Value,
        #[case] after: Value,
        #[case] expected: &[&str],
    ) {
        let changes = changes(&before, &after);

        let fields: Vec<_> = changes.iter().map(|change| &change.field).collect();
        assert_eq!(fields, expected);
    }

    #[test]
    fn a_secrets_values_are_masked_on_both_sides() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": value}});

        assert_eq!(
            changes(&secret("b2xk"), &secret("bmV3")),
            [change(".data.key", &MASK.into(), &MASK.into())]
        );
    }
}
