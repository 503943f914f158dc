//! The rules for `metadata` that hold for every kind, and that no schema states.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Problem, Violation};
use crate::model::{FieldPath, Object};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const LABEL: &str = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

static NAME: LazyLock<Regex> = LazyLock::new(|| whole(SUBDOMAIN));
static LABEL_KEY: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({SUBDOMAIN}/)?{LABEL}")));
static LABEL_VALUE: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({LABEL})?")));

/// A CRD leaves `metadata` out of its schema.
pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let (text, texts) = (
        json!({"type": "string"}),
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
    );
    json!({"type": "object", "properties": {
        "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
        "finalizers": {"type": "array", "items": text}, "ownerReferences": {"type": "array"},
        "uid": text, "resourceVersion": text, "selfLink": text, "generation": {}, "managedFields": {},
        "creationTimestamp": {}, "deletionTimestamp": {}, "deletionGracePeriodSeconds": {},
    }})
});

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("a valid pattern")
}

pub fn check(object: &Value, built_in: bool) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut invalid = |field: FieldPath, detail: &str| {
        violations.push(Violation::new(Problem::Invalid, field, detail))
    };
    // Some built-in kinds, such as Roles, allow nearly any name; none of these does.
    let needs_subdomain = !built_in
        || matches!(object.group(), "apps" | "batch" | "autoscaling")
        || (object.group().is_empty() && object.kind() != "Event");
    let name = object.name();
    if needs_subdomain && !name.is_empty() && (name.len() > 253 || !NAME.is_match(name)) {
        invalid(
            FieldPath::of("metadata.name"),
            "must be a lowercase RFC 1123 name of letters, digits, '-' and '.'",
        );
    }
    for (key, value) in object.entries("metadata.labels") {
        if !LABEL_KEY.is_match(key)
            || !value
                .as_str()
                .is_none_or(|value| LABEL_VALUE.is_match(value))
        {
            let detail = "a label's name and value have at most 63 letters, digits, '-', '_' and '.', \
                          and start and end with a letter or digit";
            invalid(FieldPath::of("metadata.labels").key(key), detail);
        }
    }
    let annotations = object.entries("metadata.annotations");
    if annotations
        .map(|(key, value)| key.len() + value.text("").len())
        .sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        let detail = format!("Too long: may not be more than {MAX_ANNOTATION_BYTES} bytes");
        violations.push(Violation::new(
            Problem::TooLong,
            FieldPath::of("metadata.annotations"),
            detail,
        ));
    }
    violations
}
