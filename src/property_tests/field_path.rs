//! The input's first line is a path as the server spells it. The rest is an object in JSON.

use serde_json::Value;

use super::{fields_of, two_parts};
use crate::model::{FieldPath, Object, Segment};

pub fn check(input: &[u8]) {
    let Some((text, json)) = two_parts(input) else {
        return;
    };
    let object = serde_json::from_str(json).unwrap_or(Value::Null);

    let path = FieldPath::resolve(text, &object);
    its_keys_are_from_the_text(&path, text);
    what_is_removed_is_what_was_there(&path, &object);

    for field in fields_of(&object) {
        if !is_ambiguous(&field, &object) {
            assert_eq!(FieldPath::resolve(&field.to_string(), &object), field);
        }
    }
}

fn its_keys_are_from_the_text(path: &FieldPath, text: &str) {
    let mut rest = text;
    for segment in &path.0 {
        if let Segment::Key(key) = segment {
            (_, rest) = rest.split_once(key).expect("the keys come in order");
        }
    }
}

fn what_is_removed_is_what_was_there(path: &FieldPath, object: &Value) {
    let mut rest = object.clone();
    match path.remove(&mut rest) {
        Some(removed) => assert_eq!((path.get(object), path.get(&rest)), (Some(&removed), None)),
        None => assert_eq!(rest, *object),
    }
}

/// The server escapes nothing, so `.a.b` is the key `a.b` as well as `b` within `a`.
fn is_ambiguous(field: &FieldPath, object: &Value) -> bool {
    let mut node = object;
    for segment in &field.0 {
        if let Segment::Key(key) = segment {
            let mut tails = node
                .entries("")
                .filter_map(|(other, _)| other.strip_prefix(key));
            let starts_another = tails.any(|tail| tail.starts_with(['.', '[']));
            if key.is_empty() || key.starts_with('[') || starts_another {
                return true;
            }
        }
        node = segment.get(node).expect("the field is the object's");
    }
    false
}
