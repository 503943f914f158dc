//! Quota in sum. A dry run measures each object alone against today's limits; this adds up what the
//! change adds, replicas included, against the limits as they will be.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    dry_run::{Demand, Review, Span, held_by},
    k8s::{quantity::Quantity, quota::Quota, workload::Workload},
    model::{FieldPath, Finding, ObjectKey, Rule},
    timeline::{Event, Order, Provider, Step, Timeline, Viewpoint},
};

/// Finds the steps that no longer fit.
pub struct QuotaInSum;

/// A step that asks something of the quotas of its namespace.
#[derive(Clone, Copy)]
struct Consumer<'a> {
    step: &'a Step<'a>,
    review: &'a Review,
}

/// One resource of one quota.
struct Ledger<'a> {
    timeline: &'a Timeline<'a>,
    key: &'a ObjectKey,
    before: Option<&'a Quota>,
    after: &'a Quota,
    resource: &'a str,
    /// What the deletions in its namespace give back.
    releases: &'a [(Event<'a>, Vec<Demand>)],
}

/// What one consumer asks of one resource, for one span.
struct Entry<'a> {
    span: Span,
    in_use: Quantity,
    wanted: Quantity,
    /// A deletion that would make room, if it came in time.
    late_release: Option<Provider<'a>>,
}

enum Fit<'a> {
    Fits,
    /// It fits once this step has raised the limit, which comes too late.
    OnceRaised(Provider<'a>),
    Exceeds {
        limit: Quantity,
    },
}

impl Check for QuotaInSum {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        timeline.needs_quotas(reads);
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (namespace, consumers) in consumers_by_namespace(context) {
            let mut releases = Vec::new();
            for deletion in context.timeline.deletions_in(namespace) {
                releases.push((
                    Event::Deletion(deletion),
                    held_by(context.timeline, deletion),
                ));
            }

            for versions in context.timeline.quotas_of(namespace) {
                let before = versions.before.and_then(Quota::of);
                let Some(after) = Quota::of(versions.after) else {
                    continue;
                };

                let mut resources: BTreeSet<_> = after.hard.keys().collect();
                resources.extend(before.iter().flat_map(|before| before.hard.keys()));

                // One quota refuses a step once, whichever resources it lacks.
                let mut refused = HashSet::new();
                for resource in resources {
                    let ledger = Ledger {
                        timeline: context.timeline,
                        key: &versions.key,
                        before: before.as_ref(),
                        after: &after,
                        resource,
                        releases: &releases,
                    };
                    ledger.add_up(&consumers, &mut refused, findings);
                }
            }
        }
    }
}

fn consumers_by_namespace<'a>(context: &CheckContext<'a>) -> BTreeMap<&'a str, Vec<Consumer<'a>>> {
    let mut consumers = BTreeMap::<_, Vec<_>>::new();
    let mut seen = HashSet::new();
    for (step, review) in context.admitted() {
        if let Some(namespace) = step.namespace()
            && !review.impact.demands.is_empty()
            && !review.has_pods_over_quota()
            && seen.insert(&step.key)
        {
            consumers
                .entry(namespace)
                .or_default()
                .push(Consumer { step, review });
        }
    }
    consumers
}

impl<'a> Ledger<'a> {
    /// First comes what the change frees, then what it adds for good, and then what it needs for a
    /// while on top of that.
    fn add_up(
        &self,
        consumers: &[Consumer<'a>],
        refused: &mut HashSet<usize>,
        findings: &mut Findings,
    ) {
        let mut total = self.used_today(consumers);
        for consumer in consumers {
            total = total + self.demand(consumer, Span::Lasting).min(Quantity::ZERO);
        }

        if let Some((quota, warning)) = self.lowered_below(total) {
            findings.add(quota, warning);
        }

        for span in [Span::Lasting, Span::Passing, Span::Replacing] {
            for consumer in consumers {
                let entry = self.entry(consumer, span, total);
                if entry.wanted <= Quantity::ZERO || refused.contains(&consumer.step.index) {
                    continue;
                }

                let finding = self.finding(consumer, &entry);
                if finding.as_ref().is_some_and(Finding::rejects) {
                    refused.insert(consumer.step.index);
                } else if span == Span::Lasting {
                    total = total + entry.wanted;
                }
                if let Some(finding) = finding {
                    findings.add(consumer.step, finding);
                }
            }
        }
    }

    /// The server takes such a limit, and the Pods stay. But none can be replaced.
    fn lowered_below(&self, in_use: Quantity) -> Option<(&'a Step<'a>, Finding)> {
        let step = self
            .timeline
            .writing(self.key)
            .find(|step| step.is_checked())?;
        let deleted: Quantity = self
            .releases
            .iter()
            .map(|(_, demands)| self.amount_of(demands, Span::Held))
            .sum();
        let in_use = in_use - deleted;

        let limit = self.after.exceeded_by(self.resource, in_use)?;
        if self
            .before
            .and_then(|quota| quota.hard.get(self.resource))
            .is_some_and(|old| *old <= limit)
        {
            return None;
        }
        let message = format!(
            "this allows {limit} of {}, but {in_use} stay in use, so nothing that it counts can be created or replaced",
            self.resource
        );
        let warning = Finding::warning(Rule::QuotaExceeded, message)
            .hint("use less first, or keep the limit above what is in use");
        Some((
            step,
            warning.field(FieldPath::of("spec.hard").key(self.resource)),
        ))
    }

    /// A new limit has no status yet. What the change's own objects hold is the least that is in
    /// use.
    fn used_today(&self, consumers: &[Consumer<'_>]) -> Quantity {
        match self.counted_use() {
            Some(used) => used,
            None => consumers
                .iter()
                .map(|consumer| self.demand(consumer, Span::Held))
                .sum(),
        }
    }

    fn counted_use(&self) -> Option<Quantity> {
        self.before?.used.get(self.resource).copied()
    }

    fn demand(&self, consumer: &Consumer<'_>, span: Span) -> Quantity {
        self.amount_of(&consumer.review.impact.demands, span)
    }

    fn amount_of(&self, demands: &[Demand], span: Span) -> Quantity {
        let demands = demands.iter();
        let counted =
            demands.filter(|demand| demand.span == span && self.after.counts(demand.pod.as_ref()));
        counted.map(|demand| demand.usage.get(self.resource)).sum()
    }

    /// What deletions give back in time for the consumer, and the first that comes too late.
    fn freed_for(&self, consumer: &Consumer<'a>) -> (Quantity, Option<Provider<'a>>) {
        let mut freed = Quantity::ZERO;
        let mut too_late = None;
        // Where the quota has not counted yet, what is deleted was never added.
        if self.counted_use().is_none() {
            return (freed, too_late);
        }

        for (event, demands) in self.releases {
            let amount = self.amount_of(demands, Span::Held);
            let release = self.viewpoint_of_use(consumer).see(*event);
            if release.order != Order::Never {
                freed = freed + amount;
            } else if amount > Quantity::ZERO {
                too_late.get_or_insert(release);
            }
        }
        (freed, too_late)
    }

    fn viewpoint(&self, consumer: &Consumer<'a>) -> Viewpoint<'a> {
        Viewpoint::new(self.timeline, consumer.step, consumer.review.conduct())
    }

    /// Controllers retry their Pods until there is room, unless a gate waits for those.
    fn viewpoint_of_use(&self, consumer: &Consumer<'a>) -> Viewpoint<'a> {
        let viewpoint = self.viewpoint(consumer);
        if self.is_used_by_pods_of(consumer.step) {
            return viewpoint.for_health(consumer.review.health());
        }
        viewpoint
    }

    fn entry(&self, consumer: &Consumer<'a>, span: Span, total: Quantity) -> Entry<'a> {
        let (freed, late_release) = self.freed_for(consumer);
        let total = total - freed;
        let wanted = self.demand(consumer, span);
        let in_use = match span {
            // A rolling update needs its extra Pod before it has grown.
            Span::Passing => total - self.demand(consumer, Span::Lasting).max(Quantity::ZERO),
            Span::Replacing => total - wanted,
            Span::Lasting | Span::Held => total,
        };
        Entry {
            span,
            in_use,
            wanted,
            late_release,
        }
    }

    /// Against the limit that is in force at the consumer's step.
    fn fit(&self, consumer: &Consumer<'a>, amount: Quantity) -> Fit<'a> {
        let exceeded = |quota: Option<&Quota>| quota?.exceeded_by(self.resource, amount);
        let exceeded_today = exceeded(self.before);

        let viewpoint = self.viewpoint(consumer);
        let deletion = || viewpoint.once(self.key, |quota| quota.is_none());
        let Some(provider) = viewpoint.provider(self.key).or_else(deletion) else {
            return exceeded_today.map_or(Fit::Fits, |limit| Fit::Exceeds { limit });
        };
        let comes_first = provider.order == Order::Before;
        if !comes_first && exceeded_today.is_none() {
            return Fit::Fits;
        }
        match exceeded(Quota::of(provider.object()).as_ref()) {
            Some(limit) => Fit::Exceeds { limit },
            None if comes_first => Fit::Fits,
            None => Fit::OnceRaised(provider),
        }
    }

    fn finding(&self, consumer: &Consumer<'a>, entry: &Entry<'_>) -> Option<Finding> {
        match self.fit(consumer, entry.in_use + entry.wanted) {
            Fit::Fits => None,
            Fit::OnceRaised(raise) => self.viewpoint_of_use(consumer).see(raise.event).lateness(),
            Fit::Exceeds { limit } => Some(self.exceeded(consumer.step, entry, limit)),
        }
    }

    fn is_used_by_pods_of(&self, step: &Step<'_>) -> bool {
        let counts_objects = self.resource.starts_with("count/") && self.resource != "count/pods";
        Workload::of(step.object()).is_some() && !counts_objects
    }

    fn exceeded(&self, step: &Step<'_>, entry: &Entry<'_>, limit: Quantity) -> Finding {
        let Entry {
            span,
            in_use,
            wanted,
            late_release,
        } = entry;
        let who = if *span == Span::Lasting {
            "this"
        } else {
            "a new Pod"
        };
        let message = format!(
            "exceeded quota: {who} adds {wanted} of {} to the {in_use} in use with the rest of the \
             change, and {} allows {limit}",
            self.resource, self.key
        );
        let finding = Finding::error(Rule::QuotaExceeded, message);

        let finding = if !self.is_used_by_pods_of(step) {
            finding.hint("ask for less, or raise the quota")
        } else if *span == Span::Passing && step.key.group == "apps" {
            finding
                .prefixed("accepted, but its rollout would stall")
                .hint("raise the quota, or let `maxUnavailable` be at least 1")
        } else {
            finding
                .prefixed("accepted, but its Pods would be refused")
                .hint("ask for fewer or smaller Pods, or raise the quota")
        };

        match late_release {
            Some(release) => finding.hint(format!(
                "what the change deletes makes room only afterwards: {}",
                release.remedy()
            )),
            None => finding,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        check::findings_of,
        deployer::Deployer,
        model::Object,
        timeline::sample::{self, Sample, with_spec},
    };

    fn deployment(name: &str, replicas: u32, image: &str) -> Value {
        let template = json!({"spec": {"containers": [{"name": "a", "image": image}]}});
        with_spec(
            "Deployment",
            name,
            json!({"replicas": replicas, "template": template}),
        )
    }

    fn quota(pods: u32) -> Value {
        with_spec("ResourceQuota", "cap", json!({"hard": {"pods": pods}}))
    }

    fn live_quota(pods: u32, used: u32) -> Value {
        let mut quota = quota(pods);
        quota.set(&["status", "used", "pods"], used);
        quota
    }

    fn messages(sample: &Sample) -> Vec<String> {
        findings_of(&QuotaInSum, sample)
            .into_iter()
            .map(|finding| finding.message)
            .collect()
    }

    #[rstest]
    #[case::both_fit(3, 0)]
    #[case::each_fits_alone(4, 1)]
    fn workloads_count_together_with_all_their_replicas(
        #[case] replicas: u32,
        #[case] refusals: usize,
    ) {
        let sample = Sample::of([deployment("a", 2, "a"), deployment("b", replicas, "b")])
            .with_live(live_quota(5, 0));

        assert_eq!(messages(&sample).len(), refusals);
    }

    #[test]
    fn what_a_later_step_frees_is_room_for_an_earlier_one() {
        let sample = Sample::of([deployment("new", 3, "a"), deployment("old", 2, "a")])
            .with_live(deployment("old", 5, "a"))
            .with_live(live_quota(5, 5));

        assert_eq!(messages(&sample), [""; 0]);
    }

    #[rstest]
    #[case::pruned_first(sample::argocd(), 0)]
    #[case::pruned_after_a_gate(sample::argocd_with("PruneLast=true"), 1)]
    #[case::pruned_while_the_controller_retries(sample::flux(), 0)]
    fn a_renamed_workload_fits_a_full_quota_only_if_the_old_one_goes_in_time(
        #[case] deployer: Arc<dyn Deployer>,
        #[case] refusals: usize,
    ) {
        let sample = Sample::of([deployment("new", 5, "a")])
            .deployed_by(deployer)
            .pruning(deployment("old", 5, "a"))
            .with_live(live_quota(5, 5));

        assert_eq!(messages(&sample).len(), refusals);
    }

    #[test]
    fn a_quota_that_is_pruned_first_refuses_nothing() {
        let sample = Sample::of([deployment("a", 8, "a")])
            .deployed_by(sample::argocd())
            .pruning(live_quota(5, 0));

        assert_eq!(messages(&sample), [""; 0]);
    }

    #[rstest]
    #[case::below_its_use(2, 1)]
    #[case::down_to_its_use(3, 0)]
    fn a_limit_may_be_lowered_as_far_as_what_is_in_use(
        #[case] limit: u32,
        #[case] warnings: usize,
    ) {
        let sample = Sample::of([quota(limit)]).with_live(live_quota(5, 3));

        assert_eq!(messages(&sample).len(), warnings);
    }

    #[test]
    fn a_limit_that_the_change_raises_counts_as_raised() {
        let sample = Sample::of([quota(10), deployment("a", 8, "a")]).with_live(live_quota(5, 0));

        assert_eq!(messages(&sample), [""; 0]);
    }

    #[test]
    fn a_new_limit_counts_what_the_changes_own_objects_hold() {
        let sample =
            Sample::of([quota(4), deployment("a", 5, "a")]).with_live(deployment("a", 3, "a"));

        assert!(messages(&sample)[0].contains("adds 2 of pods to the 3 in use"));
    }

    #[rstest]
    #[case::with_room(4, false)]
    #[case::without_room(3, true)]
    fn a_rollout_that_may_take_no_pod_down_needs_room_for_one_more(
        #[case] limit: u32,
        #[case] stalls: bool,
    ) {
        let sample = Sample::of([deployment("a", 3, "new")])
            .with_live(deployment("a", 3, "old"))
            .with_live(live_quota(limit, 3));

        assert_eq!(
            messages(&sample)
                .iter()
                .any(|message| message.contains("stall")),
            stalls
        );
    }
}
