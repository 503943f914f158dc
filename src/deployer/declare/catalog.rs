//! The objects that declarations refer to: sources, projects, settings and variables.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::ObjectKind;
use crate::{
    cluster::LiveClusters,
    deployer::{DECLARERS, Unit},
    model::{ClusterRef, Lookup, Manifest, Object, ObjectKey},
};

/// Those of the repository that have been rendered so far, and the answers of the clusters.
#[derive(Default)]
pub struct Catalog {
    /// By kind, then by name, in the order in which they were learnt.
    in_repository: HashMap<String, BTreeMap<String, Vec<CatalogEntry>>>,
    in_clusters: RefCell<HashMap<(ClusterRef, ObjectKey), Lookup<Value>>>,
}

/// The unit that deploys an object, and the bare unit that leads to it, by discovery's numbers.
#[derive(Clone, Copy)]
pub struct Holder {
    pub unit: usize,
    pub root: usize,
}

pub(super) struct CatalogEntry {
    holder: Holder,
    cluster: ClusterRef,
    /// Without one, the object may end up in any namespace.
    namespace: Option<String>,
    pub manifest: Manifest,
    /// Equal for two versions that differ in nothing but their metadata.
    pub digest: u64,
}

impl Catalog {
    /// Keeps those of a unit's manifests that a declaration may refer to.
    pub fn learn(&mut self, unit: &Unit, holder: Holder, manifests: &[Manifest]) {
        for manifest in manifests {
            let object = &manifest.object;
            if !may_be_referred_to(object) {
                continue;
            }

            let namespace = object.namespace().or(unit.default_namespace());
            let of_kind = self.in_repository.entry(object.kind().into()).or_default();
            let of_name = of_kind.entry(object.name().into()).or_default();
            of_name.push(CatalogEntry {
                holder,
                digest: digest_of(object),
                cluster: unit.id.cluster.clone(),
                namespace: namespace.map(Into::into),
                manifest: manifest.clone(),
            });
        }
    }

    /// Of whichever kind, namespace and cluster.
    pub fn has_any_named(&self, name: &str) -> bool {
        let mut kinds = self.in_repository.values();
        kinds.any(|of_kind| of_kind.contains_key(name))
    }

    /// Who holds each version of the object, with a digest that tells the versions apart.
    pub fn digests(
        &self,
        cluster: &ClusterRef,
        key: &ObjectKey,
    ) -> impl Iterator<Item = (Holder, u64)> {
        let versions = self.versions(cluster, key);
        versions.map(|entry| (entry.holder, entry.digest))
    }

    /// Two overlays may each have their own version, so the asker's unit comes first, and then its
    /// root. Among equals the last counts: what a deployer renders is learnt later than the bare
    /// file, and is the truer version.
    pub(super) fn truest(
        &self,
        cluster: &ClusterRef,
        key: &ObjectKey,
        asker: Holder,
    ) -> Option<&CatalogEntry> {
        self.versions(cluster, key).max_by_key(|entry| {
            let holder = entry.holder;
            (holder.unit == asker.unit, holder.root == asker.root)
        })
    }

    fn versions(
        &self,
        cluster: &ClusterRef,
        key: &ObjectKey,
    ) -> impl Iterator<Item = &CatalogEntry> {
        let of_kind = self.in_repository.get(&key.kind);
        let of_name = of_kind.and_then(|of_kind| of_kind.get(&key.name));
        let entries = of_name.into_iter().flatten();
        entries.filter(|entry| entry.is_in(cluster, key.namespace.as_deref()))
    }

    /// The keys of the repository's objects of one kind in one namespace.
    pub(super) fn keys(
        &self,
        cluster: &ClusterRef,
        kind: ObjectKind,
        namespace: &str,
    ) -> Vec<ObjectKey> {
        let names = self.in_repository.get(kind.kind).into_iter().flatten();
        names
            .map(|(name, _)| ObjectKey::new(kind.group, kind.kind, Some(namespace), name))
            .filter(|key| self.versions(cluster, key).next().is_some())
            .collect()
    }

    /// Each object is asked for once.
    pub(super) async fn live(
        &self,
        clusters: &dyn LiveClusters,
        cluster: &ClusterRef,
        key: &ObjectKey,
    ) -> Lookup<Value> {
        let question = (cluster.clone(), key.clone());
        if let Some(answer) = self.in_clusters.borrow().get(&question) {
            return answer.clone();
        }

        let answer = clusters.read(cluster, key.clone()).await;
        let mut answers = self.in_clusters.borrow_mut();
        answers.insert(question, answer.clone());
        answer
    }
}

impl CatalogEntry {
    fn is_in(&self, cluster: &ClusterRef, namespace: Option<&str>) -> bool {
        let is_in_namespace = match (self.namespace.as_deref(), namespace) {
            (Some(own), Some(wanted)) => own == wanted,
            _ => true,
        };
        self.cluster == *cluster && is_in_namespace
    }
}

fn digest_of(object: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (key, value) in object.entries("") {
        if key != "metadata" {
            value.hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn may_be_referred_to(object: &Value) -> bool {
    let mut kinds = DECLARERS.iter().flat_map(|declarer| declarer.refers_to());
    kinds.any(|kind| kind.matches(object))
}
