//! The sections of the comment, and their entries.

use super::{
    CommentPage,
    inline::{code, diff_block, prose},
};
use crate::{
    model::{Action, ObjectResult, Place, Related, Report, count},
    report::{
        diff,
        groups::{CauseGroup, Topic, groups},
        mention::{Mention, until},
        text::url_path,
    },
};

const MAX_DIFF_LINES: usize = 60;
const REJECTED_OBJECTS_NAMED: usize = 10;
const OTHER_OBJECTS_NAMED: usize = 3;

/// A title with its entries. A comment that is too long is cut between two entries.
pub struct Section {
    title: &'static str,
    fold: Fold,
    pub entries: Vec<String>,
}

#[derive(Clone, Copy)]
enum Fold {
    Open,
    Closed,
}

/// In order of importance.
pub fn sections(report: &Report, page: &CommentPage) -> Vec<Section> {
    let groups = groups(report);
    let about = |topic: Topic| {
        let of_topic = groups.iter().filter(|group| group.topic() == topic);
        of_topic.map(|group| group_entry(group, page)).collect()
    };
    let changes = report.results.iter().filter_map(change_entry).collect();
    let accepted = report.results.iter().filter_map(accepted_entry).collect();

    vec![
        Section::new("No verdict", Fold::Open, about(Topic::NoVerdict)),
        Section::new("Rejected", Fold::Open, about(Topic::Rejected)),
        Section::new("Checked by a fallback", Fold::Open, about(Topic::Fallback)),
        Section::new("Not checked", Fold::Open, about(Topic::Unchecked)),
        Section::new("Warnings", Fold::Open, about(Topic::Warning)),
        Section::new(
            "Already failing",
            Fold::Closed,
            about(Topic::AlreadyFailing),
        ),
        Section::new("Removed", Fold::Closed, about(Topic::Removed)),
        Section::new("Waived", Fold::Closed, about(Topic::Waived)),
        Section::new("What would change", Fold::Closed, changes),
        Section::new("Notes", Fold::Closed, about(Topic::Note)),
        Section::new("Accepted", Fold::Closed, accepted),
    ]
}

impl Section {
    fn new(title: &'static str, fold: Fold, entries: Vec<String>) -> Self {
        Self {
            title,
            fold,
            entries,
        }
    }

    pub fn opening(&self) -> String {
        let title = self.title;
        let entries = self.entries.len();
        match self.fold {
            Fold::Open => format!("\n#### {title}\n\n"),
            Fold::Closed => format!("\n<details><summary>{title} ({entries})</summary>\n\n"),
        }
    }

    pub fn closing(&self) -> &'static str {
        match self.fold {
            Fold::Open => "",
            Fold::Closed => "\n</details>\n",
        }
    }
}

fn group_entry(group: &CauseGroup<'_>, page: &CommentPage) -> String {
    let finding = group.finding();
    let rule = finding.rule.name();

    let mut lines = vec![format!("**{rule}**: {}", prose(&finding.message))];
    lines.extend(member_lines(group, page));
    if let Some(waived) = &finding.waived {
        let reason = prose(&waived.reason);
        lines.push(format!("_Waived{}:_ {reason}", until(waived)));
    }
    if let Some(hint) = &finding.hint {
        lines.push(format!("_Next:_ {}", prose(hint)));
    }

    // A backslash breaks the line without ending the list's item.
    format!("- {}\n", lines.join("\\\n  "))
}

fn member_lines(group: &CauseGroup<'_>, page: &CommentPage) -> Vec<String> {
    let members = group.members_worth_naming();
    let most_named = match group.topic() {
        Topic::Rejected => REJECTED_OBJECTS_NAMED,
        _ => OTHER_OBJECTS_NAMED,
    };

    let named = members.iter().take(most_named);
    let mut lines: Vec<String> = named
        .filter_map(|member| member_line(member, page))
        .collect();

    if members.len() > most_named {
        let more = members.len() - most_named;
        let all = count(members.len(), "object");
        lines.push(format!("And in {more} more, {all} in all"));
    }
    lines
}

fn member_line(member: &Mention<'_>, page: &CommentPage) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(object) = member.object {
        parts.push(code(&object.key.to_string()));
    }
    if let Some(place) = &member.finding.place {
        parts.push(link(place, page));
    }

    if parts.is_empty() {
        return None;
    }

    let mut line = format!("In {}", parts.join(" at "));
    for Related { relation, place } in &member.finding.related {
        line += &format!("; {} {}", prose(&relation.to_string()), link(place, page));
    }
    Some(line)
}

fn link(place: &Place, page: &CommentPage) -> String {
    let line = place.line;
    let text = code(&format!("{}:{line}", place.committed_path()));

    match (&page.files_url, &place.repo_path) {
        (Some(files), Some(path)) => format!("[{text}]({files}/{}#L{line})", url_path(path)),
        _ => text,
    }
}

fn change_entry(object: &ObjectResult) -> Option<String> {
    let action = object.verdict.action()?;
    if action == Action::Unchanged {
        return None;
    }

    let mut lines = diff::lines(object.diff.as_ref()?);
    if lines.len() > MAX_DIFF_LINES {
        let cut = count(lines.len() - MAX_DIFF_LINES, "line");
        lines.truncate(MAX_DIFF_LINES);
        lines.push(format!("  … and {cut} more"));
    }

    let name = code(&object.key.to_string());
    let block = diff_block(&lines);
    Some(format!("**{}** {name}\n{block}\n\n", action.name()))
}

fn accepted_entry(object: &ObjectResult) -> Option<String> {
    let action = object.verdict.action()?;

    let mut entry = format!("- {}: {}", code(&object.key.to_string()), action.name());
    if let Some(checker) = object.checked_by {
        entry += &format!(", checked by {}", checker.name());
    }
    Some(entry + "\n")
}
