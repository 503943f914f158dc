//! What follows from an object as it would be stored. It is worked out at once, since the objects
//! of ten thousand steps would take more memory than all else.

use serde_json::Value;

use super::{
    ReviewOptions,
    demands::{self, Demand},
    evidence::Evidence,
    probe::Probe,
    reviewer::Planned,
};
use crate::{
    deployer::{Conflicts, Method, Write},
    k8s::{data, diff, generated::without_generated, managed_fields, storage, workload::Workload},
    model::{Action, FieldChange, FieldPath, Object},
    timeline::{Step, Timeline},
};

/// What a step does to the cluster.
#[derive(Debug)]
pub struct Impact {
    pub action: Action,
    /// Only under `--diff`.
    pub diff: Option<Vec<FieldChange>>,
    /// In bytes.
    pub stored_size: usize,
    /// By the manager that loses them.
    pub fields_taken: Vec<(String, Vec<FieldPath>)>,
    /// Whether a Pod is created, by the write itself or by a controller.
    pub starts_pods: bool,
    /// Of a ConfigMap or Secret.
    pub keys_removed: Vec<String>,
    /// Only in a namespace with a quota.
    pub demands: Vec<Demand>,
}

impl Impact {
    pub fn of(
        timeline: &Timeline<'_>,
        step: &Step<'_>,
        planned: &Planned,
        evidence: &Evidence,
        probe: Option<&Probe>,
        options: &ReviewOptions,
    ) -> Self {
        let write = &planned.write;
        let live = planned.live_object();
        let shown = evidence.answer.stored();
        let stored = shown.unwrap_or(&write.object);
        let as_new = |object: &Value| without_generated(object.clone(), &[&write.object]);

        let (action, changes) = match (live, shown) {
            (None, _) if options.diff => {
                (Action::Create, diff::changes(&Value::Null, &as_new(stored)))
            }
            (None, _) => (Action::Create, Vec::new()),
            (Some(live), _) if evidence.is_recreated => (
                Action::Recreate,
                diff::changes(&as_new(live), &as_new(stored)),
            ),
            (Some(_), None) => (Action::Update, Vec::new()),
            (Some(live), Some(shown)) => {
                let changes = diff::changes(live, shown);
                (
                    if changes.is_empty() {
                        Action::Unchanged
                    } else {
                        Action::Update
                    },
                    changes,
                )
            }
        };

        let fields_taken = match (action, live, shown) {
            (Action::Update, Some(live), Some(shown)) => taken_by_force(write, live, shown),
            _ => Vec::new(),
        };

        let mut demands = Vec::new();
        if write.stop.is_none()
            && step
                .namespace()
                .is_some_and(|name| timeline.has_quota(name))
        {
            demands = demands::of(timeline, step, stored, live, probe);
        }

        Self {
            action,
            diff: options.diff.then_some(changes),
            stored_size: storage::stored_size(stored),
            fields_taken,
            starts_pods: starts_pods(action, stored, live),
            keys_removed: live
                .zip(shown)
                .map_or_else(Vec::new, |(live, shown)| keys_removed(live, shown)),
            demands,
        }
    }
}

fn starts_pods(action: Action, stored: &Value, live: Option<&Value>) -> bool {
    let is_new = matches!(action, Action::Create | Action::Recreate);
    match Workload::of(stored) {
        Some(workload) if is_new => workload.starts_pods(None),
        Some(workload) => workload.starts_pods(live.and_then(Workload::of)),
        None => is_new && stored.is("", "Pod"),
    }
}

fn keys_removed(live: &Value, stored: &Value) -> Vec<String> {
    if !data::has_keys(live) {
        return Vec::new();
    }
    let removed = &data::keys_of(live) - &data::keys_of(stored);
    removed.into_iter().map(Into::into).collect()
}

fn taken_by_force(write: &Write, live: &Value, stored: &Value) -> Vec<(String, Vec<FieldPath>)> {
    if write.method != Method::ServerSide(Conflicts::Force) {
        return Vec::new();
    }
    // What a takeover claims has been reported with it.
    let taken_over = write
        .takeover
        .as_ref()
        .map_or(&[][..], |takeover| &takeover.entries);
    managed_fields::fields_taken(&write.object, &write.manager, taken_over, live, stored)
}
