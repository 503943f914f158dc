//! From each step to its answer. The target is asked where it can answer; else a stand-in
//! namespace, a rehearsal or the schema is.
//!
//! [`DryRunner::ask_all`] is the order of it all, and `reviewer.rs` follows one step.

mod answer;
mod canary;
mod client;
mod comparison;
mod crd;
mod deletion;
mod demands;
mod denied_field;
mod evidence;
mod explain;
mod follow_up;
mod for_reviewers;
mod impact;
mod new_pods;
mod options;
mod placeholders;
mod probe;
mod quota;
mod record;
mod recreate;
mod rehearsal;
mod review;
mod reviewer;
mod route;
mod server;
mod stand_in;
mod substitute;
mod takeover;
mod unknown_kind;
mod webhooks;

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish};
use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::OnceCell;

pub use self::{
    canary::{Moment, check_canaries},
    demands::{Demand, Span, held_by},
    new_pods::{NewPods, Update},
    options::ReviewOptions,
    record::without_quiet_records,
    review::{Review, Reviews, unanswered},
    webhooks::UnaskedWebhooks,
};
use self::{
    denied_field::DenyingPolicies,
    rehearsal::{Cast, SandboxSignal},
};
use crate::{
    cluster::{ClusterState, Read, Reads, Target, UnreadKind, read_cluster_wide},
    model::{Action, Finding, Lookup, Object, ObjectKey, Resource, Role, Unread},
    system::stop::Stop,
    timeline::{
        KindStatus, Step, Timeline,
        alterations::{Alteration, RuleKind},
    },
};

/// Gets an answer for each step of one cluster's timeline.
pub struct DryRunner<'a> {
    target: &'a Target,
    timeline: &'a Timeline<'a>,
    options: &'a ReviewOptions,
    /// How many steps are under way at once.
    window: usize,
    stop: &'a Stop,
    admission: OnceCell<ClusterState>,
    policies: DenyingPolicies,
    sandbox_signal: SandboxSignal,
    progress: ProgressBar,
}

/// What must have been read before the steps are asked about.
pub fn needs(timeline: &Timeline<'_>, options: &ReviewOptions, reads: &mut Reads) {
    let mut namespaces = HashSet::new();
    for step in timeline.checked_steps() {
        if let KindStatus::Served(resource) = step.kind
            && step.has_name()
        {
            let read = Read::Object(resource.clone(), step.key.clone());
            match step.manifest.role {
                Role::Implied => {
                    reads.add_for_check(read, "the deployer's Namespace was not checked");
                }
                Role::Check | Role::Context | Role::Record => reads.add_for_answer(read),
            }
        }
        namespaces.extend(step.namespace());
        demands::needs(step, reads);
    }

    namespaces.extend(options.stand_in.as_deref());
    for name in namespaces {
        let read = Read::Object(Resource::of::<Namespace>(), ObjectKey::of_namespace(name));
        if options.rehearse || options.stand_in.is_some() {
            reads.add_for_check(
                read,
                "a stand-in or rehearsal went without the namespace's labels",
            );
        } else {
            // A dry run shows just as well that its namespace is missing.
            reads.add_for_answer(read);
        }
    }

    timeline.needs_quotas(reads);
    timeline.needs_addresses(reads);
}

impl<'a> DryRunner<'a> {
    pub fn new(
        target: &'a Target,
        timeline: &'a Timeline<'a>,
        options: &'a ReviewOptions,
        concurrency: usize,
        stop: &'a Stop,
    ) -> Self {
        let progress = if options.progress {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        Self {
            target,
            timeline,
            options,
            // More than the requests in flight, so that a free slot never waits for a step to be
            // prepared.
            window: 2 * concurrency,
            stop,
            admission: OnceCell::new(),
            policies: DenyingPolicies::default(),
            sandbox_signal: SandboxSignal::default(),
            progress: progress.with_finish(ProgressFinish::AndClear),
        }
    }

    /// Asks the target about each step, and then a sandbox about those that it can tell more of.
    pub async fn ask_all(&self) -> Reviews<'a> {
        let mut reviews = Reviews::new(self.timeline);
        let (rule_setters, others) = self.steps_to_ask().await;
        self.progress
            .set_length((rule_setters.len() + others.len()) as u64);

        // Those that set rules go first, so that it is known which of them really alter any.
        self.review_each(rule_setters.iter().map(|setter| setter.step), &mut reviews)
            .await;
        for setter in rule_setters {
            if reviews
                .get(setter.step)
                .is_some_and(|review| self.alters_rules(&setter, review))
            {
                reviews.alterations.push(setter);
            }
        }

        reviews.alterations.sort_by_key(Alteration::namespace);

        // The sandbox starts as soon as one step needs it, while the rest are still being asked.
        let asking = async {
            self.review_each(others, &mut reviews).await;
            Cast::choose(self, &reviews).await
        };
        let (cast, sandbox) = tokio::join!(asking, rehearsal::sandbox_if_needed(self));
        if let (Some(cast), Some(sandbox)) = (cast, sandbox) {
            rehearsal::rehearse(self, cast, sandbox, &mut reviews).await;
        }

        quota::leave_to_the_sum(self.timeline, &mut reviews);

        let of_the_whole = self.findings_of_the_whole(&reviews).await;
        reviews.findings.extend(of_the_whole);
        reviews
    }

    /// The steps that get a result: those that set rules, and the others.
    async fn steps_to_ask(&self) -> (Vec<Alteration<'a>>, Vec<&'a Step<'a>>) {
        // Only a rehearsal can put a changed parameter into force, so only then are the policies
        // read to find parameters.
        let admission = if self.options.rehearse {
            self.admission().await.objects.as_slice()
        } else {
            &[]
        };

        let mut rule_setters = Vec::new();
        let mut others = Vec::new();
        let mut created = HashSet::new();
        for step in self.timeline.checked_steps() {
            if step.manifest.role == Role::Implied
                && !(self.sends_namespace(step) && created.insert(&step.key))
            {
                continue;
            }
            match Alteration::of(step, admission) {
                Some(setter) => rule_setters.push(setter),
                None => others.push(step),
            }
        }
        (rule_setters, others)
    }

    /// The deployer sends its destination's Namespace only if that is missing or has managed
    /// metadata, and no manifest stands for it.
    fn sends_namespace(&self, implied: &Step<'_>) -> bool {
        let is_managed = implied.object().at("metadata.annotations").is_object();
        let is_missing = self.timeline.facts.lacks_namespace(&implied.key.name);
        let has_manifest = self
            .timeline
            .writing(&implied.key)
            .any(|step| step.manifest.role == Role::Check);
        (is_managed || is_missing) && !has_manifest
    }

    async fn review_each(
        &self,
        steps: impl IntoIterator<Item = &'a Step<'a>>,
        reviews: &mut Reviews<'a>,
    ) {
        let alterations = reviews.alterations.clone();
        let mut under_way = stream::iter(steps)
            .map(async |step| (step, self.review(step, &alterations).await))
            .buffer_unordered(self.window);

        while let Some((step, review)) = under_way.next().await {
            reviews.put(step, review);
            self.progress.inc(1);
        }
    }

    fn alters_rules(&self, setter: &Alteration<'_>, review: &Review) -> bool {
        if !review.is_admitted() || review.impact.action == Action::Unchanged {
            return false;
        }
        if setter.kind != RuleKind::NamespaceLabels {
            return true;
        }
        // A new Namespace has no old rules to be judged by.
        match (
            self.timeline.live(setter.step),
            review.evidence.answer.stored(),
        ) {
            (Lookup::Found(live), Some(stored)) => {
                live.at("metadata.labels") != stored.at("metadata.labels")
            }
            _ => false,
        }
    }

    /// The target's webhooks, policies and classes, read when first needed.
    async fn admission(&self) -> &ClusterState {
        let read = async || {
            let objects = self.timeline.steps.iter().map(Step::object);
            let policies: Vec<_> = objects
                .filter(|object| object.kind().contains("AdmissionPolicy"))
                .collect();
            read_cluster_wide(self.target, &policies).await
        };
        self.admission.get_or_init(read).await
    }

    /// What belongs to no one step.
    async fn findings_of_the_whole(&self, reviews: &Reviews<'_>) -> Vec<Finding> {
        let mut findings = self.stand_in_findings(reviews).await;
        findings.extend(probe::missing_right(reviews));
        findings.extend(self.ask_about_deletions().await);

        // A rehearsal has said what it lacks.
        if let Some(admission) = self.admission.get()
            && !reviews.were_rehearsed
        {
            // A stand-in goes only by the selectors of webhooks, policies and bindings.
            let selects = |kind: &&UnreadKind| {
                kind.kind.contains("Webhook") || kind.kind.contains("AdmissionPolicy")
            };
            let unread: Vec<_> = admission
                .unread
                .iter()
                .filter(selects)
                .map(|kind| kind.why.clone())
                .collect();
            findings.extend(Unread::findings(
                &unread,
                "not all of the cluster's admission is known",
            ));
        }
        findings
    }
}
