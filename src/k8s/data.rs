//! The keys of a ConfigMap or Secret.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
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

/// The value of one key of a Secret.
pub fn text_of(secret: &Value, key: &str) -> Option<String> {
    if let Some(text) = secret["stringData"][key].as_str() {
        return Some(text.into());
    }
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
    String::from_utf8(bytes).ok()
}
