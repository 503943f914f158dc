//! Finds the line of a field, or of its nearest parent.

mod by_indentation;
mod by_parsing;
mod excerpt;

use granit_parser::Marker;

pub use self::excerpt::may_be_secret;
use crate::model::{FieldPath, Finding, Origin, Place};

/// Gives a place to each finding that has none yet.
pub fn place_findings(findings: &mut [Finding], origin: Option<&Origin>) {
    let Some(origin) = origin else {
        return;
    };
    for finding in findings {
        if finding.place.is_none() {
            finding.place = Some(locate(origin, finding.field.as_ref()));
        }
    }
}

/// The place of `field` in the object at `origin`, or of the object itself.
pub fn locate(origin: &Origin, field: Option<&FieldPath>) -> Place {
    let path = origin.prefix.join(field.map_or(&[], |field| &field.0));
    let position = by_parsing::find(origin.text(), &path.0)
        .unwrap_or_else(|| by_indentation::find(origin.text(), &path.0));
    position.place_in(origin)
}

/// A stretch of one line of a document, counted in characters.
#[derive(Clone, Copy)]
pub struct TextPosition {
    /// From 1.
    pub line: usize,
    /// From 0.
    pub column: usize,
    pub length: usize,
}

impl TextPosition {
    pub fn at(start: Marker, length: usize) -> Self {
        Self {
            line: start.line(),
            column: start.col(),
            length,
        }
    }

    /// The same stretch in the document's file.
    pub fn place_in(mut self, origin: &Origin) -> Place {
        // An error at the end of the input is reported on the line after the last.
        let last_line = origin.text().lines().count().max(1);
        self.line = self.line.clamp(1, last_line);

        Place {
            column: self.column + 1,
            excerpt: excerpt::quote(origin, self),
            ..origin.file.place(origin.first_line + self.line - 1)
        }
    }
}
