//! Differences as unified diffs of YAML. Those that add and remove the same lines stand once.

mod outline;

use std::{
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use similar::{Algorithm, ChangeTag, DiffOp, capture_diff_slices_deadline, group_diff_ops};
use vec1::Vec1;

use self::outline::{OutlineLine, outline};
use super::text::{one_line, shortened};
use crate::model::{Action, DiffAuthor, Difference, ObjectResult, Report};

const CONTEXT_LINES: usize = 2;
const MAX_LINE_BYTES: usize = 300;
/// After this, the search for the shortest diff settles for a longer one.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// One diff, with all the objects that have it.
pub struct SharedDiff<'a> {
    pub author: DiffAuthor,
    pub action: Action,
    /// Each starts with `-`, `+`, `@` or a space. The context is that of the first object.
    pub lines: Vec<String>,
    pub objects: Vec1<&'a ObjectResult>,
}

/// Those of this change come first, and otherwise they are in the order of the report.
pub fn shared_diffs(report: &Report) -> Vec<SharedDiff<'_>> {
    let mut diffs: Vec<SharedDiff<'_>> = Vec::new();
    let mut positions = HashMap::<_, usize>::new();

    for object in &report.results {
        for difference in &object.differences {
            let lines = unified(difference);
            // The mask may have made the two the same.
            let (Some(action), false) = (action_of(object, difference), lines.is_empty()) else {
                continue;
            };
            let mut changed = lines.clone();
            changed.retain(|line| line.starts_with(['-', '+']));

            match positions.entry((difference.author, action.name(), &object.key.kind, changed)) {
                Entry::Occupied(position) => diffs[*position.get()].objects.push(object),
                Entry::Vacant(position) => {
                    position.insert(diffs.len());
                    let objects = Vec1::new(object);
                    diffs.push(SharedDiff {
                        author: difference.author,
                        action,
                        lines,
                        objects,
                    });
                }
            }
        }
    }

    diffs.sort_by_key(|diff| diff.author);
    diffs
}

/// An object that the merge base creates is only updated by this change.
fn action_of(object: &ObjectResult, difference: &Difference) -> Option<Action> {
    match object.verdict.action()? {
        Action::Create if !difference.before.is_null() => Some(Action::Update),
        action => Some(action),
    }
}

fn unified(difference: &Difference) -> Vec<String> {
    let (old, new) = (outline(&difference.before), outline(&difference.after));
    let deadline = Instant::now() + SEARCH_TIME;
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));

    let hunks = group_diff_ops(operations, CONTEXT_LINES);
    let lines = hunks.iter().flat_map(|hunk| lines_of(hunk, &old, &new));
    lines
        .map(|line| one_line(&shortened(&line, MAX_LINE_BYTES)))
        .collect()
}

/// A hunk starts with the field that its first change is in.
fn lines_of(hunk: &[DiffOp], old: &[OutlineLine], new: &[OutlineLine]) -> Vec<String> {
    let changes: Vec<_> = hunk
        .iter()
        .flat_map(|operation| operation.iter_changes(old, new))
        .collect();
    let Some(first) = changes
        .iter()
        .find(|change| change.tag() != ChangeTag::Equal)
    else {
        return Vec::new();
    };

    let mut lines = Vec::new();
    let field = first.value_ref().field.trim_start_matches('.');
    if !old.is_empty() {
        lines.push(format!(
            "@@ {} @@",
            if field.is_empty() { "." } else { field }
        ));
    }
    for change in &changes {
        lines.push(format!("{} {}", change.tag(), change.value_ref().text));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn diff(before: Value, after: Value) -> String {
        unified(&Difference {
            author: DiffAuthor::ThisChange,
            before,
            after,
        })
        .join("\n")
    }

    #[test]
    fn a_change_has_its_field_and_its_neighbours() {
        let pod = |image| json!({"spec": {"a": 1, "containers": [{"name": "web", "image": image, "tty": true}]}});

        let expected = "\
@@ spec.containers[web] @@
    containers:
    - name: web
-     image: web:1
+     image: web:2
      tty: true";
        assert_eq!(diff(pod("web:1"), pod("web:2")), expected);
    }

    #[test]
    fn a_file_is_compared_line_by_line() {
        let file = |last| json!({"data": {"app.conf": format!("a\nb\nc\n{last}\n")}});

        assert_eq!(
            diff(file("d"), file("e")),
            "@@ data.app.conf @@\n      b\n      c\n-     d\n+     e"
        );
    }

    #[test]
    fn text_is_told_from_what_it_looks_like() {
        assert_eq!(
            diff(json!({"a": 1}), json!({"a": "1"})),
            "@@ . @@\n- a: 1\n+ a: \"1\""
        );
    }
}
