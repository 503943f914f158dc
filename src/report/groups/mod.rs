//! Groups findings by their cause, so that one cause in 200 objects is one entry.

mod alike;

use std::collections::{HashMap, HashSet, hash_map::Entry};

use vec1::Vec1;

pub use self::alike::merge_alike;
use super::mention::{Mention, mentions};
use crate::model::{Effect, Finding, Report, Rule};

/// The findings that have one cause. The first speaks for all.
pub struct CauseGroup<'a> {
    pub members: Vec1<Mention<'a>>,
    /// Where the members' messages are only alike: what each but the first has in place of its words.
    pub variants: Vec<String>,
}

/// What a group means to the reader, in the order in which a reader needs them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Topic {
    NoVerdict,
    Rejected,
    Fallback,
    Unchecked,
    Warning,
    /// The merge base has it too.
    Existing,
    Removed,
    NoEffect,
    Waived,
    Note,
}

/// What the findings of one group have in common.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    rule: Rule,
    message: &'a str,
    effect: Effect,
    waived_because: Option<&'a String>,
    existing: bool,
}

/// By topic, and within a topic in the order of the report.
pub fn groups(report: &Report) -> Vec<CauseGroup<'_>> {
    let mut groups: Vec<CauseGroup<'_>> = Vec::new();
    let mut positions: HashMap<GroupKey<'_>, usize> = HashMap::new();

    // Each object repeats why the run has no verdict, for the formats that go by object.
    let fatal: HashSet<_> = report
        .findings
        .iter()
        .filter(|finding| finding.effect == Effect::NoVerdict)
        .map(|finding| (finding.rule, &finding.message))
        .collect();

    for mention in mentions(report) {
        let finding = mention.finding;
        if mention.object.is_some() && fatal.contains(&(finding.rule, &finding.message)) {
            continue;
        }
        match positions.entry(GroupKey::of(finding)) {
            Entry::Occupied(position) => groups[*position.get()].members.push(mention),
            Entry::Vacant(position) => {
                position.insert(groups.len());
                let members = Vec1::new(mention);
                groups.push(CauseGroup {
                    members,
                    variants: Vec::new(),
                });
            }
        }
    }

    groups.sort_by_key(CauseGroup::topic);
    groups
}

impl<'a> GroupKey<'a> {
    fn of(finding: &'a Finding) -> Self {
        Self {
            rule: finding.rule,
            message: &finding.message,
            effect: finding.effect,
            waived_because: finding.waived.as_ref().map(|waived| &waived.reason),
            existing: finding.existing,
        }
    }
}

impl<'a> CauseGroup<'a> {
    pub fn finding(&self) -> &'a Finding {
        self.members.first().finding
    }

    pub fn topic(&self) -> Topic {
        let finding = self.finding();
        if finding.waived.is_some() {
            return Topic::Waived;
        }
        if finding.existing {
            return Topic::Existing;
        }

        match finding.effect {
            Effect::NoVerdict => Topic::NoVerdict,
            Effect::Rejects => Topic::Rejected,
            Effect::Unchecked => Topic::Unchecked,
            Effect::Fallback => Topic::Fallback,
            Effect::Warning => Topic::Warning,
            Effect::Note if finding.rule == Rule::Deletion => Topic::Removed,
            Effect::Note if finding.rule == Rule::NoEffect => Topic::NoEffect,
            Effect::Note => Topic::Note,
        }
    }

    /// What leaves the whole run without a verdict is no fault of the objects that it met.
    pub fn members_worth_naming(&self) -> &[Mention<'a>] {
        if self.topic() == Topic::NoVerdict {
            &self.members[..1]
        } else {
            &self.members
        }
    }
}
