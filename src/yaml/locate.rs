//! Finds the line of a field, or of its nearest parent, and quotes that line without any Secret value.

use std::sync::LazyLock;

use granit_parser::{Event, Parser, Span};
use regex::Regex;

use crate::model::{Excerpt, FieldPath, Finding, Origin, Place, Segment};

const MAX_EXCERPT_BYTES: usize = 400;

/// Line (from 1), column (from 0) and length, in characters, within a document.
type Position = (usize, usize, usize);

pub fn place_findings(findings: &mut [Finding], origin: Option<&Origin>) {
    for finding in findings
        .iter_mut()
        .filter(|finding| finding.place.is_none())
    {
        finding.place = origin.map(|origin| locate(origin, finding.field.as_ref()));
    }
}

pub fn locate(origin: &Origin, field: Option<&FieldPath>) -> Place {
    let path = origin.prefix.join(field.map_or(&[], |field| &field.0));
    let text = origin.text();
    let parsed = if path.0.is_empty() {
        None
    } else {
        by_parsing(text, &path.0)
    };
    let (line, column, length) = parsed.unwrap_or_else(|| by_text(text, &path.0));
    place_at(origin, line, column, length)
}

pub(super) fn place_at(origin: &Origin, line: usize, column: usize, length: usize) -> Place {
    // An error at the end of the input is reported on the line after the last.
    let line = line.clamp(1, origin.text().lines().count().max(1));
    let text = origin.text().lines().nth(line - 1).unwrap_or_default();
    let byte_of = |column: usize| {
        text.char_indices()
            .nth(column)
            .map_or(text.len(), |(at, _)| at)
    };
    let span = byte_of(column)..byte_of(column + length);
    let excerpt = match may_hold_secrets(origin.text()) {
        true => key_only(text, span.start).filter(|_| length > 1),
        false => Some(Excerpt {
            text: text.into(),
            span,
        })
        .filter(|_| text.len() <= MAX_EXCERPT_BYTES),
    };
    Place {
        column: column + 1,
        excerpt,
        ..origin.file.place(origin.first_line + line - 1)
    }
}

/// Goes by the text, since the document may be broken, a template, or a List with a Secret on the same line.
fn may_hold_secrets(document: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)kind["']?\s*:\s*["']?Secret|stringData|secretGenerator"#)
            .expect("a valid pattern")
    });
    SECRET.is_match(document)
}

fn key_only(line: &str, start: usize) -> Option<Excerpt> {
    let (key, value) = line[start..].split_once(':')?;
    let is_key = key
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./\"'".contains(c))
        && start < MAX_EXCERPT_BYTES;
    let mask = if value.trim().is_empty() { "" } else { " ***" };
    is_key.then(|| Excerpt {
        text: format!("{:start$}{key}:{mask}", ""),
        span: start..start + key.len(),
    })
}

/// `None` if the text does not parse, as a template may not.
fn by_parsing(text: &str, target: &[Segment]) -> Option<Position> {
    let mut parser = Parser::new_from_str(text);
    let mut events = std::iter::from_fn(|| parser.next_event()?.ok());
    let (root, _) = events.find(|(event, _)| event.is_node())?;
    descend(&mut events, &root, target)?
}

/// Consumes the node that `start` opens, and returns the position of the deepest part of `target` in it.
fn descend<'a>(
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    start: &Event<'a>,
    target: &[Segment],
) -> Option<Option<Position>> {
    let is_map = match start {
        Event::MappingStart { .. } => true,
        Event::SequenceStart { .. } => false,
        _ => return Some(None),
    };
    let mut best = None;
    for index in 0.. {
        let (first, span) = events.next()?;
        if !first.is_node() {
            break;
        }
        let wanted = match (target.first(), first.scalar()) {
            (Some(Segment::Key(key)), Some((text, _))) => is_map && key == text,
            (Some(Segment::Index(wanted)), _) => !is_map && *wanted == index,
            _ => false,
        };
        let (value, value_span) = if is_map {
            descend(events, &first, &[]).and_then(|_| events.next())?
        } else {
            (first, span)
        };
        let deeper = descend(events, &value, if wanted { &target[1..] } else { &[] })?;
        if wanted {
            let on_one_line =
                value.scalar().is_some() && value_span.end.line() == span.start.line();
            let end = if on_one_line {
                value_span.end.col().max(span.end.col())
            } else {
                span.end.col()
            };
            // Of duplicate keys, the last one counts.
            best = deeper.or(Some((
                span.start.line(),
                span.start.col(),
                end.saturating_sub(span.start.col()).max(1),
            )));
        }
    }
    Some(best)
}

/// Follows the keys down by indentation alone, from the first line that has content.
fn by_text(text: &str, target: &[Segment]) -> Position {
    let content = text.lines().zip(1..).filter_map(|(line, number)| {
        let rest = line.trim_start_matches([' ', '-']);
        let is_content =
            !rest.trim().is_empty() && !rest.starts_with('#') && !rest.starts_with("{{");
        is_content.then(|| (number, line.len() - rest.len(), rest.trim_end()))
    });
    let lines: Vec<_> = content.collect();
    let (mut found, mut from, mut indent) = (0, 0, None);
    for segment in target {
        let Segment::Key(key) = segment else { continue };
        let mut inside = lines[from..]
            .iter()
            .take_while(|(_, column, _)| Some(*column) > indent)
            .peekable();
        let level = inside.peek().map(|(_, column, _)| *column);
        let is_key = |rest: &str| {
            rest.strip_prefix(key.as_str())
                .is_some_and(|after| after.starts_with(':'))
        };
        let Some(offset) =
            inside.position(|(_, column, rest)| Some(*column) == level && is_key(rest))
        else {
            break;
        };
        found = from + offset;
        (from, indent) = (found + 1, level);
    }
    lines
        .get(found)
        .map_or((1, 0, 0), |(number, column, rest)| {
            (*number, *column, rest.chars().count())
        })
}
