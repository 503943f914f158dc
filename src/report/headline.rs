//! The line that sums up a report: "failed: 34 accepted, 1 rejected, 2 warnings".

use crate::model::{Action, Effect, Outcome, Report, count};

/// The line's first words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Headline {
    Incomplete,
    Passed,
    Failed,
    NoVerdict,
}

impl Headline {
    pub fn of(report: &Report) -> Self {
        if report.is_incomplete() {
            return Self::Incomplete;
        }
        match report.outcome() {
            Outcome::Pass => Self::Passed,
            Outcome::Fail => Self::Failed,
            Outcome::Undecided => Self::NoVerdict,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Incomplete => "incomplete",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::NoVerdict => "no verdict",
        }
    }
}

/// "34 accepted, 1 rejected, 2 warnings".
pub fn counts(report: &Report) -> String {
    let summary = report.summary();
    let broken_sources = findings_of_the_run(report, Effect::Rejects);
    let unchecked_sources = findings_of_the_run(report, Effect::Unchecked);

    let mut tally = Tally::default();
    tally.add(summary.accepted, &accepted_label(report));
    tally.add(summary.rejected, "rejected");
    tally.add(summary.unchecked, "unchecked");
    tally.add(summary.skipped, "skipped");
    tally.add(summary.removed, &removed_label(summary.left_behind));
    tally.add_noun(broken_sources, "error", " in sources");
    tally.add_noun(unchecked_sources, "source", " not checked");
    tally.add(summary.fell_back, "fell back");
    tally.add_noun(new_warnings(report), "warning", "");
    tally.add(summary.waived, "waived");
    tally.add(summary.already_failing, "already failing");
    tally.add(summary.already_reported, "as on the merge base");

    if !tally.parts.is_empty() {
        tally.parts.join(", ")
    } else if report.outcome() == Outcome::Pass {
        "the change affects no object".into()
    } else {
        "nothing was checked".into()
    }
}

fn findings_of_the_run(report: &Report, effect: Effect) -> usize {
    let findings = report.findings.iter();
    findings
        .filter(|finding| finding.effect == effect && !finding.existing)
        .count()
}

fn new_warnings(report: &Report) -> usize {
    let findings = report.all_findings().map(|(_, finding)| finding);
    let warnings = findings.filter(|finding| finding.effect == Effect::Warning);
    warnings
        .filter(|finding| finding.waived.is_none() && !finding.existing)
        .count()
}

/// "accepted", and under `--diff` "accepted (2 create, 1 update)".
fn accepted_label(report: &Report) -> String {
    let mut tally = Tally::default();
    for action in [
        Action::Create,
        Action::Update,
        Action::Recreate,
        Action::Apply,
        Action::Unchanged,
    ] {
        let compared = report.results.iter().filter(|result| result.diff.is_some());
        let objects = compared.filter(|result| result.verdict.action() == Some(action));
        tally.add(objects.count(), action.name());
    }

    if tally.parts.is_empty() {
        return "accepted".into();
    }
    format!("accepted ({})", tally.parts.join(", "))
}

fn removed_label(left_behind: usize) -> String {
    match left_behind {
        0 => "removed".into(),
        some => format!("removed ({some} left behind)"),
    }
}

/// Numbers with their labels. It leaves out each zero.
#[derive(Default)]
struct Tally {
    parts: Vec<String>,
}

impl Tally {
    fn add(&mut self, number: usize, label: &str) {
        if number > 0 {
            self.parts.push(format!("{number} {label}"));
        }
    }

    /// For a label that starts with a noun, which takes the plural.
    fn add_noun(&mut self, number: usize, noun: &str, rest: &str) {
        if number > 0 {
            self.parts.push(count(number, noun) + rest);
        }
    }
}
