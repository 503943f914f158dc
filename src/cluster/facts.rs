//! The few live objects that a change concerns.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

use crate::model::{Lookup, Object, ObjectKey, Resource};

/// A live object, kept as text: parsed, ten thousand of them would take many times the memory.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct LiveObject(pub Box<RawValue>);

impl LiveObject {
    pub fn parse(&self, resource: &Resource) -> Value {
        let mut object: Value = serde_json::from_str(self.0.get()).unwrap_or_default();
        // Items of a list come without these two.
        object.set(&["apiVersion"], resource.api_version());
        object.set(&["kind"], resource.kind.as_str());
        object
    }
}

#[derive(Debug, Default)]
pub struct ClusterFacts {
    /// Per version too: an object reads differently in each.
    live: HashMap<(ObjectKey, String), Lookup<LiveObject>>,
    /// Per namespace. One whose quotas cannot be read has no entry.
    pub quotas: HashMap<String, Vec<Value>>,
    /// Read only for namespaces with a quota, against which their defaults count.
    pub limit_ranges: HashMap<String, Vec<Value>>,
    /// Every Service, read only when the change picks an address or port of its own.
    pub services: Option<Vec<Value>>,
}

impl ClusterFacts {
    pub fn record(&mut self, resource: &Resource, key: ObjectKey, lookup: Lookup<LiveObject>) {
        self.live.insert((key, resource.version.clone()), lookup);
    }

    /// What was never looked up counts as absent.
    pub fn live(&self, resource: &Resource, key: &ObjectKey) -> Lookup<Value> {
        match self.live.get(&(key.clone(), resource.version.clone())) {
            Some(Lookup::Found(live)) => Lookup::Found(live.parse(resource)),
            Some(Lookup::Unknown(reply)) => Lookup::Unknown(reply.clone()),
            Some(Lookup::Absent) | None => Lookup::Absent,
        }
    }

    pub fn namespace(&self, name: &str) -> Lookup<Value> {
        self.live(
            &Resource::of::<k8s_openapi::api::core::v1::Namespace>(),
            &ObjectKey::of_namespace(name),
        )
    }

    pub fn lacks_namespace(&self, name: &str) -> bool {
        matches!(
            self.live.get(&(ObjectKey::of_namespace(name), "v1".into())),
            Some(Lookup::Absent)
        )
    }
}
