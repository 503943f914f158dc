//! What the server does to a custom resource before it validates it: drop nulls, then fill in defaults.

use serde_json::Value;

use super::Schema;
use crate::model::Object;

pub fn apply(schema: Schema<'_>, value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|key, value| {
                !value.is_null()
                    || schema
                        .field(key)
                        .is_none_or(|it| it.get("nullable") == true)
            });
            for (key, property) in schema.get("properties").entries("") {
                if let Some(default) = property.get("default") {
                    map.entry(key).or_insert_with(|| default.clone());
                }
            }
            map.iter_mut()
                .for_each(|(key, value)| apply(schema.field_or_unknown(key), value));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| apply(schema.items(), item)),
        Value::Null if schema.get("nullable") != true => value.clone_from(schema.get("default")),
        _ => {}
    }
}
