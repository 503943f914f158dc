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

/// Moves a Secret's `stringData` into its `data`, as the server does.
pub fn fold_string_data(secret: &mut Value) {
    // With another type among the values, the conversion fails and the Secret goes as written.
    let is_convertible = secret
        .entries("stringData")
        .all(|(_, value)| value.is_string());
    if !is_convertible {
        return;
    }
    let string_data = secret.unset(&["stringData"]).unwrap_or_default();
    for (key, value) in string_data.entries("") {
        secret.set(&["data", key], BASE64_STANDARD.encode(value.text("")));
    }
}
