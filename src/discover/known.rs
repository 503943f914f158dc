//! The objects that declarations refer to: sources, projects, settings and variables. The repository's version
//! comes first, since it is the one that will be there; then the cluster's.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use serde_json::Value;

use super::Loader;
use crate::deployer::Unit;
use crate::model::ClusterRef;
use crate::model::{Manifest, Object, ObjectKey, Role};

#[derive(Default)]
pub struct Known {
    by_name: HashMap<(String, String), Vec<Entry>>,
    from_cluster: RefCell<HashMap<(ClusterRef, ObjectKey), Option<Value>>>,
    /// Whether any lookup since the last `take_changed` gave an object that the change touches.
    touched: Cell<bool>,
}

struct Entry {
    cluster: ClusterRef,
    namespace: Option<String>,
    manifest: Manifest,
}

impl Known {
    pub fn learn(&mut self, unit: &Unit, manifests: &[Manifest]) {
        let matters = |object: &Value| {
            object.is("", "ConfigMap")
                || object.is("argoproj.io", "AppProject")
                || object.group().starts_with("source.")
        };
        for manifest in manifests
            .iter()
            .filter(|manifest| matters(&manifest.object))
        {
            let object = &manifest.object;
            let namespace = object
                .namespace()
                .or(unit.namespace.as_deref())
                .filter(|it| !it.is_empty())
                .map(Into::into);
            let name = if object.kind() == "ArtifactGenerator" {
                ""
            } else {
                object.name()
            };
            let entry = Entry {
                cluster: unit.id.cluster.clone(),
                namespace,
                manifest: manifest.clone(),
            };
            self.by_name
                .entry((object.kind().into(), name.into()))
                .or_default()
                .push(entry);
        }
    }

    /// ArtifactGenerators are filed under no name. Without `namespace`, any will do.
    pub fn in_repository(
        &self,
        cluster: &ClusterRef,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Vec<&Value> {
        let entries = self
            .by_name
            .get(&(kind.into(), name.into()))
            .into_iter()
            .flatten();
        let fits = |entry: &&Entry| {
            entry.cluster == *cluster
                && entry
                    .namespace
                    .as_deref()
                    .zip(namespace)
                    .is_none_or(|(a, b)| a == b)
        };
        let found: Vec<_> = entries.filter(fits).collect();
        self.touched.update(|touched| {
            touched || found.iter().any(|entry| entry.manifest.role == Role::Check)
        });
        // What a deployer renders is learnt later than the bare file, and is the truer version.
        found
            .into_iter()
            .rev()
            .map(|entry| &entry.manifest.object)
            .collect()
    }

    pub async fn find(
        &self,
        loader: &Loader<'_>,
        cluster: &ClusterRef,
        key: ObjectKey,
    ) -> Option<Value> {
        if let Some(object) = self
            .in_repository(cluster, &key.kind, key.namespace.as_deref(), &key.name)
            .first()
        {
            return Some((*object).clone());
        }
        let id = (cluster.clone(), key.clone());
        if !self.from_cluster.borrow().contains_key(&id) {
            let live = loader
                .clusters
                .read(cluster, key)
                .await
                .known()
                .ok()
                .flatten();
            self.from_cluster.borrow_mut().insert(id.clone(), live);
        }
        self.from_cluster.borrow()[&id].clone()
    }

    pub fn take_changed(&self) -> bool {
        self.touched.take()
    }
}
