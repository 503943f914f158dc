//! Defaults, conditions, types and versions.

use serde_json::{Value, json};

use super::{Arguments, Function, Outcome, arguments::kind_of, function, ok, refused};
use crate::{
    deployer::go_template::go_values::is_set,
    repo::versions::{VersionRange, parse_version},
};

pub const FUNCTIONS: &[Function] = &[
    function("default", "aa*", default),
    function("empty", "a", |given| ok(!is_set(given.value(0)))),
    function("coalesce", "a*", coalesce),
    function("all", "a*", |given| ok(given.0.iter().all(is_set))),
    function("any", "a*", |given| ok(given.0.iter().any(is_set))),
    function("ternary", "aab", ternary),
    function("fail", "s", |given| refused(given.text(0))),
    function("deepCopy mustDeepCopy", "a", |given| {
        ok(given.value(0).clone())
    }),
    function("deepEqual", "aa", |given| {
        ok(given.value(0) == given.value(1))
    }),
    function("kindOf", "a", |given| ok(kind_of(given.value(0)))),
    function("kindIs", "sa", |given| {
        ok(kind_of(given.value(1)) == given.text(0))
    }),
    function("typeOf", "a", |given| ok(type_of(given.value(0)))),
    function("typeIs typeIsLike", "sa", |given| {
        ok(type_of(given.value(1)) == given.text(0))
    }),
    function("semver", "s", version),
    function("semverCompare", "ss", is_in_range),
];

/// `default FALLBACK VALUE`
fn default(given: &Arguments) -> Outcome {
    if is_set(given.value(1)) {
        return ok(given.value(1).clone());
    }
    ok(given.value(0).clone())
}

fn coalesce(given: &Arguments) -> Outcome {
    ok(given.0.iter().find(|value| is_set(value)).cloned())
}

/// `ternary THEN ELSE CONDITION`
fn ternary(given: &Arguments) -> Outcome {
    if is_set(given.value(2)) {
        return ok(given.value(0).clone());
    }
    ok(given.value(1).clone())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "<nil>",
        Value::Array(_) => "[]interface {}",
        Value::Object(_) => "map[string]interface {}",
        scalar => kind_of(scalar),
    }
}

fn version(given: &Arguments) -> Outcome {
    let Some(version) = parse_version(given.text(0)) else {
        return refused("invalid semantic version");
    };
    ok(json!({
        "Major": version.major,
        "Minor": version.minor,
        "Patch": version.patch,
        "Prerelease": version.pre.as_str(),
        "Metadata": version.build.as_str(),
        "Original": given.text(0),
        "String": version.to_string(),
    }))
}

/// `semverCompare RANGE VERSION`
fn is_in_range(given: &Arguments) -> Outcome {
    match (
        VersionRange::parse(given.text(0)),
        parse_version(given.text(1)),
    ) {
        (Some(range), Some(version)) => ok(range.contains(&version)),
        (None, _) => refused("improper constraint"),
        (_, None) => refused("invalid semantic version"),
    }
}
