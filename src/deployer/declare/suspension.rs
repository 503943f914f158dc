//! The switches that keep a deployer from acting on an object.

use serde_json::Value;

use crate::model::{FieldPath, Manifest, ObjectKey, Origin};

/// A field that suspends an object, whether or not it is set.
#[derive(Clone)]
pub struct SuspendSwitch {
    pub key: ObjectKey,
    pub holds_back: HoldsBack,
    pub field: FieldPath,
    /// The value that suspends.
    on: Value,
    /// Whether the repository has it on. Where it does not say, the live object does.
    pub written: Option<bool>,
    pub origin: Option<Origin>,
}

/// What of a unit is not deployed while a switch is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HoldsBack {
    Everything,
    /// The object is its source. Changes to its own declaration still take effect.
    NewRevisions,
}

impl SuspendSwitch {
    pub fn new(key: ObjectKey, holds_back: HoldsBack, field: FieldPath, on: Value) -> Self {
        Self {
            key,
            holds_back,
            field,
            on,
            written: None,
            origin: None,
        }
    }

    /// `manifest` is the repository's version of the object, if it has one.
    pub fn written_in(mut self, manifest: Option<&Manifest>) -> Self {
        if let Some(manifest) = manifest {
            self.written = self.state_in(&manifest.object);
            self.origin.clone_from(&manifest.origin);
        }
        self
    }

    pub fn state_in(&self, object: &Value) -> Option<bool> {
        let value = self.field.get(object).filter(|value| !value.is_null())?;
        Some(*value == self.on)
    }
}
