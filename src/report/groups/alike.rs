//! Joins the groups whose messages differ only in a name or two.

use std::collections::HashMap;

use super::{CauseGroup, Topic};
use crate::model::Rule;

/// Fewer are read as quickly one by one.
const FEWEST_TO_JOIN: usize = 4;
const MOST_WORDS_APART: usize = 3;
/// Each message is held against no more others than this.
const MOST_PATTERNS: usize = 20;

/// The result keeps the order of each first member.
pub fn merge_alike(groups: Vec<CauseGroup<'_>>) -> Vec<CauseGroup<'_>> {
    let mut families: Vec<Vec<CauseGroup<'_>>> = Vec::new();
    let mut patterns = HashMap::<_, Vec<usize>>::new();

    for group in groups {
        let finding = group.finding();
        let known = patterns
            .entry((
                group.topic(),
                finding.rule,
                finding.effect,
                words(&group).len(),
            ))
            .or_default();
        let mut candidates = known.iter().take(MOST_PATTERNS);
        match candidates.find(|position| are_alike(&families[**position][0], &group)) {
            Some(position) => families[*position].push(group),
            None => {
                known.push(families.len());
                families.push(vec![group]);
            }
        }
    }
    families.into_iter().flat_map(joined).collect()
}

fn joined(mut family: Vec<CauseGroup<'_>>) -> Vec<CauseGroup<'_>> {
    if family.len() >= FEWEST_TO_JOIN {
        for other in family.split_off(1) {
            let variant = own_words(&family[0], &other).join(" ");
            family[0]
                .variants
                .push(variant.trim_end_matches([':', ',']).into());
            family[0].members.extend(other.members);
        }
    }
    family
}

/// Each deletion is to be seen, and each waiver has its own reason.
fn are_alike(first: &CauseGroup<'_>, other: &CauseGroup<'_>) -> bool {
    let apart = own_words(first, other).len();
    first.finding().rule != Rule::Deletion
        && first.topic() != Topic::Waived
        && apart <= MOST_WORDS_APART
        && apart * MOST_WORDS_APART <= words(first).len()
}

/// Those of `other`, each once.
fn own_words<'a>(first: &CauseGroup<'a>, other: &CauseGroup<'a>) -> Vec<&'a str> {
    let pairs = words(first).into_iter().zip(words(other));
    let mut own: Vec<_> = pairs
        .filter(|(one, other)| one != other)
        .map(|(_, word)| word)
        .collect();
    own.dedup();
    own
}

fn words<'a>(group: &CauseGroup<'a>) -> Vec<&'a str> {
    group.finding().message.split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        model::{Finding, Report},
        report::groups::groups,
    };

    #[rstest]
    #[case::many(Rule::NotRendered, 69, 1)]
    #[case::few(Rule::NotRendered, 3, 3)]
    #[case::deletions(Rule::Deletion, 69, 69)]
    fn many_messages_that_differ_in_a_name_are_one_entry(
        #[case] rule: Rule,
        #[case] number: usize,
        #[case] entries: usize,
    ) {
        let mut report = Report::default();
        for index in 0..number {
            let message = format!("app-{index}: not checked, since it has a plugin");
            report.findings.push(Finding::warning(rule, message));
        }
        report.findings.push(Finding::warning(
            rule,
            "db: not checked, for its host is down",
        ));

        assert_eq!(merge_alike(groups(&report)).len(), entries + 1);
    }
}
