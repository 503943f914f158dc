//! What would change in the cluster: the live object against the server's answer, less the bookkeeping.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::k8s::generated::LAST_APPLIED;
use crate::k8s::generated::without_generated;
use crate::model::{FieldChange, Object};

/// The first of these that tells all items of a list apart is what pairs them.
const LIST_KEYS: [&[&str]; 5] = [
    &["port", "protocol"],
    &["containerPort", "protocol"],
    &["name"],
    &["mountPath"],
    &["type"],
];

/// `before` is null for an object that is created.
pub fn changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let is_secret = after.is("", "Secret");
    let [before, after] = [before, after].map(|object| {
        let mut object = without_generated(object.clone(), &[object]);
        object.unset(&["metadata", "annotations", LAST_APPLIED]);
        for path in [
            &["apiVersion"][..],
            &["kind"],
            &["metadata", "name"],
            &["metadata", "namespace"],
        ] {
            object.unset(path);
        }
        object
    });
    let mut changes = Vec::new();
    compare(String::new(), &before, &after, &mut changes);
    let holds_values = |change: &&mut FieldChange| {
        is_secret
            && [".data", ".stringData", ".metadata.annotations"]
                .iter()
                .any(|it| change.field.starts_with(it))
    };
    for change in changes.iter_mut().filter(holds_values) {
        [&mut change.before, &mut change.after]
            .into_iter()
            .flatten()
            .for_each(|value| *value = "***".into());
    }
    changes
}

fn compare(field: String, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    let (old, new) = (before.list(""), after.list(""));
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let is_list = |value: &Value| {
        value.list("").iter().all(Value::is_object) && (value.is_array() || value.is_null())
    };
    if before == after {
    } else if is_map(before) && is_map(after) {
        let keys: BTreeSet<_> = before
            .entries("")
            .chain(after.entries(""))
            .map(|(key, _)| key)
            .collect();
        // An empty map can mean something, as `emptyDir: {}` does.
        if keys.is_empty() && !field.contains(".metadata") {
            changes.push(change(field.clone(), before, after));
        }
        keys.into_iter()
            .for_each(|key| compare(format!("{field}.{key}"), &before[key], &after[key], changes));
    } else if !is_list(before) || !is_list(after) {
        changes.push(change(field, before, after));
    } else if let Some((old_names, new_names)) = LIST_KEYS
        .iter()
        .find_map(|keys| names(old, keys).zip(names(new, keys)))
    {
        let item = |names: &[String], list: &Value, name: &String| {
            names
                .iter()
                .position(|it| it == name)
                .map(|at| list[at].clone())
                .unwrap_or_default()
        };
        let count = changes.len();
        for name in old_names
            .iter()
            .filter(|name| !new_names.contains(name))
            .chain(&new_names)
        {
            compare(
                format!("{field}[{name}]"),
                &item(&old_names, before, name),
                &item(&new_names, after, name),
                changes,
            );
        }
        if changes.len() == count && old_names != new_names {
            changes.push(change(
                format!("{field} (order)"),
                &old_names.into(),
                &new_names.into(),
            ));
        }
    } else {
        (0..old.len().max(new.len())).for_each(|index| {
            compare(
                format!("{field}[{index}]"),
                &before[index],
                &after[index],
                changes,
            )
        });
    }
}

fn change(field: String, before: &Value, after: &Value) -> FieldChange {
    let present = |value: &Value| Some(value.clone()).filter(|value| !value.is_null());
    FieldChange {
        field,
        before: present(before),
        after: present(after),
    }
}

fn names(items: &[Value], keys: &[&str]) -> Option<Vec<String>> {
    let part = |item: &Value, key: &str| {
        Some(format!(
            "{key}={}",
            item.get(key)?.to_string().trim_matches('"')
        ))
    };
    let name = |item: &Value| {
        Some(
            keys.iter()
                .map(|key| part(item, key))
                .collect::<Option<Vec<_>>>()?
                .join(","),
        )
    };
    let names: Vec<_> = items.iter().map(name).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}
