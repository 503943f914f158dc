//! What a step asks of quota, and what it gives back.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::probe::{PodChange, Probe};
use crate::{
    cluster::{Read, Reads},
    k8s::{
        quantity::Quantity,
        usage::{PodTraits, Usage},
        wording::Cause,
        workload::Workload,
    },
    model::{Lookup, Object, Resource},
    timeline::{Deletion, Step, Timeline},
};

/// An amount of quota, for a time.
#[derive(Debug)]
pub struct Demand {
    pub usage: Usage,
    /// What the scopes of a quota go by. Absent for what is no Pod.
    pub pod: Option<PodTraits>,
    pub span: Span,
}

/// For how long a demand holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// In use before the change. It counts only where the quota's own status does not say.
    Held,
    /// Added, or if negative freed, for good.
    Lasting,
    /// Room that is needed for a while: for a Job's Pod, or the extra Pod of a rolling update.
    Passing,
    /// A Pod that takes the place of an old one, which fails only where the namespace is over its
    /// quota.
    Replacing,
}

/// One of a workload's Pods.
struct PodSize {
    usage: Usage,
    traits: PodTraits,
}

/// A workload on its way from the live version to the new one.
struct Rollout<'a> {
    timeline: &'a Timeline<'a>,
    namespace: &'a str,
    new: Workload<'a>,
    old: Option<Workload<'a>>,
    probe: Option<&'a Probe>,
}

/// The claims of replicas that were scaled away are still there, and are not made again.
pub fn needs(step: &Step<'_>, reads: &mut Reads) {
    let Some(workload) = Workload::of(step.object()) else {
        return;
    };
    for claim in workload.volume_claims(0) {
        let resource = Resource::of::<PersistentVolumeClaim>();
        let key = resource.key(step.namespace(), claim.name());
        reads.add_for_check(
            Read::Object(resource, key),
            "the new claims of a StatefulSet were not checked",
        );
    }
}

/// `object` is the step's object as it would be stored.
pub fn of(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    object: &Value,
    live: Option<&Value>,
    probe: Option<&Probe>,
) -> Vec<Demand> {
    let (Some(resource), Some(namespace)) = (step.resource(), step.namespace()) else {
        return Vec::new();
    };

    let mut demands = vec![of_object(resource, object, 1, Span::Lasting)];
    if let Some(live) = live {
        demands.push(of_object(resource, live, -1, Span::Lasting));
        demands.push(of_object(resource, live, 1, Span::Held));
    }

    if let Some(new) = Workload::of(object) {
        let rollout = Rollout {
            timeline,
            namespace,
            new,
            old: live.and_then(Workload::of),
            probe,
        };
        demands.extend(rollout.of_pods());
        demands.extend(rollout.of_other_objects());
    }
    demands
}

/// What a live object holds, with its Pods, and gives back when it is deleted.
pub fn held_by(timeline: &Timeline<'_>, deletion: &Deletion<'_>) -> Vec<Demand> {
    let (Some(resource), Some(namespace), Lookup::Found(live)) = (
        deletion.resource,
        &deletion.key.namespace,
        timeline.live_before(deletion),
    ) else {
        return Vec::new();
    };

    let mut demands = vec![of_object(resource, &live, 1, Span::Held)];
    if let Some(workload) = Workload::of(&live)
        && !workload.is_transient()
    {
        let pod = timeline.with_defaults_before(workload.template(), namespace);
        demands.push(PodSize::of(&pod).demand(workload.replicas(), Span::Held));
    }
    if live.kind() == "Deployment" {
        demands.push(Demand {
            usage: one_replica_set(),
            pod: None,
            span: Span::Held,
        });
    }
    demands
}

fn one_replica_set() -> Usage {
    Usage([("count/replicasets.apps".into(), Quantity::whole(1))].into())
}

/// The claims that a StatefulSet's controller would create.
pub fn new_volume_claims(
    timeline: &Timeline<'_>,
    namespace: &str,
    new: Workload<'_>,
    old: Option<Workload<'_>>,
) -> Vec<Value> {
    let resource = Resource::of::<PersistentVolumeClaim>();
    let mut claims = new.volume_claims(old.map_or(0, |old| old.replicas()));
    claims.retain(|claim| {
        let key = resource.key(Some(namespace), claim.name());
        timeline.facts.object(&resource, &key).is_absent()
    });
    claims
}

fn of_object(resource: &Resource, object: &Value, count: i64, span: Span) -> Demand {
    let pod = if object.is("", "Pod") {
        Some(PodTraits::of(&object["spec"]))
    } else {
        None
    };
    Demand {
        usage: Usage::of_object(resource, object).times(count),
        pod,
        span,
    }
}

impl PodSize {
    fn of(pod: &Value) -> Self {
        Self {
            usage: Usage::of_pod(&pod["spec"]),
            traits: PodTraits::of(&pod["spec"]),
        }
    }

    fn demand(&self, count: i64, span: Span) -> Demand {
        Demand {
            usage: self.usage.times(count),
            pod: Some(self.traits.clone()),
            span,
        }
    }
}

impl Rollout<'_> {
    fn starts_pods(&self) -> bool {
        self.probe
            .is_some_and(|probe| probe.change == PodChange::Starts)
    }

    fn has_new_template(&self) -> bool {
        self.old
            .is_none_or(|old| old.template() != self.new.template())
    }

    fn of_pods(&self) -> Vec<Demand> {
        let written = self
            .timeline
            .with_defaults_after(self.new.template(), self.namespace);
        let new_pod = self.as_admitted(&written);

        let mut demands = Vec::new();
        if self.new.is_transient() {
            if self.starts_pods() {
                demands.push(new_pod.demand(1, Span::Passing));
            }
            return demands;
        }

        let old_replicas = self.old.map_or(0, |old| old.replicas());
        let is_resized = self.starts_pods() || old_replicas > self.new.replicas();
        if is_resized {
            demands.push(new_pod.demand(self.new.replicas(), Span::Lasting));
        }

        let Some(old) = self.old.filter(|old| old.replicas() > 0) else {
            return demands;
        };
        // The old Pods are taken to have got the same sidecars from admission as the new.
        let injected = new_pod
            .usage
            .clone()
            .plus(&PodSize::of(&written).usage.times(-1));
        let mut old_pod = PodSize::of(
            &self
                .timeline
                .with_defaults_before(old.template(), self.namespace),
        );
        old_pod.usage = old_pod.usage.plus(&injected);

        demands.push(old_pod.demand(old_replicas, Span::Held));
        if is_resized {
            demands.push(old_pod.demand(-old_replicas, Span::Lasting));
        }
        if self.starts_pods() && self.has_new_template() {
            let span = if self.new.needs_surge() {
                Span::Passing
            } else {
                Span::Replacing
            };
            demands.push(new_pod.demand(1, span));
        }
        demands
    }

    /// With what admission adds, as far as the probe has shown it.
    fn as_admitted(&self, written: &Value) -> PodSize {
        let Some(probe) = self.probe else {
            return PodSize::of(written);
        };
        let answer = &probe.evidence.answer;

        let mut size = PodSize::of(answer.stored().unwrap_or(written));
        if let Some(Cause::QuotaExceeded { requested, .. }) = answer.cause_even_if_excused() {
            size.usage = size.usage.at_least(requested);
        }
        size
    }

    /// The ReplicaSet of a Deployment, and the claims of a StatefulSet.
    fn of_other_objects(&self) -> Vec<Demand> {
        if !self.starts_pods() {
            return Vec::new();
        }

        let mut usages = Vec::new();
        if self.new.object.kind() == "Deployment" && self.has_new_template() {
            usages.push(one_replica_set());
        }
        for claim in new_volume_claims(self.timeline, self.namespace, self.new, self.old) {
            usages.push(Usage::of_claim(&claim["spec"]));
        }
        usages
            .into_iter()
            .map(|usage| Demand {
                usage,
                pod: None,
                span: Span::Lasting,
            })
            .collect()
    }
}
