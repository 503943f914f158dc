//! The result of discovery.

use std::collections::HashMap;

use crate::{
    deployer::Unit,
    model::{Finding, Provenance, UnitId, secret::Secrets},
};

/// The units of one revision, and what turned up on the way to them.
#[derive(Default)]
pub struct Loaded {
    /// No two have the same identity.
    pub units: Vec<Unit>,
    pub findings: Vec<Finding>,
    pub files_passed_over: usize,
    /// Units that exist, but whose contents were not or could not be rendered.
    pub unknown_units: Vec<UnitId>,
    /// From the sources that failed, and so rendered no Secret to learn from.
    pub secrets: Secrets,
}

impl Loaded {
    /// Adds what another repository, or a stream, has.
    pub fn extend(&mut self, other: Self) {
        self.add_units(other.units);
        self.findings.extend(other.findings);
        self.unknown_units.extend(other.unknown_units);
        self.secrets.extend(other.secrets);
        self.files_passed_over += other.files_passed_over;
    }

    /// The plain files for one cluster are one unit, wherever they came from. No others are merged.
    pub(super) fn add_units(&mut self, units: Vec<Unit>) {
        let mut positions = HashMap::new();
        for (position, unit) in self.units.iter().enumerate() {
            positions.insert(unit.id.clone(), position);
        }

        for mut unit in units {
            // Two repositories may each declare a unit under one key.
            while positions.contains_key(&unit.id)
                && let Provenance::Declared { twin, .. } = &mut unit.id.provenance
            {
                twin.get_or_insert_default().index += 1;
            }

            if let Some(&position) = positions.get(&unit.id) {
                let merged = &mut self.units[position];
                merged.manifests.append(&mut unit.manifests);
                merged.requirements.append(&mut unit.requirements);
            } else {
                positions.insert(unit.id.clone(), self.units.len());
                self.units.push(unit);
            }
        }
    }
}
