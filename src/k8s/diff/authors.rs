//! Tells what a change does to an object from what the merge base would do to it anyway.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{MASK, comparable};
use crate::model::{DiffAuthor, Difference, FieldPath, Object};

const CHANGED_MASK: &str = "*** (changed)";

/// One object in the repository and in the cluster. One that is absent is null.
pub struct ObjectStates<'a> {
    /// `None` without a merge base.
    pub base: Option<&'a Value>,
    pub head: &'a Value,
    pub live: &'a Value,
    /// As it would be stored.
    pub deployed: &'a Value,
}

/// None of them is empty. `ignored` are the keys of labels and annotations that are left out.
pub fn differences(states: &ObjectStates<'_>, ignored: &[String]) -> Vec<Difference> {
    let tidy = |object: &Value| {
        let mut object = comparable(&with_all_in_data(object));
        leave_out(&mut object, ignored);
        object
    };
    let [head, live, deployed] = [states.head, states.live, states.deployed].map(tidy);

    let merged = match states.base.map(tidy) {
        None | Some(Value::Null) => live.clone(),
        Some(base) if base == head => deployed.clone(),
        Some(base) => {
            let old = if live.is_null() { &base } else { &live };
            undone(&deployed, old, &base, &head)
        }
    };

    let mut differences = vec![
        Difference {
            author: DiffAuthor::ThisChange,
            before: merged.clone(),
            after: deployed,
        },
        Difference {
            author: DiffAuthor::MergeBase,
            before: live,
            after: merged,
        },
    ];
    differences.retain(|difference| difference.before != difference.after);
    if states.head.is("", "Secret") {
        for difference in &mut differences {
            mask_secret(difference);
        }
    }
    differences
}

/// `deployed`, with the `old` value wherever `head` differs from `base`.
fn undone(deployed: &Value, old: &Value, base: &Value, head: &Value) -> Value {
    if base == head {
        // What only the server adds, as a node port, it adds for the sake of this change.
        let is_only_filled_in = has_all_of(old, base) && has_all_of(deployed, old);
        return if is_only_filled_in { old } else { deployed }.clone();
    }
    match (deployed, old) {
        (Value::Object(new_map), Value::Object(old_map)) => {
            let keys: BTreeSet<_> = new_map.keys().chain(old_map.keys()).collect();
            let mut map = Map::new();
            for key in keys {
                map.insert(
                    key.clone(),
                    undone(&deployed[key], &old[key], &base[key], &head[key]),
                );
            }
            map.retain(|_, value| !value.is_null());
            map.into()
        }
        (Value::Array(new_items), Value::Array(old_items))
            if have_names(new_items) && have_names(old_items) =>
        {
            let gained = new_items
                .iter()
                .filter(|item| item_like(item, old).is_null());
            let items = old_items.iter().chain(gained).map(|item| {
                let [deployed, old, base, head] =
                    [deployed, old, base, head].map(|list| item_like(item, list));
                undone(deployed, old, base, head)
            });
            items.filter(|item| !item.is_null()).collect()
        }
        _ => old.clone(),
    }
}

fn has_all_of(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_), Value::Object(map)) => map
            .iter()
            .all(|(key, inner)| has_all_of(&whole[key], inner)),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => items
            .iter()
            .zip(others)
            .all(|(item, other)| has_all_of(item, other)),
        _ => whole == part,
    }
}

/// Longer lists are compared as a whole, since each item is looked for in all of them.
fn have_names(items: &[Value]) -> bool {
    const MOST_ITEMS: usize = 500;

    let names: BTreeSet<_> = items
        .iter()
        .filter_map(|item| item["name"].as_str())
        .collect();
    names.len() == items.len() && items.len() <= MOST_ITEMS
}

fn item_like<'a>(item: &Value, list: &'a Value) -> &'a Value {
    let mut items = list.list("").iter();
    items
        .find(|other| other["name"] == item["name"])
        .unwrap_or(&Value::Null)
}

/// Also from the templates within the object.
fn leave_out(value: &mut Value, ignored: &[String]) {
    for marks in ["labels", "annotations"] {
        for key in ignored {
            value.unset(&["metadata", marks, key]);
        }
        if value["metadata"][marks]
            .as_object()
            .is_some_and(Map::is_empty)
        {
            value.unset(&["metadata", marks]);
        }
    }
    if value["metadata"].as_object().is_some_and(Map::is_empty) {
        value.unset(&["metadata"]);
    }

    let parts: Vec<_> = match value {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => return,
    };
    for part in parts {
        leave_out(part, ignored);
    }
}

/// The server stores a Secret's `stringData` there.
fn with_all_in_data(object: &Value) -> Value {
    let mut object = object.clone();
    if object.is("", "Secret")
        && let Some(texts) = object.unset(&["stringData"])
    {
        for (key, text) in texts.entries("") {
            object.set(&["data", key], text.clone());
        }
    }
    object
}

/// All but its labels and its type, since a misspelt `data` holds values too.
fn mask_secret(difference: &mut Difference) {
    let before = difference.before.clone();
    for (state, other) in [
        (&mut difference.before, &Value::Null),
        (&mut difference.after, &before),
    ] {
        for (path, value) in FieldPath::default().scalars_in(&state.clone()) {
            let is_public = ["type", "immutable", "metadata.labels"]
                .iter()
                .any(|field| path.starts_with(&FieldPath::of(field)));
            if !is_public
                && !value.is_null()
                && let Some(slot) = path.get_mut(state)
            {
                let is_changed = path
                    .get(other)
                    .is_some_and(|old| !old.is_null() && old != value);
                *slot = if is_changed { CHANGED_MASK } else { MASK }.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn web(replicas: u32, image: &str) -> Value {
        json!({"spec": {"replicas": replicas, "containers": [{"name": "web", "image": image}]}})
    }

    fn between(base: Option<&Value>, head: &Value, live: &Value) -> Vec<Difference> {
        let states = ObjectStates {
            base,
            head,
            live,
            deployed: head,
        };
        differences(&states, &["version".into()])
    }

    #[test]
    fn what_was_merged_and_not_synced_is_told_apart() {
        let found = between(Some(&web(2, "a:1")), &web(2, "a:2"), &web(1, "a:1"));

        let expected = [
            Difference {
                author: DiffAuthor::ThisChange,
                before: web(2, "a:1"),
                after: web(2, "a:2"),
            },
            Difference {
                author: DiffAuthor::MergeBase,
                before: web(1, "a:1"),
                after: web(2, "a:1"),
            },
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn an_object_that_was_never_synced_is_not_this_changes_creation() {
        let found = between(Some(&web(2, "a:1")), &web(2, "a:2"), &Value::Null);

        assert_eq!(found[0].before, web(2, "a:1"));
        assert_eq!(
            (found[1].author, &found[1].before),
            (DiffAuthor::MergeBase, &Value::Null)
        );
    }

    #[test]
    fn what_the_server_fills_in_for_a_change_is_that_changes() {
        let service = |kind| json!({"spec": {"type": kind, "ports": [{"port": 80}]}});
        let (base, head) = (service("ClusterIP"), service("NodePort"));
        let mut deployed = head.clone();
        deployed["spec"]["externalTrafficPolicy"] = "Cluster".into();
        deployed["spec"]["ports"][0]["nodePort"] = 30000.into();
        let states = ObjectStates {
            base: Some(&base),
            head: &head,
            live: &base,
            deployed: &deployed,
        };

        let authors = Vec::from_iter(differences(&states, &[]).into_iter().map(|one| one.author));

        assert_eq!(authors, [DiffAuthor::ThisChange]);
    }

    #[test]
    fn an_ignored_label_alone_is_no_difference() {
        let labelled =
            |version| json!({"spec": {"template": {"metadata": {"labels": {"version": version}}}}});

        assert_eq!(between(None, &labelled("2"), &labelled("1")), []);
    }

    #[test]
    fn a_secret_shows_only_which_keys_change() {
        let secret =
            |pin| json!({"apiVersion": "v1", "kind": "Secret", "data": {"user": "x", "pin": pin}});

        let found = between(None, &secret("2"), &secret("1"));

        assert_eq!(
            found[0].before,
            json!({"data": {"user": MASK, "pin": MASK}})
        );
        assert_eq!(
            found[0].after,
            json!({"data": {"user": MASK, "pin": CHANGED_MASK}})
        );
    }
}
