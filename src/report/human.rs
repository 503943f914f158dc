//! For a terminal, in the manner of a compiler.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use super::{
    Detail, Terminal, diff,
    groups::{Group, Member, Topic, groups, subject},
    text::{counts, defused, one_line, printable, shortened, verdict_word},
};
use crate::model::{Action, Outcome, Report, count, list_some};

/// Of rejections with one and the same message, this many get their own source line.
const SHOWN_ALIKE: usize = 5;
const MAX_MESSAGE_BYTES: usize = 4000;

pub fn human(report: &Report, terminal: Terminal) -> String {
    let renderer = if terminal.color {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let mut out = String::new();
    for group in groups(report) {
        let decides = report.gates.outcome_of(group.finding()) != Outcome::Pass;
        match (group.topic(), terminal.detail) {
            (Topic::Note, Detail::Normal) => {}
            (topic, Detail::Quiet) if !decides && topic != Topic::Fallback => {}
            (Topic::Removed, _) => {
                out += &format!("removed: {}\n\n", one_line(&group.finding().message))
            }
            (topic, _) => {
                let shown = group.0.len().min(if topic == Topic::Rejected {
                    SHOWN_ALIKE
                } else {
                    1
                });
                for (index, member) in group.0[..shown].iter().enumerate() {
                    let others = if index + 1 == shown && topic != Topic::NoVerdict {
                        &group.0[shown..]
                    } else {
                        &[]
                    };
                    out += &entry(&renderer, &group, member, others);
                }
            }
        }
    }
    out += &objects(report, terminal);
    defused(&out) + &summary(report, terminal)
}

fn entry(
    renderer: &Renderer,
    group: &Group<'_>,
    (result, finding): &Member<'_>,
    others: &[Member<'_>],
) -> String {
    let level = match group.topic() {
        Topic::NoVerdict | Topic::Rejected => Level::ERROR,
        Topic::Unchecked => Level::WARNING.with_name("unchecked"),
        Topic::Fallback | Topic::Warning => Level::WARNING,
        Topic::AlreadyFailing => Level::WARNING.with_name("already failing"),
        Topic::Waived => Level::NOTE.with_name("waived"),
        Topic::Removed | Topic::Note => Level::NOTE,
    };
    let mut entry = annotate_snippets::Group::with_title(
        level
            .primary_title(printable(&shortened(&finding.message, MAX_MESSAGE_BYTES)))
            .id(finding.rule.name()),
    );
    let object = result.map(|result| one_line(&result.key.to_string()));
    let excerpt = finding
        .place
        .as_ref()
        .and_then(|place| Some((place, place.excerpt.as_ref()?)))
        .filter(|(_, it)| printable(&it.text) == it.text);
    let mut notes = Vec::new();
    if let Some((place, excerpt)) = excerpt {
        let underline = AnnotationKind::Primary
            .span(excerpt.span.clone())
            .label(object);
        entry = entry.element(
            Snippet::source(&excerpt.text)
                .line_start(place.line)
                .path(one_line(&place.file))
                .annotation(underline),
        );
    } else {
        entry = entry.elements(finding.place.iter().map(|place| {
            Origin::path(one_line(&place.file))
                .line(place.line)
                .char_column(place.column)
        }));
        notes.extend(object.map(|object| format!("in {object}")));
    }
    let others: Vec<_> = others.iter().filter_map(subject).collect();
    notes.extend((!others.is_empty()).then(|| format!("the same for {}", list_some(&others, 3))));
    notes.extend(finding.waived.iter().map(|it| {
        format!(
            "waived{}: {}",
            it.expires
                .iter()
                .map(|date| format!(" until {date}"))
                .collect::<String>(),
            it.reason
        )
    }));
    notes.extend(
        result
            .and_then(|it| it.deployer.as_ref())
            .filter(|it| finding.rejects() && it.contains(", since ") && !it.starts_with("kubevet"))
            .map(|it| format!("sent as {it}")),
    );
    entry = entry.elements(notes.iter().map(|note| Level::NOTE.message(one_line(note))));
    entry = entry.elements(
        finding
            .hint
            .iter()
            .map(|hint| Level::HELP.message(one_line(hint))),
    );
    renderer.render(&[entry]) + "\n\n"
}

/// The diffs, and under `-v` a line for every object.
fn objects(report: &Report, terminal: Terminal) -> String {
    let mut out = String::new();
    for result in &report.results {
        let changes = result
            .diff
            .as_deref()
            .filter(|_| result.verdict.action() != Some(Action::Unchanged));
        if changes.is_none() && terminal.detail != Detail::Verbose {
            continue;
        }
        let mut line = format!(
            "{} {}",
            result
                .verdict
                .action()
                .map_or(result.verdict.name(), Action::name),
            result.key
        );
        if terminal.detail == Detail::Verbose {
            let by = result
                .checked_by
                .map(|by| format!("checked by {}", by.name()));
            line += &format!(
                " ({})",
                by.into_iter()
                    .chain(result.deployer.clone())
                    .chain([format!("unit {}", result.unit)])
                    .collect::<Vec<_>>()
                    .join("; ")
            );
        }
        out += &(paint(&one_line(&line), "1", terminal) + "\n");
        for line in diff::lines(changes.unwrap_or_default()) {
            out += &format!(
                "  {}\n",
                paint(
                    &line,
                    if line.starts_with('-') {
                        "31"
                    } else if line.starts_with('+') {
                        "32"
                    } else {
                        "0"
                    },
                    terminal
                )
            );
        }
    }
    if out.is_empty() { out } else { out + "\n" }
}

fn summary(report: &Report, terminal: Terminal) -> String {
    let color = match report.outcome() {
        Outcome::Pass => "1;32",
        Outcome::Fail => "1;31",
        Outcome::Undecided => "1;33",
    };
    let clusters = report.clusters.iter().map(|it| {
        format!(
            "{} {}{}",
            it.name,
            it.version,
            it.identity
                .iter()
                .map(|user| format!(" as {user}"))
                .collect::<String>()
        )
    });
    let passed_over = (report.files_passed_over > 0).then(|| {
        format!(
            "passed over {} with nothing to deploy",
            count(report.files_passed_over, "file")
        )
    });
    let details: Vec<_> = clusters.chain(passed_over).collect();
    let details = if details.is_empty() {
        String::new()
    } else {
        format!(" ({})", details.join("; "))
    };
    format!(
        "{}: {}{}\n",
        paint(verdict_word(report), color, terminal),
        counts(report),
        defused(&one_line(&details))
    )
}

fn paint(text: &str, code: &str, terminal: Terminal) -> String {
    if terminal.color {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.into()
    }
}
