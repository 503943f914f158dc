//! GitHub Actions' workflow commands, which put a finding on its line in the pull request.

use super::{
    groups::{Topic, groups},
    mask::Masked,
    mention::Mention,
    text::{for_logs, shortened},
};
use crate::model::Report;

/// The runner keeps no more per level and step.
const MAX_PER_LEVEL: usize = 10;
const MAX_MESSAGE_BYTES: usize = 4000;

pub fn annotations(report: &Masked<Report>) -> Masked<String> {
    report.formatted(all_commands)
}

fn all_commands(report: &Masked<Report>) -> String {
    let mut errors = Vec::new();
    let mut warnings = Vec::new();
    for group in groups(report) {
        match group.topic() {
            Topic::NoVerdict | Topic::Rejected => {
                errors.extend_from_slice(group.members_worth_naming());
            }
            Topic::Fallback | Topic::Unchecked | Topic::Warning | Topic::Existing => {
                warnings.push(*group.members.first());
            }
            Topic::Removed | Topic::NoEffect | Topic::Waived | Topic::Note => {}
        }
    }

    commands("error", &errors) + &commands("warning", &warnings)
}

fn commands(level: &str, mentions: &[Mention<'_>]) -> String {
    let kept = mentions.iter().take(MAX_PER_LEVEL);
    kept.map(|mention| command(level, mention)).collect()
}

fn command(level: &str, mention: &Mention<'_>) -> String {
    let mut properties = Vec::new();
    if let Some(place) = &mention.finding.place {
        properties.push(format!("file={}", escape_property(place.committed_path())));
        properties.push(format!("line={}", place.line));
        properties.push(format!("col={}", place.column));
    }
    let title = format!("kubevet: {}", mention.finding.rule.name());
    properties.push(format!("title={}", escape_property(&title)));

    let message = escape_message(&shortened(&mention.full_text(), MAX_MESSAGE_BYTES));
    format!("::{level} {}::{message}\n", properties.join(","))
}

fn escape_message(text: &str) -> String {
    for_logs(text).replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
