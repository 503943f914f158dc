//! Which units are deployed before which. Only the direct edges are stored, since in a chain of
//! units all the others would grow with its square.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use crate::model::UnitId;

/// The units of one repository by their positions, with those that each directly comes after.
#[derive(Debug, Default)]
pub struct Precedence {
    direct: Vec<Vec<usize>>,
    /// Several units can have one identity, as plain files do. The first of them stands for all.
    first_with_id: HashMap<UnitId, usize>,
    first_like: Vec<usize>,
}

/// The units that are fully deployed before one starts.
#[derive(Clone, Debug, Default)]
pub struct Predecessors {
    precedence: Arc<Precedence>,
    position: usize,
    /// Worked out when first asked for.
    all: OnceLock<BTreeSet<usize>>,
}

impl Precedence {
    /// Adds the unit at the next position.
    pub fn add(&mut self, id: &UnitId, comes_after: Vec<usize>) {
        let position = self.direct.len();
        let first = self.first_with_id.entry(id.clone()).or_insert(position);
        self.first_like.push(*first);
        self.direct.push(comes_after);
    }

    /// All that come before a unit, directly or not.
    pub fn before(&self, position: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut open = vec![position];
        while let Some(next) = open.pop() {
            for &earlier in self.direct.get(next).into_iter().flatten() {
                if earlier != position && found.insert(earlier) {
                    open.push(earlier);
                }
            }
        }
        found
    }
}

impl Predecessors {
    pub fn of(precedence: &Arc<Precedence>, position: usize) -> Self {
        Self {
            precedence: precedence.clone(),
            position,
            all: OnceLock::new(),
        }
    }

    pub fn contains(&self, id: &UnitId) -> bool {
        let first = self.precedence.first_with_id.get(id);
        first.is_some_and(|first| self.all().contains(first))
    }

    pub fn count(&self) -> usize {
        self.all().len()
    }

    fn all(&self) -> &BTreeSet<usize> {
        self.all.get_or_init(|| {
            let before = self.precedence.before(self.position).into_iter();
            before
                .map(|position| self.precedence.first_like[position])
                .collect()
        })
    }
}
