//! An object's changed fields as lines that start with `-`, `+` or a space.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::text::{one_line, shortened};
use crate::model::FieldChange;

const MAX_LINE_BYTES: usize = 300;
/// After this, the search for the shortest diff settles for a longer one.
const SEARCH_TIME: Duration = Duration::from_secs(1);

pub fn lines(changes: &[FieldChange]) -> Vec<String> {
    changes
        .iter()
        .flat_map(lines_of_field)
        .map(|line| one_line(&shortened(&line, MAX_LINE_BYTES)))
        .collect()
}

fn lines_of_field(change: &FieldChange) -> Vec<String> {
    let field = &change.field;

    // A file in a ConfigMap reads better line by line.
    if let Some(Value::String(before)) = &change.before
        && let Some(Value::String(after)) = &change.after
        && before.contains('\n')
        && after.contains('\n')
    {
        return lines_of_file(field, before, after);
    }

    let mut lines = Vec::new();
    if let Some(before) = &change.before {
        lines.push(format!("- {field}: {before}"));
    }
    if let Some(after) = &change.after {
        lines.push(format!("+ {field}: {after}"));
    }
    lines
}

fn lines_of_file(field: &str, before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_lines(before, after);

    let mut lines = vec![format!("  {field}:")];
    for line in diff.iter_all_changes() {
        if line.tag() != ChangeTag::Equal {
            lines.push(format!("{}   | {}", line.tag(), line.value().trim_end()));
        }
    }
    lines
}
