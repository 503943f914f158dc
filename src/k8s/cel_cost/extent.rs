//! An upper bound on a value of a CEL expression.

use std::{collections::BTreeMap, num::Saturating, rc::Rc};

use serde_json::Value;

/// A count that stays at its maximum, and so over every limit, once it overflows.
pub type Amount = Saturating<u64>;

/// What an item of a list or a map takes, besides its text.
pub const ITEM_BYTES: Amount = Saturating(32);
pub const ONE: Amount = Saturating(1);

/// How large a value and its parts can be. The default is that of a boolean.
#[derive(Clone, Default)]
pub struct Extent {
    pub bytes: Amount,
    /// Of its items or keys.
    pub count: Amount,
    /// Of a number.
    pub magnitude: Amount,
    /// Of what a loop over it sees, and of any field that `fields` lacks.
    pub item: Option<Rc<Extent>>,
    pub fields: Rc<BTreeMap<String, Extent>>,
    /// Its shape is not known, so any part may be as large as the whole.
    pub is_opaque: bool,
}

pub fn amount(count: usize) -> Amount {
    Saturating(count as u64)
}

impl Extent {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null | Value::Bool(_) => Self::default(),
            Value::Number(number) => {
                Self::number(Saturating(number.as_f64().unwrap_or_default().abs() as u64))
            }
            Value::String(text) => Self::text(amount(text.len())),
            Value::Array(items) => Self::list(items.iter().map(Self::of)),
            Value::Object(map) => {
                let mut extent = Self::list(map.keys().map(|key| Self::text(amount(key.len()))));
                let mut fields = BTreeMap::new();
                for (key, child) in map {
                    let field = Self::of(child);
                    extent.bytes += field.bytes + ITEM_BYTES;
                    fields.insert(key.clone(), field);
                }
                extent.fields = Rc::new(fields);
                extent
            }
        }
    }

    pub fn number(magnitude: Amount) -> Self {
        Self {
            magnitude,
            ..Self::default()
        }
    }

    pub fn text(bytes: Amount) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }

    pub fn opaque(bytes: Amount) -> Self {
        Self {
            bytes,
            count: bytes / ITEM_BYTES,
            magnitude: Saturating(u64::MAX),
            is_opaque: true,
            ..Self::default()
        }
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let mut list = Self::default();
        let mut any_item = Self::default();
        for item in items {
            list.count += 1;
            list.bytes += item.bytes + ITEM_BYTES;
            any_item.widen(&item);
        }
        list.item = Some(Rc::new(any_item));
        list
    }

    /// Makes this a bound for `other` too.
    pub fn widen(&mut self, other: &Self) {
        self.bytes = self.bytes.max(other.bytes);
        self.count = self.count.max(other.count);
        self.magnitude = self.magnitude.max(other.magnitude);
        self.is_opaque |= other.is_opaque;

        if let Some(item) = &other.item {
            Rc::make_mut(self.item.get_or_insert_default()).widen(item);
        }
        if self.fields.is_empty() {
            self.fields = Rc::clone(&other.fields);
        } else if !Rc::ptr_eq(&self.fields, &other.fields) {
            let fields = Rc::make_mut(&mut self.fields);
            for (name, field) in other.fields.iter() {
                fields.entry(name.clone()).or_default().widen(field);
            }
        }
    }

    pub fn any_item(&self) -> Self {
        if self.is_opaque {
            return Self::opaque(self.bytes);
        }
        self.item.as_deref().cloned().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Self {
        // A rule writes `a-b` as `a__dash__b`.
        if name.contains("__") {
            return self.any_part();
        }
        let mut extent = self.any_item();
        if let Some(field) = self.fields.get(name) {
            extent.widen(field);
        }
        extent
    }

    pub fn any_part(&self) -> Self {
        let mut extent = self.any_item();
        for field in self.fields.values() {
            extent.widen(field);
        }
        extent
    }
}
