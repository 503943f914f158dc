//! The rules for `metadata` that hold for every kind, and that no schema states.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Problem, Violation, walk::Decoding};
use crate::model::{FieldPath, Object, pattern};

const MAX_NAME_BYTES: usize = 253;
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const LABEL: &str = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

static NAME: LazyLock<Regex> = LazyLock::new(|| whole(SUBDOMAIN));
static LABEL_KEY: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({SUBDOMAIN}/)?{LABEL}")));
static LABEL_VALUE: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({LABEL})?")));

/// A CRD leaves `metadata` out of its schema.
pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let anything = json!({});
    let text = json!({"type": "string"});
    let map_of_texts = json!({"type": "object", "additionalProperties": text});

    json!({"type": "object", "properties": {
        "name": text,
        "generateName": text,
        "namespace": text,
        "labels": map_of_texts,
        "annotations": map_of_texts,
        "finalizers": {"type": "array", "items": text},
        "ownerReferences": {"type": "array"},
        "uid": text,
        "resourceVersion": text,
        "selfLink": text,
        "generation": anything,
        "managedFields": anything,
        "creationTimestamp": anything,
        "deletionTimestamp": anything,
        "deletionGracePeriodSeconds": anything,
    }})
});

fn whole(text: &str) -> Regex {
    pattern(&format!("^(?:{text})$"))
}

pub fn check(object: &Value, decoding: Decoding) -> Vec<Violation> {
    let mut violations = Vec::new();

    let name = object.name();
    if !name.is_empty() && is_named_like_a_host(object, decoding) && !is_subdomain(name) {
        let field = FieldPath::of("metadata.name");
        let detail = "must be a lowercase RFC 1123 name of letters, digits, '-' and '.'";
        violations.push(Violation::new(Problem::Invalid, field, detail));
    }

    for (key, value) in object.entries("metadata.labels") {
        if !is_label(key, value) {
            let field = FieldPath::of("metadata.labels").key(key);
            let detail = "a label's name and value have at most 63 letters, digits, \
                          '-', '_' and '.', and start and end with a letter or digit";
            violations.push(Violation::new(Problem::Invalid, field, detail));
        }
    }

    if annotation_bytes(object) > MAX_ANNOTATION_BYTES {
        let field = FieldPath::of("metadata.annotations");
        let detail = format!("Too long: may not be more than {MAX_ANNOTATION_BYTES} bytes");
        violations.push(Violation::new(Problem::TooLong, field, detail));
    }

    violations
}

/// Some built-in kinds, such as Roles, allow nearly any name. None of these does.
fn is_named_like_a_host(object: &Value, decoding: Decoding) -> bool {
    if decoding != Decoding::GoType {
        return true;
    }
    match object.group() {
        "apps" | "batch" | "autoscaling" => true,
        "" => object.kind() != "Event",
        _ => false,
    }
}

fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES && NAME.is_match(name)
}

/// A value that is no string is left to the schema.
fn is_label(key: &str, value: &Value) -> bool {
    LABEL_KEY.is_match(key) && value.as_str().is_none_or(|text| LABEL_VALUE.is_match(text))
}

fn annotation_bytes(object: &Value) -> usize {
    object
        .entries("metadata.annotations")
        .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
        .sum()
}
