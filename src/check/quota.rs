//! Quota in sum. A dry run measures each object alone against today's limits; this adds up what the change adds,
//! replicas included, against the limits as they will be.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use crate::{
    dry_run::{Judgement, Trial, World, demands::Span},
    k8s::{
        quantity::Quantity,
        usage::{Usage, is_in_scope},
        wording::Cause,
        workload::Workload,
    },
    model::{Action, Effect, Finding, Object, ObjectKey, Rule},
    timeline::{change::Item, needs, order::Order},
};

/// Whether any quota bears on the namespace, now or after the change.
pub fn namespaces_with_quota(world: World<'_>) -> BTreeSet<String> {
    let live = world
        .facts
        .quotas
        .iter()
        .filter(|(_, quotas)| !quotas.is_empty())
        .map(|(namespace, _)| namespace.clone());
    let brought = world
        .change
        .items
        .iter()
        .filter(|item| item.key.is("", "ResourceQuota"));
    live.chain(brought.filter_map(|item| item.key.namespace.clone()))
        .collect()
}

pub fn check(world: World<'_>, judgements: &mut [Option<Judgement>]) {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    let mut seen = HashSet::new();
    let frees = |judgement: &Judgement| {
        let lasting = judgement
            .claims
            .iter()
            .filter(|claim| claim.span == Span::Lasting);
        lasting
            .fold(Usage::default(), |sum, claim| sum.plus(&claim.usage))
            .0
            .values()
            .any(|net| *net < Quantity::ZERO)
    };
    let freeing = world
        .change
        .items
        .iter()
        .filter(|item| judgements[item.index].as_ref().is_some_and(frees));
    let freed: HashSet<_> = freeing
        .filter_map(|item| item.key.namespace.as_ref())
        .collect();
    for (item, judgement) in world.change.items.iter().zip(judgements) {
        let (Some(namespace), Some(judgement)) = (&item.key.namespace, judgement) else {
            continue;
        };
        take_over_refusals(world, namespace, freed.contains(namespace), judgement);
        let is_decided = judgement
            .probe
            .as_ref()
            .is_some_and(|probe| exceeded_quota(&probe.trial).is_some());
        if !judgement.claims.is_empty()
            && judgement.trial.is_accepted()
            && !is_decided
            && seen.insert(&item.key)
        {
            by_namespace
                .entry(namespace)
                .or_default()
                .push((item, judgement));
        }
    }
    for (namespace, mut members) in by_namespace {
        let live = world
            .facts
            .quotas
            .get(namespace)
            .map_or(&[][..], Vec::as_slice);
        let brought = world.change.items.iter().filter(|item| {
            item.key.is("", "ResourceQuota") && item.key.namespace.as_ref() == Some(namespace)
        });
        let quotas: BTreeMap<_, _> = live
            .iter()
            .chain(brought.map(Item::object))
            .map(|quota| (quota.name(), quota))
            .collect();
        for (name, quota) in quotas {
            let today = live
                .iter()
                .find(|quota| quota.name() == name)
                .unwrap_or(&Value::Null);
            let resources: BTreeSet<_> = quota
                .entries("spec.hard")
                .chain(today.entries("spec.hard"))
                .map(|(name, _)| name)
                .collect();
            for resource in resources {
                Ledger {
                    world,
                    key: quota_key(namespace, name),
                    quota,
                    today,
                    resource,
                }
                .check(&mut members);
            }
        }
    }
}

fn quota_key(namespace: &str, name: &str) -> ObjectKey {
    ObjectKey::new("", "ResourceQuota", Some(namespace), name)
}

fn exceeded_quota(trial: &Trial) -> Option<&str> {
    match &trial.refusal.as_ref()?.cause {
        Cause::QuotaExceeded(name) => Some(name),
        _ => None,
    }
}

/// Quota is the last step of admission, so a refusal by it means that all else passed. Where the dry run measured the
/// wrong thing, the sum decides in its place.
fn take_over_refusals(
    world: World<'_>,
    namespace: &str,
    change_frees_room: bool,
    judgement: &mut Judgement,
) {
    let can_add_up =
        world.facts.quotas.contains_key(namespace) || world.facts.lacks_namespace(namespace);
    let is_changed = |name: &str| {
        world
            .change
            .with_key(&quota_key(namespace, name))
            .any(Item::is_checked)
    };
    if exceeded_quota(&judgement.trial)
        .is_some_and(|name| judgement.trial.recreated || (can_add_up && is_changed(name)))
    {
        judgement.trial.refusal = None;
    }
    let Some(probe) = &mut judgement.probe else {
        return;
    };
    let Some(is_changed) = exceeded_quota(&probe.trial).map(is_changed) else {
        return;
    };
    let has_old_pods = judgement.action != Action::Create;
    if can_add_up && (has_old_pods || is_changed || change_frees_room) {
        probe.trial.refusal = None;
    } else if let Some(refusal) = probe.trial.refusal.take_if(|_| has_old_pods) {
        let message = format!(
            "a further Pod does not fit the quota, though the old ones may make room: {}",
            refusal.message
        );
        let hint = "let the checker list resourcequotas for a full answer";
        probe
            .trial
            .findings
            .push(Finding::warning(Rule::QuotaExceeded, message).hint(hint));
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
    fn sum(&self, judgement: &Judgement, span: Span) -> Quantity {
        let counted = judgement
            .claims
            .iter()
            .filter(|claim| claim.span == span && is_in_scope(self.quota, claim.pod.as_ref()));
        counted.fold(Quantity::ZERO, |sum, claim| {
            sum + claim.usage.get(self.resource)
        })
    }

    fn check(&self, members: &mut [(&Item<'_>, &mut Judgement)]) {
        // A new limit has no status yet. What the change's own objects hold is the least that is in use.
        let held = || {
            members.iter().fold(Quantity::ZERO, |sum, (_, judgement)| {
                sum + self.sum(judgement, Span::Held)
            })
        };
        let used = Quantity::of(&self.today["status"]["used"][self.resource]).unwrap_or_else(held);
        let mut total = members.iter().fold(used, |total, (_, judgement)| {
            total + self.sum(judgement, Span::Lasting).min(Quantity::ZERO)
        });
        for span in [Span::Lasting, Span::Passing, Span::Replacing] {
            for (item, judgement) in members.iter_mut() {
                let wanted = self.sum(judgement, span);
                let is_said = |finding: &Finding| {
                    finding.rejects() && finding.message.contains(&self.key.to_string())
                };
                if wanted <= Quantity::ZERO || judgement.trial.findings.iter().any(is_said) {
                    continue;
                }
                let not_yet_in_use = match span {
                    // A rolling update needs its extra Pod before it has grown.
                    Span::Passing => self.sum(judgement, Span::Lasting).max(Quantity::ZERO),
                    Span::Replacing => wanted,
                    Span::Lasting | Span::Held => Quantity::ZERO,
                };
                let finding = self.judge(
                    item,
                    judgement,
                    total + not_yet_in_use.times(-1),
                    wanted,
                    span,
                );
                if span == Span::Lasting && !finding.as_ref().is_some_and(Finding::rejects) {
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
        span: Span,
    ) -> Option<Finding> {
        let exceeded = |quota: &Value| {
            Quantity::of(&quota["spec"]["hard"][self.resource])
                .filter(|hard| taken + wanted > *hard)
        };
        let for_pods = Workload::of(item.object()).is_some()
            && !self.resource.starts_with("count/")
            || self.resource == "count/pods" && !item.key.is("", "Pod");
        let hard = match self
            .world
            .change
            .provider(&self.key, item, judgement.tool())
        {
            None => exceeded(self.today)?,
            Some((provider, Order::Before)) => exceeded(provider.object())?,
            Some((provider, order)) => match (exceeded(self.today)?, exceeded(provider.object())) {
                (_, Some(hard)) => hard,
                // Controllers retry their Pods until the raise is there.
                _ => return needs::order_finding(provider, order).filter(|_| !for_pods),
            },
        };
        let what = if span == Span::Lasting {
            "this adds"
        } else {
            "a new Pod adds"
        };
        let message = format!(
            "exceeded quota: {what} {wanted} of {} to the {taken} in use with the rest of the change, \
             and {} allows {hard}",
            self.resource, self.key
        );
        let finding = Finding::new(Effect::Rejects, Rule::QuotaExceeded, message);
        Some(
            match (for_pods, span == Span::Passing && item.key.group == "apps") {
                (true, true) => finding
                    .prefixed("accepted, but its rollout would stall")
                    .hint("raise the quota, or let `maxUnavailable` be at least 1"),
                (true, false) => finding
                    .prefixed("accepted, but its Pods would be refused")
                    .hint("ask for fewer or smaller Pods, or raise the quota"),
                (false, _) => finding.hint("ask for less, or raise the quota"),
            },
        )
    }
}
