//! A serde deserializer for JSON values with the habits of Go, in which the controllers are
//! written.

use std::fmt::Display;

use serde::{
    Deserializer,
    de::{
        self, Expected, IntoDeserializer, Unexpected, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::Value;

/// How a value differs from what a struct needs. The text follows the field's name.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("is missing")]
    Missing(&'static str),
    #[error("is {found}, and must be {wanted}")]
    WrongType { found: &'static str, wanted: String },
    #[error("is not valid: {0}")]
    Invalid(String),
}

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing(key)
    }

    fn invalid_type(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "empty",
        };
        let wanted = wanted.to_string();
        Self::WrongType { found, wanted }
    }
}

/// Hands raw JSON to serde.
#[derive(Clone, Copy)]
pub struct ValueReader<'a>(pub &'a Value);

impl<'de> Deserializer<'de> for ValueReader<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(integer), _) => visitor.visit_i64(integer),
                (None, Some(large)) => visitor.visit_u64(large),
                (None, None) => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            Value::Object(map) => visit_entries(map.iter(), visitor),
        }
    }

    /// A key whose value is null counts as absent. In raw values, such as a chart's, nulls stay.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Object(map) => {
                visit_entries(map.iter().filter(|(_, value)| !value.is_null()), visitor)
            }
            Value::Null => visit_entries([].into_iter(), visitor),
            _ => Err(self.instead_of("a map")),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if !self.0.is_array() {
            return Err(self.instead_of("a list"));
        }
        self.deserialize_any(visitor)
    }

    /// Go cannot tell an empty string from an absent one.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.is_null() || self.0 == "" {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.is_null() {
            return visitor.visit_str("");
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map enum identifier
    }
}

impl ValueReader<'_> {
    fn instead_of(self, wanted: &str) -> Mismatch {
        let found = match self.0 {
            Value::Null => Unexpected::Unit,
            Value::Bool(flag) => Unexpected::Bool(*flag),
            Value::Number(number) => Unexpected::Float(number.as_f64().unwrap_or_default()),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        de::Error::invalid_type(found, &wanted)
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for ValueReader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn visit_entries<'de, V: Visitor<'de>>(
    entries: impl Iterator<Item = (&'de String, &'de Value)>,
    visitor: V,
) -> Result<V::Value, Mismatch> {
    let entries = entries.map(|(key, value)| (key.as_str(), ValueReader(value)));
    visitor.visit_map(MapDeserializer::new(entries))
}
