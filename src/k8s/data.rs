//! The keys of a ConfigMap or Secret.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::Object;

const FIELDS: [&str; 3] = ["data", "stringData", "binaryData"];

pub fn has_keys(object: &Value) -> bool {
    object.is("", "ConfigMap") || object.is("", "Secret")
}

/// In whichever field each is written.
pub fn keys_of(object: &Value) -> BTreeSet<&str> {
    let entries = FIELDS.iter().flat_map(|field| object.entries(field));
    entries.map(|(key, _)| key.as_str()).collect()
}
