//! What the server does to a custom resource before it validates it: drop nulls, then fill in
//! defaults.

use serde_json::{Map, Value};

use super::Schema;
use crate::model::Object;

/// More than the server takes in one request. Defaults within defaults multiply.
const MAX_ADDED_BYTES: usize = 4 << 20;

/// The defaults of a schema pass the limit.
#[derive(Debug, thiserror::Error)]
#[error("not checked, since the CRD's defaults add more than {} MiB", MAX_ADDED_BYTES >> 20)]
pub struct TooManyDefaults;

pub fn apply(schema: Schema<'_>, value: &mut Value) -> Result<(), TooManyDefaults> {
    Defaulting::default().apply(schema, value)
}

#[derive(Default)]
struct Defaulting {
    added_bytes: usize,
}

impl Defaulting {
    fn apply(&mut self, schema: Schema<'_>, value: &mut Value) -> Result<(), TooManyDefaults> {
        match value {
            Value::Object(map) => {
                drop_nulls(schema, map);
                self.fill_in(schema, map)?;
                for (key, field) in map {
                    self.apply(schema.field_or_unknown(key), field)?;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.apply(schema.items(), item)?;
                }
            }
            Value::Null if !schema.is_true("nullable") => {
                *value = self.copy("", schema.get("default"))?;
                if !value.is_null() {
                    self.apply(schema, value)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn fill_in(
        &mut self,
        schema: Schema<'_>,
        map: &mut Map<String, Value>,
    ) -> Result<(), TooManyDefaults> {
        for (key, property) in schema.get("properties").entries("") {
            if let Some(default) = property.get("default")
                && !map.contains_key(key)
            {
                map.insert(key.clone(), self.copy(key, default)?);
            }
        }
        Ok(())
    }

    fn copy(&mut self, key: &str, default: &Value) -> Result<Value, TooManyDefaults> {
        self.added_bytes += key.len() + default.to_string().len();
        if self.added_bytes > MAX_ADDED_BYTES {
            return Err(TooManyDefaults);
        }
        Ok(default.clone())
    }
}

/// A null under an unknown key stays, so that the key is still reported.
fn drop_nulls(schema: Schema<'_>, map: &mut Map<String, Value>) {
    map.retain(|key, value| match schema.field(key) {
        Some(field) if value.is_null() => field.is_true("nullable"),
        _ => true,
    });
}
