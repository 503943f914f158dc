//! What a change to one object asks of quota, and what it gives back.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::{Probe, World};
use crate::{
    k8s::{
        quantity::Quantity,
        usage::{PodTraits, Usage},
        workload::Workload,
    },
    model::{Object, Resource},
    timeline::{change::Item, limits},
};

#[derive(Debug)]
pub struct Claim {
    pub usage: Usage,
    pub pod: Option<PodTraits>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// In use before the change. It counts only where the quota's own status does not say.
    Held,
    /// Added, or if negative freed, for good.
    Lasting,
    /// Room that is needed for a while: for a Job's Pod, or the extra Pod of a rolling update.
    Passing,
    /// A Pod that takes the place of an old one, which fails only where the namespace is over its quota.
    Replacing,
}

pub fn of(
    world: World<'_>,
    item: &Item<'_>,
    resource: &Resource,
    object: &Value,
    live: Option<&Value>,
    probe: Option<&Probe>,
) -> Vec<Claim> {
    let own = |object: &Value, sign, span| {
        let pod = object.is("", "Pod").then(|| PodTraits::of(&object["spec"]));
        Claim {
            usage: Usage::of_object(resource, object).times(sign),
            pod,
            span,
        }
    };
    let mut claims = vec![own(object, 1, Span::Lasting)];
    claims.extend(
        live.iter()
            .flat_map(|live| [own(live, -1, Span::Lasting), own(live, 1, Span::Held)]),
    );
    if let Some(workload) = Workload::of(object) {
        claims.extend(of_pods(
            world,
            item,
            workload,
            live.and_then(Workload::of),
            probe,
        ));
    }
    claims
}

fn of_pods(
    world: World<'_>,
    item: &Item<'_>,
    workload: Workload<'_>,
    old: Option<Workload<'_>>,
    probe: Option<&Probe>,
) -> Vec<Claim> {
    let namespace = item.key.namespace.as_deref().unwrap_or_default();
    let today: Vec<_> = world
        .facts
        .limit_ranges
        .get(namespace)
        .into_iter()
        .flatten()
        .collect();
    let to_be: Vec<_> = limits::in_change(world, namespace)
        .map(Item::object)
        .chain(today.iter().copied())
        .collect();
    let defaulted = limits::with_defaults(workload.template(), &to_be);
    let admitted = &probe
        .and_then(|probe| probe.trial.object.as_ref())
        .unwrap_or(&defaulted)["spec"];
    let message = probe
        .and_then(|probe| probe.trial.refusal.as_ref())
        .map_or("", |refusal| &refusal.message);
    let each = Usage::of_pod(admitted).corrected_by(message);
    let claim = |usage, spec: &Value, span| Claim {
        usage,
        pod: Some(PodTraits::of(spec)),
        span,
    };
    let starts = probe.is_some_and(|probe| probe.starts_pods);
    if workload.is_transient() {
        return Vec::from_iter(starts.then(|| claim(each, admitted, Span::Passing)));
    }
    let mut claims = Vec::new();
    let resized = starts || old.is_some_and(|old| old.replicas() > workload.replicas());
    claims.extend(resized.then(|| claim(each.times(workload.replicas()), admitted, Span::Lasting)));
    if let Some(old) = old.filter(|old| old.replicas() > 0) {
        // The old Pods are taken to have got the same sidecars from admission as the new.
        let injected = each
            .clone()
            .plus(&Usage::of_pod(&defaulted["spec"]).times(-1));
        let spec = &limits::with_defaults(old.template(), &today)["spec"];
        let held = Usage::of_pod(spec).plus(&injected).times(old.replicas());
        claims.extend(resized.then(|| claim(held.times(-1), spec, Span::Lasting)));
        claims.push(claim(held, spec, Span::Held));
        let span = if workload.needs_surge() {
            Span::Passing
        } else {
            Span::Replacing
        };
        claims.extend(
            (starts && old.template() != workload.template()).then(|| claim(each, admitted, span)),
        );
    }
    let lasting = |usage| Claim {
        usage,
        pod: None,
        span: Span::Lasting,
    };
    if starts
        && workload.object.kind() == "Deployment"
        && old.is_none_or(|old| old.template() != workload.template())
    {
        claims.push(lasting(Usage(
            [("count/replicasets.apps".into(), Quantity::whole(1))].into(),
        )));
    }
    if starts {
        let volumes = new_volume_claims(world, namespace, workload, old);
        claims.extend(
            volumes
                .iter()
                .map(|claim| lasting(Usage::of_claim(&claim["spec"]))),
        );
    }
    claims
}

/// The claims that a StatefulSet's controller would create. Those of replicas that were scaled away are still there.
pub fn new_volume_claims(
    world: World<'_>,
    namespace: &str,
    workload: Workload<'_>,
    old: Option<Workload<'_>>,
) -> Vec<Value> {
    let resource = Resource::of::<PersistentVolumeClaim>();
    let mut claims = workload.volume_claims(old.map_or(0, |old| old.replicas()));
    claims.retain(|claim| {
        world
            .facts
            .live(&resource, &resource.key(Some(namespace), claim.name()))
            .known()
            .ok()
            .flatten()
            .is_none()
    });
    claims
}
