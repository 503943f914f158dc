//! An object's changed fields as lines that start with `-`, `+` or a space.

use serde_json::Value;

use super::text::{one_line, shortened};
use crate::model::FieldChange;

const MAX_LINE_BYTES: usize = 300;

pub fn lines(changes: &[FieldChange]) -> Vec<String> {
    let mut lines = Vec::new();
    for FieldChange {
        field,
        before,
        after,
    } in changes
    {
        match (
            before.as_ref().and_then(Value::as_str),
            after.as_ref().and_then(Value::as_str),
        ) {
            // A file in a ConfigMap reads better line by line.
            (Some(old), Some(new)) if old.contains('\n') && new.contains('\n') => {
                lines.push(format!("  {field}:"));
                let diff = similar::TextDiff::configure()
                    .timeout(std::time::Duration::from_secs(1))
                    .diff_lines(old, new);
                let changed = diff
                    .iter_all_changes()
                    .filter(|change| change.tag() != similar::ChangeTag::Equal);
                lines.extend(
                    changed.map(|change| {
                        format!("{}   | {}", change.tag(), change.value().trim_end())
                    }),
                );
            }
            _ => lines.extend(
                [('-', before), ('+', after)]
                    .iter()
                    .filter_map(|(sign, value)| {
                        Some(format!("{sign} {field}: {}", value.as_ref()?))
                    }),
            ),
        }
    }
    lines
        .iter()
        .map(|line| one_line(&shortened(line, MAX_LINE_BYTES)))
        .collect()
}
