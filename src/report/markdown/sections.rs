//! The sections of the comment, in their order.

use std::collections::BTreeSet;

use super::{
    CommentPage,
    findings::group_entry,
    images::image_entries,
    inline::{code, diff_block, names},
    units::table_of_units,
};
use crate::{
    model::{DiffAuthor, ObjectResult, Report, Rule, count},
    report::{
        diff::{SharedDiff, shared_diffs},
        groups::{CauseGroup, Topic, groups, merge_alike},
    },
};

const MAX_DIFF_LINES: usize = 60;
/// A list with more entries is folded.
const MOST_OPEN_ENTRIES: usize = 10;
/// Diffs with no more lines in all are not folded.
const MOST_OPEN_DIFF_LINES: usize = 15;

/// A title with its entries. A comment that is too long is cut between two entries.
pub struct Section {
    title: &'static str,
    fold: Fold,
    /// What stands between the title and the entries, such as the head of a table.
    lead: String,
    pub entries: Vec<String>,
    /// It keeps some room, however long those before it are.
    pub is_vital: bool,
}

#[derive(Clone, Copy)]
enum Fold {
    Open,
    Closed,
}

/// First why the verdict is what it is, then what the deploy does, and then the rest.
pub fn sections(report: &Report, page: &CommentPage) -> Vec<Section> {
    let (deletions, groups): (Vec<_>, Vec<_>) = merge_alike(groups(report))
        .into_iter()
        .partition(is_a_deletion);
    let about = |title, fold, topic: Topic| {
        let of_topic = groups.iter().filter(|group| group.topic() == topic);
        Section::new(
            title,
            fold,
            of_topic.map(|group| group_entry(group, page)).collect(),
        )
    };
    let deletions = deletions
        .iter()
        .map(|group| group_entry(group, page))
        .collect();
    let (head, rows) = table_of_units(report);
    let images = image_entries(report);
    let diffs = shared_diffs(report);
    let accepted = report.results.iter().filter_map(accepted_entry).collect();

    vec![
        about("No verdict", Fold::Open, Topic::NoVerdict),
        about("Rejected", Fold::Open, Topic::Rejected),
        Section {
            lead: head,
            ..Section::new("Units", Fold::Open, rows)
        },
        Section::new(
            "Images",
            Fold::beyond(MOST_OPEN_ENTRIES, images.len()),
            images,
        ),
        Section {
            is_vital: true,
            ..Section::new("Removed", Fold::Open, deletions)
        },
        about("Checked by a fallback", Fold::Open, Topic::Fallback),
        about("Not checked", Fold::Open, Topic::Unchecked),
        about("Warnings", Fold::Open, Topic::Warning),
        about("Without effect", Fold::Open, Topic::NoEffect),
        own_diffs(&diffs),
        about(
            "The merge base has these too",
            Fold::Closed,
            Topic::Existing,
        ),
        Section::new(
            "Merged and not synced yet, or drifted",
            Fold::Closed,
            diff_entries(&diffs, DiffAuthor::MergeBase),
        ),
        about("Waived", Fold::Closed, Topic::Waived),
        about("Notes", Fold::Closed, Topic::Note),
        Section::new("Accepted", Fold::Closed, accepted),
    ]
}

/// Also one that is waived. One that is refused is a rejection like any other.
fn is_a_deletion(group: &CauseGroup<'_>) -> bool {
    let finding = group.finding();
    finding.rule == Rule::Deletion && !finding.rejects()
}

impl Section {
    fn new(title: &'static str, fold: Fold, entries: Vec<String>) -> Self {
        Self {
            title,
            fold,
            lead: String::new(),
            entries,
            is_vital: false,
        }
    }

    pub fn opening(&self) -> String {
        let Self { title, lead, .. } = self;
        let entries = self.entries.len();
        match self.fold {
            Fold::Open => format!("\n#### {title}\n\n{lead}"),
            Fold::Closed => format!("\n<details><summary>{title} ({entries})</summary>\n\n{lead}"),
        }
    }

    pub fn closing(&self) -> &'static str {
        match self.fold {
            Fold::Open => "",
            Fold::Closed => "\n</details>\n",
        }
    }

    pub fn size(&self) -> usize {
        let entries: usize = self.entries.iter().map(String::len).sum();
        self.opening().len() + entries + self.closing().len()
    }
}

impl Fold {
    fn beyond(most: usize, size: usize) -> Self {
        if size > most {
            Self::Closed
        } else {
            Self::Open
        }
    }
}

fn own_diffs(diffs: &[SharedDiff<'_>]) -> Section {
    let entries = diff_entries(diffs, DiffAuthor::ThisChange);
    let lines = entries.iter().map(|entry| entry.lines().count()).sum();
    Section::new(
        "What would change",
        Fold::beyond(MOST_OPEN_DIFF_LINES, lines),
        entries,
    )
}

fn diff_entries(diffs: &[SharedDiff<'_>], author: DiffAuthor) -> Vec<String> {
    let of_author = diffs.iter().filter(|diff| diff.author == author);
    of_author.map(diff_entry).collect()
}

fn diff_entry(diff: &SharedDiff<'_>) -> String {
    let mut lines = diff.lines.clone();
    if lines.len() > MAX_DIFF_LINES {
        let cut = count(lines.len() - MAX_DIFF_LINES, "line");
        lines.truncate(MAX_DIFF_LINES);
        lines.push(format!("  … and {cut} more"));
    }

    let mut subject = code(&diff.objects.first().key.to_string());
    if diff.objects.len() > 1 {
        subject += &format!(" and {} more", diff.objects.len() - 1);
    }
    let units: BTreeSet<_> = diff.objects.iter().map(|object| &object.unit).collect();
    let units = names(&Vec::from_iter(units));
    format!(
        "**{}** {subject}, in {units}\n{}\n\n",
        diff.action.name(),
        diff_block(&lines)
    )
}

fn accepted_entry(object: &ObjectResult) -> Option<String> {
    let action = object.verdict.action()?;

    let mut entry = format!("- {}: {}", code(&object.key.to_string()), action.name());
    if let Some(checker) = object.checked_by {
        entry += &format!(", checked by {}", checker.name());
    }
    Some(entry + "\n")
}
