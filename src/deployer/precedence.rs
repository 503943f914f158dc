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

enum Visit {
    Enter(usize),
    Leave(usize),
}

impl Precedence {
    /// Adds the unit at the next position.
    pub fn add(&mut self, id: &UnitId, comes_after: Vec<usize>) {
        let position = self.direct.len();
        let first = self.first_with_id.entry(id.clone()).or_insert(position);
        self.first_like.push(*first);
        self.direct.push(comes_after);
    }

    /// The length of the longest chain before each unit, of those for which `counts` holds. Outside
    /// a cycle, a unit is deeper than any such one that it comes after.
    pub fn depths(&self, counts: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut depths = vec![0; self.direct.len()];
        for position in self.earliest_first() {
            let ways = self.direct[position].iter();
            let lengths = ways.map(|&earlier| depths[earlier] + usize::from(counts(earlier)));
            depths[position] = lengths.max().unwrap_or(0);
        }
        depths
    }

    /// Every position once, after those that it comes after. A cycle is cut where it closes.
    fn earliest_first(&self) -> Vec<usize> {
        let mut order = Vec::new();
        let mut is_seen = vec![false; self.direct.len()];
        let mut open: Vec<_> = (0..self.direct.len()).rev().map(Visit::Enter).collect();
        while let Some(visit) = open.pop() {
            match visit {
                Visit::Enter(position) if is_seen[position] => {}
                Visit::Enter(position) => {
                    is_seen[position] = true;
                    open.push(Visit::Leave(position));
                    open.extend(self.direct[position].iter().copied().map(Visit::Enter));
                }
                Visit::Leave(position) => order.push(position),
            }
        }
        order
    }

    /// All that come before a unit, directly or not.
    fn before(&self, position: usize) -> BTreeSet<usize> {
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

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn with_edges(direct: &[&[usize]]) -> Precedence {
        Precedence {
            direct: direct.iter().map(|earlier| earlier.to_vec()).collect(),
            ..Precedence::default()
        }
    }

    #[rstest]
    #[case::chain_declared_backwards(&[&[1][..], &[2], &[]], [2, 1, 0])]
    #[case::longest_way(&[&[][..], &[2, 0], &[0]], [0, 2, 1])]
    #[case::siblings(&[&[][..], &[0], &[0]], [0, 1, 1])]
    #[case::behind_a_cycle(&[&[1][..], &[0], &[0]], [2, 1, 3])]
    fn a_unit_is_deeper_than_all_that_it_waits_for(
        #[case] direct: &[&[usize]],
        #[case] depths: [usize; 3],
    ) {
        assert_eq!(with_edges(direct).depths(|_| true), depths);
    }

    #[test]
    fn a_unit_that_does_not_count_passes_on_its_depth() {
        let chain = with_edges(&[&[], &[0], &[1], &[2]]);

        assert_eq!(chain.depths(|position| position != 1), [0, 1, 1, 2]);
    }
}
