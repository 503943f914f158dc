//! The cluster as the deploy leaves it: the live objects, overlaid with all its steps.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, HashSet},
};

use k8s_openapi::api::core::v1::Node;
use serde_json::Value;

use super::makers::{Makers, may_make_objects};
use crate::{
    check::{CheckContext, Findings},
    cluster::{Facts, Read, Reads},
    dry_run::Review,
    k8s::{
        image::ImageName,
        references::pull_secrets_of,
        scheduling::{Host, NODE_POOL},
    },
    model::{Action, Finding, Lookup, Object, ObjectKey, Related, Resource},
    source::registry::ImageAnswer,
    timeline::{Deletion, Ground, Step, Timeline, delta::at_the_base},
};

/// All that a check of the roll-out may go by.
pub struct ClusterAfter<'a> {
    context: &'a CheckContext<'a>,
    pub(super) timeline: &'a Timeline<'a>,
    /// What has been read for these checks, beyond the timeline's own facts.
    pub facts: Facts,
    /// What the registries say. Empty without `--verify-images`.
    pub images: BTreeMap<ImageName, ImageAnswer>,
    /// The steps that are sent.
    by_namespace: BTreeMap<&'a str, Vec<&'a Step<'a>>>,
    /// Those of them that may make other objects.
    makers: BTreeMap<&'a str, Makers<'a>>,
    live_pull_secrets: OnceCell<HashSet<ObjectKey>>,
}

/// Where Pods can run.
#[derive(Default)]
pub struct Hosts {
    /// Empty if they are not known. Of a snapshot, there is one for each shape.
    pub nodes: Vec<Host>,
    pub pools: Vec<Host>,
}

impl<'a> ClusterAfter<'a> {
    pub fn new(context: &'a CheckContext<'a>) -> Self {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        let mut makers = BTreeMap::<_, Makers<'_>>::new();
        for step in &context.timeline.steps {
            let review = context.reviews.get(step);
            if review.map_or_else(|| step.is_sent(), Review::deployer_sends_it) {
                let namespace = step.namespace().unwrap_or_default();
                by_namespace.entry(namespace).or_default().push(step);
                if may_make_objects(step) {
                    makers.entry(namespace).or_default().steps.push(step);
                }
            }
        }
        Self {
            context,
            timeline: context.timeline,
            facts: Facts::default(),
            images: BTreeMap::new(),
            by_namespace,
            makers,
            live_pull_secrets: OnceCell::new(),
        }
    }

    /// Each step that is sent and alters its object, whether or not it is admitted.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&'a Step<'a>, &'a Review)> + use<'a> {
        self.context
            .reviewed()
            .filter(|(_, review)| is_a_change(review))
    }

    /// Those that are sent, also if they are only context.
    pub(super) fn steps(&self) -> impl Iterator<Item = &'a Step<'a>> {
        self.by_namespace.values().flatten().copied()
    }

    pub(super) fn steps_in(&self, namespace: Option<&str>) -> &[&'a Step<'a>] {
        let steps = self.by_namespace.get(namespace.unwrap_or_default());
        steps.map_or(&[], Vec::as_slice)
    }

    pub(super) fn makers_in(&self, namespace: Option<&str>) -> &[&'a Step<'a>] {
        self.makers_of(namespace)
            .map_or(&[], |makers| &makers.steps)
    }

    pub(super) fn makers_of(&self, namespace: Option<&str>) -> Option<&Makers<'a>> {
        self.makers.get(namespace.unwrap_or_default())
    }

    /// Those that the live versions of the steps name.
    pub(super) fn live_pull_secrets(&self) -> &HashSet<ObjectKey> {
        self.live_pull_secrets.get_or_init(|| {
            let mut secrets = HashSet::new();
            for step in self.steps() {
                if let Lookup::Found(live) = self.timeline.live(step) {
                    let named = pull_secrets_of(&live, step.namespace()).into_iter();
                    secrets.extend(named.map(|reference| reference.target));
                }
            }
            secrets
        })
    }

    pub(super) fn is_changed(&self, step: &Step<'_>) -> bool {
        self.context.reviews.get(step).is_some_and(is_a_change)
    }

    /// One for each step that starts some, as admission leaves it.
    pub(super) fn new_pods_in(&self, namespace: &str) -> impl Iterator<Item = Value> {
        let steps = self.steps_in(Some(namespace)).iter();
        steps.filter_map(|step| {
            Some(
                self.context
                    .reviews
                    .get(step)?
                    .impact
                    .new_pods
                    .as_ref()?
                    .pod(),
            )
        })
    }

    /// Those after which the object is surely gone, each with the live object.
    pub(super) fn deleted(&self) -> impl Iterator<Item = (&'a Deletion<'a>, Value)> + use<'a> {
        let timeline = self.timeline;
        timeline.deletions.iter().filter_map(move |deletion| {
            let is_gone = deletion.is_certain() && !timeline.writes(&deletion.key);
            match timeline.live_before(deletion) {
                Lookup::Found(live) if is_gone => Some((deletion, live)),
                _ => None,
            }
        })
    }

    /// At the manifest of an object that the change alters, or else where it has stood.
    pub(super) fn report_at(&self, key: &ObjectKey, finding: Finding, findings: &mut Findings) {
        if let Some(step) = self.timeline.writing(key).last() {
            findings.add(step, finding);
            return;
        }
        let deletion = self.timeline.removing(key).next();
        let origin = deletion.and_then(|deletion| deletion.leaving.manifest.origin.as_ref());
        findings.add_to_run(at_the_base(finding.about(key), origin));
    }

    /// For a finding that is about this object too. `None` unless the repository has it.
    pub(super) fn related(&self, key: &ObjectKey) -> Option<Related> {
        self.timeline.writing(key).last()?.as_related()
    }

    /// A sandbox seldom has what objects refer to, so what it lacks may well exist.
    pub(super) fn is_whole(&self) -> bool {
        self.timeline.ground == Ground::Cluster
    }

    /// Whether the change creates or alters the object, or what an operator makes it from.
    pub(super) fn alters(&self, key: &ObjectKey) -> bool {
        let mut reviews = self
            .timeline
            .bringing(key)
            .filter_map(|step| self.context.reviews.get(step));
        reviews.any(|review| review.impact.action != Action::Unchanged)
    }

    pub(super) fn need_object(
        &self,
        key: &ObjectKey,
        consequence: &'static str,
        reads: &mut Reads,
    ) {
        if !self.timeline.writes(key)
            && let Some(resource) = self.resource_in(key)
        {
            self.need(
                Read::Object(resource.clone(), key.clone()),
                consequence,
                reads,
            );
        }
    }

    /// The deploy's manifest of it, or else the live object.
    pub(super) fn object(&self, key: &ObjectKey) -> Lookup<Cow<'a, Value>> {
        if let Some(step) = self.timeline.writing(key).last() {
            return Lookup::Found(Cow::Borrowed(step.object()));
        }
        if self.timeline.removing(key).any(Deletion::is_certain) {
            return Lookup::Absent;
        }
        self.live(key).map(Cow::Owned)
    }

    /// As it is before the deploy.
    pub(super) fn live(&self, key: &ObjectKey) -> Lookup<Value> {
        let Some(resource) = self.resource_in(key) else {
            return Lookup::Absent;
        };
        let read = Read::Object(resource.clone(), key.clone());
        self.facts_with(&read).object(resource, key)
    }

    pub(super) fn need_existence(
        &self,
        key: &ObjectKey,
        consequence: &'static str,
        reads: &mut Reads,
    ) {
        // Several objects of a kind come with one list, but no Secret is fetched without need.
        if !key.is("", "Secret") {
            self.need_object(key, consequence, reads);
        } else if let Some(resource) = self.resource_in(key) {
            self.need(
                Read::Existence(resource.clone(), key.clone()),
                consequence,
                reads,
            );
        }
    }

    /// Whether it is known to be missing before the deploy, by either kind of read.
    pub(super) fn is_absent_today(&self, key: &ObjectKey) -> bool {
        let mut all_facts = [&self.facts, &self.timeline.facts].into_iter();
        self.live(key).is_absent() || all_facts.any(|facts| facts.exists(key).is_absent())
    }

    pub(super) fn need_list(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        consequence: &'static str,
        reads: &mut Reads,
    ) {
        if !self.lacks(namespace) {
            self.need(
                Read::List(resource, namespace.map(Into::into)),
                consequence,
                reads,
            );
        }
    }

    /// As they are before the deploy. `None` if they are not known.
    pub(super) fn live_list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Option<&[Value]> {
        if self.lacks(namespace) {
            return Some(&[]);
        }
        let read = Read::List(resource.clone(), namespace.map(Into::into));
        let listed = self.facts_with(&read).list(resource, namespace);
        listed.known().ok().map(Option::unwrap_or_default)
    }

    /// The deploy's manifests of a kind, and the live objects that it leaves alone.
    pub(super) fn list(&self, resource: &Resource, namespace: Option<&str>) -> Option<Vec<&Value>> {
        let mut objects: Vec<_> = self.live_list(resource, namespace)?.iter().collect();
        objects.retain(|live| self.leaves_alone(&resource.key(namespace, live.name())));

        for step in self.steps_in(namespace) {
            if step.key.is(&resource.group, &resource.kind) {
                objects.push(step.object());
            }
        }
        Some(objects)
    }

    pub(super) fn leaves_alone(&self, key: &ObjectKey) -> bool {
        !self.timeline.writes(key) && !self.timeline.removing(key).any(Deletion::is_certain)
    }

    pub(super) fn need_hosts(&self, reads: &mut Reads) {
        let consequence = "whether the nodes can take the Pods was not checked";
        for resource in [Resource::of::<Node>()].into_iter().chain(self.pools()) {
            self.need_list(resource, None, consequence, reads);
        }
    }

    pub(super) fn hosts(&self) -> Hosts {
        let pools = self
            .pools()
            .map_or(Some(Vec::new()), |pools| self.list(&pools, None));
        let (Some(nodes), Some(pools)) = (self.live_list(&Resource::of::<Node>(), None), pools)
        else {
            return Hosts::default();
        };

        let mut nodes: Vec<_> = nodes.iter().filter_map(Host::of_node).collect();
        if !self.is_whole() {
            nodes = nodes.into_iter().map(Host::of_any_name).collect();
        }
        Hosts {
            nodes,
            pools: pools.into_iter().map(Host::of_pool).collect(),
        }
    }

    fn pools(&self) -> Option<Resource> {
        let (group, kind) = NODE_POOL;
        self.timeline.kinds.preferred(group, kind).cloned()
    }

    /// `None` if nothing can be there yet, for lack of the kind or the namespace.
    fn resource_in(&self, key: &ObjectKey) -> Option<&'a Resource> {
        if self.lacks(key.namespace.as_deref()) {
            return None;
        }
        self.timeline.kinds.preferred(&key.group, &key.kind)
    }

    fn lacks(&self, namespace: Option<&str>) -> bool {
        namespace.is_some_and(|name| self.timeline.facts.lacks_namespace(name))
    }

    fn need(&self, read: Read, consequence: &'static str, reads: &mut Reads) {
        if self.timeline.ground != Ground::Blank && !self.timeline.facts.has_tried(&read) {
            reads.add_for_check(read, consequence);
        }
    }

    fn facts_with(&self, read: &Read) -> &Facts {
        if self.timeline.facts.has_tried(read) {
            return &self.timeline.facts;
        }
        &self.facts
    }
}

fn is_a_change(review: &Review) -> bool {
    review.deployer_sends_it() && review.impact.action != Action::Unchanged
}
