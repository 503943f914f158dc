//! Quota in sum. A dry run measures each object alone against today's limits; this adds up what the change adds,
//! replicas included, against the limits as they will be.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::{
    Cause, Judgement, Probe, Trial, World, needs,
    usage::{PodTraits, Usage, is_in_scope},
};
use crate::{
    model::{Action, Effect, Finding, Object, ObjectKey, Quantity, Resource, Rule},
    plan::{Item, Order, Workload},
};

#[derive(Debug)]
pub struct Claim {
    pub usage: Usage,
    pub pod: Option<PodTraits>,
    /// Room that is needed only for a while: for a Job's Pod, or the extra Pod of a rolling update.
    pub passing: bool,
}

/// What going from `live` to `object` adds and frees.
pub fn claims(resource: &Resource, object: &Value, live: Option<&Value>, probe: Option<&Probe>) -> Vec<Claim> {
    let traits = |object: &Value| object.is("", "Pod").then(|| PodTraits::of(&object["spec"]));
    let own = |(object, sign)| Claim {
        usage: Usage::of_object(resource, object).times(sign),
        pod: traits(object),
        passing: false,
    };
    let mut claims: Vec<_> = [(object, 1)].into_iter().chain(live.map(|live| (live, -1))).map(own).collect();
    let Some(workload) = Workload::of(object) else { return claims };
    let (old, spec) = (live.and_then(Workload::of), &workload.template()["spec"]);
    let admitted = probe.and_then(|probe| probe.trial.object.as_ref()).map_or(spec, |pod| &pod["spec"]);
    let message = probe.and_then(|probe| probe.trial.refusal.as_ref()).map_or("", |refusal| &refusal.message);
    let each = Usage::of_pod(admitted).corrected_by(message);
    let claim = |usage, spec, passing| Claim { usage, pod: Some(PodTraits::of(spec)), passing };
    let starts = probe.is_some_and(|probe| probe.starts_pods);
    if starts
        && (workload.is_transient()
            || (workload.needs_surge()
                && old.is_some_and(|old| old.replicas() > 0 && old.template() != workload.template())))
    {
        claims.push(claim(each.clone(), admitted, true));
    }
    if !workload.is_transient() && (starts || old.is_some_and(|old| old.replicas() > workload.replicas())) {
        claims.push(claim(each.times(workload.replicas()), admitted, false));
        // The old Pods are taken to have got the same sidecars and defaults from admission as the new.
        let added = each.plus(&Usage::of_pod(spec).times(-1));
        claims.extend(old.map(|old| {
            let old_spec = &old.template()["spec"];
            claim(
                Usage::of_pod(old_spec).plus(&added).times(-old.replicas()),
                if old_spec == spec { admitted } else { old_spec },
                false,
            )
        }));
        let new_replicas = (workload.replicas() - old.map_or(0, |old| old.replicas())).max(0);
        let volumes = object
            .list("spec.volumeClaimTemplates")
            .iter()
            .map(|claim| Usage::of_claim(&claim["spec"]).times(new_replicas));
        claims.extend(volumes.map(|usage| Claim { usage, pod: None, passing: false }));
    }
    claims
}

/// Whether any quota bears on the namespace, now or after the change.
pub fn namespaces_with_quota(world: World<'_>) -> BTreeSet<String> {
    let live =
        world.facts.quotas.iter().filter(|(_, quotas)| !quotas.is_empty()).map(|(namespace, _)| namespace.clone());
    let brought = world.change.items.iter().filter(|item| item.key.is("", "ResourceQuota"));
    live.chain(brought.filter_map(|item| item.key.namespace.clone())).collect()
}

pub fn check(world: World<'_>, judgements: &mut [Option<Judgement>]) {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    let mut seen = HashSet::new();
    for (item, judgement) in world.change.items.iter().zip(judgements) {
        let (Some(namespace), Some(judgement)) = (&item.key.namespace, judgement) else { continue };
        take_over_refusals(world, namespace, judgement);
        if !judgement.claims.is_empty() && judgement.trial.is_accepted() && seen.insert(&item.key) {
            by_namespace.entry(namespace).or_default().push((item, judgement));
        }
    }
    for (namespace, mut members) in by_namespace {
        let live = world.facts.quotas.get(namespace).map_or(&[][..], Vec::as_slice);
        let brought = world
            .change
            .items
            .iter()
            .filter(|item| item.key.is("", "ResourceQuota") && item.key.namespace.as_ref() == Some(namespace));
        let quotas: BTreeMap<_, _> =
            live.iter().chain(brought.map(Item::object)).map(|quota| (quota.name(), quota)).collect();
        for (name, quota) in quotas {
            let today = live.iter().find(|quota| quota.name() == name).unwrap_or(&Value::Null);
            let resources: BTreeSet<_> =
                quota.entries("spec.hard").chain(today.entries("spec.hard")).map(|(name, _)| name).collect();
            for resource in resources {
                Ledger { world, key: quota_key(namespace, name), quota, today, resource }.check(&mut members);
            }
        }
    }
}

fn quota_key(namespace: &str, name: &str) -> ObjectKey {
    ObjectKey::new("", "ResourceQuota", Some(namespace), name)
}

/// Quota is the last step of admission, so a refusal by it means that all else passed. Where the dry run measured the
/// wrong thing, the sum decides in its place.
fn take_over_refusals(world: World<'_>, namespace: &str, judgement: &mut Judgement) {
    let exceeded = |trial: &Trial| match &trial.refusal.as_ref()?.cause {
        Cause::QuotaExceeded(name) => Some(quota_key(namespace, name)),
        _ => None,
    };
    let can_add_up = world.facts.quotas.contains_key(namespace) || world.facts.lacks_namespace(namespace);
    let is_changed = |key: ObjectKey| world.change.with_key(&key).any(Item::is_checked);
    if exceeded(&judgement.trial).is_some_and(|key| judgement.trial.recreated || (can_add_up && is_changed(key))) {
        judgement.trial.refusal = None;
    }
    let Some(probe) = judgement.probe.as_mut().filter(|probe| exceeded(&probe.trial).is_some()) else { return };
    if can_add_up {
        probe.trial.refusal = None;
    } else if let Some(refusal) = probe.trial.refusal.take_if(|_| judgement.action != Action::Create) {
        let message =
            format!("a further Pod does not fit the quota, though the old ones may make room: {}", refusal.message);
        probe.trial.findings.push(
            Finding::warning(Rule::QuotaExceeded, message)
                .hint("let the checker list resourcequotas for a full answer"),
        );
    }
}

/// One resource of one quota.
struct Ledger<'a> {
    world: World<'a>,
    key: ObjectKey,
    quota: &'a Value,
    today: &'a Value,
    resource: &'a str,
}

impl Ledger<'_> {
    fn sum(&self, judgement: &Judgement, passing: bool) -> Quantity {
        let counted = judgement
            .claims
            .iter()
            .filter(|claim| claim.passing == passing && is_in_scope(self.quota, claim.pod.as_ref()));
        counted.fold(Quantity::ZERO, |sum, claim| sum + claim.usage.get(self.resource))
    }

    fn check(&self, members: &mut [(&Item<'_>, &mut Judgement)]) {
        let used = Quantity::of(&self.today["status"]["used"][self.resource]).unwrap_or_default();
        let mut total =
            members.iter().fold(used, |total, (_, judgement)| total + self.sum(judgement, false).min(Quantity::ZERO));
        for passing in [false, true] {
            for (item, judgement) in members.iter_mut() {
                let wanted = self.sum(judgement, passing);
                // A rolling update needs its extra Pod before it has grown.
                let own = if passing { self.sum(judgement, false).max(Quantity::ZERO) } else { Quantity::ZERO };
                if wanted <= Quantity::ZERO
                    || judgement
                        .trial
                        .findings
                        .iter()
                        .any(|it| it.rejects() && it.message.contains(&self.key.to_string()))
                {
                    continue;
                }
                let finding = self.judge(item, judgement, total + own.times(-1), wanted, passing);
                if !passing && !finding.as_ref().is_some_and(Finding::rejects) {
                    total = total + wanted;
                }
                judgement.trial.findings.extend(finding);
            }
        }
    }

    fn judge(
        &self,
        item: &Item<'_>,
        judgement: &Judgement,
        taken: Quantity,
        wanted: Quantity,
        passing: bool,
    ) -> Option<Finding> {
        let exceeded =
            |quota: &Value| Quantity::of(&quota["spec"]["hard"][self.resource]).filter(|hard| taken + wanted > *hard);
        let for_pods = Workload::of(item.object()).is_some() && !self.resource.starts_with("count/")
            || self.resource == "count/pods" && !item.key.is("", "Pod");
        let hard = match self.world.change.provider(&self.key, item, judgement.tool()) {
            None => exceeded(self.today)?,
            Some((provider, Order::Before)) => exceeded(provider.object())?,
            Some((provider, order)) => match (exceeded(self.today)?, exceeded(provider.object())) {
                (_, Some(hard)) => hard,
                // Controllers retry their Pods until the raise is there.
                _ => return needs::order_finding(provider, order).filter(|_| !for_pods),
            },
        };
        let what = if passing { "one more Pod needs" } else { "this adds" };
        let message = format!(
            "exceeded quota: {what} {wanted} of {} to the {taken} in use with the rest of the change, and {} allows {hard}",
            self.resource, self.key
        );
        let finding = Finding::new(Effect::Rejects, Rule::QuotaExceeded, message);
        Some(match (for_pods, passing && item.key.group == "apps") {
            (true, true) => finding
                .prefixed("accepted, but its rollout would stall")
                .hint("raise the quota, or let `maxUnavailable` be at least 1"),
            (true, false) => finding
                .prefixed("accepted, but its Pods would be refused")
                .hint("ask for fewer or smaller Pods, or raise the quota"),
            (false, _) => finding.hint("ask for less, or raise the quota"),
        })
    }
}
