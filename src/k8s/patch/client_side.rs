//! The patch that `kubectl apply` sends, to the byte.
//!
//! kubectl compares three versions of an object: the one that it last applied, the manifest, and
//! the live one. The patch sets what the manifest has and the live object lacks, and deletes what
//! was last applied and has left the manifest. What others have set stays.
//!
//! A list is replaced whole, unless its schema says that it merges. Then the patch holds only the
//! items that change, and *directives*, keys that start with `$`, say the rest.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use crate::{
    k8s::schema::Schema,
    model::{FieldPath, Object},
};

/// A list item lacks the field that its list merges on, so kubectl cannot make a patch.
#[derive(Debug)]
pub struct MissingMergeKey(pub FieldPath);

type MapPatch = Map<String, Value>;

/// The three versions of one value. One that is absent is null.
#[derive(Clone, Copy)]
struct Versions<'a> {
    last_applied: &'a Value,
    manifest: &'a Value,
    live: &'a Value,
}

/// What a patch says about a list that merges. A part that is empty is left out.
#[derive(Default)]
struct ListPatch {
    /// The items to add or change, and the directives that delete maps.
    items: Vec<Value>,
    deleted_scalars: Vec<Value>,
    order: Vec<Value>,
}

/// The strategic merge patch that takes `live` to `manifest`. With `Schema::UNKNOWN` no list
/// merges, which makes it a JSON merge patch.
pub fn three_way(
    last_applied: &Value,
    manifest: &Value,
    live: &Value,
    schema: Schema<'_>,
) -> Result<Map<String, Value>, MissingMergeKey> {
    let versions = Versions {
        last_applied,
        manifest,
        live,
    };
    patch_map(versions, schema, &FieldPath::default())
}

fn patch_map(
    map: Versions<'_>,
    schema: Schema<'_>,
    path: &FieldPath,
) -> Result<MapPatch, MissingMergeKey> {
    let mut patch = MapPatch::new();

    for (key, wanted) in map.manifest.entries("") {
        let field = map.field(key);
        let schema = schema.field_or_unknown(key);
        let is_always_replaced = schema.has_patch_strategy("replace");

        if field.are_maps() && !is_always_replaced {
            let mut nested = patch_map(field, schema, &path.key(key))?;
            add_retained_keys(&mut nested, field, schema);
            if !nested.is_empty() {
                patch.insert(key.clone(), nested.into());
            }
        } else if field.are_lists() && schema.has_patch_strategy("merge") {
            patch_list(field, schema, &path.key(key))?.add_to(&mut patch, key);
        } else if is_always_replaced || map.live.get(key) != Some(wanted) {
            patch.insert(key.clone(), wanted.clone());
        }
    }

    for key in keys_only_in(map.last_applied, map.manifest) {
        patch.insert(key.clone(), Value::Null);
    }
    Ok(patch)
}

/// Some maps are a choice of one among several, as a volume's source is. `$retainKeys` has the
/// server clear every key that it does not list, whoever set it.
fn add_retained_keys(patch: &mut MapPatch, map: Versions<'_>, schema: Schema<'_>) {
    if !schema.has_patch_strategy("retainKeys") {
        return;
    }
    let live_has_more = keys_only_in(map.live, map.manifest).next().is_some();
    if patch.is_empty() && !live_has_more {
        return;
    }

    let mut retained = Vec::new();
    for (key, value) in map.manifest.entries("") {
        if !value.is_null() {
            retained.push(key.as_str());
        }
    }
    if !retained.is_empty() {
        patch.insert("$retainKeys".into(), retained.into());
    }
}

fn keys_only_in<'a>(map: &'a Value, other: &'a Value) -> impl Iterator<Item = &'a String> {
    let keys = map.entries("").map(|(key, _)| key);
    keys.filter(|key| other.get(key).is_none())
}

fn patch_list(
    list: Versions<'_>,
    schema: Schema<'_>,
    path: &FieldPath,
) -> Result<ListPatch, MissingMergeKey> {
    let merge_key = schema.text("x-kubernetes-patch-merge-key");
    if merge_key.is_empty() {
        return Ok(patch_scalars(list));
    }

    let list = KeyedList {
        last_applied: list.last_applied.list(""),
        manifest: list.manifest.list(""),
        live: list.live.list(""),
        merge_key,
    };
    list.patch(schema, path)
}

/// A list of scalars, such as finalizers, merges as a set.
fn patch_scalars(list: Versions<'_>) -> ListPatch {
    let mut patch = ListPatch {
        items: items_only_in(list.manifest, list.live),
        deleted_scalars: items_only_in(list.last_applied, list.manifest),
        order: Vec::new(),
    };
    if !patch.deleted_scalars.is_empty() || list.manifest != list.live {
        patch.order = list.manifest.list("").to_vec();
    }
    patch
}

fn items_only_in(list: &Value, other: &Value) -> Vec<Value> {
    let other: HashSet<_> = other.list("").iter().collect();
    let items = list.list("").iter();
    items
        .filter(|item| !other.contains(item))
        .cloned()
        .collect()
}

/// The three versions of a list of maps that one field tells apart, as `name` does containers.
///
/// The field's value may repeat, as a port's number does for TCP and UDP. Such items are *twins*,
/// and kubectl's quirks with them are kept.
struct KeyedList<'a> {
    last_applied: &'a [Value],
    manifest: &'a [Value],
    live: &'a [Value],
    merge_key: &'a str,
}

impl<'a> KeyedList<'a> {
    fn patch(&self, schema: Schema<'_>, path: &FieldPath) -> Result<ListPatch, MissingMergeKey> {
        for (index, item) in self.manifest.iter().enumerate() {
            if item.get(self.merge_key).is_none() {
                return Err(MissingMergeKey(path.index(index).key(self.merge_key)));
            }
        }

        let mut items = self.changed_items(schema, path)?;
        self.sort_as_in_manifest(&mut items);
        self.add_deletions(&mut items);

        if items.is_empty() && self.is_in_live_order() {
            return Ok(ListPatch::default());
        }
        Ok(ListPatch {
            items,
            order: self.manifest_order(),
            ..ListPatch::default()
        })
    }

    /// A new item whole, and of any other its key and what changes. They come last item first,
    /// which is the order that kubectl leaves twins in.
    fn changed_items(
        &self,
        schema: Schema<'_>,
        path: &FieldPath,
    ) -> Result<Vec<Value>, MissingMergeKey> {
        let in_live = self.counterparts(self.manifest, self.live);
        let in_last_applied = self.counterparts(self.manifest, self.last_applied);

        let mut changes = Vec::new();
        for (index, item) in self.manifest.iter().enumerate().rev() {
            let Some(live) = in_live[index] else {
                changes.push(item.clone());
                continue;
            };
            let versions = Versions {
                last_applied: in_last_applied[index].unwrap_or(&Value::Null),
                manifest: item,
                live,
            };

            let mut change = patch_map(versions, schema.items(), &path.index(index))?;
            // For an item, it is the schema of its list that asks to retain keys.
            add_retained_keys(&mut change, versions, schema);
            if !change.is_empty() {
                change.insert(self.merge_key.into(), item[self.merge_key].clone());
                changes.push(change.into());
            }
        }
        Ok(changes)
    }

    /// Twins stand together, where the first of them stands in the manifest.
    fn sort_as_in_manifest(&self, changes: &mut [Value]) {
        let mut first_index = HashMap::new();
        for (index, item) in self.manifest.iter().enumerate() {
            first_index.entry(&item[self.merge_key]).or_insert(index);
        }
        changes.sort_by_key(|change| first_index.get(&change[self.merge_key]).copied());
    }

    fn add_deletions(&self, changes: &mut Vec<Value>) {
        let in_manifest = self.counterparts(self.last_applied, self.manifest);

        for (item, counterpart) in self.last_applied.iter().zip(in_manifest) {
            if counterpart.is_some() {
                continue;
            }
            let deleted = &item[self.merge_key];

            // kubectl merges a change to an item into the directive that deletes its twin, and so
            // loses both.
            changes.retain(|change| change[self.merge_key] != *deleted || removes_fields(change));
            changes.push(json!({"$patch": "delete", self.merge_key: deleted}));
        }
    }

    fn is_in_live_order(&self) -> bool {
        let wanted = self.manifest.iter().map(|item| &item[self.merge_key]);
        let live = self.live.iter().map(|item| &item[self.merge_key]);
        wanted.eq(live)
    }

    fn manifest_order(&self) -> Vec<Value> {
        let key = self.merge_key;
        let items = self.manifest.iter();
        items.map(|item| json!({key: item[key]})).collect()
    }

    /// For each of `items`, the same item among `others`. kubectl pairs twins from the last one
    /// backwards.
    fn counterparts(&self, items: &[Value], others: &'a [Value]) -> Vec<Option<&'a Value>> {
        let mut unpaired = HashMap::<_, Vec<_>>::new();
        for other in others {
            let twins = unpaired.entry(&other[self.merge_key]).or_default();
            twins.push(other);
        }

        let mut counterparts = vec![None; items.len()];
        for (index, item) in items.iter().enumerate().rev() {
            if let Some(twins) = unpaired.get_mut(&item[self.merge_key]) {
                counterparts[index] = twins.pop();
            }
        }
        counterparts
    }
}

fn removes_fields(change: &Value) -> bool {
    change.entries("").any(|(_, value)| value.is_null())
}

impl Versions<'_> {
    fn field(self, key: &str) -> Self {
        Self {
            last_applied: &self.last_applied[key],
            manifest: &self.manifest[key],
            live: &self.live[key],
        }
    }

    fn are_maps(self) -> bool {
        self.manifest.is_object() && self.live.is_object()
    }

    fn are_lists(self) -> bool {
        self.manifest.is_array() && self.live.is_array()
    }
}

impl ListPatch {
    /// The directives stand beside the list, in the patch of the map that holds it.
    fn add_to(self, patch: &mut MapPatch, list_name: &str) {
        if !self.items.is_empty() {
            patch.insert(list_name.into(), self.items.into());
        }
        if !self.deleted_scalars.is_empty() {
            let directive = format!("$deleteFromPrimitiveList/{list_name}");
            patch.insert(directive, self.deleted_scalars.into());
        }
        if !self.order.is_empty() {
            let directive = format!("$setElementOrder/{list_name}");
            patch.insert(directive, self.order.into());
        }
    }
}
