//! The values that the stages hand to each other. Nothing here does I/O.

mod failure;
mod field;
mod finding;
mod hinted;
pub mod host;
pub mod layout;
mod lookup;
mod manifest;
mod object;
mod pattern;
mod report;
mod request;
mod resource;
mod rule;
pub mod secret;
mod suggest;
mod unit;

pub use failure::Failure;
pub use field::{FieldPath, Segment};
pub use finding::{Excerpt, Finding, Place, Related, Relation, Waived};
pub use hinted::HintedError;
pub use lookup::{Lookup, Unread};
pub use manifest::{Before, Manifest, Origin, Role, SECRET_PLACEHOLDER, SourceFile};
pub use object::{
    Object, ObjectKey, bare_namespace, is_addressable, is_custom_group, merge, plain,
    with_go_escapes,
};
pub use pattern::pattern;
pub use report::{
    Action, Checker, DiffAuthor, Difference, ExitRule, ExitRules, Fate, FieldChange, ImageChange,
    ObjectResult, Outcome, RemovedObject, Report, Summary, Verdict,
};
pub use request::{Request, Verb};
pub use resource::{ClusterInfo, Kinds, Resource, Subresource};
pub use rule::{Effect, Rule};
pub use suggest::{closest, did_you_mean};
pub use unit::{ClusterRef, Provenance, Twin, UnitId};

/// This program's repository on GitHub. A release is built with its own.
pub const HOME: &str = match option_env!("KUBEVET_HOME") {
    Some(repository) => repository,
    None => "OWNER/kubevet",
};
/// The tag of this version there.
pub const RELEASE: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// "1 object", "2 objects".
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// The first `most` items, then how many more there are: "a, b and 3 more".
pub fn list_some<T: AsRef<str>>(items: &[T], most: usize) -> String {
    let shown: Vec<_> = items.iter().take(most).map(AsRef::as_ref).collect();
    let list = shown.join(", ");

    match items.len() - shown.len() {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_says_by_how_much() {
        assert_eq!(list_some(&["a", "b"], 2), "a, b");
        assert_eq!(list_some(&["a", "b", "c"], 2), "a, b and 1 more");
    }
}
