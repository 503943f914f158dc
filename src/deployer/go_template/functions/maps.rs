//! Maps. Sprig's `set`, `unset` and merges also alter their first argument, for which
//! `syntax.rs` makes up.

use serde_json::{Map, Value};

use super::{Arguments, Function, Outcome, function, ok, refused};
use crate::{
    deployer::go_template::go_values::{is_set, printed},
    model::{Object, merge},
};

pub const FUNCTIONS: &[Function] = &[
    function("dict", "a*", dict),
    function("get", "ms", get),
    function("dig", "aaaa*", dig),
    function("hasKey", "ms", |given| {
        ok(given.map(0).contains_key(given.text(1)))
    }),
    function("keys", "m*", keys),
    function("values", "m", |given| {
        Ok(given.map(0).values().cloned().collect())
    }),
    function("pluck", "sm*", pluck),
    function("pick", "ms*", pick),
    function("omit unset", "ms*", omit),
    function("set", "msa", set),
    function("merge mustMerge", "mm*", |given| merged(given, fill_in)),
    function("mergeOverwrite mustMergeOverwrite", "mm*", |given| {
        merged(given, merge)
    }),
];

/// `dict KEY VALUE…`
fn dict(given: &Arguments) -> Outcome {
    let mut map = Map::new();
    for pair in given.0.chunks(2) {
        map.insert(printed(&pair[0]), pair.get(1).cloned().unwrap_or("".into()));
    }
    ok(map)
}

fn get(given: &Arguments) -> Outcome {
    ok(given
        .map(0)
        .get(given.text(1))
        .cloned()
        .unwrap_or("".into()))
}

/// `dig KEY… FALLBACK MAP`
fn dig(given: &Arguments) -> Outcome {
    let (keys, last_two) = given.0.split_at(given.0.len() - 2);
    let (fallback, mut value) = (&last_two[0], &last_two[1]);
    for key in keys {
        let (Some(map), Some(key)) = (value.as_object(), key.as_str()) else {
            return refused("interface conversion: it needs maps, and keys that are strings");
        };
        match map.get(key) {
            Some(child) => value = child,
            None => return ok(fallback.clone()),
        }
    }
    ok(value.clone())
}

fn keys(given: &Arguments) -> Outcome {
    let entries = given.0.iter().flat_map(|map| map.entries(""));
    Ok(entries.map(|(key, _)| key.as_str()).collect())
}

/// `pluck KEY MAP…`
fn pluck(given: &Arguments) -> Outcome {
    let maps = given.from(1).iter();
    Ok(maps
        .filter_map(|map| map.get(given.text(0)).cloned())
        .collect())
}

fn pick(given: &Arguments) -> Outcome {
    let mut map = given.map(0).clone();
    map.retain(|key, _| given.from(1).iter().any(|wanted| wanted == key));
    ok(map)
}

fn omit(given: &Arguments) -> Outcome {
    let mut map = given.map(0).clone();
    for key in given.from(1) {
        map.remove(key.text(""));
    }
    ok(map)
}

fn set(given: &Arguments) -> Outcome {
    let mut map = given.map(0).clone();
    map.insert(given.text(1).into(), given.value(2).clone());
    ok(map)
}

fn merged(given: &Arguments, merge_one: fn(&mut Value, &Value)) -> Outcome {
    let mut result = Value::from(given.map(0).clone());
    for other in given.from(1).iter().filter(|other| other.is_object()) {
        merge_one(&mut result, other);
    }
    ok(result)
}

/// Maps merge, and anything else in `other` replaces only what is empty.
fn fill_in(base: &mut Value, other: &Value) {
    match (base, other) {
        (Value::Object(base), Value::Object(other)) => {
            for (key, value) in other {
                fill_in(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, other) if !is_set(base) => base.clone_from(other),
        _ => {}
    }
}
