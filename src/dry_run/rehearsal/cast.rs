//! Chooses what takes part in a rehearsal, and reads from the target what the sandbox must have.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use crate::{
    cluster::{ClusterState, read_namespace},
    dry_run::{DryRunner, Review, Reviews},
    model::{Lookup, Object, ObjectKey, Resource, bare_namespace},
    timeline::{Step, alterations::RuleKind},
};

/// A group and a kind.
type GroupKind<'a> = (&'a str, &'a str);

/// All that takes part in a rehearsal.
pub struct Cast<'a> {
    /// The steps that the sandbox is asked about.
    pub subjects: Vec<&'a Step<'a>>,
    /// The other steps that bear on them.
    pub support: Vec<&'a Step<'a>>,
    /// What is copied from the target.
    pub state: ClusterState,
}

/// Where the subjects are, and what admission may look at for them.
struct Surroundings<'a> {
    namespaces: BTreeSet<&'a str>,
    /// The kinds that policies take as parameters.
    parameters: HashSet<GroupKind<'a>>,
    /// Those, and the kinds of the subjects.
    kinds: HashSet<GroupKind<'a>>,
}

impl<'a> Cast<'a> {
    /// `None` if no step needs a rehearsal.
    pub async fn choose(runner: &DryRunner<'a>, reviews: &Reviews<'a>) -> Option<Self> {
        let is_subject = |step: &&Step<'_>| {
            reviews
                .get(step)
                .is_some_and(|review| runner.is_rehearsed(step, review, &reviews.alterations))
        };
        let (subjects, mut support): (Vec<_>, Vec<_>) =
            runner.timeline.steps.iter().partition(is_subject);

        if subjects.is_empty() {
            runner.sandbox_signal.call_it_off();
            return None;
        }
        runner.sandbox_signal.call_for_it();

        let admission = runner.admission().await;
        let surroundings = Surroundings::of(&subjects, &runner.timeline.steps, &admission.objects);
        support.retain(|step| {
            reviews.get(step).is_none_or(Review::deployer_sends_it) && surroundings.include(step)
        });

        let mut state = copy_of_admission(admission);
        let (crds, namespaces) = tokio::join!(
            copy_crds(runner, &surroundings),
            copy_namespaces(runner, &surroundings)
        );
        state.extend(crds);
        state.extend(namespaces);
        for object in &mut state.objects {
            // Owned by one manager, so that the change's version of a policy replaces the copy
            // whole.
            object.unset(&["metadata", "managedFields"]);
        }
        add_live_subjects(runner, &subjects, reviews, &mut state);

        Some(Self {
            subjects,
            support,
            state,
        })
    }
}

/// Others only need it to exist. Whether it comes in time has been judged already.
pub fn is_provider(step: &Step<'_>) -> bool {
    step.object().is_crd() || step.key.kind.ends_with("Class") || step.key.is("", "ServiceAccount")
}

/// Whether it sets rules that a sandbox can put into force, which webhooks are not.
pub fn sets_sandbox_rules(step: &Step<'_>) -> bool {
    RuleKind::of(step).is_some_and(|kind| kind != RuleKind::Webhooks)
}

impl<'a> Surroundings<'a> {
    fn of(subjects: &[&'a Step<'a>], steps: &'a [Step<'a>], admission: &'a [Value]) -> Self {
        let mut parameters = HashSet::new();
        for policy in admission.iter().chain(steps.iter().map(Step::object)) {
            if let Some(kind) = policy["spec"].get("paramKind") {
                parameters.insert((kind.group(), kind.kind()));
            }
        }

        let mut kinds = parameters.clone();
        let mut namespaces = BTreeSet::new();
        for subject in subjects {
            kinds.insert((subject.object().group(), subject.object().kind()));
            namespaces.extend(subject.namespace());
        }
        Self {
            namespaces,
            parameters,
            kinds,
        }
    }

    fn include(&self, step: &Step<'_>) -> bool {
        let object = step.object();
        if self.parameters.contains(&(object.group(), object.kind())) {
            return true;
        }
        if object.is_crd() {
            return self
                .kinds
                .contains(&(object.text("spec.group"), object.text("spec.names.kind")));
        }
        if object.is("", "Namespace") {
            return self.namespaces.contains(object.name());
        }

        let is_near = step
            .namespace()
            .is_none_or(|name| self.namespaces.contains(name));
        is_near && (is_provider(step) || sets_sandbox_rules(step))
    }
}

/// A sandbox never calls a webhook.
fn copy_of_admission(admission: &ClusterState) -> ClusterState {
    let mut copy = admission.clone();
    copy.objects
        .retain(|object| !object.kind().ends_with("WebhookConfiguration"));
    copy
}

async fn copy_crds(runner: &DryRunner<'_>, surroundings: &Surroundings<'_>) -> ClusterState {
    let mut names = Vec::new();
    for (group, kind) in surroundings
        .kinds
        .iter()
        .filter(|(group, _)| group.contains('.'))
    {
        names.extend(
            runner
                .timeline
                .kinds
                .preferred(group, kind)
                .map(Resource::qualified_name),
        );
    }

    let crds = Resource::of::<CustomResourceDefinition>();
    let mut state = ClusterState::default();
    // A built-in kind has no CRD.
    for lookup in join_all(
        names
            .iter()
            .map(|name| runner.target.read(&crds, None, name)),
    )
    .await
    {
        state.add(&crds.kind, lookup.known().map(Vec::from_iter));
    }
    state
}

async fn copy_namespaces(runner: &DryRunner<'_>, surroundings: &Surroundings<'_>) -> ClusterState {
    let mut state = ClusterState::default();
    let mut reads = Vec::new();
    for name in &surroundings.namespaces {
        match runner.timeline.facts.namespace(name) {
            Lookup::Found(namespace) => state.objects.push(namespace),
            // The failed read is reported. A dry run has shown that the namespace exists.
            Lookup::Unknown(_) => state.objects.push(bare_namespace(name)),
            Lookup::Absent => continue,
        }
        reads.push(read_namespace(runner.target, name));
    }

    for contents in join_all(reads).await {
        state.extend(contents);
    }
    state
}

/// The objects that the subjects update, with their field managers.
fn add_live_subjects(
    runner: &DryRunner<'_>,
    subjects: &[&Step<'_>],
    reviews: &Reviews<'_>,
    state: &mut ClusterState,
) {
    let mut live = Vec::new();
    for step in subjects {
        // A Secret never leaves its cluster, and a quota has been copied with its namespace.
        let is_copied = !step.key.is("", "Secret") && !step.key.is("", "ResourceQuota");
        let is_updated = reviews
            .get(step)
            .is_some_and(|review| !review.evidence.is_recreated);
        if is_copied
            && is_updated
            && let Lookup::Found(object) = runner.plan(step).live
        {
            live.push(object);
        }
    }

    let keys: HashSet<_> = live.iter().map(ObjectKey::of).collect();
    state
        .objects
        .retain(|object| !keys.contains(&ObjectKey::of(object)));
    state.objects.extend(live);
}
