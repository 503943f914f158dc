//! A deployer that waits for an object to turn healthy never gets to what comes after it. If the
//! object needs that, the deploy hangs.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::{Read, Reads},
    k8s::{
        data,
        references::Reference,
        volumes::{class_named_by, is_default_class},
        workload::Workload,
    },
    model::{Finding, Lookup, Object, ObjectKey, Resource, Rule},
    timeline::{Event, Ground, Order, Provider, Step, Timeline, Viewpoint},
};

const CONSEQUENCE: &str = "whether the deploy waits for ever was not checked";

/// Finds Pods and claims that wait for what waits for them.
pub struct Gates;

/// A reference of a step that the deploy meets only behind a gate.
struct LateNeed<'a> {
    step: &'a Step<'a>,
    reference: Reference,
    provider: Provider<'a>,
}

impl Check for Gates {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        for need in late_needs(timeline) {
            timeline.needs_existence(&need.reference.target, CONSEQUENCE, reads);
        }
        if !claims_before_their_pods(timeline).is_empty() {
            reads.add_for_check(
                Read::List(Resource::of::<StorageClass>(), None),
                CONSEQUENCE,
            );
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let timeline = context.timeline;
        let admitted = |step| {
            context
                .reviews
                .get(step)
                .filter(|review| review.is_admitted())
        };

        // Where the object itself is missing, its keys need no mention.
        let mut reported = HashSet::new();
        for need in late_needs(timeline) {
            if admitted(need.step).is_some_and(|review| review.impact.starts_pods)
                && need.is_unmet_today(timeline)
                && reported.insert((need.step.index, need.reference.target.clone()))
            {
                findings.add(need.step, need.finding());
            }
        }

        for (claim, consumer) in claims_before_their_pods(timeline) {
            if admitted(claim).is_some() && binds_on_first_use(timeline, claim) {
                findings.add(claim, consumer.map_or_else(never_used, never_bound));
            }
        }
    }
}

fn viewpoint_of_health<'a>(timeline: &'a Timeline<'a>, step: &'a Step<'a>) -> Viewpoint<'a> {
    let write = step.write(None);
    Viewpoint::new(timeline, step, write.conduct).for_health(write.health)
}

fn late_needs<'a>(timeline: &'a Timeline<'a>) -> Vec<LateNeed<'a>> {
    let mut late = Vec::new();
    for step in timeline.checked_steps() {
        let mut references = step.references();
        references.retain(|reference| timeline.bringing(&reference.target).next().is_some());
        if references.is_empty() {
            continue;
        }

        let viewpoint = viewpoint_of_health(timeline, step);
        for reference in references {
            let providers = timeline
                .bringing(&reference.target)
                .filter(|other| may_have_key(other, &reference));
            if let Some(provider) = viewpoint.last_if_all_are_late(providers.map(Event::Write)) {
                late.push(LateNeed {
                    step,
                    reference,
                    provider,
                });
            }
        }
    }
    late
}

/// Only its store knows the keys of a Secret that an operator makes.
fn may_have_key(provider: &Step<'_>, reference: &Reference) -> bool {
    match &reference.key {
        Some(key) if provider.key == reference.target => {
            data::keys_of(provider.object()).contains(key.as_str())
        }
        _ => true,
    }
}

impl LateNeed<'_> {
    fn is_unmet_today(&self, timeline: &Timeline<'_>) -> bool {
        let Reference { target, key, .. } = &self.reference;
        let (Some(key), Event::Write(provider)) = (key, self.provider.event) else {
            // What a sandbox lacks, the real cluster may well have.
            return timeline.ground == Ground::Cluster && timeline.facts.exists(target).is_absent();
        };
        match timeline.live(provider) {
            Lookup::Found(live) if provider.key == *target => {
                !data::keys_of(&live).contains(key.as_str())
            }
            _ => false,
        }
    }

    fn finding(&self) -> Finding {
        let message = format!(
            "the deploy would hang: its Pods need {}, which is applied only once they are healthy",
            self.reference
        );
        let finding = Finding::error(Rule::ApplyOrder, message).hint(self.provider.remedy());
        finding
            .field(self.reference.field.clone())
            .also(self.provider.event.as_related())
    }
}

/// Each new claim that holds up a gate and has no Pod before it, with the first that it has behind.
fn claims_before_their_pods<'a>(
    timeline: &'a Timeline<'a>,
) -> Vec<(&'a Step<'a>, Option<&'a ObjectKey>)> {
    let mut claims: Vec<_> = timeline.checked_steps().collect();
    claims.retain(|step| step.key.is("", "PersistentVolumeClaim") && is_unbound(timeline, step));
    if claims.is_empty() {
        return Vec::new();
    }

    let mut consumers = HashMap::<_, Vec<_>>::new();
    for step in timeline.steps.iter().filter(|step| runs_at_once(step)) {
        for reference in step.references() {
            consumers
                .entry(reference.target)
                .or_default()
                .push(Event::Write(step));
        }
    }

    let mut early = Vec::new();
    for claim in claims {
        let viewpoint = viewpoint_of_health(timeline, claim);
        let consumers = consumers.get(&claim.key).into_iter().flatten().copied();
        match viewpoint.soonest(consumers) {
            Some(first) if first.order == Order::Never => {
                early.push((claim, Some(first.event.key())));
            }
            None if viewpoint.holds_up_a_step() => early.push((claim, None)),
            Some(_) | None => {}
        }
    }
    early
}

fn runs_at_once(step: &Step<'_>) -> bool {
    let is_idle = Workload::of(step.object()).is_some_and(|workload| workload.replicas() == 0);
    !is_idle && !step.key.is("batch", "CronJob")
}

/// One that names its volume is bound at once.
fn is_unbound(timeline: &Timeline<'_>, claim: &Step<'_>) -> bool {
    let has_volume = |claim: &Value| claim.optional_text("spec.volumeName").is_some();
    match timeline.live(claim) {
        Lookup::Found(live) => !has_volume(&live) && !has_volume(claim.object()),
        Lookup::Absent => !has_volume(claim.object()),
        Lookup::Unknown(_) => false,
    }
}

fn binds_on_first_use(timeline: &Timeline<'_>, claim: &Step<'_>) -> bool {
    let Lookup::Found(classes) = timeline.all_after(&Resource::of::<StorageClass>()) else {
        return false;
    };
    let is_its_class = |class: &&&Value| match class_named_by(claim.object()) {
        Some(name) => class.name() == name,
        None => is_default_class(class),
    };

    // Of several defaults the newest counts, which is not known of those that the change brings.
    let modes: Vec<_> = classes
        .iter()
        .filter(is_its_class)
        .map(|class| class.text("volumeBindingMode"))
        .collect();
    !modes.is_empty() && modes.iter().all(|mode| *mode == "WaitForFirstConsumer")
}

fn never_bound(consumer: &ObjectKey) -> Finding {
    let message = format!(
        "the deploy would hang: its class is WaitForFirstConsumer, and {consumer} is applied only once it is bound"
    );
    Finding::error(Rule::ApplyOrder, message).hint(format!("apply it together with {consumer}"))
}

fn never_used() -> Finding {
    let message =
        "the deploy hangs until a Pod uses this claim, since its class is WaitForFirstConsumer";
    Finding::warning(Rule::ApplyOrder, message)
        .hint("apply it last, or together with a Pod that uses it")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{
        check::findings_of,
        timeline::sample::{self, Sample, in_wave, object, with_spec, workload},
    };

    fn secret(key: &str) -> Value {
        let mut secret = object("Secret", "db");
        secret.set(&["data", key], "");
        secret
    }

    fn reader() -> Value {
        let variable = json!({"valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}});
        workload("Deployment", json!({"containers": [{"env": [variable]}]}))
    }

    fn external_secret() -> Value {
        json!({"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "metadata": {"name": "db"}})
    }

    #[rstest]
    #[case::a_later_wave(in_wave(1, secret("url")), None, 1)]
    #[case::the_same_wave(secret("url"), None, 0)]
    #[case::live_already(in_wave(1, secret("url")), Some(secret("url")), 0)]
    #[case::live_without_the_key(in_wave(1, secret("url")), Some(secret("host")), 1)]
    #[case::made_by_an_operator(in_wave(1, external_secret()), None, 1)]
    #[case::made_by_an_operator_before(in_wave(1, external_secret()), Some(secret("host")), 0)]
    fn a_wave_hangs_on_what_only_a_later_one_brings(
        #[case] provider: Value,
        #[case] live: Option<Value>,
        #[case] errors: usize,
    ) {
        let mut sample = Sample::of([reader(), provider]).deployed_by(sample::argocd());
        if let Some(live) = live {
            sample = sample.with_live(live);
        }

        assert_eq!(findings_of(&Gates, &sample).len(), errors);
    }

    #[test]
    fn a_workload_that_starts_no_pod_holds_nothing_up() {
        let sample = Sample::of([reader(), in_wave(1, secret("url"))])
            .deployed_by(sample::argocd())
            .with_live(reader());

        assert_eq!(findings_of(&Gates, &sample), []);
    }

    #[rstest]
    #[case::before_a_later_wave(1, 1)]
    #[case::in_the_last_wave(0, 0)]
    fn a_claim_without_a_pod_holds_up_what_is_behind_it(
        #[case] wave: i64,
        #[case] warnings: usize,
    ) {
        let claim = with_spec("PersistentVolumeClaim", "data", json!({}));
        let sample = Sample::of([claim, in_wave(wave, object("ConfigMap", "a"))])
            .deployed_by(sample::argocd())
            .with_live(default_class("WaitForFirstConsumer"));

        assert_eq!(findings_of(&Gates, &sample).len(), warnings);
    }

    fn default_class(mode: &str) -> Value {
        let mut class = object("StorageClass", "disk");
        class.set_annotation("storageclass.kubernetes.io/is-default-class", "true");
        class.set(&["volumeBindingMode"], mode);
        class
    }

    #[rstest]
    #[case::before_its_pod(-1, "WaitForFirstConsumer", 1)]
    #[case::with_its_pod(0, "WaitForFirstConsumer", 0)]
    #[case::bound_at_once(-1, "Immediate", 0)]
    fn a_claim_that_binds_on_first_use_cannot_come_first(
        #[case] wave: i64,
        #[case] mode: &str,
        #[case] errors: usize,
    ) {
        let claim = in_wave(wave, with_spec("PersistentVolumeClaim", "data", json!({})));
        let user = workload(
            "Deployment",
            json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
        );

        let sample = Sample::of([claim, user])
            .deployed_by(sample::argocd())
            .with_live(default_class(mode));

        assert_eq!(findings_of(&Gates, &sample).len(), errors);
    }
}
