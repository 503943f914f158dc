//! The documents from which Helm makes `.Capabilities.APIVersions`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Kinds, Resource};

/// What a cluster serves, by `apiVersion`.
#[derive(Serialize)]
pub struct DiscoveryDocuments(BTreeMap<String, Vec<Value>>);

impl DiscoveryDocuments {
    pub fn of(served: &Kinds, new_kinds: &[Resource]) -> Self {
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for resource in served.all().chain(new_kinds) {
            by_version
                .entry(resource.api_version())
                .or_default()
                .push(json!({
                    "name": resource.plural,
                    "kind": resource.kind,
                    "namespaced": resource.namespaced,
                }));
        }
        for subresource in &served.subresources {
            let entry = json!({"name": subresource.name, "kind": subresource.kind});
            by_version
                .entry(subresource.api_version.clone())
                .or_default()
                .push(entry);
        }

        // The real Helm does without those too.
        by_version.retain(|api_version, _| !served.unavailable.contains(api_version));
        Self(by_version)
    }

    pub fn core_versions() -> Value {
        json!({"kind": "APIVersions", "versions": ["v1"]})
    }

    pub fn groups(&self) -> Value {
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for api_version in self.0.keys() {
            if let Some((group, version)) = api_version.split_once('/') {
                let entry = json!({"groupVersion": api_version, "version": version});
                by_group.entry(group).or_default().push(entry);
            }
        }

        let mut groups = Vec::new();
        for (name, versions) in by_group {
            groups
                .push(json!({"name": name, "preferredVersion": versions[0], "versions": versions}));
        }
        json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
    }

    pub fn kinds(&self, api_version: &str) -> Option<Value> {
        Some(json!({
            "apiVersion": "v1",
            "kind": "APIResourceList",
            "groupVersion": api_version,
            "resources": self.0.get(api_version)?,
        }))
    }
}
