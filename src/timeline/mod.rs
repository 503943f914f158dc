//! The writes and deletions of a deploy in their order, and the cluster that they meet.
//!
//! A [`Viewpoint`] looks at the [`Timeline`] from one step.

mod addresses;
pub mod alterations;
mod comparison;
mod defaults;
mod deletion;
pub mod delta;
mod event;
mod order;
mod quotas;
mod relief;
#[cfg(test)]
pub mod sample;
mod step;
mod twins;
mod viewpoint;

use std::{
    collections::{BTreeMap, HashMap},
    iter,
    ops::Range,
};

use serde_json::Value;

use self::delta::Loss;
pub use self::{
    comparison::MergeBase,
    deletion::Deletion,
    event::Event,
    order::{Order, Provider},
    relief::Relief,
    step::{KindStatus, Step},
    viewpoint::Viewpoint,
};
use crate::{
    cluster::{Facts, Read, Reads},
    deployer::{Removal, Unit},
    k8s::{kyverno, promises::promised_secrets},
    model::{Kinds, Lookup, Object, ObjectKey, Resource, UnitId},
};

/// All that one run deploys to one cluster.
pub struct Timeline<'a> {
    pub units: Vec<&'a Unit>,
    /// Unit by unit, in the order of their manifests. A step's `index` is its place here.
    pub steps: Vec<Step<'a>>,
    pub losses: &'a [Loss],
    /// Loss by loss.
    pub deletions: Vec<Deletion<'a>>,
    pub kinds: &'a Kinds,
    /// What has been read of the cluster as it is before the deploy.
    pub facts: Facts,
    pub ground: Ground,
    pub kyverno: KyvernoUse,
    by_key: HashMap<ObjectKey, Vec<usize>>,
    by_namespace: HashMap<String, Vec<usize>>,
    by_unit: HashMap<&'a UnitId, Vec<usize>>,
    /// By group and kind.
    by_kind: HashMap<&'a str, HashMap<&'a str, Vec<usize>>>,
    /// The steps from which an operator makes a Secret.
    by_promised_secret: HashMap<ObjectKey, Vec<usize>>,
    deletions_by_key: HashMap<ObjectKey, Vec<usize>>,
    deletions_by_namespace: HashMap<String, Vec<usize>>,
    deletions_by_unit: HashMap<&'a UnitId, Range<usize>>,
    parents: HashMap<&'a UnitId, &'a UnitId>,
    /// The core group's steps, by kind and namespace.
    by_place: HashMap<(String, String), Vec<usize>>,
    crds: step::CrdIndex<'a>,
    twins: twins::Twins<'a>,
}

/// What the deploy starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    Cluster,
    /// A sandbox with a cluster's state. That has all its rules, but seldom what Pods refer to.
    State,
    /// An empty sandbox. What that lacks says nothing about the real cluster.
    Blank,
}

/// What the deploy has to do with Kyverno.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KyvernoUse {
    None,
    /// The cluster or the repository may have policies.
    InForce,
    /// A policy is among the objects that are checked.
    MayBeEdited,
}

impl<'a> Timeline<'a> {
    /// The facts are yet to be read.
    pub fn new(
        units: Vec<&'a Unit>,
        losses: &'a [Loss],
        kinds: &'a Kinds,
        default_namespace: &str,
        ground: Ground,
    ) -> Self {
        let mut timeline = Self {
            crds: step::CrdIndex::of(&units),
            parents: units
                .iter()
                .filter_map(|unit| Some((&unit.id, unit.parent.as_ref()?)))
                .collect(),
            units,
            steps: Vec::new(),
            losses,
            deletions: Vec::new(),
            kinds,
            facts: Facts::default(),
            ground,
            kyverno: if kyverno::KINDS
                .iter()
                .any(|(group, kind)| kinds.preferred(group, kind).is_some())
            {
                KyvernoUse::InForce
            } else {
                KyvernoUse::None
            },
            by_key: HashMap::new(),
            by_namespace: HashMap::new(),
            by_unit: HashMap::new(),
            by_kind: HashMap::new(),
            twins: twins::Twins::default(),
            by_promised_secret: HashMap::new(),
            deletions_by_key: HashMap::new(),
            deletions_by_namespace: HashMap::new(),
            deletions_by_unit: HashMap::new(),
            by_place: HashMap::new(),
        };

        for unit in timeline.units.clone() {
            timeline.add_steps(unit, default_namespace);
        }
        timeline.twins = twins::Twins::among(&timeline);
        for loss in losses {
            timeline.add_deletions(loss, default_namespace);
        }
        timeline.settle_deletions();
        timeline
    }

    fn add_steps(&mut self, unit: &'a Unit, default_namespace: &str) {
        let indices = self.steps.len()..self.steps.len() + unit.manifests.len();
        self.by_unit.entry(&unit.id).or_default().extend(indices);

        let destination = unit.namespace.as_deref().unwrap_or(default_namespace);
        for manifest in &unit.manifests {
            let kind = KindStatus::of(&manifest.object, self.kinds, &self.crds);
            let step = Step {
                index: self.steps.len(),
                unit,
                manifest,
                key: step::key_of(&manifest.object, &kind, self.kinds, destination),
                kind,
            };

            let kinds = self.by_kind.entry(manifest.object.group()).or_default();
            kinds
                .entry(manifest.object.kind())
                .or_default()
                .push(step.index);
            if step.has_name() {
                self.by_key
                    .entry(step.key.clone())
                    .or_default()
                    .push(step.index);
                if let ("", Some(namespace)) = (step.key.group.as_str(), &step.key.namespace) {
                    let place = (step.key.kind.clone(), namespace.clone());
                    self.by_place.entry(place).or_default().push(step.index);
                }
            }
            if let Some(namespace) = step.namespace() {
                let indices = self.by_namespace.entry(namespace.into());
                indices.or_default().push(step.index);
            }
            for secret in promised_secrets(step.object(), step.namespace()) {
                self.by_promised_secret
                    .entry(secret)
                    .or_default()
                    .push(step.index);
            }
            if kyverno::is_policy(step.object()) {
                let own = if step.is_checked() {
                    KyvernoUse::MayBeEdited
                } else {
                    KyvernoUse::InForce
                };
                self.kyverno = self.kyverno.max(own);
            }
            self.steps.push(step);
        }
    }

    fn add_deletions(&mut self, loss: &'a Loss, default_namespace: &str) {
        let first = self.deletions.len();
        for leaving in &loss.objects {
            let deletion = Deletion::new(loss, leaving, self.kinds, default_namespace);
            // Only the cluster can tell that a kind has no namespace, and so that the object stays.
            let keeps_it = |step: &Step<'_>| leaving.manifest.is_kept_by(step.manifest);
            if loss.removal == Removal::FromItsUnit
                && self.writing_in(&loss.unit.id, &deletion.key).any(keeps_it)
            {
                continue;
            }
            let indices = self.deletions_by_key.entry(deletion.key.clone());
            indices.or_default().push(self.deletions.len());
            if let Some(namespace) = &deletion.key.namespace {
                let indices = self.deletions_by_namespace.entry(namespace.clone());
                indices.or_default().push(self.deletions.len());
            }
            self.deletions.push(deletion);
        }
        self.deletions_by_unit
            .insert(&loss.unit.id, first..self.deletions.len());
    }

    pub fn deletions_of(&self, loss: &Loss) -> &[Deletion<'a>] {
        let range = self.deletions_by_unit.get(&loss.unit.id);
        &self.deletions[range.cloned().unwrap_or_default()]
    }

    /// The deletions of this object, whatever their fate.
    pub fn removing(&self, key: &ObjectKey) -> impl Iterator<Item = &Deletion<'a>> + use<'_, 'a> {
        let indices = self.deletions_by_key.get(key).into_iter().flatten();
        indices.map(|index| &self.deletions[*index])
    }

    /// Whether the unit starts only when the other is ready. For those that merely deploy its
    /// declaration, it does not wait.
    pub fn waits_for(&self, unit: &Unit, other: &UnitId) -> bool {
        unit.predecessors.contains(other) && !self.lineage_of(unit).skip(1).any(|id| id == other)
    }

    /// The unit itself, then the one that deploys its declaration, and so on.
    pub fn lineage_of<'t>(&'t self, unit: &'t Unit) -> impl Iterator<Item = &'t UnitId> {
        let parent_of = |id: &&UnitId| self.parents.get(id).copied();
        iter::successors(Some(&unit.id), parent_of).take(self.units.len() + 1)
    }

    /// The steps that are to be judged, without those that are only their context.
    pub fn checked_steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.steps.iter().filter(|step| step.is_checked())
    }

    pub fn steps_in(&self, namespace: &str) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_namespace.get(namespace))
    }

    pub fn steps_of_kind(
        &self,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_kind.get(group).and_then(|kinds| kinds.get(kind)))
    }

    /// The steps that write this object.
    pub fn writing(&self, key: &ObjectKey) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_key.get(key))
    }

    /// The steps that write this object, or have an operator make it.
    pub fn bringing(&self, key: &ObjectKey) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.writing(key)
            .chain(self.at(self.by_promised_secret.get(key)))
    }

    pub fn writes(&self, key: &ObjectKey) -> bool {
        self.by_key.contains_key(key)
    }

    /// What the change does to this object. A step that is only context does nothing.
    pub fn altering<'t>(
        &'t self,
        key: &ObjectKey,
    ) -> impl Iterator<Item = Event<'t>> + use<'t, 'a> {
        let writes = self.writing(key).filter(|step| step.is_checked());
        let deletions = self.removing(key).filter(|deletion| deletion.is_certain());
        writes
            .map(Event::Write)
            .chain(deletions.map(Event::Deletion))
    }

    /// The same for all objects of a kind of the core group in one namespace.
    fn altering_all<'t>(
        &'t self,
        kind: &'t str,
        namespace: &'t str,
    ) -> impl Iterator<Item = Event<'t>> {
        let writes = self
            .of_kind_in(kind, namespace)
            .filter(|step| step.is_checked());
        let deletions = self
            .deletions_in(namespace)
            .filter(move |deletion| deletion.key.is("", kind));
        writes
            .map(Event::Write)
            .chain(deletions.map(Event::Deletion))
    }

    /// Those that are certain.
    pub fn deletions_in<'t>(
        &'t self,
        namespace: &'t str,
    ) -> impl Iterator<Item = &'t Deletion<'t>> {
        let indices = self
            .deletions_by_namespace
            .get(namespace)
            .into_iter()
            .flatten();
        let deletions = indices.map(|index| &self.deletions[*index]);
        deletions.filter(|deletion| deletion.is_certain())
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

    /// The objects of a cluster-scoped kind after the deploy, if the live ones were listed.
    pub fn all_after(&self, resource: &Resource) -> Lookup<Vec<&Value>> {
        self.facts.list(resource, None).map(|live| {
            let mut objects = BTreeMap::new();
            for object in live {
                if self.altering(&ObjectKey::of(object)).next().is_none() {
                    objects.insert(object.name(), object);
                }
            }
            for step in self.steps_of_kind(&resource.group, &resource.kind) {
                objects
                    .entry(step.key.name.as_str())
                    .or_insert(step.object());
            }
            objects.into_values().collect()
        })
    }

    pub fn needs_existence(&self, key: &ObjectKey, consequence: &'static str, reads: &mut Reads) {
        if let Some(resource) = self.kinds.preferred(&key.group, &key.kind) {
            reads.add_for_check(Read::Existence(resource.clone(), key.clone()), consequence);
        }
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

    fn of_kind_in(
        &self,
        kind: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.at(self.by_place.get(&(kind.into(), namespace.into())))
    }

    fn at<'t>(
        &'t self,
        indices: Option<&'t Vec<usize>>,
    ) -> impl DoubleEndedIterator<Item = &'t Step<'a>> {
        indices
            .into_iter()
            .flatten()
            .map(|index| &self.steps[*index])
    }
}
