//! A dry run never reaches etcd, and so never meets its limit on size.

use serde_json::Value;

use crate::model::{Finding, Object, Rule};

pub fn check(object: &Value, limit: usize) -> Option<Finding> {
    // The server leaves out managedFields when that is what it takes to fit.
    let size = stored_size(object) - stored_size(object.at("metadata.managedFields"));
    // Binary data is base64 only on the wire.
    let binary = if object.is("", "Secret") {
        &object["data"]
    } else {
        &object["binaryData"]
    };
    let size = size - stored_size(binary) / 4;
    (size > limit).then(|| {
        Finding::error(
            Rule::TooLarge,
            format!(
                "the object is too large for etcd: about {size} bytes, and the limit is {limit}"
            ),
        )
        .hint("split it up, or pass your etcd's limit with --max-object-bytes")
    })
}

fn stored_size(value: &Value) -> usize {
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| key.len() + 4 + stored_size(value))
            .sum(),
        Value::Array(items) => items.iter().map(|item| 1 + stored_size(item)).sum(),
        Value::String(text) => text.len() + 2,
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => 4,
    }
}
