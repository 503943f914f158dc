//! What has been read of a cluster: the few live objects that a change concerns.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::Read;
use crate::model::{Failure, Lookup, Object, ObjectKey, Resource, Unread};

/// A live object, kept as text: parsed, ten thousand of them would take many times the memory.
#[derive(Clone, Debug, Deserialize)]
pub struct LiveObject(Box<RawValue>);

/// The results of reads. What was never read is unknown, not absent.
#[derive(Debug, Default)]
pub struct Facts {
    /// By version too: an object reads differently in each.
    objects: HashMap<(ObjectKey, String), Lookup<LiveObject>>,
    existence: HashMap<ObjectKey, Lookup<()>>,
    /// By kind and namespace.
    lists: HashMap<(String, Option<String>), Result<Vec<Value>, Unread>>,
}

impl LiveObject {
    pub fn parse(&self, resource: &Resource) -> Value {
        let mut object: Value = serde_json::from_str(self.0.get()).unwrap_or_default();
        // Items of a list come without these two.
        object.set(&["apiVersion"], resource.api_version());
        object.set(&["kind"], resource.kind.as_str());
        object
    }

    /// Cheaper than parsing all of it.
    pub fn name(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Named {
            metadata: NameOnly,
        }
        #[derive(Deserialize)]
        struct NameOnly {
            name: String,
        }

        let named: Named = serde_json::from_str(self.0.get()).ok()?;
        Some(named.metadata.name)
    }
}

impl Facts {
    pub fn object(&self, resource: &Resource, key: &ObjectKey) -> Lookup<Value> {
        self.unparsed(resource, key)
            .map(|live| live.parse(resource))
    }

    pub fn exists(&self, key: &ObjectKey) -> Lookup<()> {
        match self.existence.get(key) {
            Some(lookup) => {
                self.unless_in_absent_namespace(key.namespace.as_deref(), lookup.clone())
            }
            None => never_read(&key.kind),
        }
    }

    /// Without a namespace, of the whole cluster. `Absent` if the namespace is.
    pub fn list(&self, resource: &Resource, namespace: Option<&str>) -> Lookup<&[Value]> {
        let lookup = match self.lists.get(&list_key(resource, namespace)) {
            Some(Ok(objects)) => Lookup::Found(objects.as_slice()),
            Some(Err(unread)) => Lookup::Unknown(unread.clone()),
            None => never_read(&resource.kind),
        };
        self.unless_in_absent_namespace(namespace, lookup)
    }

    pub fn namespace(&self, name: &str) -> Lookup<Value> {
        self.object(&Resource::of::<Namespace>(), &ObjectKey::of_namespace(name))
    }

    /// Whether the namespace is known not to exist.
    pub fn lacks_namespace(&self, name: &str) -> bool {
        let lookup = self
            .objects
            .get(&(ObjectKey::of_namespace(name), "v1".into()));
        lookup.is_some_and(Lookup::is_absent)
    }

    pub fn has_tried(&self, read: &Read) -> bool {
        match read {
            Read::Object(resource, key) => self.objects.contains_key(&object_key(resource, key)),
            Read::Existence(_, key) => self.existence.contains_key(key),
            Read::List(resource, namespace) => self
                .lists
                .contains_key(&list_key(resource, namespace.as_deref())),
        }
    }

    /// Why the read has left its subject unknown, if it has.
    pub fn failure_of(&self, read: &Read) -> Option<Unread> {
        match read {
            Read::Object(resource, key) => self.unparsed(resource, key).known().err(),
            Read::Existence(_, key) => self.exists(key).known().err(),
            Read::List(resource, namespace) => {
                self.list(resource, namespace.as_deref()).known().err()
            }
        }
    }

    pub fn record_object(
        &mut self,
        resource: &Resource,
        key: &ObjectKey,
        lookup: Lookup<LiveObject>,
    ) {
        self.objects.insert(object_key(resource, key), lookup);
    }

    pub fn record_existence(&mut self, key: &ObjectKey, lookup: Lookup<()>) {
        self.existence.insert(key.clone(), lookup);
    }

    pub fn record_list(
        &mut self,
        resource: &Resource,
        namespace: Option<&str>,
        listed: Result<Vec<Value>, Unread>,
    ) {
        self.lists.insert(list_key(resource, namespace), listed);
    }

    /// So that those reads are made again.
    pub fn forget_failures(&mut self) {
        self.objects
            .retain(|_, lookup| !matches!(lookup, Lookup::Unknown(_)));
        self.existence
            .retain(|_, lookup| !matches!(lookup, Lookup::Unknown(_)));
        self.lists.retain(|_, listed| listed.is_ok());
    }

    fn unparsed(&self, resource: &Resource, key: &ObjectKey) -> Lookup<&LiveObject> {
        match self.objects.get(&object_key(resource, key)) {
            Some(lookup) => {
                self.unless_in_absent_namespace(key.namespace.as_deref(), lookup.as_ref())
            }
            None => never_read(&key.kind),
        }
    }

    /// A namespace that does not exist holds nothing, whether or not one may look into it.
    fn unless_in_absent_namespace<T>(
        &self,
        namespace: Option<&str>,
        lookup: Lookup<T>,
    ) -> Lookup<T> {
        match (namespace, &lookup) {
            (Some(namespace), Lookup::Unknown(_)) if self.lacks_namespace(namespace) => {
                Lookup::Absent
            }
            _ => lookup,
        }
    }
}

fn object_key(resource: &Resource, key: &ObjectKey) -> (ObjectKey, String) {
    (key.clone(), resource.version.clone())
}

fn list_key(resource: &Resource, namespace: Option<&str>) -> (String, Option<String>) {
    (resource.qualified_name(), namespace.map(Into::into))
}

fn never_read<T>(kind: &str) -> Lookup<T> {
    Lookup::Unknown(Unread {
        read: format!("read {kind}"),
        failure: Failure::NotAsked,
    })
}
