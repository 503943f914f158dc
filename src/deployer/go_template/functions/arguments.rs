//! The arguments of one call. Go refuses one of another type than the function declares.

use std::{iter, sync::LazyLock};

use serde_json::{Map, Value};

use super::{CallFailure, refused};
use crate::model::Object;

/// What is not given, or of another type, reads as empty.
pub struct Arguments(pub Vec<Value>);

impl Arguments {
    /// The letters of a signature are `s`tring, `i`nteger, `f`loat, `b`oolean, `l`ist, `m`ap and `a`ny.
    /// With a `*` after it, the last stands for any number of arguments.
    pub(super) fn check(&self, signature: &str) -> Result<(), CallFailure> {
        let (fixed, repeated) = match signature.strip_suffix('*') {
            Some(letters) => (&letters[..letters.len() - 1], letters.chars().last()),
            None => (signature, None),
        };
        let given = self.0.len();
        if given < fixed.len() || (given > fixed.len() && repeated.is_none()) {
            return refused(format!(
                "wrong number of args: want {}, got {given}",
                fixed.len()
            ));
        }

        let letters = fixed.chars().chain(iter::from_fn(|| repeated));
        for (letter, value) in letters.zip(&self.0) {
            let (fits, wanted) = match letter {
                's' => (value.is_string(), "string"),
                'i' => (value.is_i64(), "int"),
                'f' => (value.is_number(), "float64"),
                'b' => (value.is_boolean(), "bool"),
                'l' => (value.is_array(), "a list"),
                'm' => (value.is_object() || value.is_null(), "a map"),
                _ => (true, "anything"),
            };
            if !fits {
                let kind = kind_of(value);
                return refused(format!(
                    "wrong type for value; expected {wanted}; got {kind}"
                ));
            }
        }
        Ok(())
    }

    pub fn value(&self, index: usize) -> &Value {
        self.0.get(index).unwrap_or(&Value::Null)
    }

    pub fn from(&self, index: usize) -> &[Value] {
        self.0.get(index..).unwrap_or_default()
    }

    pub fn text(&self, index: usize) -> &str {
        self.value(index).text("")
    }

    pub fn integer(&self, index: usize) -> i64 {
        self.value(index).as_i64().unwrap_or(0)
    }

    /// A negative number counts as zero.
    pub fn count(&self, index: usize) -> usize {
        self.integer(index).try_into().unwrap_or(0)
    }

    pub fn list(&self, index: usize) -> &[Value] {
        self.value(index).list("")
    }

    pub fn map(&self, index: usize) -> &Map<String, Value> {
        static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        self.value(index).as_object().unwrap_or(&EMPTY)
    }
}

/// As Go's reflection names it.
pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "invalid",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "float64",
        Value::Number(_) => "int",
        Value::String(_) => "string",
        Value::Array(_) => "slice",
        Value::Object(_) => "map",
    }
}
