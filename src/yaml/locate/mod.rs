//! Finds the line of a field, or of its nearest parent.

mod by_indentation;
mod by_parsing;
mod excerpt;

use std::{
    iter,
    sync::{Arc, OnceLock, PoisonError},
};

use granit_parser::Marker;

pub use self::excerpt::may_be_secret;
use crate::model::{
    FieldPath, Finding, Origin, Place,
    layout::{Layout, TextPosition},
};

/// A shorter one has few findings, and is read again for each.
const LONG_DOCUMENT_BYTES: usize = 4096;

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
    let (text, layout) = (origin.text(), layout_of(origin));

    let mut parsed = None;
    if !path.0.is_empty() {
        let fields = layout.fields.get_or_init(|| by_parsing::fields_of(text));
        parsed = by_parsing::find(fields, &path.0);
    }
    let position = parsed.unwrap_or_else(|| by_indentation::find(text, &path.0));
    place_by(&layout, position, origin)
}

pub fn position_at(start: Marker, length: usize) -> TextPosition {
    TextPosition {
        line: start.line(),
        column: start.col(),
        length,
    }
}

/// The same stretch in the document's file.
pub fn place_of(position: TextPosition, origin: &Origin) -> Place {
    place_by(&layout_of(origin), position, origin)
}

fn place_by(layout: &Layout, mut position: TextPosition, origin: &Origin) -> Place {
    // An error at the end of the input is reported on the line after the last.
    position.line = position.line.clamp(1, layout.line_starts.len());

    Place {
        column: position.column + 1,
        excerpt: excerpt::quote(origin.text(), layout, position),
        ..origin.file.place(origin.first_line + position.line - 1)
    }
}

fn layout_of(origin: &Origin) -> Arc<Layout> {
    let make = || {
        Arc::new(Layout {
            line_starts: line_starts(origin.text()),
            may_be_secret: may_be_secret(origin),
            fields: OnceLock::new(),
        })
    };
    if origin.bytes.len() < LONG_DOCUMENT_BYTES {
        return make();
    }

    let layouts = origin.file.layouts.lock();
    let mut layouts = layouts.unwrap_or_else(PoisonError::into_inner);
    layouts
        .entry(origin.bytes.clone())
        .or_insert_with(make)
        .clone()
}

/// Even an empty text has a first line.
fn line_starts(text: &str) -> Vec<usize> {
    let later = text.match_indices('\n').map(|(byte, _)| byte + 1);
    let later = later.filter(|start| *start < text.len());
    iter::once(0).chain(later).collect()
}
