//! The functions that Argo CD adds to Go templates: the common ones of Sprig, and its own.

use std::collections::BTreeMap;

use gotmpl::Value as GoValue;
use serde_json::Value;

use super::parameters::normalize;
use crate::{
    model::{Object, plain},
    yaml,
};

/// Keeps a template from taking unbounded memory.
pub const MAX_INDENT: u64 = 1000;

type TemplateFunction = fn(&Arguments) -> Value;

/// In a pipeline the value comes last, as in `trimPrefix "v" .version`.
pub const FUNCTIONS: &[(&str, TemplateFunction)] = &[
    // Choices.
    ("default", default),
    ("coalesce", coalesce),
    ("empty", |given| (!is_truthy(given.value(0))).into()),
    ("ternary", ternary),
    // Strings.
    ("lower", |given| given.text(0).to_lowercase().into()),
    ("upper", |given| given.text(0).to_uppercase().into()),
    ("trim", |given| given.text(0).trim().into()),
    ("trimPrefix", trim_prefix),
    ("trimSuffix", trim_suffix),
    ("trunc", truncate),
    ("replace", replace),
    ("contains", contains),
    ("hasPrefix", has_prefix),
    ("hasSuffix", has_suffix),
    ("quote", quote),
    ("squote", |given| format!("'{}'", given.text(0)).into()),
    ("toString", |given| given.text(0).into()),
    ("indent", |given| indent(given).into()),
    ("nindent", |given| format!("\n{}", indent(given)).into()),
    ("normalize", |given| normalize(&given.text(0)).into()),
    // Paths.
    ("base", base),
    ("dir", dir),
    // Lists and maps.
    ("splitList", split_list),
    ("join", join),
    ("list", |given| given.0.clone().into()),
    ("first", |given| given.value(0)[0].clone()),
    ("last", last),
    ("hasKey", has_key),
    ("get", get),
    ("dig", dig),
    // Encodings.
    ("toJson", |given| given.value(0).to_string().into()),
    ("toYaml", to_yaml),
    ("fromYaml", from_yaml),
    ("fromYamlArray", from_yaml),
];

/// One that is not given reads as null.
pub struct Arguments(pub Vec<Value>);

impl Arguments {
    pub fn value(&self, index: usize) -> &Value {
        self.0.get(index).unwrap_or(&Value::Null)
    }

    pub fn text(&self, index: usize) -> String {
        plain(self.value(index))
    }
}

fn is_truthy(value: &Value) -> bool {
    to_go(value).is_truthy()
}

/// `default FALLBACK VALUE`
fn default(given: &Arguments) -> Value {
    if is_truthy(given.value(1)) {
        given.value(1).clone()
    } else {
        given.value(0).clone()
    }
}

/// `coalesce VALUE…`
fn coalesce(given: &Arguments) -> Value {
    let first = given.0.iter().find(|value| is_truthy(value));
    first.cloned().unwrap_or_default()
}

/// `ternary THEN ELSE CONDITION`
fn ternary(given: &Arguments) -> Value {
    if given.value(2).as_bool() == Some(true) {
        given.value(0).clone()
    } else {
        given.value(1).clone()
    }
}

/// `trimPrefix PREFIX TEXT`
fn trim_prefix(given: &Arguments) -> Value {
    let text = given.text(1);
    text.strip_prefix(&given.text(0)).unwrap_or(&text).into()
}

/// `trimSuffix SUFFIX TEXT`
fn trim_suffix(given: &Arguments) -> Value {
    let text = given.text(1);
    text.strip_suffix(&given.text(0)).unwrap_or(&text).into()
}

/// `trunc COUNT TEXT`, where a negative count keeps the end.
fn truncate(given: &Arguments) -> Value {
    let count = given.value(0).as_i64().unwrap_or(0);
    let text = given.text(1);
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
    let skipped = if count < 0 {
        text.chars().count().saturating_sub(kept)
    } else {
        0
    };
    String::from_iter(text.chars().skip(skipped).take(kept)).into()
}

/// `replace OLD NEW TEXT`
fn replace(given: &Arguments) -> Value {
    given.text(2).replace(&given.text(0), &given.text(1)).into()
}

/// `contains PART TEXT`
fn contains(given: &Arguments) -> Value {
    given.text(1).contains(&given.text(0)).into()
}

/// `hasPrefix PREFIX TEXT`
fn has_prefix(given: &Arguments) -> Value {
    given.text(1).starts_with(&given.text(0)).into()
}

/// `hasSuffix SUFFIX TEXT`
fn has_suffix(given: &Arguments) -> Value {
    given.text(1).ends_with(&given.text(0)).into()
}

/// `quote TEXT`
fn quote(given: &Arguments) -> Value {
    Value::from(given.text(0)).to_string().into()
}

/// `indent WIDTH TEXT`
fn indent(given: &Arguments) -> String {
    let width = given.value(0).as_u64().unwrap_or(0).min(MAX_INDENT);
    let margin = " ".repeat(width as usize);
    let text = given.text(1).replace('\n', &format!("\n{margin}"));
    margin + &text
}

/// `base PATH`
fn base(given: &Arguments) -> Value {
    let path = given.text(0);
    path.trim_end_matches('/').rsplit('/').next().into()
}

/// `dir PATH`
fn dir(given: &Arguments) -> Value {
    match given.text(0).rsplit_once('/') {
        Some((folder, _)) => folder.into(),
        None => ".".into(),
    }
}

/// `splitList SEPARATOR TEXT`
fn split_list(given: &Arguments) -> Value {
    given.text(1).split(&given.text(0)).collect()
}

/// `join SEPARATOR LIST`
fn join(given: &Arguments) -> Value {
    let items: Vec<_> = given.value(1).list("").iter().map(plain).collect();
    items.join(&given.text(0)).into()
}

/// `last LIST`
fn last(given: &Arguments) -> Value {
    given.value(0).list("").last().cloned().unwrap_or_default()
}

/// `hasKey MAP KEY`
fn has_key(given: &Arguments) -> Value {
    given.value(0).get(given.text(1)).is_some().into()
}

/// `get MAP KEY`
fn get(given: &Arguments) -> Value {
    match given.value(0).get(given.text(1)) {
        Some(value) => value.clone(),
        None => "".into(),
    }
}

/// `dig KEY… FALLBACK MAP`
fn dig(given: &Arguments) -> Value {
    let [keys @ .., fallback, map] = &given.0[..] else {
        return Value::Null;
    };
    let found = keys.iter().try_fold(map, |map, key| map.get(plain(key)));
    found.unwrap_or(fallback).clone()
}

/// `toYaml VALUE`
fn to_yaml(given: &Arguments) -> Value {
    yaml::write(given.value(0)).trim_end().into()
}

/// `fromYaml TEXT`
fn from_yaml(given: &Arguments) -> Value {
    yaml::read_value(&given.text(0)).unwrap_or_default()
}

pub fn to_go(value: &Value) -> GoValue {
    match value {
        Value::Null => GoValue::Nil,
        Value::Bool(flag) => GoValue::Bool(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => GoValue::Int(integer),
            None => GoValue::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_go).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, child)| (key.clone(), to_go(child)));
            entries.collect::<BTreeMap<_, _>>().into()
        }
    }
}

pub fn from_go(value: &GoValue) -> Value {
    match value {
        GoValue::Bool(flag) => (*flag).into(),
        GoValue::Int(number) => (*number).into(),
        GoValue::Uint(number) => (*number).into(),
        GoValue::Float(number) => (*number).into(),
        GoValue::String(text) => (**text).into(),
        GoValue::List(items) => items.iter().map(from_go).collect(),
        GoValue::Map(map) => map
            .iter()
            .map(|(key, child)| (key.to_string(), from_go(child)))
            .collect(),
        _ => Value::Null,
    }
}
