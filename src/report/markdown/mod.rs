//! The comment on a pull or merge request: a header, then as many sections as fit.
//!
//! No line starts with text from the change, and all such text goes through [`inline`].

mod findings;
mod images;
mod inline;
mod sections;
mod units;

use self::{
    inline::code,
    sections::{Section, sections},
};
use super::{
    headline::{Headline, counts},
    mask::Masked,
};
use crate::model::{ClusterInfo, Outcome, Report};

pub const DEFAULT_COMMENT_KEY: &str = "default";

const CLUSTERS_SHOWN: usize = 10;
const SHORT_COMMIT_LENGTH: usize = 7;
/// For the note on what was cut.
const RESERVED_BYTES: usize = 200;

/// Where the comment will be shown.
#[derive(Clone, Debug)]
pub struct CommentPage {
    /// Tells this check's comment from those of other checks.
    pub key: String,
    /// A path after this is a link to the file, at the commit.
    pub files_url: Option<String>,
    pub commit: Option<String>,
    pub max_bytes: usize,
}

/// The first line of every comment. It must never change, or the next run would not find its
/// comment.
pub fn marker(key: &str) -> String {
    format!("<!-- kubevet:{key} -->")
}

pub fn markdown(report: &Masked<Report>, page: &CommentPage) -> String {
    let mut text = header(report, page);

    let sections = sections(report, page);
    let vital = sections.iter().filter(|section| section.is_vital);
    let mut set_aside = vital
        .map(Section::size)
        .sum::<usize>()
        .min(page.max_bytes / 2);

    let mut left_out = 0;
    for section in sections {
        if section.is_vital {
            set_aside = 0;
        }
        let room = page
            .max_bytes
            .saturating_sub(text.len() + RESERVED_BYTES + set_aside);
        // Sections come in order of importance, so once one is cut, all after it are.
        let shown = if left_out == 0 || section.is_vital {
            entries_that_fit(&section, room)
        } else {
            0
        };

        if shown > 0 {
            text += &section.opening();
            text += &section.entries[..shown].concat();
            text += section.closing();
        }
        left_out += section.entries.len() - shown;
    }

    if left_out > 0 {
        text += &format!(
            "\n_This comment is cut short to fit: {left_out} more entries, the least important, \
             are in the job's log and reports._\n"
        );
    }
    text
}

fn entries_that_fit(section: &Section, room: usize) -> usize {
    let mut size = section.opening().len() + section.closing().len();
    for (index, entry) in section.entries.iter().enumerate() {
        size += entry.len();
        if size > room {
            return index;
        }
    }
    section.entries.len()
}

fn header(report: &Report, page: &CommentPage) -> String {
    let marker = marker(&page.key);
    let icon = match report.outcome() {
        Outcome::Pass => "✅",
        Outcome::Fail => "❌",
        Outcome::Undecided => "⚠️",
    };
    let headline = match Headline::of(report) {
        Headline::NoVerdict => "has no verdict",
        other => other.words(),
    };
    let counts = counts(report);
    let mut about = what_was_checked(report, page);
    if is_decided_by_the_base(report) {
        about += "\n\nThat is only for what the merge base has too, which is folded below.";
    }

    format!("{marker}\n### {icon} kubevet {headline}: {counts}\n\n{about}\n")
}

fn is_decided_by_the_base(report: &Report) -> bool {
    let outcome = report.outcome();
    let findings = report.all_findings().map(|(_, finding)| finding);
    let mut deciding = findings.filter(|finding| report.exit_rules.outcome_of(finding) == outcome);
    outcome != Outcome::Pass && deciding.all(|finding| finding.existing)
}

fn what_was_checked(report: &Report, page: &CommentPage) -> String {
    let clusters = report.clusters.iter().take(CLUSTERS_SHOWN);
    let mut parts: Vec<String> = clusters.map(cluster_text).collect();

    if let Some(commit) = page.commit.as_ref().or(report.commit.as_ref()) {
        let short = commit.get(..SHORT_COMMIT_LENGTH).unwrap_or(commit);
        parts.push(format!("Commit {}", code(short)));
    }
    if page.key != DEFAULT_COMMENT_KEY {
        parts.push(format!("Check {}", code(&page.key)));
    }
    parts.join(" · ")
}

fn cluster_text(cluster: &ClusterInfo) -> String {
    let name = code(&cluster.name);
    let version = code(&cluster.version);
    match &cluster.identity {
        Some(user) => format!("Cluster {name} ({version}) as {}", code(user)),
        None => format!("Cluster {name} ({version})"),
    }
}
