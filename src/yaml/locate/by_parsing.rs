//! Finds a field in a document that parses.

use granit_parser::{Event, Parser, Span, StrInput};

use super::position_at;
use crate::model::{
    Segment,
    layout::{Field, Fields, TextPosition},
};

/// There are none if the text does not parse, as a template may not.
pub fn fields_of(text: &str) -> Fields {
    let mut reader = FieldReader(Parser::new_from_str(text));
    reader.document().unwrap_or(Fields::None)
}

/// The position of the deepest part of `path` that is among the `fields`.
pub fn find(mut fields: &Fields, path: &[Segment]) -> Option<TextPosition> {
    let mut deepest = None;
    for segment in path {
        let field = match (fields, segment) {
            (Fields::Map(entries), Segment::Key(key)) => last_with_key(entries, key),
            (Fields::List(items), Segment::Index(index)) => items.get(*index),
            _ => None,
        };
        let Some(field) = field else {
            break;
        };
        deepest = Some(field.position);
        fields = &field.inner;
    }
    deepest
}

/// Of duplicate keys, the last one counts.
fn last_with_key<'a>(entries: &'a [(Box<str>, Field)], wanted: &str) -> Option<&'a Field> {
    let end = entries.partition_point(|(key, _)| **key <= *wanted);
    let (key, field) = entries[..end].last()?;
    (**key == *wanted).then_some(field)
}

struct NotYaml;

/// Each method consumes one node.
struct FieldReader<'a>(Parser<'a, StrInput<'a>>);

impl<'a> FieldReader<'a> {
    fn document(&mut self) -> Result<Fields, NotYaml> {
        loop {
            let (event, _) = self.next()?;
            if event.is_node() {
                return self.node(&event);
            }
        }
    }

    fn node(&mut self, start: &Event<'a>) -> Result<Fields, NotYaml> {
        match start {
            Event::MappingStart { .. } => self.map(),
            Event::SequenceStart { .. } => self.list(),
            _ => Ok(Fields::None),
        }
    }

    fn map(&mut self) -> Result<Fields, NotYaml> {
        let mut entries: Vec<(Box<str>, Field)> = Vec::new();
        loop {
            let (key, key_span) = self.next()?;
            if !key.is_node() {
                entries.sort_by(|(one, _), (other, _)| one.cmp(other));
                return Ok(Fields::Map(entries.into()));
            }
            self.node(&key)?;

            let (value, value_span) = self.next()?;
            let field = Field {
                position: entry_position(key_span, &value, value_span),
                inner: self.node(&value)?,
            };
            if let Some((name, _)) = key.scalar() {
                entries.push((name.into(), field));
            }
        }
    }

    fn list(&mut self) -> Result<Fields, NotYaml> {
        let mut items = Vec::new();
        loop {
            let (item, span) = self.next()?;
            if !item.is_node() {
                return Ok(Fields::List(items.into()));
            }
            items.push(Field {
                position: up_to_column(span, span.end.col()),
                inner: self.node(&item)?,
            });
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), NotYaml> {
        self.0.next_event().and_then(Result::ok).ok_or(NotYaml)
    }
}

/// The key, and its value too if that is a scalar on the same line.
fn entry_position(key: Span, value: &Event<'_>, value_span: Span) -> TextPosition {
    let mut end = key.end.col();
    if value.scalar().is_some() && value_span.end.line() == key.start.line() {
        end = end.max(value_span.end.col());
    }
    up_to_column(key, end)
}

fn up_to_column(from: Span, end: usize) -> TextPosition {
    let length = end.saturating_sub(from.start.col());
    position_at(from.start, length.max(1))
}
