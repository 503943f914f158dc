//! One cause in 200 objects is one entry.

use std::collections::HashMap;

use crate::model::{Effect, Finding, ObjectResult, Report, Rule};

pub type Member<'a> = (Option<&'a ObjectResult>, &'a Finding);

/// Never empty. The first member speaks for all.
pub struct Group<'a>(pub Vec<Member<'a>>);

/// In the order in which a reader needs them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    NoVerdict,
    Rejected,
    Fallback,
    Unchecked,
    Warning,
    AlreadyFailing,
    Removed,
    Waived,
    Note,
}

pub fn groups(report: &Report) -> Vec<Group<'_>> {
    let (mut groups, mut index) = (Vec::<Group<'_>>::new(), HashMap::new());
    for (result, finding) in report.all_findings() {
        let cause = (
            finding.rule,
            &finding.message,
            finding.rejects(),
            finding.waived.as_ref().map(|it| &it.reason),
            finding.existing,
        );
        let at = *index.entry(cause).or_insert(groups.len());
        if at == groups.len() {
            groups.push(Group(Vec::new()));
        }
        groups[at].0.push((result, finding));
    }
    groups.sort_by_key(Group::topic);
    groups
}

impl<'a> Group<'a> {
    pub fn finding(&self) -> &'a Finding {
        self.0[0].1
    }

    pub fn topic(&self) -> Topic {
        let finding = self.finding();
        match finding.effect {
            _ if finding.waived.is_some() => Topic::Waived,
            _ if finding.existing => Topic::AlreadyFailing,
            Effect::NoVerdict => Topic::NoVerdict,
            Effect::Rejects => Topic::Rejected,
            Effect::Unchecked => Topic::Unchecked,
            Effect::Fallback => Topic::Fallback,
            Effect::Warning => Topic::Warning,
            Effect::Note if finding.rule == Rule::Deletion => Topic::Removed,
            Effect::Note => Topic::Note,
        }
    }
}

/// The object, or else the place.
pub fn subject((result, finding): &Member<'_>) -> Option<String> {
    result
        .map(|result| result.key.to_string())
        .or_else(|| finding.place.as_ref().map(ToString::to_string))
}

/// The message with its object and next step, for formats that have one text per finding.
pub fn sentence((result, finding): &Member<'_>) -> String {
    let subject = result
        .map(|result| format!("{}: ", result.key))
        .unwrap_or_default();
    let waiver = finding
        .waived
        .as_ref()
        .map(|waived| format!("\nwaived: {}", waived.reason))
        .unwrap_or_default();
    let hint = finding
        .hint
        .as_ref()
        .map(|hint| format!("\nnext: {hint}"))
        .unwrap_or_default();
    format!("{subject}{}{hint}{waiver}", finding.message)
}

/// Without the line, so that a finding stays the same one when lines are added above it.
pub fn fingerprint((result, finding): &Member<'_>) -> String {
    let (object, file) = (
        result.map(|it| (&it.unit, it.key.to_string())),
        finding.place.as_ref().map(|place| place.committed_path()),
    );
    crate::system::files::sha256(format!(
        "{object:?} {file:?} {} {:?} {}",
        finding.rule.name(),
        finding.field.as_ref().map(ToString::to_string),
        finding.message
    ))
}
