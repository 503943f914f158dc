//! A cluster and the kinds that it serves.

use std::{any::TypeId, collections::BTreeMap};

use k8s_openapi::NamespaceResourceScope;
use serde::Serialize;
use serde_json::Value;

use super::{Object, ObjectKey, object::group_of};

/// What a report says of a cluster that was asked.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ClusterInfo {
    /// The kubeconfig context, or "sandbox".
    pub name: String,
    pub version: String,
    /// The user that admission saw.
    pub identity: Option<String>,
}

/// A kind in one version, and how the server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Its name in URLs and in RBAC.
    pub plural: String,
    pub namespaced: bool,
    pub patchable: bool,
}

impl Resource {
    /// A kind that every supported server has.
    pub fn of<K: k8s_openapi::Resource<Scope: 'static>>() -> Self {
        Self {
            group: K::GROUP.into(),
            version: K::VERSION.into(),
            kind: K::KIND.into(),
            plural: K::URL_PATH_SEGMENT.into(),
            namespaced: TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>(),
            patchable: true,
        }
    }

    /// The kind that a CRD adds, in one of its versions.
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
    pub subresources: Vec<Subresource>,
}

/// Such as the scale of Deployments. No manifest is of its kind, but a chart can ask for that.
#[derive(Clone, Debug)]
pub struct Subresource {
    /// That of its resource.
    pub api_version: String,
    /// Such as `deployments/scale`.
    pub name: String,
    pub kind: String,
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

    /// The kinds of this name, in every group and version.
    pub fn named(&self, kind: &str) -> &[Resource] {
        self.by_kind.get(kind).map_or(&[], Vec::as_slice)
    }

    /// The kind in the version that the server prefers.
    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.named(kind)
            .iter()
            .find(|resource| resource.group == group)
    }

    /// A version of the group whose server does not answer.
    pub fn unavailable_version_of(&self, group: &str) -> Option<&str> {
        let mut api_versions = self.unavailable.iter().map(String::as_str);
        api_versions.find(|api_version| group_of(api_version) == group)
    }

    /// The object's kind, if it is served in the object's own version.
    pub fn of(&self, object: &Value) -> Option<&Resource> {
        let group = object.group();
        let version = object.version();

        self.named(object.kind())
            .iter()
            .find(|resource| resource.group == group && resource.version == version)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_served_only_in_its_own_group_and_version() {
        let mut kinds = Kinds::default();
        kinds.add(Resource::of::<Deployment>());
        let serves = |api_version| {
            let object = json!({"apiVersion": api_version, "kind": "Deployment"});
            kinds.of(&object).is_some()
        };

        assert!(serves("apps/v1"));
        assert!(!serves("apps/v1beta1"));
        assert!(!serves("v1"));
    }

    #[test]
    fn an_outage_is_of_one_group_only() {
        let mut kinds = Kinds::default();
        kinds.unavailable.push("example.com/v1".into());

        assert_eq!(
            kinds.unavailable_version_of("example.com"),
            Some("example.com/v1")
        );
        assert_eq!(kinds.unavailable_version_of(""), None);
    }
}
