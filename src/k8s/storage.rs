//! How large an object is in etcd.

use serde_json::Value;

use crate::model::Object;

/// An estimate of the protobuf encoding, in bytes.
pub fn stored_size(object: &Value) -> usize {
    // The server leaves out managedFields when that is what it takes to fit.
    let size = encoded_size(object) - encoded_size(object.at("metadata.managedFields"));

    // Binary data is base64 only on the wire, which adds a third.
    let binary_key = if object.is("", "Secret") {
        "data"
    } else {
        "binaryData"
    };
    size - encoded_size(&object[binary_key]) / 4
}

fn encoded_size(value: &Value) -> usize {
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| key.len() + 4 + encoded_size(value))
            .sum(),
        Value::Array(items) => items.iter().map(|item| 1 + encoded_size(item)).sum(),
        Value::String(text) => text.len() + 2,
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => 4,
    }
}
