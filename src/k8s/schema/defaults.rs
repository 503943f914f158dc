//! What the server does to a custom resource before it validates it: drop nulls, then fill in
//! defaults.

use serde_json::{Map, Value};

use super::Schema;
use crate::model::Object;

pub fn apply(schema: Schema<'_>, value: &mut Value) {
    match value {
        Value::Object(map) => {
            drop_nulls(schema, map);
            fill_in(schema, map);
            for (key, field) in map {
                apply(schema.field_or_unknown(key), field);
            }
        }
        Value::Array(items) => {
            for item in items {
                apply(schema.items(), item);
            }
        }
        Value::Null if !schema.is_true("nullable") => *value = schema.get("default").clone(),
        _ => {}
    }
}

/// A null under an unknown key stays, so that the key is still reported.
fn drop_nulls(schema: Schema<'_>, map: &mut Map<String, Value>) {
    map.retain(|key, value| match schema.field(key) {
        Some(field) if value.is_null() => field.is_true("nullable"),
        _ => true,
    });
}

fn fill_in(schema: Schema<'_>, map: &mut Map<String, Value>) {
    for (key, property) in schema.get("properties").entries("") {
        if let Some(default) = property.get("default")
            && !map.contains_key(key)
        {
            map.insert(key.clone(), default.clone());
        }
    }
}
