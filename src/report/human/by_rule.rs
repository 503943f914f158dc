//! The table that ends a long report.

use std::collections::BTreeMap;

use crate::report::groups::{CauseGroup, Topic};

pub fn table_by_rule(groups: &[CauseGroup<'_>]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for group in groups {
        *counts
            .entry((group.topic(), group.finding().rule.name()))
            .or_default() += group.members_worth_naming().len();
    }

    let mut table = row("findings", "rule", "effect");
    for ((topic, rule), number) in counts {
        table += &row(&number.to_string(), rule, words_for(topic));
    }
    table + "\n"
}

fn row(number: &str, rule: &str, effect: &str) -> String {
    format!("{number:>8}  {rule:<20}  {effect}\n")
}

fn words_for(topic: Topic) -> &'static str {
    match topic {
        Topic::NoVerdict => "no verdict",
        Topic::Rejected => "error",
        Topic::Fallback => "fallback",
        Topic::Unchecked => "unchecked",
        Topic::Warning => "warning",
        Topic::Existing => "as on the merge base",
        Topic::Waived => "waived",
        Topic::Removed | Topic::NoEffect | Topic::Note => "note",
    }
}
