//! Several steps that write one object: within a unit, or one in each of many units, as with a
//! namespace that they share.

use std::collections::HashMap;

use super::{Step, Timeline};
use crate::model::{ObjectKey, Role, UnitId};

/// The steps of each object that has more than one, by their units.
#[derive(Default)]
pub(super) struct Twins<'a>(HashMap<ObjectKey, HashMap<&'a UnitId, Vec<usize>>>);

impl<'a> Twins<'a> {
    pub fn among(timeline: &Timeline<'a>) -> Self {
        let mut twins = Self::default();
        for (key, indices) in &timeline.by_key {
            if indices.len() == 1 {
                continue;
            }
            let by_unit = twins.0.entry(key.clone()).or_default();
            for &index in indices {
                let unit = timeline.steps[index].unit;
                by_unit.entry(&unit.id).or_default().push(index);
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
        let indices = match self.twins.0.get(key) {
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
    pub fn other_parts_of<'t>(&'t self, step: &'t Step<'_>) -> impl Iterator<Item = &'t Step<'a>> {
        let manager = step.own_manager();
        self.twins_of(step)
            .filter(move |twin| twin.own_manager() != manager)
    }

    fn twins_of<'t>(&'t self, step: &'t Step<'_>) -> impl DoubleEndedIterator<Item = &'t Step<'a>> {
        let is_written = |step: &Step<'_>| step.manifest.role != Role::Implied;
        let own = self.writing_in(&step.unit.id, &step.key);
        own.filter(move |other| other.index != step.index && is_written(step) && is_written(other))
    }
}
