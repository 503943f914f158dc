//! The two forms of parameters: nested for Go templates, and flat with dotted keys for plain ones.

use serde_json::{Map, Value};

use crate::deployer::go_template::go_values::{decoded, printed};

/// `{"a": {"b": [1]}}` becomes `{"a.b.0": "1"}`.
pub fn flatten(value: &Value) -> Value {
    let mut flat = Map::new();
    add_leaves(&mut flat, "", value);
    flat.into()
}

fn add_leaves(flat: &mut Map<String, Value>, path: &str, value: &Value) {
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Object(map) => {
            for (key, child) in map {
                add_leaves(flat, &format!("{path}{dot}{key}"), child);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                add_leaves(flat, &format!("{path}{dot}{index}"), item);
            }
        }
        scalar => {
            flat.insert(path.into(), printed(&decoded(scalar)).into());
        }
    }
}
