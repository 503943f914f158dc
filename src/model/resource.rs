//! A cluster and the kinds that it serves.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{Object, ObjectKey};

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

    /// A version of the group whose server does not answer.
    pub fn unavailable_version_of(&self, group: &str) -> Option<&str> {
        let mut versions = self.unavailable.iter().map(String::as_str);
        versions.find(|version| version.rsplit_once('/').map_or("", |(group, _)| group) == group)
    }

    pub fn of(&self, object: &Value) -> Option<&Resource> {
        self.named(object.kind())
            .iter()
            .find(|it| it.group == object.group() && it.version == object.version())
    }
}
