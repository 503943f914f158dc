//! Finds any of many texts in another, at a cost that does not grow with their number.
//!
//! An automaton would do that too, but costs dozens of bytes for each byte of every certificate,
//! and must be built again whenever one is added.

use std::{
    collections::{BTreeSet, HashSet},
    ops::{Bound, Range},
};

/// Longer texts are kept in pieces. That bounds each comparison, and finds a quote that was cut.
const PIECE_BYTES: usize = 64;
const OPENING_BYTES: usize = 6;

/// A set of texts to look for.
#[derive(Default)]
pub struct Dictionary {
    entries: BTreeSet<Vec<u8>>,
    /// How the entries start, which rules out most positions at once.
    openings: HashSet<[u8; OPENING_BYTES]>,
    has_entry_without_opening: bool,
}

impl Dictionary {
    pub fn insert(&mut self, text: &str) {
        for start in (0..text.len()).step_by(PIECE_BYTES) {
            // The last piece overlaps the one before, so that it is no shorter.
            let end = text.len().min(start + PIECE_BYTES);
            let start = text.floor_char_boundary(end.saturating_sub(PIECE_BYTES));
            let piece = &text.as_bytes()[start..text.ceil_char_boundary(end)];

            match piece.first_chunk() {
                Some(opening) => _ = self.openings.insert(*opening),
                None => self.has_entry_without_opening = true,
            }
            self.entries.insert(piece.into());
        }
    }

    pub fn extend(&mut self, mut other: Self) {
        if other.entries.len() > self.entries.len() {
            std::mem::swap(self, &mut other);
        }
        self.entries.extend(other.entries);
        self.openings.extend(other.openings);
        self.has_entry_without_opening |= other.has_entry_without_opening;
    }

    /// Every occurrence of every entry, those that overlap included.
    pub fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.entries.is_empty() {
            return found;
        }

        for (start, _) in text.char_indices() {
            let rest = &text.as_bytes()[start..];
            if self.may_open(rest) {
                let lengths = self.lengths_of_entries_that_start(rest);
                found.extend(lengths.into_iter().map(|length| start..start + length));
            }
        }
        found
    }

    fn may_open(&self, text: &[u8]) -> bool {
        let is_known = |opening| self.openings.contains(opening);
        self.has_entry_without_opening || text.first_chunk().is_some_and(is_known)
    }

    /// The entry that sorts last before a text either starts it, or shares with it all that any
    /// other entry could.
    fn lengths_of_entries_that_start(&self, mut text: &[u8]) -> Vec<usize> {
        let mut lengths = Vec::new();
        while let Some(entry) = self.last_up_to(text) {
            let pairs = entry.iter().zip(text);
            let shared = pairs.take_while(|(one, other)| one == other).count();
            if shared == entry.len() {
                lengths.push(shared);
                text = &text[..shared - 1];
            } else {
                text = &text[..shared];
            }
        }
        lengths
    }

    fn last_up_to(&self, text: &[u8]) -> Option<&Vec<u8>> {
        let up_to_text = (Bound::Unbounded, Bound::Included(text));
        self.entries.range::<[u8], _>(up_to_text).next_back()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn it_finds_what_a_search_for_each_entry_finds() {
        let mut random = Rng::with_seed(1);
        let mut text = |length| -> String {
            let letters = (0..length).map(|_| random.choice(['a', 'b', 'é']).unwrap());
            letters.collect()
        };

        for shortest in [1, OPENING_BYTES] {
            let entries: BTreeSet<_> = (0..200).map(|index| text(shortest + index % 4)).collect();
            let haystack = text(500);

            let mut dictionary = Dictionary::default();
            let mut expected = HashSet::new();
            for entry in &entries {
                dictionary.insert(entry);
                for (start, _) in haystack.char_indices() {
                    if haystack[start..].starts_with(entry) {
                        expected.insert(start..start + entry.len());
                    }
                }
            }
            assert_eq!(HashSet::from_iter(dictionary.find_in(&haystack)), expected);
        }
    }
}
