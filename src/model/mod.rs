//! The values that the stages hand to each other. Nothing here does I/O.

mod failure;
mod field;
mod finding;
mod hinted;
mod lookup;
mod manifest;
mod object;
mod report;
mod request;
mod resource;
mod rule;
mod suggest;
mod unit;

pub use failure::Failure;
pub use field::{FieldPath, Segment};
pub use finding::{Excerpt, Finding, Place, Waived};
pub use hinted::HintedError;
pub use lookup::{Lookup, Unread};
pub use manifest::{Manifest, Origin, Role, SECRET_PLACEHOLDER, SourceFile};
pub use object::{Object, ObjectKey, bare_namespace, merge, plain};
pub use report::{
    Action, Checker, FieldChange, Gate, Gates, ObjectResult, Outcome, Report, Summary, Verdict,
};
pub use request::{Request, Verb};
pub use resource::{ClusterInfo, Kinds, Resource};
pub use rule::{Effect, Rule};
pub use suggest::{closest, did_you_mean};
pub use unit::{ClusterRef, Provenance, UnitId};

/// "1 object", "2 objects".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, then how many more there are.
pub fn list_some<T: AsRef<str>>(items: &[T], most: usize) -> String {
    let shown = items
        .iter()
        .take(most)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > most {
        format!("{shown} and {} more", items.len() - most)
    } else {
        shown
    }
}
