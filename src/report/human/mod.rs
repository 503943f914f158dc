//! For a terminal: the findings, then the objects, then a table by rule and one line that sums up.

mod by_rule;
mod diagnostics;

use std::collections::HashMap;

use annotate_snippets::{Group, Renderer};

use self::{by_rule::table_by_rule, diagnostics::group_text};
use super::{
    Detail, Palette, Terminal,
    diff::{SharedDiff, shared_diffs},
    groups::{CauseGroup, Topic, groups, merge_alike},
    headline::{Headline, counts},
    text::{defused, one_line},
};
use crate::model::{
    ClusterInfo, DiffAuthor, ObjectResult, Outcome, Report, Rule, count, list_some,
};

/// The further causes of one rule are left for `--verbose`.
const MOST_CAUSES_OF_A_RULE: usize = 10;
/// So many fit on a screen, and need no table.
const MOST_FINDINGS_WITHOUT_A_TABLE: usize = 5;
const OBJECTS_NAMED: usize = 3;

const UNSTYLED: &str = "0";
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const BOLD_RED: &str = "1;31";
const BOLD_GREEN: &str = "1;32";
const BOLD_YELLOW: &str = "1;33";

pub fn human(report: &Report, terminal: Terminal) -> String {
    without_summary(report, terminal) + &summary_line(report, terminal.palette)
}

pub fn without_summary(report: &Report, terminal: Terminal) -> String {
    let mut groups = groups(report);
    groups.retain(|group| is_shown(group, report, terminal.detail));
    if terminal.detail != Detail::Verbose {
        groups = merge_alike(groups);
    }

    let (mut text, left_out) = findings_text(&groups, terminal);
    text += &diffs_text(report, terminal);
    if terminal.detail == Detail::Verbose && !report.results.is_empty() {
        text.extend(
            report
                .results
                .iter()
                .map(|object| object_line(object, terminal.palette)),
        );
        text.push('\n');
    }

    let findings: usize = groups
        .iter()
        .map(|group| group.members_worth_naming().len())
        .sum();
    if findings > MOST_FINDINGS_WITHOUT_A_TABLE {
        text += &table_by_rule(&groups);
    }
    if left_out > 0 {
        text += &format!("{} left out; -v shows all\n\n", count(left_out, "cause"));
    }
    defused(&text)
}

/// With the number of groups that are left out. A deletion never is.
fn findings_text(groups: &[CauseGroup<'_>], terminal: Terminal) -> (String, usize) {
    let mut text = String::new();
    let mut left_out = 0;
    let mut causes = HashMap::<_, usize>::new();
    for group in groups {
        let rule = group.finding().rule;
        let so_far = causes.entry((group.topic(), rule)).or_default();
        *so_far += 1;

        if *so_far > MOST_CAUSES_OF_A_RULE
            && terminal.detail != Detail::Verbose
            && rule != Rule::Deletion
        {
            left_out += 1;
        } else {
            text += &group_text(group, terminal);
        }
    }
    (text, left_out)
}

fn is_shown(group: &CauseGroup<'_>, report: &Report, detail: Detail) -> bool {
    match detail {
        Detail::Quiet => {
            let decides = report.exit_rules.outcome_of(group.finding()) != Outcome::Pass;
            decides || group.topic() == Topic::Fallback
        }
        Detail::Normal => group.topic() != Topic::Note,
        Detail::Verbose => true,
    }
}

fn diffs_text(report: &Report, terminal: Terminal) -> String {
    let mut text = String::new();
    for diff in shared_diffs(report) {
        let heading = one_line(&diff_heading(&diff, terminal.detail));
        text += &format!("{}\n", terminal.palette.paint(&heading, BOLD));
        for line in &diff.lines {
            text += &format!("  {}\n", terminal.palette.paint(line, diff_style(line)));
        }
        text.push('\n');
    }
    text
}

fn diff_heading(diff: &SharedDiff<'_>, detail: Detail) -> String {
    let keys: Vec<_> = diff
        .objects
        .iter()
        .map(|object| object.key.to_string())
        .collect();
    let most = if detail == Detail::Verbose {
        usize::MAX
    } else {
        OBJECTS_NAMED
    };

    let heading = format!("{} {}", diff.action.name(), list_some(&keys, most));
    match diff.author {
        DiffAuthor::ThisChange => heading,
        DiffAuthor::MergeBase => {
            format!("{heading} (not by this change: merged and not synced, or drifted)")
        }
    }
}

fn object_line(object: &ObjectResult, palette: Palette) -> String {
    let fate = match object.verdict.action() {
        Some(action) => action.name(),
        None => object.verdict.name(),
    };

    let mut details = Vec::new();
    if let Some(checker) = object.checked_by {
        details.push(format!("checked by {}", checker.name()));
    }
    if let Some(deployer) = &object.deployer {
        details.push(deployer.clone());
    }
    details.push(format!("unit {}", object.unit));
    let line = one_line(&format!("{fate} {} ({})", object.key, details.join("; ")));
    format!("{}\n", palette.paint(&line, BOLD))
}

fn diff_style(line: &str) -> &'static str {
    match line.chars().next() {
        Some('-') => RED,
        Some('+') => GREEN,
        _ => UNSTYLED,
    }
}

fn summary_line(report: &Report, palette: Palette) -> String {
    let style = match report.outcome() {
        Outcome::Pass => BOLD_GREEN,
        Outcome::Fail => BOLD_RED,
        Outcome::Undecided => BOLD_YELLOW,
    };
    let headline = palette.paint(Headline::of(report).words(), style);

    let mut details: Vec<String> = report.clusters.iter().map(cluster_text).collect();
    if report.files_passed_over > 0 {
        let files = count(report.files_passed_over, "file");
        details.push(format!("passed over {files} with nothing to deploy"));
    }

    let mut line = format!("{headline}: {}", counts(report));
    if !details.is_empty() {
        line += &defused(&one_line(&format!(" ({})", details.join("; "))));
    }
    line + "\n"
}

fn cluster_text(cluster: &ClusterInfo) -> String {
    match &cluster.identity {
        Some(user) => format!("{} {} as {user}", cluster.name, cluster.version),
        None => format!("{} {}", cluster.name, cluster.version),
    }
}

impl Palette {
    fn paint(self, text: &str, style: &str) -> String {
        match self {
            Self::Plain => text.into(),
            Self::Colored => format!("\x1b[{style}m{text}\x1b[0m"),
        }
    }

    fn render(self, diagnostic: Group<'_>) -> String {
        let renderer = match self {
            Self::Plain => Renderer::plain(),
            Self::Colored => Renderer::styled(),
        };
        renderer.render(&[diagnostic])
    }
}
