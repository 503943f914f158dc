//! An object or a key that the change removes, held against those who still use it: in the
//! repository, and in the cluster.

mod gap;

use std::collections::BTreeSet;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::CronJob,
};
use serde_json::Value;

use self::gap::{Extent, Gap, Gaps, at_the_deletion, gaps_of, holder_of_keys, lost_objects};
use super::{Check, CheckContext, Findings};
use crate::{
    cluster::{Read, Reads},
    k8s::{
        data,
        promises::{lost_keys, owned_secret},
        references::{can_be_required, required_by},
        workload::Workload,
    },
    model::{Effect, Finding, Lookup, Object, ObjectKey, Resource, list_some},
    timeline::{Deletion, Event, Order, Step, Timeline, Viewpoint},
    yaml,
};

const MOST_OBJECTS_SHOWN: usize = 5;

/// Finds the workloads whose next Pod cannot start, the declarations that lose what they name, and
/// the objects that lose their kind or namespace.
pub struct StillUsed;

impl Check for StillUsed {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        let mut keys: Vec<_> = lost_objects(timeline)
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        for step in timeline.checked_steps() {
            if may_lose_keys(timeline, step) {
                keys.push(holder_of_keys(step));
            }
        }

        for namespace in where_users_can_be(&keys) {
            for resource in lasting_workloads() {
                let read = Read::List(resource, namespace.map(Into::into));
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
        check_declarations(context.timeline, &gaps, findings);
        check_the_cluster(context.timeline, &gaps, findings);

        for (key, _) in lost_objects(context.timeline) {
            if let Some(finding) = takes_others_along(context.timeline, &gaps[&key]) {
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

/// The namespaces whose Pods may name these objects. For a class that is all, which is `None`.
fn where_users_can_be<'a>(
    keys: impl IntoIterator<Item = &'a ObjectKey>,
) -> BTreeSet<Option<&'a str>> {
    let named_by_pods = keys.into_iter().filter(|key| can_be_required(key));
    let namespaces: BTreeSet<_> = named_by_pods.map(|key| key.namespace.as_deref()).collect();
    if namespaces.contains(&None) {
        return BTreeSet::from([None]);
    }
    namespaces
}

fn may_lose_keys(timeline: &Timeline<'_>, step: &Step<'_>) -> bool {
    if !data::has_keys(step.object()) && owned_secret(step.object(), None).is_none() {
        return false;
    }
    match timeline.live(step) {
        Lookup::Found(live) => !lost_keys(&live, step.object()).is_empty(),
        Lookup::Absent | Lookup::Unknown(_) => false,
    }
}

fn check_the_repository<'a>(context: &CheckContext<'a>, gaps: &Gaps<'a>, findings: &mut Findings) {
    let timeline = context.timeline;
    for step in &timeline.steps {
        for reference in step.references() {
            let target = &reference.target;
            let Some(gap) = gaps.get(target).filter(|gap| gap.breaks(&reference)) else {
                continue;
            };
            let is_of_another_unit = gap.unit().id != step.unit.id;
            let has_its_own = timeline.writing_in(&step.unit.id, target).next().is_some();
            let is_served = has_its_own && (is_of_another_unit || ends_before(context, step, gap));
            if !has_pods_to_come(context, step) || is_served {
                continue;
            }

            let mut finding = gap.finding(&format!("its Pods need {reference}"), target);
            if is_idle(step.object()) || !gap.unit().surely_shares_a_cluster_with(step.unit) {
                finding.effect = Effect::Warning;
            }
            findings.add(
                step,
                finding
                    .field(reference.field)
                    .also(gap.cause().as_related()),
            );
        }
    }
}

/// Whether the step is a Job or Pod that has done its work by the time of the deletion.
fn ends_before<'a>(context: &CheckContext<'a>, step: &'a Step<'a>, gap: &Gap<'a>) -> bool {
    let (Extent::Whole(deletion), Some(review)) = (&gap.extent, context.reviews.get(step)) else {
        return false;
    };
    let viewpoint = Viewpoint::new(context.timeline, step, review.conduct());
    let seen = viewpoint
        .for_health(review.health())
        .see(Event::Deletion(deletion));
    runs_once(step) && seen.order == Order::Never
}

fn runs_once(step: &Step<'_>) -> bool {
    step.key.is("batch", "Job") || step.key.is("", "Pod")
}

fn has_pods_to_come(context: &CheckContext<'_>, step: &Step<'_>) -> bool {
    // A Job or Pod that is not created anew has got what it needed.
    if runs_once(step) {
        let review = context.reviews.get(step);
        return review.is_some_and(|review| review.impact.starts_pods) && step.is_sent();
    }
    is_still_deployed(context.timeline, step)
}

/// Files that their unit has let go of look like a bare unit, but nothing deploys them.
fn is_still_deployed(timeline: &Timeline<'_>, step: &Step<'_>) -> bool {
    let is_let_go = !step.unit.is_declared() && timeline.removing(&step.key).next().is_some();
    !is_let_go && step.is_sent()
}

/// A workload that is scaled to zero or suspended has no Pod to fail.
fn is_idle(user: &Value) -> bool {
    Workload::of(user).is_some_and(|workload| workload.replicas() == 0)
}

fn check_declarations(timeline: &Timeline<'_>, gaps: &Gaps<'_>, findings: &mut Findings) {
    for requirement in timeline.units.iter().flat_map(|unit| &unit.requirements) {
        let (by, target) = (&requirement.by, &requirement.target);
        if let Some(gap) = gaps.get(target)
            && matches!(gap.extent, Extent::Whole(_))
            && timeline
                .removing(by)
                .all(|deletion| !deletion.may_leave_a_gap())
        {
            let mut finding = gap
                .finding(&format!("{by} needs {target}"), target)
                .about(by);
            finding.place = requirement
                .at
                .as_ref()
                .map(|origin| yaml::locate(origin, None));
            findings.add_to_run(finding);
        }
    }
}

fn check_the_cluster(timeline: &Timeline<'_>, gaps: &Gaps<'_>, findings: &mut Findings) {
    let namespaces = where_users_can_be(gaps.keys()).into_iter();
    for workload in namespaces.flat_map(|namespace| foreign_workloads(timeline, namespace)) {
        for reference in required_by(workload, workload.namespace()) {
            let target = &reference.target;
            let Some(gap) = gaps.get(target).filter(|gap| gap.breaks(&reference)) else {
                continue;
            };

            let need = format!(
                "{} in the cluster needs {reference}",
                ObjectKey::of(workload)
            );
            let mut finding = gap.finding(&need, target);
            if is_idle(workload) {
                finding.effect = Effect::Warning;
            }
            match gap.extent {
                Extent::Keys(step, _) => findings.add(step, finding),
                Extent::Whole(deletion) => findings.add_to_run(at_the_deletion(finding, deletion)),
            }
        }
    }
}

/// The live ones that the deploy neither writes nor deletes. An operator may update those it owns.
fn foreign_workloads<'a>(timeline: &'a Timeline<'_>, namespace: Option<&str>) -> Vec<&'a Value> {
    let mut workloads = Vec::new();
    for resource in lasting_workloads() {
        // A failed read is reported.
        if let Lookup::Found(live) = timeline.facts.list(&resource, namespace) {
            workloads.extend(live);
        }
    }

    workloads.retain(|workload| {
        let key = ObjectKey::of(workload);
        !timeline
            .writing(&key)
            .any(|step| is_still_deployed(timeline, step))
            && !timeline.removing(&key).any(Deletion::may_leave_a_gap)
            && workload.list("metadata.ownerReferences").is_empty()
    });
    workloads
}

/// A Namespace goes with all that is in it, and a CRD with all of its kind.
fn takes_others_along(timeline: &Timeline<'_>, gap: &Gap<'_>) -> Option<Finding> {
    let Extent::Whole(deletion) = gap.extent else {
        return None;
    };
    let object = &deletion.leaving.manifest.object;

    let mut steps: Vec<_> = if object.is_crd() {
        let (group, kind) = (object.text("spec.group"), object.text("spec.names.kind"));
        timeline.steps_of_kind(group, kind).collect()
    } else if object.is("", "Namespace") {
        timeline.steps_in(object.name()).collect()
    } else {
        return None;
    };
    steps.retain(|step| is_still_deployed(timeline, step));
    if steps.is_empty() {
        return None;
    }

    let keys: Vec<_> = steps.iter().map(|step| step.key.to_string()).collect();
    let need = format!(
        "the repository still deploys {}, which cannot exist without {}",
        list_some(&keys, MOST_OBJECTS_SHOWN),
        deletion.key
    );
    Some(at_the_deletion(gap.finding(&need, &deletion.key), deletion))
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

    fn of_an_operator(kind: &str, name: &str) -> Value {
        json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": name}})
    }

    #[rstest]
    #[case::of_the_same_name("site", Effect::Warning)]
    #[case::of_another_name("other", Effect::Rejects)]
    fn an_operator_may_make_what_is_pruned_anew(#[case] name: &str, #[case] expected: Effect) {
        let sample = Sample::of([user("Deployment"), of_an_operator("Bundle", name)])
            .pruning(site("colour"));

        assert_eq!(effects(&sample), [expected]);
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
