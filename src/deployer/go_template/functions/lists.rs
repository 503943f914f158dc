//! Lists.

use std::collections::HashSet;

use serde_json::Value;

use super::{Arguments, Function, Outcome, function, numbers::integer, ok, refused};
use crate::{
    deployer::go_template::go_values::{is_set, printed},
    model::Object,
};

pub const FUNCTIONS: &[Function] = &[
    function("list tuple", "a*", |given| ok(given.from(0))),
    function("first mustFirst", "l", |given| {
        ok(given.list(0).first().cloned())
    }),
    function("last mustLast", "l", |given| {
        ok(given.list(0).last().cloned())
    }),
    function("rest mustRest", "l", rest),
    function("initial mustInitial", "l", initial),
    function("slice mustSlice", "la*", slice),
    function("chunk mustChunk", "il", chunk),
    function("append push mustAppend mustPush", "la", |given| {
        ok([given.list(0), given.from(1)].concat())
    }),
    function("prepend mustPrepend", "la", |given| {
        ok([given.from(1), given.list(0)].concat())
    }),
    function("concat", "l*", concat),
    function("reverse mustReverse", "l", |given| {
        Ok(given.list(0).iter().rev().cloned().collect())
    }),
    function("compact mustCompact", "l", |given| retained(given, is_set)),
    function("uniq mustUniq", "l", unique),
    function("without mustWithout", "la*", without),
    function("has mustHas", "aa", |given| {
        ok(given.list(1).contains(given.value(0)))
    }),
    function("toStrings", "a", |given| ok(texts_of(given.value(0)))),
    function("join", "sa", |given| {
        ok(texts_of(given.value(1)).join(given.text(0)))
    }),
    function("sortAlpha", "a", sort),
];

fn rest(given: &Arguments) -> Outcome {
    ok(given
        .list(0)
        .split_first()
        .map_or(&[][..], |(_, rest)| rest))
}

fn initial(given: &Arguments) -> Outcome {
    ok(given.list(0).split_last().map_or(&[][..], |(_, rest)| rest))
}

/// `slice LIST [START [END]]`
fn slice(given: &Arguments) -> Outcome {
    let list = given.list(0);
    if list.is_empty() {
        return ok(Value::Null);
    }
    let bound = |index, default| match given.0.get(index) {
        Some(bound) => integer(bound).try_into().unwrap_or(usize::MAX),
        None => default,
    };
    match list.get(bound(1, 0)..bound(2, list.len())) {
        Some(part) => ok(part),
        None => refused("slice index out of bounds"),
    }
}

fn chunk(given: &Arguments) -> Outcome {
    if given.count(0) == 0 {
        return refused("the size is not positive");
    }
    Ok(given.list(1).chunks(given.count(0)).collect())
}

fn concat(given: &Arguments) -> Outcome {
    Ok(given
        .0
        .iter()
        .flat_map(|list| list.list(""))
        .cloned()
        .collect())
}

fn retained<'a>(given: &'a Arguments, mut keeps: impl FnMut(&'a Value) -> bool) -> Outcome {
    Ok(given
        .list(0)
        .iter()
        .filter(|item| keeps(item))
        .cloned()
        .collect())
}

fn unique(given: &Arguments) -> Outcome {
    let mut seen = HashSet::new();
    retained(given, |item| seen.insert(item))
}

fn without(given: &Arguments) -> Outcome {
    let unwanted: HashSet<_> = given.from(1).iter().collect();
    retained(given, |item| !unwanted.contains(item))
}

/// What is no list counts as a list of one.
fn texts_of(value: &Value) -> Vec<String> {
    let items = match value {
        Value::Array(items) => items.iter().collect(),
        other => vec![other],
    };
    let present = items.into_iter().filter(|item| !item.is_null());
    present.map(printed).collect()
}

fn sort(given: &Arguments) -> Outcome {
    let mut texts = texts_of(given.value(0));
    texts.sort();
    ok(texts)
}
