//! Differences as unified diffs of YAML. Those that add and remove the same lines stand once.

mod outline;

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::LazyLock,
    time::{Duration, Instant},
};

use regex::Regex;
use similar::{
    Algorithm, ChangeTag, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops,
};
use vec1::Vec1;

use self::outline::{OutlineLine, outline};
use super::text::{one_line, shortened};
use crate::model::{Action, DiffAuthor, Difference, ObjectResult, Report, pattern};

const CONTEXT_LINES: usize = 2;
const MAX_LINE_BYTES: usize = 300;
/// After this, the search for the shortest diff settles for a longer one.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// Containers are mostly named for their workload, and their diffs are equal all the same.
static CONTAINER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bcontainers\[[^\]]*\]"));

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
            let UnifiedDiff { lines, changes } = unified(difference);
            // The mask may have made the two the same.
            let (Some(action), false) = (action_of(object, difference), lines.is_empty()) else {
                continue;
            };

            match positions.entry((difference.author, action.name(), &object.key.kind, changes)) {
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

/// One object's diff.
#[derive(Default)]
struct UnifiedDiff {
    lines: Vec<String>,
    /// Each changed line in full, with its field. Two diffs are the same if these are.
    changes: Vec<String>,
}

fn unified(difference: &Difference) -> UnifiedDiff {
    let (old, new) = (outline(&difference.before), outline(&difference.after));
    let deadline = Instant::now() + SEARCH_TIME;
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));

    let mut diff = UnifiedDiff::default();
    for hunk in group_diff_ops(operations, CONTEXT_LINES) {
        diff.add_hunk(&hunk, &old, &new);
    }
    diff
}

impl UnifiedDiff {
    /// A hunk starts with the field that its first change is in.
    fn add_hunk(&mut self, hunk: &[DiffOp], old: &[OutlineLine], new: &[OutlineLine]) {
        let mut changes = hunk
            .iter()
            .flat_map(|operation| operation.iter_changes(old, new));
        let Some(first) = changes.find(|change| change.tag() != ChangeTag::Equal) else {
            return;
        };
        if !old.is_empty() {
            let field = first.value_ref().field.strip_prefix('.').unwrap_or(".");
            self.add_line(&format!("@@ {field} @@"));
        }

        for operation in hunk {
            let (removed, added) = (&old[operation.old_range()], &new[operation.new_range()]);
            if operation.tag() == DiffTag::Equal {
                for line in removed {
                    self.add_line(&format!("  {}", line.text));
                }
            } else {
                self.add_changes('-', removed, added);
                self.add_changes('+', added, removed);
            }
        }
    }

    /// `others` are the lines on the other side of the change.
    fn add_changes(&mut self, sign: char, lines: &[OutlineLine], others: &[OutlineLine]) {
        for (position, OutlineLine { field, text }) in lines.iter().enumerate() {
            let other = others.get(position).map_or("", |other| &other.text);
            self.add_line(&format!(
                "{sign} {}",
                without_long_shared_start(text, other)
            ));

            let field = CONTAINER.replace_all(field, "container");
            self.changes.push(format!("{sign} {field} {text}"));
        }
    }

    fn add_line(&mut self, line: &str) {
        self.lines.push(one_line(&shortened(line, MAX_LINE_BYTES)));
    }
}

/// So that the place where a long line differs is not the part that is cut off.
fn without_long_shared_start(text: &str, other: &str) -> String {
    const KEPT_BYTES: usize = MAX_LINE_BYTES / 5;

    let pairs = text.bytes().zip(other.bytes());
    let shared = pairs.take_while(|(own, other)| own == other).count();
    if shared < MAX_LINE_BYTES - KEPT_BYTES {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(KEPT_BYTES)];
    format!(
        "{start}…{}",
        &text[text.floor_char_boundary(shared - KEPT_BYTES)..]
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn unified_of(before: Value, after: Value) -> UnifiedDiff {
        unified(&Difference {
            author: DiffAuthor::ThisChange,
            before,
            after,
        })
    }

    fn diff(before: Value, after: Value) -> String {
        unified_of(before, after).lines.join("\n")
    }

    #[test]
    fn the_same_lines_in_another_field_are_another_diff() {
        let changes = |container, variable| {
            let pod = |value| json!({"containers": [{"name": container, "env": [{"name": variable, "value": value}]}]});
            unified_of(pod("false"), pod("true")).changes
        };

        assert_eq!(changes("web", "VERBOSE"), changes("api", "VERBOSE"));
        assert_ne!(changes("web", "VERBOSE"), changes("web", "DISABLE_AUTH"));
    }

    #[test]
    fn a_change_at_the_end_of_a_long_line_shows() {
        let settings = |last| json!({"a": format!("{}replicas={last}", "é,".repeat(200))});

        let shown = diff(settings(1), settings(9));

        assert!(
            shown.contains("replicas=1") && shown.contains("replicas=9"),
            "{shown}"
        );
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
