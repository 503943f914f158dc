//! A text's nodes as they are spelt, for what their values no longer tell.

use std::iter;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StructureStyle};

/// One event of the parser.
pub struct Written<'a> {
    pub event: Event<'a>,
    /// With its quotes and escapes. A value that was left out has none.
    pub text: &'a str,
    pub at: Marker,
    /// Where the innermost `[` or `{` around it is.
    pub bracket: Option<Marker>,
}

impl Written<'_> {
    pub fn is_plain(&self) -> bool {
        matches!(self.event.scalar(), Some((_, ScalarStyle::Plain { .. })))
    }

    /// What follows each backslash, where that starts an escape.
    pub fn escapes(&self) -> impl Iterator<Item = &str> {
        let mut rest = match self.event.scalar() {
            Some((_, ScalarStyle::DoubleQuoted { .. })) => self.text,
            _ => "",
        };
        iter::from_fn(move || {
            let (_, escape) = rest.split_once('\\')?;
            rest = escape.strip_prefix('\\').unwrap_or(escape);
            Some(escape)
        })
    }
}

pub fn events(text: &str) -> impl Iterator<Item = Result<Written<'_>, ScanError>> {
    let mut open_brackets = Vec::new();
    Parser::new_from_str(text).map(move |parsed| {
        let (event, span) = parsed?;
        let bracket = open_brackets.last().copied();
        match &event {
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. }
                if bracket.is_some() || *style == StructureStyle::Flow =>
            {
                open_brackets.push(span.start);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => _ = open_brackets.pop(),
            _ => {}
        }
        Ok(Written {
            event,
            text: span.slice(text).unwrap_or_default(),
            at: span.start,
            bracket,
        })
    })
}
