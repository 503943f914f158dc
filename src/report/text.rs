//! Names and messages come from whoever wrote the change. This keeps them text wherever they are printed.

use serde::Serialize;

use crate::model::{Action, Effect, Outcome, Report, count};

/// Control characters, and those that reorder or break a line where no break shows.
fn is_unsafe(character: char) -> bool {
    (character.is_control() && character != '\n' && character != '\t')
        || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "\u{FFFD}")
}

pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

pub fn shortened(text: &str, most: usize) -> String {
    if text.len() <= most {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most)])
    }
}

/// CI runners obey `::name::` at the start of a line, even an indented one, and `##[name]` anywhere.
pub fn defused(text: &str) -> String {
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.into()
        }
    };
    text.replace("##[", "## [")
        .replace("##vso[", "## vso[")
        .split_inclusive('\n')
        .map(line)
        .collect()
}

pub fn for_logs(text: &str) -> String {
    defused(&printable(text))
}

/// Escaped so that it is as harmless in a log, and still parses to the same value.
pub fn json_text(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value)
        .unwrap_or_default()
        .replace("##", "#\\u0023");
    let mut escaped = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        if is_unsafe(character) {
            escaped += &format!("\\u{:04x}", u32::from(character))
        } else {
            escaped.push(character)
        }
    }
    escaped + "\n"
}

pub fn verdict_word(report: &Report) -> &'static str {
    match report.outcome() {
        _ if report.is_incomplete() => "incomplete",
        Outcome::Pass => "passed",
        Outcome::Fail => "failed",
        Outcome::Undecided => "no verdict",
    }
}

/// "34 accepted, 1 rejected, 2 warnings".
pub fn counts(report: &Report) -> String {
    let summary = report.summary();
    let of_run = |effect| {
        report
            .findings
            .iter()
            .filter(|finding| finding.effect == effect)
            .count()
    };
    let actions = [
        Action::Create,
        Action::Update,
        Action::Recreate,
        Action::Unchanged,
    ]
    .into_iter()
    .filter_map(|action| {
        let objects = report
            .results
            .iter()
            .filter(|it| it.diff.is_some() && it.verdict.action() == Some(action))
            .count();
        (objects > 0).then(|| format!("{objects} {}", action.name()))
    });
    let actions = Some(actions.collect::<Vec<_>>())
        .filter(|it| !it.is_empty())
        .map(|it| format!(" ({})", it.join(", ")))
        .unwrap_or_default();
    let labelled = |number, label: &str| (number, format!("{number} {label}"));
    let parts = [
        labelled(summary.accepted, &format!("accepted{actions}")),
        labelled(summary.rejected, "rejected"),
        labelled(summary.unchecked, "unchecked"),
        labelled(summary.skipped, "skipped"),
        (
            of_run(Effect::Rejects),
            format!("{} in sources", count(of_run(Effect::Rejects), "error")),
        ),
        (
            of_run(Effect::Unchecked),
            format!("{} not checked", count(of_run(Effect::Unchecked), "source")),
        ),
        labelled(summary.fell_back, "fell back"),
        (summary.warnings, count(summary.warnings, "warning")),
        labelled(summary.waived, "waived"),
        labelled(summary.already_failing, "already failing"),
    ];
    let shown: Vec<_> = parts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(_, text)| text)
        .collect();
    match (shown.is_empty(), report.outcome()) {
        (true, Outcome::Pass) => "the change affects no object".into(),
        (true, _) => "nothing was checked".into(),
        (false, _) => shown.join(", "),
    }
}
