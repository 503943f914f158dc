//! The patches of client-side apply, and the merge of server-side apply.

use serde_json::{Map, Value, json};

use super::schema::Schema;
use crate::model::{FieldPath, Object};

/// A list item lacks the field that its list merges on, so kubectl cannot make a patch.
#[derive(Debug)]
pub struct MissingMergeKey(pub FieldPath);

/// The three versions of one value: last applied, in the manifest, and in the cluster.
#[derive(Clone, Copy)]
struct Versions<'a> {
    original: &'a Value,
    modified: &'a Value,
    current: &'a Value,
}

/// Deletes what `original` has and `modified` lacks, and sets what `modified` has and `current` lacks. With
/// `Schema::UNKNOWN` no list merges, which makes this a JSON merge patch.
pub fn three_way(
    original: &Value,
    modified: &Value,
    current: &Value,
    schema: Schema<'_>,
) -> Result<Map<String, Value>, MissingMergeKey> {
    maps(
        Versions {
            original,
            modified,
            current,
        },
        schema,
        false,
        &FieldPath::default(),
    )
}

fn maps(
    versions: Versions<'_>,
    schema: Schema<'_>,
    retain_keys: bool,
    path: &FieldPath,
) -> Result<Map<String, Value>, MissingMergeKey> {
    let Versions {
        original,
        modified,
        current,
    } = versions;
    let mut patch = Map::new();
    for (key, value) in modified.entries("") {
        let field = schema.field_or_unknown(key);
        let inner = Versions {
            original: &original[key],
            modified: value,
            current: &current[key],
        };
        match (value, current.get(key)) {
            (Value::Object(_), Some(Value::Object(_))) if !field.has_patch_strategy("replace") => {
                let nested = maps(
                    inner,
                    field,
                    field.has_patch_strategy("retainKeys"),
                    &path.key(key),
                )?;
                patch.extend((!nested.is_empty()).then(|| (key.clone(), nested.into())));
            }
            (Value::Array(_), Some(Value::Array(_))) if field.has_patch_strategy("merge") => {
                patch.extend(match field.text("x-kubernetes-patch-merge-key") {
                    "" => list_of_scalars(key, inner),
                    merge_key => list_of_maps(key, inner, field, merge_key, &path.key(key))?,
                });
            }
            (_, Some(same)) if same == value && !field.has_patch_strategy("replace") => {}
            _ => _ = patch.insert(key.clone(), value.clone()),
        }
    }
    let dropped = |(key, _): &(&String, &Value)| modified.get(key).is_none();
    patch.extend(
        original
            .entries("")
            .filter(dropped)
            .map(|(key, _)| (key.clone(), Value::Null)),
    );
    let kept: Vec<_> = modified
        .entries("")
        .filter(|(_, value)| !value.is_null())
        .map(|(key, _)| key.as_str())
        .collect();
    if retain_keys
        && !kept.is_empty()
        && (!patch.is_empty() || current.entries("").any(|entry| dropped(&entry)))
    {
        patch.insert("$retainKeys".into(), kept.into());
    }
    Ok(patch)
}

fn list_of_scalars(name: &str, versions: Versions<'_>) -> Vec<(String, Value)> {
    let only_in = |these: &Value, those: &Value| -> Vec<Value> {
        these
            .list("")
            .iter()
            .filter(|item| !those.list("").contains(item))
            .cloned()
            .collect()
    };
    let (added, deleted) = (
        only_in(versions.modified, versions.current),
        only_in(versions.original, versions.modified),
    );
    let reordered = !deleted.is_empty() || versions.modified != versions.current;
    let order = if reordered {
        versions.modified.list("").to_vec()
    } else {
        Vec::new()
    };
    directives(
        [
            ("", added),
            ("$deleteFromPrimitiveList/", deleted),
            ("$setElementOrder/", order),
        ],
        name,
    )
}

fn list_of_maps(
    name: &str,
    versions: Versions<'_>,
    schema: Schema<'_>,
    key: &str,
    path: &FieldPath,
) -> Result<Vec<(String, Value)>, MissingMergeKey> {
    let (original, modified, current) = (
        versions.original.list(""),
        versions.modified.list(""),
        versions.current.list(""),
    );
    if let Some(index) = modified.iter().position(|item| item.get(key).is_none()) {
        return Err(MissingMergeKey(path.index(index).key(key)));
    }
    let mut changes = Vec::new();
    for (index, item) in modified.iter().enumerate().rev() {
        let Some(current) = counterpart(modified, index, current, key) else {
            changes.push(item.clone());
            continue;
        };
        let original = counterpart(modified, index, original, key).unwrap_or(&Value::Null);
        let versions = Versions {
            original,
            modified: item,
            current,
        };
        let mut change = maps(
            versions,
            schema.items(),
            schema.has_patch_strategy("retainKeys"),
            &path.index(index),
        )?;
        if !change.is_empty() {
            change.insert(key.into(), item[key].clone());
            changes.push(change.into());
        }
    }
    changes.sort_by_key(|change| modified.iter().position(|item| item[key] == change[key]));
    for index in
        (0..original.len()).filter(|index| counterpart(original, *index, modified, key).is_none())
    {
        // kubectl merges a change to a repeated key into the directive that deletes its twin, and so loses both.
        let removes_fields = |change: &Value| change.entries("").any(|(_, value)| value.is_null());
        changes.retain(|change| change[key] != original[index][key] || removes_fields(change));
        changes.push(json!({"$patch": "delete", key: original[index][key]}));
    }
    let same_order = modified
        .iter()
        .map(|item| &item[key])
        .eq(current.iter().map(|item| &item[key]));
    let order = modified
        .iter()
        .filter(|_| !changes.is_empty() || !same_order)
        .map(|item| json!({key: item[key]}))
        .collect();
    Ok(directives(
        [("", changes), ("$setElementOrder/", order)],
        name,
    ))
}

/// Keys may repeat, as a port does for TCP and UDP. kubectl then pairs the items from the last one backwards.
fn counterpart<'a>(
    items: &[Value],
    index: usize,
    others: &'a [Value],
    key: &str,
) -> Option<&'a Value> {
    let same_key = |other: &&Value| other[key] == items[index][key];
    others
        .iter()
        .rev()
        .filter(same_key)
        .nth(items[index + 1..].iter().filter(same_key).count())
}

fn directives<const N: usize>(lists: [(&str, Vec<Value>); N], name: &str) -> Vec<(String, Value)> {
    lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(prefix, list)| (format!("{prefix}{name}"), list.into()))
        .collect()
}

/// Lays `applied` over `base`, as server-side apply does.
pub fn apply_merge(base: &mut Value, applied: &Value, schema: Schema<'_>) {
    match (base, applied) {
        (Value::Object(base), Value::Object(applied))
            if schema.text("x-kubernetes-map-type") != "atomic" =>
        {
            for (key, value) in applied.iter().filter(|(_, value)| !value.is_null()) {
                apply_merge(
                    base.entry(key).or_insert(Value::Null),
                    value,
                    schema.field_or_unknown(key),
                );
            }
        }
        (Value::Array(base), Value::Array(applied))
            if schema.identity_of(&Value::Null).is_some() =>
        {
            let mut others = std::mem::take(base);
            let is_applied = |old: &Value| {
                applied
                    .iter()
                    .any(|item| schema.identity_of(item) == schema.identity_of(old))
            };
            for item in applied {
                // Items of other managers keep their place in front of the next applied one.
                base.extend(
                    others.drain(..others.iter().take_while(|old| !is_applied(old)).count()),
                );
                let position = others
                    .iter()
                    .position(|old| schema.identity_of(old) == schema.identity_of(item));
                let mut merged = position
                    .map(|position| others.remove(position))
                    .unwrap_or_default();
                apply_merge(&mut merged, item, schema.items());
                base.push(merged);
            }
            base.append(&mut others);
        }
        (base, applied) => base.clone_from(applied),
    }
}
