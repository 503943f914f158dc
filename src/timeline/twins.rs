//! Several steps that write one object: within a unit, or one in each of many units, as with a
//! namespace that they share.

use std::collections::{HashMap, HashSet};

use super::{Step, Timeline};
use crate::model::{ObjectKey, Role, UnitId};

/// The objects that have more than one step.
#[derive(Default)]
pub(super) struct Twins<'a> {
    by_unit: HashMap<ObjectKey, HashMap<&'a UnitId, Vec<usize>>>,
    /// Those of which a manifest names its own field manager.
    in_parts: HashSet<ObjectKey>,
}

impl<'a> Twins<'a> {
    pub fn among(timeline: &Timeline<'a>) -> Self {
        let mut twins = Self::default();
        for (key, indices) in &timeline.by_key {
            if indices.len() == 1 {
                continue;
            }
            let by_unit = twins.by_unit.entry(key.clone()).or_default();
            for &index in indices {
                let step = &timeline.steps[index];
                by_unit.entry(&step.unit.id).or_default().push(index);
                if step.own_manager().is_some() {
                    twins.in_parts.insert(key.clone());
                }
            }
        }
        twins
    }
}

impl<'a> Timeline<'a> {
    /// The steps of one unit that write this object.
    pub fn writing_in<'t>(
        &'t self,
        unit: &'t UnitId,
        key: &ObjectKey,
    ) -> impl DoubleEndedIterator<Item = &'t Step<'a>> + use<'t, 'a> {
        let indices = match self.twins.by_unit.get(key) {
            Some(by_unit) => by_unit.get(unit),
            None => self.by_key.get(key),
        };
        self.at(indices).filter(move |step| step.unit.id == *unit)
    }

    /// The other manifests of the step's object that its unit applies as the same field manager.
    pub fn duplicates_of<'t>(
        &'t self,
        step: &'t Step<'_>,
    ) -> impl DoubleEndedIterator<Item = &'t Step<'a>> {
        let manager = step.own_manager();
        self.twins_of(step)
            .filter(move |twin| twin.own_manager() == manager)
    }

    /// The manifests with which other field managers complete the step's object.
    pub fn other_parts_of<'t>(&'t self, step: &'t Step<'_>) -> Vec<&'t Step<'a>> {
        if !self.twins.in_parts.contains(&step.key) {
            return Vec::new();
        }
        let twins = self.twins_of(step);
        twins
            .filter(|twin| twin.own_manager() != step.own_manager())
            .collect()
    }

    fn twins_of<'t>(&'t self, step: &'t Step<'_>) -> impl DoubleEndedIterator<Item = &'t Step<'a>> {
        let is_written = |step: &Step<'_>| step.manifest.role != Role::Implied;
        let own = self.writing_in(&step.unit.id, &step.key);
        own.filter(move |other| other.index != step.index && is_written(step) && is_written(other))
    }
}
