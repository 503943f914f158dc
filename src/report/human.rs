//! For a terminal, in the manner of a compiler: the findings, then the objects, then one line that
//! sums up.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{
    Detail, Palette, Terminal, diff,
    groups::{CauseGroup, Topic, groups},
    headline::{Headline, counts},
    mention::{Mention, until},
    text::{defused, is_printable, one_line, printable, shortened},
};
use crate::model::{Action, ClusterInfo, ObjectResult, Outcome, Related, Report, count, list_some};

/// Of rejections with one and the same message, this many get their own source line.
const REJECTIONS_SHOWN_ALIKE: usize = 5;
const OTHERS_NAMED: usize = 3;
const MAX_MESSAGE_BYTES: usize = 4000;

const UNSTYLED: &str = "0";
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const BOLD_RED: &str = "1;31";
const BOLD_GREEN: &str = "1;32";
const BOLD_YELLOW: &str = "1;33";

pub fn human(report: &Report, terminal: Terminal) -> String {
    let mut text = String::new();
    for group in groups(report) {
        if is_shown(&group, report, terminal.detail) {
            text += &group_text(&group, terminal.palette);
        }
    }
    text += &objects_text(report, terminal);

    defused(&text) + &summary_line(report, terminal.palette)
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

/// A diagnostic for each of the first members. The last of them names the other members.
fn group_text(group: &CauseGroup<'_>, palette: Palette) -> String {
    let most_shown = match group.topic() {
        Topic::Removed => return format!("removed: {}\n\n", one_line(&group.finding().message)),
        Topic::Rejected => REJECTIONS_SHOWN_ALIKE,
        _ => 1,
    };
    let members = group.members_worth_naming();
    let (shown, others) = members.split_at(most_shown.min(members.len()));

    let mut text = String::new();
    for (index, mention) in shown.iter().enumerate() {
        let is_last = index + 1 == shown.len();
        let named = if is_last { others } else { &[] };
        text += &palette.render(diagnostic(group.topic(), mention, named));
        text += "\n\n";
    }
    text
}

fn diagnostic<'a>(topic: Topic, mention: &Mention<'a>, others: &[Mention<'_>]) -> Group<'a> {
    let finding = mention.finding;
    let message = printable(&shortened(&finding.message, MAX_MESSAGE_BYTES));
    let title = level(topic).primary_title(message).id(finding.rule.name());

    let mut diagnostic = with_location(Group::with_title(title), mention);
    for note in notes(mention, others) {
        diagnostic = diagnostic.element(Level::NOTE.message(one_line(&note)));
    }
    if let Some(hint) = &finding.hint {
        diagnostic = diagnostic.element(Level::HELP.message(one_line(hint)));
    }
    diagnostic
}

fn level(topic: Topic) -> Level<'static> {
    match topic {
        Topic::NoVerdict | Topic::Rejected => Level::ERROR,
        Topic::Unchecked => Level::WARNING.with_name("unchecked"),
        Topic::Fallback | Topic::Warning => Level::WARNING,
        Topic::AlreadyFailing => Level::WARNING.with_name("already failing"),
        Topic::Waived => Level::NOTE.with_name("waived"),
        Topic::Removed | Topic::Note => Level::NOTE,
    }
}

/// Adds the source line, labelled with the object. Where no line can be shown, it names both.
fn with_location<'a>(mut diagnostic: Group<'a>, mention: &Mention<'a>) -> Group<'a> {
    let object = mention
        .object
        .map(|object| one_line(&object.key.to_string()));

    if let Some(place) = &mention.finding.place {
        let file = one_line(&place.file);
        if let Some(excerpt) = &place.excerpt
            && is_printable(&excerpt.text)
        {
            let underline = AnnotationKind::Primary.span(excerpt.span.clone());
            let snippet = Snippet::source(&excerpt.text)
                .line_start(place.line)
                .path(file)
                .annotation(underline.label(object));
            return diagnostic.element(snippet);
        }

        let origin = Origin::path(file)
            .line(place.line)
            .char_column(place.column);
        diagnostic = diagnostic.element(origin);
    }

    match object {
        Some(object) => diagnostic.element(Level::NOTE.message(format!("in {object}"))),
        None => diagnostic,
    }
}

fn notes(mention: &Mention<'_>, others: &[Mention<'_>]) -> Vec<String> {
    let mut notes = Vec::new();
    for Related { relation, place } in &mention.finding.related {
        notes.push(format!("{relation} {place}"));
    }

    let others: Vec<String> = others.iter().filter_map(Mention::subject).collect();
    if !others.is_empty() {
        notes.push(format!("the same for {}", list_some(&others, OTHERS_NAMED)));
    }
    if let Some(waived) = &mention.finding.waived {
        notes.push(format!("waived{}: {}", until(waived), waived.reason));
    }
    if mention.finding.rejects()
        && let Some(object) = mention.object
        && object.is_deployer_inferred
        && let Some(deployer) = &object.deployer
    {
        notes.push(format!("sent as {deployer}"));
    }
    notes
}

/// The diffs, and under `--verbose` a line for every object.
fn objects_text(report: &Report, terminal: Terminal) -> String {
    let mut text = String::new();
    for object in &report.results {
        let changes = match object.verdict.action() {
            Some(Action::Unchanged) => None,
            _ => object.diff.as_deref(),
        };
        if changes.is_none() && terminal.detail != Detail::Verbose {
            continue;
        }

        let heading = one_line(&object_heading(object, terminal.detail));
        text += &format!("{}\n", terminal.palette.paint(&heading, BOLD));
        for line in diff::lines(changes.unwrap_or_default()) {
            text += &format!("  {}\n", terminal.palette.paint(&line, diff_style(&line)));
        }
    }

    if !text.is_empty() {
        text.push('\n');
    }
    text
}

fn object_heading(object: &ObjectResult, detail: Detail) -> String {
    let fate = match object.verdict.action() {
        Some(action) => action.name(),
        None => object.verdict.name(),
    };
    if detail != Detail::Verbose {
        return format!("{fate} {}", object.key);
    }

    let mut details = Vec::new();
    if let Some(checker) = object.checked_by {
        details.push(format!("checked by {}", checker.name()));
    }
    if let Some(deployer) = &object.deployer {
        details.push(deployer.clone());
    }
    details.push(format!("unit {}", object.unit));
    format!("{fate} {} ({})", object.key, details.join("; "))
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
