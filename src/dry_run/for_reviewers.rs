//! What reviewers are shown of a step: its images, and under `--diff` the object's differences.

use serde_json::Value;

use super::{ReviewOptions, evidence::Evidence, reviewer::Planned};
use crate::{
    k8s::{
        diff::{ObjectStates, differences, image_changes},
        generated::without_generated,
    },
    model::{Difference, ImageChange, Lookup},
    timeline::Step,
};

/// Without a merge base this goes by the live object, whose own images only `--diff` may show.
pub fn images(step: &Step<'_>, planned: &Planned, options: &ReviewOptions) -> Vec<ImageChange> {
    match (step.manifest.at_the_base(), &planned.live) {
        (Some(base), _) => image_changes(base, step.object()),
        (None, Lookup::Absent) => image_changes(&Value::Null, step.object()),
        (None, Lookup::Unknown(_)) => Vec::new(),
        (None, Lookup::Found(live)) => {
            let mut changes = image_changes(live, step.object());
            if !options.diff {
                for change in &mut changes {
                    change.before = None;
                }
            }
            changes
        }
    }
}

pub fn differences_of(
    step: &Step<'_>,
    planned: &Planned,
    evidence: &Evidence,
    options: &ReviewOptions,
) -> Vec<Difference> {
    if !options.diff {
        return Vec::new();
    }
    let (base, head) = (step.manifest.at_the_base(), step.object());
    let written = &planned.write.object;
    let as_new = |object: &Value| without_generated(object.clone(), &[written]);

    let (live, deployed) = match (&planned.live, evidence.answer.stored()) {
        (Lookup::Absent, stored) => (Value::Null, as_new(stored.unwrap_or(written))),
        (Lookup::Found(live), Some(stored)) if evidence.is_recreated => {
            (as_new(live), as_new(stored))
        }
        (Lookup::Found(live), Some(stored)) => (live.clone(), stored.clone()),
        (Lookup::Found(_), None) if base.is_none() => return Vec::new(),
        // No server has shown both states, so the repository's must do.
        (Lookup::Found(_), None) | (Lookup::Unknown(_), _) => {
            (base.cloned().unwrap_or_default(), head.clone())
        }
    };

    let states = ObjectStates {
        base,
        head,
        live: &live,
        deployed: &deployed,
    };
    differences(&states, &options.diff_ignore)
}
