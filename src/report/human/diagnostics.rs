//! Findings in the manner of a compiler, each with its line of source.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Snippet};

use crate::{
    model::{Finding, Related, list_some},
    report::{
        Detail, Terminal,
        groups::{CauseGroup, Topic},
        mention::{Mention, until},
        text::{is_printable, one_line, printable, shortened},
    },
};

/// Of rejections with one cause, this many get their own source line.
const REJECTIONS_SHOWN_ALIKE: usize = 5;
const OTHERS_NAMED: usize = 3;
const MAX_MESSAGE_BYTES: usize = 4000;

/// A diagnostic for each of the first members. The last of them names the other members.
pub fn group_text(group: &CauseGroup<'_>, terminal: Terminal) -> String {
    let most_shown = match group.topic() {
        Topic::Removed => return format!("removed: {}\n\n", one_line(&group.finding().message)),
        Topic::Rejected => REJECTIONS_SHOWN_ALIKE,
        _ => 1,
    };
    let members = group.members_worth_naming();
    let (shown, others) = members.split_at(most_shown.min(members.len()));

    let mut text = String::new();
    for (index, mention) in shown.iter().enumerate() {
        let mut notes = notes(mention);
        if index + 1 == shown.len() {
            notes.extend(the_rest(group, mention, others, terminal.detail));
        }
        text += &terminal
            .palette
            .render(diagnostic(group.topic(), mention, &notes));
        text += "\n\n";
    }
    text
}

/// Names the `others`, which get no diagnostic of their own.
fn the_rest(
    group: &CauseGroup<'_>,
    last: &Mention<'_>,
    others: &[Mention<'_>],
    detail: Detail,
) -> Option<String> {
    let subjects: Vec<String> = others.iter().filter_map(Mention::subject).collect();
    let most = if detail == Detail::Verbose {
        usize::MAX
    } else {
        OTHERS_NAMED
    };

    if others
        .iter()
        .any(|other| other.finding.message != last.finding.message)
    {
        // Of many faults of one object, its name says nothing.
        let names = if last.object.is_some() && subjects.first() != last.subject().as_ref() {
            subjects.as_slice()
        } else {
            &group.variants[group.variants.len().saturating_sub(others.len())..]
        };
        return Some(format!(
            "the like for {}; -v shows each",
            list_some(names, most)
        ));
    }
    (!subjects.is_empty()).then(|| format!("the same for {}", list_some(&subjects, most)))
}

fn diagnostic<'a>(topic: Topic, mention: &Mention<'a>, notes: &[String]) -> Group<'a> {
    let finding = mention.finding;
    let message = printable(&shortened(&finding.message, MAX_MESSAGE_BYTES));
    let title = level(topic, finding)
        .primary_title(message)
        .id(finding.rule.name());

    let mut diagnostic = with_location(Group::with_title(title), mention);
    for note in notes {
        diagnostic = diagnostic.element(Level::NOTE.message(one_line(note)));
    }
    if let Some(hint) = &finding.hint {
        diagnostic = diagnostic.element(Level::HELP.message(one_line(hint)));
    }
    diagnostic
}

fn level(topic: Topic, finding: &Finding) -> Level<'static> {
    match topic {
        Topic::NoVerdict | Topic::Rejected => Level::ERROR,
        Topic::Unchecked => Level::WARNING.with_name("unchecked"),
        Topic::Fallback | Topic::Warning => Level::WARNING,
        Topic::Existing if finding.rejects() => Level::WARNING.with_name("already failing"),
        Topic::Existing => Level::WARNING.with_name("as on the merge base"),
        Topic::Waived => Level::NOTE.with_name("waived"),
        Topic::Removed | Topic::NoEffect | Topic::Note => Level::NOTE,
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

fn notes(mention: &Mention<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    for Related { relation, place } in &mention.finding.related {
        notes.push(format!("{relation} {place}"));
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
