//! Finds a field in a document that parses.

use granit_parser::{Event, Parser, Span, StrInput};

use super::TextPosition;
use crate::model::Segment;

/// The position of the deepest part of `path` that the text has. `None` if it has no part, or does
/// not parse, as a template may not.
pub fn find(text: &str, path: &[Segment]) -> Option<TextPosition> {
    if path.is_empty() {
        return None;
    }
    let mut search = FieldSearch(Parser::new_from_str(text));
    search.in_document(path).ok().flatten()
}

struct NotYaml;

/// Each `in_…` method consumes one node, and returns the deepest part of `path` in it.
struct FieldSearch<'a>(Parser<'a, StrInput<'a>>);

impl<'a> FieldSearch<'a> {
    fn in_document(&mut self, path: &[Segment]) -> Result<Option<TextPosition>, NotYaml> {
        loop {
            let (event, _) = self.next()?;
            if event.is_node() {
                return self.in_node(&event, path);
            }
        }
    }

    fn in_node(
        &mut self,
        start: &Event<'a>,
        path: &[Segment],
    ) -> Result<Option<TextPosition>, NotYaml> {
        match start {
            Event::MappingStart { .. } => self.in_map(path),
            Event::SequenceStart { .. } => self.in_list(path),
            _ => Ok(None),
        }
    }

    fn in_map(&mut self, path: &[Segment]) -> Result<Option<TextPosition>, NotYaml> {
        let mut found = None;
        loop {
            let (key, key_span) = self.next()?;
            if !key.is_node() {
                return Ok(found);
            }
            self.skip(&key)?;
            let (value, value_span) = self.next()?;

            if let [Segment::Key(wanted), rest @ ..] = path
                && key.scalar().is_some_and(|(text, _)| text == wanted)
            {
                // Of duplicate keys, the last one counts.
                let deeper = self.in_node(&value, rest)?;
                found = deeper.or(Some(entry_position(key_span, &value, value_span)));
            } else {
                self.skip(&value)?;
            }
        }
    }

    fn in_list(&mut self, path: &[Segment]) -> Result<Option<TextPosition>, NotYaml> {
        let mut found = None;
        for index in 0.. {
            let (item, span) = self.next()?;
            if !item.is_node() {
                break;
            }

            if let [Segment::Index(wanted), rest @ ..] = path
                && *wanted == index
            {
                let deeper = self.in_node(&item, rest)?;
                found = deeper.or(Some(up_to_column(span, span.end.col())));
            } else {
                self.skip(&item)?;
            }
        }
        Ok(found)
    }

    fn skip(&mut self, start: &Event<'a>) -> Result<(), NotYaml> {
        self.in_node(start, &[])?;
        Ok(())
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
    TextPosition::at(from.start, length.max(1))
}
