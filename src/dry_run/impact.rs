//! What follows from an object as it would be stored. It is worked out at once, since the objects
//! of ten thousand steps would take more memory than all else.

use serde_json::Value;

use super::{
    NewPods, ReviewOptions,
    demands::{self, Demand},
    evidence::Evidence,
    for_reviewers,
    probe::Probe,
    reviewer::Planned,
};
use crate::{
    deployer::{Conflicts, Method, Write},
    k8s::{
        data, diff,
        generated::without_generated,
        managed_fields,
        patch::lost_entries::{Versions, lost_entries},
        promises::lost_keys,
        storage,
        workload::Workload,
    },
    model::{Action, Checker, Difference, FieldChange, FieldPath, ImageChange, Lookup, Object},
    timeline::{Ground, KyvernoUse, Step, Timeline},
};

/// What a step does to the cluster.
#[derive(Debug)]
pub struct Impact {
    pub action: Action,
    /// Only under `--diff`.
    pub diff: Option<Vec<FieldChange>>,
    pub differences: Vec<Difference>,
    pub images: Vec<ImageChange>,
    /// The action is that for an object that is absent, which this one may not be.
    pub is_live_unknown: bool,
    /// The object as text, if Kyverno is to be run on it.
    pub for_policies: Option<String>,
    /// In bytes.
    pub stored_size: usize,
    /// By the manager that loses them.
    pub fields_taken: Vec<(String, Vec<FieldPath>)>,
    /// Whether a Pod is created, by the write itself or by a controller.
    pub starts_pods: bool,
    /// Those Pods, unless the roll-out is not checked.
    pub new_pods: Option<NewPods>,
    /// A Deployment gets a new template, and was and stays paused.
    pub is_held_by_a_pause: bool,
    /// Of a ConfigMap or Secret, or of the Secret that is made from the object.
    pub keys_removed: Vec<String>,
    /// The entries of lists that are written, and would not be stored.
    pub entries_lost: Vec<FieldPath>,
    /// The live object only waits for its finalizers.
    pub is_being_deleted: bool,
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
        let (action, changes) = action_of(planned, evidence, options);

        // These take an update, and the server's word on its result.
        let mut fields_taken = Vec::new();
        let mut entries_lost = Vec::new();
        let mut keys_removed = Vec::new();
        if let (Some(live), Some(shown)) = (live, shown) {
            keys_removed = lost_keys(live, shown).into_iter().map(Into::into).collect();
            if action == Action::Update {
                fields_taken = taken_by_force(write, live, shown);
            }
            if action != Action::Recreate && write.is_patch() {
                entries_lost = lost_entries(Versions {
                    written: &write.object,
                    live,
                    stored: shown,
                });
            }
        }
        let deletion_time = live.and_then(|live| live.optional_text("metadata.deletionTimestamp"));

        let has_quota = step
            .namespace()
            .is_some_and(|name| timeline.has_quota(name));
        let mut demands = Vec::new();
        if write.stop.is_none() && !write.takes_no_room && has_quota {
            demands = demands::of(timeline, step, stored, live, probe);
        }

        let starts_pods = starts_pods(action, stored, live);
        let updated = (action != Action::Recreate).then_some(live).flatten();
        let mut new_pods = None;
        if starts_pods && options.rollout_checks {
            new_pods = Some(NewPods::of(stored, updated, probe));
        }

        Self {
            action,
            diff: options.diff.then_some(changes),
            differences: for_reviewers::differences_of(step, planned, evidence, options),
            images: for_reviewers::images(step, planned, options),
            is_live_unknown: matches!(planned.live, Lookup::Unknown(_)),
            for_policies: for_policies(timeline, step, stored, evidence),
            stored_size: storage::stored_size(stored),
            fields_taken,
            starts_pods,
            new_pods,
            is_held_by_a_pause: is_held_by_a_pause(shown, updated),
            keys_removed,
            entries_lost,
            is_being_deleted: deletion_time.is_some() && action != Action::Recreate,
            demands,
        }
    }
}

/// With the fields that change.
fn action_of(
    planned: &Planned,
    evidence: &Evidence,
    options: &ReviewOptions,
) -> (Action, Vec<FieldChange>) {
    let written = &planned.write.object;
    let shown = evidence.answer.stored();
    let stored = shown.unwrap_or(written);
    let as_new = |object: &Value| without_generated(object.clone(), &[written]);

    match (planned.live_object(), shown) {
        (None, _) if options.diff => (Action::Create, diff::changes(&Value::Null, &as_new(stored))),
        (None, _) => (Action::Create, Vec::new()),
        (Some(live), _) if evidence.is_recreated => (
            Action::Recreate,
            diff::changes(&as_new(live), &as_new(stored)),
        ),
        (Some(_), None) => (Action::Update, Vec::new()),
        (Some(live), Some(shown)) => match diff::changes(live, shown) {
            changes if changes.is_empty() => (Action::Unchanged, changes),
            changes => (Action::Update, changes),
        },
    }
}

fn for_policies(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    stored: &Value,
    evidence: &Evidence,
) -> Option<String> {
    let is_by_a_server = matches!(
        evidence.answer.checker(),
        Some(Checker::Server | Checker::StandIn)
    );
    match timeline.kyverno {
        KyvernoUse::None => None,
        KyvernoUse::InForce if is_by_a_server && timeline.ground == Ground::Cluster => None,
        // A policy of the change never sees a live value.
        _ if step.key.is("", "Secret") => {
            Some(as_admission_sees(step.object_in_place()).to_string())
        }
        _ => Some(without_generated(stored.clone(), &[stored]).to_string()),
    }
}

fn as_admission_sees(mut secret: Value) -> Value {
    data::fold_string_data(&mut secret);
    if secret.text("type").is_empty() {
        secret.set(&["type"], "Opaque");
    }
    secret
}

fn starts_pods(action: Action, stored: &Value, live: Option<&Value>) -> bool {
    let is_new = matches!(action, Action::Create | Action::Recreate);
    match Workload::of(stored) {
        Some(workload) if is_new => workload.starts_pods(None),
        Some(workload) => workload.starts_pods(live.and_then(Workload::of)),
        None => is_new && stored.is("", "Pod"),
    }
}

fn is_held_by_a_pause(stored: Option<&Value>, live: Option<&Value>) -> bool {
    let (Some(new), Some(old)) = (stored.and_then(Workload::of), live.and_then(Workload::of))
    else {
        return false;
    };
    new.is_paused() && old.is_paused() && new.template() != old.template()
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
