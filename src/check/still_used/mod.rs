//! An object or a key that the change removes, held against those who still use it: in the
//! repository, and in the cluster.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::CronJob,
};
use serde_json::Value;

use super::{Check, CheckContext, Findings, removals::at_the_base};
use crate::{
    cluster::{Read, Reads},
    k8s::{
        data,
        references::{Reference, required_by},
        workload::Workload,
    },
    model::{Effect, Fate, Finding, Lookup, Object, ObjectKey, Resource, Rule, list_some},
    timeline::{Deletion, Ground, Step, Timeline},
};

const USED_BY_PODS: [&str; 4] = [
    "ConfigMap",
    "PersistentVolumeClaim",
    "Secret",
    "ServiceAccount",
];
const MOST_OBJECTS_SHOWN: usize = 5;

/// Finds the workloads whose next Pod cannot start, and the objects that lose their kind or
/// namespace.
pub struct StillUsed;

/// What the deploy takes away from one object.
enum Gap<'a> {
    Whole(&'a Deletion<'a>),
    Keys(&'a Step<'a>, &'a [String]),
}

impl Check for StillUsed {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        let mut namespaces = BTreeSet::new();
        for deletion in gaping_deletions(timeline) {
            if USED_BY_PODS.iter().any(|kind| deletion.key.is("", kind)) {
                namespaces.extend(deletion.key.namespace.as_deref());
            }
        }
        for step in timeline
            .checked_steps()
            .filter(|step| may_lose_keys(timeline, step))
        {
            namespaces.extend(step.namespace());
        }

        for namespace in namespaces {
            for resource in lasting_workloads() {
                let read = Read::List(resource, Some(namespace.into()));
                reads.add_for_check(read, "what the change removes was not held against those");
            }
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let gaps = gaps_of(context);
        if gaps.is_empty() {
            return;
        }
        check_the_repository(context, &gaps, findings);
        check_the_cluster(context.timeline, &gaps, findings);

        for deletion in gaping_deletions(context.timeline) {
            if let Some(finding) = takes_others_along(context.timeline, deletion) {
                findings.add_to_run(finding);
            }
        }
    }
}

fn lasting_workloads() -> [Resource; 4] {
    [
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<DaemonSet>(),
        Resource::of::<CronJob>(),
    ]
}

/// What is not there today cannot be lost, and its users have a finding of their own.
fn gaping_deletions<'a>(timeline: &'a Timeline<'a>) -> impl Iterator<Item = &'a Deletion<'a>> {
    timeline.deletions.iter().filter(|deletion| {
        let is_there =
            timeline.ground == Ground::Blank || !timeline.live_before(deletion).is_absent();
        let is_made_otherwise = timeline
            .bringing(&deletion.key)
            .any(|step| step.key != deletion.key);
        deletion.may_leave_a_gap() && is_there && !is_made_otherwise
    })
}

fn may_lose_keys(timeline: &Timeline<'_>, step: &Step<'_>) -> bool {
    if !data::has_keys(step.object()) {
        return false;
    }
    match timeline.live(step) {
        Lookup::Found(live) => !data::keys_of(&live).is_subset(&data::keys_of(step.object())),
        Lookup::Absent | Lookup::Unknown(_) => false,
    }
}

fn gaps_of<'a>(context: &CheckContext<'a>) -> HashMap<&'a ObjectKey, Gap<'a>> {
    let mut gaps = HashMap::new();
    for deletion in gaping_deletions(context.timeline) {
        gaps.insert(&deletion.key, Gap::Whole(deletion));
    }
    for (step, review) in context.admitted() {
        if !review.impact.keys_removed.is_empty() {
            gaps.insert(&step.key, Gap::Keys(step, &review.impact.keys_removed));
        }
    }
    gaps
}

fn check_the_repository(
    context: &CheckContext<'_>,
    gaps: &HashMap<&ObjectKey, Gap<'_>>,
    findings: &mut Findings,
) {
    for step in &context.timeline.steps {
        // A Job or Pod that is not created anew has got what it needed.
        let runs_once = step.key.is("batch", "Job") || step.key.is("", "Pod");
        if runs_once
            && !context
                .reviews
                .get(step)
                .is_some_and(|review| review.impact.starts_pods)
        {
            continue;
        }

        for reference in step.references() {
            if let Some(gap) = gaps.get(&reference.target)
                && gap.breaks(&reference)
                && step.is_sent()
            {
                let message = format!("its Pods need {reference}, which {}", gap.cause());
                findings.add(
                    step,
                    gap.finding(message, step.object()).field(reference.field),
                );
            }
        }
    }
}

fn check_the_cluster(
    timeline: &Timeline<'_>,
    gaps: &HashMap<&ObjectKey, Gap<'_>>,
    findings: &mut Findings,
) {
    let namespaces: BTreeSet<_> = gaps
        .keys()
        .filter_map(|key| key.namespace.as_deref())
        .collect();
    for workload in namespaces
        .into_iter()
        .flat_map(|namespace| foreign_workloads(timeline, namespace))
    {
        for reference in required_by(workload, workload.namespace()) {
            let Some(gap) = gaps
                .get(&reference.target)
                .filter(|gap| gap.breaks(&reference))
            else {
                continue;
            };

            let user = ObjectKey::of(workload);
            let message = format!(
                "{user} in the cluster needs {reference}, which {}",
                gap.cause()
            );
            let finding = gap.finding(message, workload);
            match gap {
                Gap::Keys(step, _) => findings.add(step, finding),
                Gap::Whole(deletion) => findings.add_to_run(of_a_deletion(finding, deletion)),
            }
        }
    }
}

/// The live ones that the deploy neither writes nor deletes. An operator may update those it owns.
fn foreign_workloads<'a>(timeline: &'a Timeline<'_>, namespace: &str) -> Vec<&'a Value> {
    let mut workloads = Vec::new();
    for resource in lasting_workloads() {
        // A failed read is reported.
        if let Lookup::Found(live) = timeline.facts.list(&resource, Some(namespace)) {
            workloads.extend(live);
        }
    }

    workloads.retain(|workload| {
        let key = ObjectKey::of(workload);
        !timeline.writes(&key)
            && !timeline.removing(&key).any(Deletion::may_leave_a_gap)
            && workload.list("metadata.ownerReferences").is_empty()
    });
    workloads
}

/// A Namespace goes with all that is in it, and a CRD with all of its kind.
fn takes_others_along(timeline: &Timeline<'_>, deletion: &Deletion<'_>) -> Option<Finding> {
    let object = &deletion.leaving.manifest.object;
    if !object.is_crd() && !object.is("", "Namespace") {
        return None;
    }
    let goes_along = |step: &&Step<'_>| {
        let is_of_its_kind = step
            .key
            .is(object.text("spec.group"), object.text("spec.names.kind"));
        is_of_its_kind || step.namespace() == Some(object.name())
    };

    let keys: Vec<_> = timeline
        .steps
        .iter()
        .filter(goes_along)
        .map(|step| step.key.to_string())
        .collect();
    if keys.is_empty() {
        return None;
    }
    let gap = Gap::Whole(deletion);
    let message = format!(
        "the repository still deploys {}, which cannot exist without {}, which {}",
        list_some(&keys, MOST_OBJECTS_SHOWN),
        deletion.key,
        gap.cause()
    );
    Some(of_a_deletion(gap.finding(message, object), deletion))
}

fn of_a_deletion(finding: Finding, deletion: &Deletion<'_>) -> Finding {
    at_the_base(
        finding.about(&deletion.key),
        deletion.leaving.manifest.origin.as_ref(),
    )
}

impl Gap<'_> {
    fn breaks(&self, reference: &Reference) -> bool {
        match (self, &reference.key) {
            (Self::Whole(_), None) => true,
            (Self::Keys(_, keys), Some(key)) => keys.contains(key),
            (Self::Whole(_), Some(_)) | (Self::Keys(..), None) => false,
        }
    }

    fn is_certain(&self) -> bool {
        !matches!(self, Self::Whole(deletion) if deletion.fate != Fate::Deleted)
    }

    fn cause(&self) -> &'static str {
        match self {
            Self::Keys(..) => "this change removes",
            Self::Whole(_) if self.is_certain() => "this change deletes",
            Self::Whole(_) => "this change deletes if its deployer prunes",
        }
    }

    /// A workload that is scaled to zero or suspended has no Pod to fail.
    fn finding(&self, message: String, user: &Value) -> Finding {
        let is_idle = Workload::of(user).is_some_and(|workload| workload.replicas() == 0);
        let effect = if self.is_certain() && !is_idle {
            Effect::Rejects
        } else {
            Effect::Warning
        };
        Finding::new(effect, Rule::StillUsed, message)
            .hint("keep it until nothing uses it, or change its users too")
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{
        check::findings_of,
        timeline::sample::{self, NAMESPACE, Sample, object, workload},
    };

    fn user(kind: &str) -> Value {
        let variable = json!({"valueFrom": {"configMapKeyRef": {"name": "site", "key": "colour"}}});
        workload(kind, json!({"containers": [{"env": [variable]}]}))
    }

    fn with(path: &[&str], value: Value, mut object: Value) -> Value {
        object.set(path, value);
        object
    }

    fn site(key: &str) -> Value {
        with(&["data", key], "red".into(), object("ConfigMap", "site"))
    }

    fn effects(sample: &Sample) -> Vec<Effect> {
        findings_of(&StillUsed, sample)
            .iter()
            .map(|finding| finding.effect)
            .collect()
    }

    #[rstest]
    #[case::in_the_repository(vec![user("Deployment")], None, &[Effect::Rejects])]
    #[case::in_the_cluster(vec![], Some(user("Deployment")), &[Effect::Rejects])]
    #[case::in_both(vec![user("Deployment")], Some(user("Deployment")), &[Effect::Rejects])]
    #[case::changed_with_it(vec![workload("Deployment", json!({}))], Some(user("Deployment")), &[])]
    #[case::scaled_to_zero(vec![with(&["spec", "replicas"], 0.into(), user("Deployment"))], None, &[Effect::Warning])]
    #[case::a_job_that_has_run(vec![user("Job")], Some(user("Job")), &[])]
    #[case::of_an_operator(vec![], Some(with(&["metadata", "ownerReferences"], json!([{}]), user("Deployment"))), &[])]
    fn a_pruned_object_is_held_against_its_users(
        #[case] objects: Vec<Value>,
        #[case] live: Option<Value>,
        #[case] expected: &[Effect],
    ) {
        let mut sample = Sample::of(objects)
            .deployed_by(sample::argocd())
            .pruning(site("colour"));
        if let Some(live) = live {
            sample = sample.with_live(live);
        }

        assert_eq!(effects(&sample), expected);
    }

    #[test]
    fn a_user_that_is_pruned_too_needs_nothing() {
        let sample = Sample::of([])
            .pruning(site("colour"))
            .pruning(user("Deployment"));

        assert_eq!(effects(&sample), []);
    }

    #[rstest]
    #[case::its_key("colour", &[Effect::Rejects])]
    #[case::another_key("size", &[])]
    fn a_removed_key_is_held_against_its_readers(
        #[case] old_key: &str,
        #[case] expected: &[Effect],
    ) {
        let sample = Sample::of([site("new"), user("Deployment")]).with_live(site(old_key));

        assert_eq!(effects(&sample), expected);
    }

    #[test]
    fn a_pruned_namespace_takes_along_what_is_still_deployed_in_it() {
        let sample = Sample::of([site("colour")]).pruning(object("Namespace", NAMESPACE));

        assert_eq!(effects(&sample), [Effect::Rejects]);
    }
}
