//! What holds for any input to the parsers that kubevet has of its own.
//!
//! Each `check` takes any bytes, and panics if a property fails. The unit tests in `seeded` call
//! them with a fixed sample, and the fuzz targets in `fuzz/` with whatever libFuzzer finds.

pub mod field_path;
pub mod patch;
pub mod quantity;
#[cfg(test)]
mod seeded;
pub mod substitution;
pub mod wording;
pub mod yaml;

use serde_json::Value;

use crate::model::FieldPath;

/// More would make one input slow, and show nothing else.
const MAX_FIELDS: usize = 24;

/// The paths of a value's fields, the shallowest first.
fn fields_of(root: &Value) -> Vec<FieldPath> {
    let mut fields = vec![FieldPath::default()];
    for next in 0..MAX_FIELDS {
        let Some(path) = fields.get(next).cloned() else {
            break;
        };
        match path.get(root) {
            Some(Value::Object(map)) => fields.extend(map.keys().map(|key| path.key(key))),
            Some(Value::Array(items)) => fields.extend((0..items.len()).map(|at| path.index(at))),
            _ => {}
        }
    }
    fields.truncate(MAX_FIELDS);
    fields
}

/// For an input in two parts: its first line, and the rest.
fn two_parts(input: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(input).ok()?.split_once('\n')
}
