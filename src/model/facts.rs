//! What is known about a cluster: its kinds, and the few live objects that the change concerns.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{Object, ObjectKey, Reply};

#[derive(Clone, Debug, Default, Serialize)]
pub struct ClusterInfo {
    /// The kubeconfig context, or "sandbox".
    pub name: String,
    pub version: String,
    /// The user that admission saw.
    pub identity: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub patchable: bool,
}

impl Resource {
    /// A kind that every supported server has.
    pub fn of<K: k8s_openapi::Resource<Scope: 'static>>() -> Self {
        use std::any::TypeId;
        Self {
            group: K::GROUP.into(),
            version: K::VERSION.into(),
            kind: K::KIND.into(),
            plural: K::URL_PATH_SEGMENT.into(),
            namespaced: TypeId::of::<K::Scope>()
                == TypeId::of::<k8s_openapi::NamespaceResourceScope>(),
            patchable: true,
        }
    }

    pub fn defined_by(crd: &Value, version: &str) -> Self {
        Self {
            group: crd.text("spec.group").into(),
            version: version.into(),
            kind: crd.text("spec.names.kind").into(),
            plural: crd.text("spec.names.plural").into(),
            namespaced: crd.text("spec.scope") != "Cluster",
            patchable: true,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// `deployments.apps`, which for a custom resource is also the name of its CRD.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }

    pub fn key(&self, namespace: Option<&str>, name: &str) -> ObjectKey {
        ObjectKey::new(&self.group, &self.kind, namespace, name)
    }
}

/// The kinds that a cluster serves.
#[derive(Debug, Default)]
pub struct Kinds {
    /// Per kind name; within a group, the preferred version comes first.
    by_kind: BTreeMap<String, Vec<Resource>>,
    /// Group versions whose own server does not answer, so their kinds are unknown.
    pub unavailable: Vec<String>,
}

impl Kinds {
    pub fn add(&mut self, resource: Resource) {
        self.by_kind
            .entry(resource.kind.clone())
            .or_default()
            .push(resource);
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.by_kind.values().flatten()
    }

    pub fn named(&self, kind: &str) -> &[Resource] {
        self.by_kind.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.named(kind)
            .iter()
            .find(|resource| resource.group == group)
    }

    pub fn of(&self, object: &Value) -> Option<&Resource> {
        self.named(object.kind())
            .iter()
            .find(|it| it.group == object.group() && it.version == object.version())
    }
}

/// A live object, kept as text: parsed, ten thousand of them would take many times the memory.
#[derive(Clone, Debug)]
pub struct Live(pub Box<RawValue>);

impl Live {
    pub fn parse(&self, resource: &Resource) -> Value {
        let mut object: Value = serde_json::from_str(self.0.get()).unwrap_or_default();
        // Items of a list come without these two.
        object.set(&["apiVersion"], resource.api_version());
        object.set(&["kind"], resource.kind.as_str());
        object
    }
}

#[derive(Clone, Debug)]
pub enum Lookup<T> {
    Found(T),
    Absent,
    /// The read was refused or failed.
    Unknown(Reply),
}

impl<T> Lookup<T> {
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(found) => Some(found),
            _ => None,
        }
    }

    pub fn as_found(&self) -> Option<&T> {
        match self {
            Self::Found(found) => Some(found),
            _ => None,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(found) => Lookup::Found(convert(found)),
            Self::Absent => Lookup::Absent,
            Self::Unknown(reply) => Lookup::Unknown(reply),
        }
    }
}

#[derive(Debug, Default)]
pub struct ClusterFacts {
    /// Per version too: an object reads differently in each.
    live: HashMap<(ObjectKey, String), Lookup<Live>>,
    /// Per namespace. One whose quotas cannot be read has no entry.
    pub quotas: HashMap<String, Vec<Value>>,
    /// Read only for namespaces with a quota, against which their defaults count.
    pub limit_ranges: HashMap<String, Vec<Value>>,
    /// Every Service, read only when the change picks an address or port of its own.
    pub services: Option<Vec<Value>>,
}

impl ClusterFacts {
    pub fn record(&mut self, resource: &Resource, key: ObjectKey, lookup: Lookup<Live>) {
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
