//! GitHub Actions' workflow commands, which put a finding on its line in the pull request.

use super::{
    groups::{Topic, groups, sentence},
    text::{defused, printable, shortened},
};
use crate::model::Report;

/// The runner keeps no more per level and step.
const PER_LEVEL: usize = 10;
const MAX_MESSAGE_BYTES: usize = 4000;

pub fn annotations(report: &Report) -> String {
    let groups = groups(report);
    let of = |topics: &'static [Topic]| {
        groups
            .iter()
            .filter(move |group| topics.contains(&group.topic()))
    };
    let errors = of(&[Topic::NoVerdict])
        .map(|group| &group.0[0])
        .chain(of(&[Topic::Rejected]).flat_map(|group| &group.0));
    let warnings = of(&[
        Topic::Fallback,
        Topic::Unchecked,
        Topic::Warning,
        Topic::AlreadyFailing,
    ])
    .map(|group| &group.0[0]);
    let all = errors
        .take(PER_LEVEL)
        .map(|it| ("error", it))
        .chain(warnings.take(PER_LEVEL).map(|it| ("warning", it)));
    all.map(|(level, member @ (_, finding))| {
        let property = |text: &str| escape(text).replace(':', "%3A").replace(',', "%2C");
        let place = finding.place.as_ref().map(|it| {
            format!(
                "file={},line={},col={},",
                property(it.committed_path()),
                it.line,
                it.column
            )
        });
        let title = property(&format!("kubevet: {}", finding.rule.name()));
        format!(
            "::{level} {}title={title}::{}\n",
            place.unwrap_or_default(),
            escape(&shortened(&sentence(member), MAX_MESSAGE_BYTES))
        )
    })
    .collect()
}

fn escape(text: &str) -> String {
    defused(&printable(text))
        .replace('%', "%25")
        .replace('\n', "%0A")
}
