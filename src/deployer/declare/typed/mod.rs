//! Reads the objects that kubevet interprets into structs, as forgivingly as their controllers do.
//!
//! Unknown keys are ignored, and null is the same as an absent key. A missing required key or a
//! wrong type is [`Malformed`].

mod reader;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, ops::Deref};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, Unexpected},
};
use serde_json::Value;
use serde_path_to_error::Segment as PathSegment;

use self::reader::{Mismatch, ValueReader};
use crate::model::{FieldPath, Finding, Rule, plain};

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(ValueReader(value)).map_err(|error| {
        let mut field = FieldPath::default();
        for segment in error.path() {
            match segment {
                PathSegment::Map { key } => field = field.key(key),
                PathSegment::Seq { index } => field = field.index(*index),
                PathSegment::Enum { .. } | PathSegment::Unknown => {}
            }
        }

        let mismatch = error.into_inner();
        if let Mismatch::Missing(key) = mismatch {
            field = field.key(key);
        }
        Malformed { field, mismatch }
    })
}

/// A field that is not as its controller needs it. It never quotes the value, which may be secret.
#[derive(Debug)]
pub struct Malformed {
    field: FieldPath,
    mismatch: Mismatch,
}

impl Malformed {
    /// For a key that only some other key makes required.
    pub fn missing(parent: &str, key: &'static str) -> Self {
        Self::missing_at(FieldPath::of(parent), key)
    }

    pub fn missing_at(parent: FieldPath, key: &'static str) -> Self {
        Self {
            field: parent.key(key),
            mismatch: Mismatch::Missing(key),
        }
    }

    /// For a value that was read from `parent` of a larger object.
    pub fn below(mut self, parent: &FieldPath) -> Self {
        self.field = parent.join(&self.field.0);
        self
    }

    pub fn finding(&self) -> Finding {
        let (rule, hint) = match &self.mismatch {
            Mismatch::Missing(key) => (Rule::MissingField, format!("add `{key}`")),
            Mismatch::WrongType { wanted, .. } => {
                (Rule::WrongType, format!("write it as {wanted}"))
            }
            Mismatch::Invalid(_) => (Rule::InvalidValue, "correct the value".into()),
        };
        Finding::error(rule, self.to_string())
            .hint(hint)
            .field(self.field.clone())
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = self.field.to_string();
        write!(out, "`{}` {}", field.trim_start_matches('.'), self.mismatch)
    }
}

/// Text that may be written without quotes, such as the version `1.2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Unquoted(String);

impl<'de> Deserialize<'de> for Unquoted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Array(_) => Err(de::Error::invalid_type(Unexpected::Seq, &"a string")),
            Value::Object(_) => Err(de::Error::invalid_type(Unexpected::Map, &"a string")),
            scalar => Ok(Self(plain(&scalar))),
        }
    }
}

impl Deref for Unquoted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The `metadata` of any object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, Unquoted>,
    pub annotations: BTreeMap<String, Unquoted>,
    pub finalizers: Vec<String>,
}
