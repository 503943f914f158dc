//! The steps of a deploy in their order, and the cluster that they meet.
//!
//! Every question of the kind "is it there by then?" is asked of the [`Timeline`].

mod addresses;
pub mod alterations;
pub mod delta;
mod limits;
mod order;
mod quotas;
#[cfg(test)]
pub mod sample;
mod step;

use std::collections::HashMap;

use serde_json::Value;

pub use self::{
    order::{Order, Provider},
    step::{KindStatus, Step},
};
use crate::{
    cluster::Facts,
    deployer::{Conduct, Unit},
    model::{Kinds, Lookup, Object, ObjectKey, Role},
};

/// All that one run deploys to one cluster.
pub struct Timeline<'a> {
    pub units: Vec<&'a Unit>,
    /// Unit by unit, in the order of their manifests. A step's `index` is its place here.
    pub steps: Vec<Step<'a>>,
    pub kinds: &'a Kinds,
    /// What has been read of the cluster as it is before the deploy.
    pub facts: Facts,
    pub ground: Ground,
    by_key: HashMap<ObjectKey, Vec<usize>>,
    /// The core group's steps, by kind and namespace.
    by_place: HashMap<(String, String), Vec<usize>>,
    crds: step::CrdIndex<'a>,
}

/// What the deploy starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    /// A cluster, or a sandbox with a cluster's state.
    Known,
    /// An empty sandbox. What that lacks says nothing about the real cluster.
    Blank,
}

impl<'a> Timeline<'a> {
    /// The facts are yet to be read.
    pub fn new(
        units: Vec<&'a Unit>,
        kinds: &'a Kinds,
        default_namespace: &str,
        ground: Ground,
    ) -> Self {
        let crds = step::CrdIndex::of(&units);
        let mut steps = Vec::new();
        for unit in &units {
            let destination = unit.namespace.as_deref().unwrap_or(default_namespace);
            for manifest in &unit.manifests {
                let kind = KindStatus::of(&manifest.object, kinds, &crds);
                let key = step::key_of(&manifest.object, &kind, kinds, destination);
                steps.push(Step {
                    index: steps.len(),
                    unit,
                    manifest,
                    key,
                    kind,
                });
            }
        }

        let mut by_key = HashMap::<_, Vec<_>>::new();
        let mut by_place = HashMap::<_, Vec<_>>::new();
        for step in steps.iter().filter(|step| step.has_name()) {
            by_key.entry(step.key.clone()).or_default().push(step.index);
            if let ("", Some(namespace)) = (step.key.group.as_str(), &step.key.namespace) {
                by_place
                    .entry((step.key.kind.clone(), namespace.clone()))
                    .or_default()
                    .push(step.index);
            }
        }

        Self {
            units,
            steps,
            kinds,
            facts: Facts::default(),
            ground,
            by_key,
            by_place,
            crds,
        }
    }

    /// The steps that are to be judged, without those that are only their context.
    pub fn checked_steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.steps.iter().filter(|step| step.is_checked())
    }

    /// The steps that write this object.
    pub fn writing(&self, key: &ObjectKey) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_key.get(key))
    }

    pub fn writes(&self, key: &ObjectKey) -> bool {
        self.by_key.contains_key(key)
    }

    /// The step by which the change alters or adds this object.
    pub fn changing(&self, key: &ObjectKey) -> Option<&Step<'a>> {
        self.writing(key).find(|step| step.is_checked())
    }

    /// The step's object as the cluster has it before the deploy.
    pub fn live(&self, step: &Step<'_>) -> Lookup<Value> {
        match step.kind {
            KindStatus::Served(resource) if step.has_name() => {
                self.facts.object(resource, &step.key)
            }
            _ => Lookup::Absent,
        }
    }

    /// The other manifests of the step's object that its unit applies as the same field manager.
    pub fn duplicates_of(&self, step: &Step<'_>) -> Vec<&Step<'a>> {
        let mut twins = self.twins_of(step);
        twins.retain(|twin| twin.own_manager() == step.own_manager());
        twins
    }

    /// The manifests with which other field managers complete the step's object.
    pub fn other_parts_of(&self, step: &Step<'_>) -> Vec<&Step<'a>> {
        let mut twins = self.twins_of(step);
        twins.retain(|twin| twin.own_manager() != step.own_manager());
        twins
    }

    /// The step that brings the object soonest for `needer`, whose deployer has this conduct.
    pub fn provider(
        &self,
        key: &ObjectKey,
        needer: &Step<'_>,
        conduct: &Conduct,
    ) -> Option<Provider<'_>> {
        Provider::soonest(self.writing(key), needer, conduct)
    }

    /// The step that brings the CRD of `needer` soonest.
    pub fn crd_for(&self, needer: &Step<'_>, conduct: &Conduct) -> Option<Provider<'_>> {
        let crds = self.crds.defining(needer.object());
        Provider::soonest(
            crds.iter().map(|crd| &self.steps[crd.index]),
            needer,
            conduct,
        )
    }

    /// The name and labels that a namespace has after the deploy. One that could not be read has
    /// only the change's labels; whoever relies on this asks for the read, and so reports that.
    pub fn namespace_after(&self, name: &str) -> Value {
        let mut namespace = match self.facts.namespace(name) {
            Lookup::Found(live) => live,
            Lookup::Absent | Lookup::Unknown(_) => Value::Null,
        };
        if let Some(step) = self.writing(&ObjectKey::of_namespace(name)).last() {
            for (key, value) in step.object().entries("metadata.labels") {
                namespace.set_label(key, value.clone());
            }
        }

        namespace.set(&["metadata", "name"], name);
        namespace.set_label("kubernetes.io/metadata.name", name);
        namespace
    }

    fn twins_of(&self, step: &Step<'_>) -> Vec<&Step<'a>> {
        if step.manifest.role == Role::Implied {
            return Vec::new();
        }
        let is_twin = |other: &&Step<'_>| {
            other.index != step.index
                && other.manifest.role != Role::Implied
                && other.shares_unit_with(step)
        };
        self.writing(&step.key).filter(is_twin).collect()
    }

    fn of_kind_in(
        &self,
        kind: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_place.get(&(kind.into(), namespace.into())))
    }

    fn at<'t>(&'t self, indices: Option<&'t Vec<usize>>) -> impl Iterator<Item = &'t Step<'a>> {
        indices
            .into_iter()
            .flatten()
            .map(|index| &self.steps[*index])
    }
}
