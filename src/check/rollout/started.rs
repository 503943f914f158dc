//! The steps that start Pods, and the places in their manifests.

use serde_json::Value;

use super::ClusterAfter;
use crate::{
    dry_run::{NewPods, Review},
    k8s::workload::{Workload, pod_spec_field},
    model::{Action, FieldPath, Lookup, Object},
    timeline::Step,
};

/// A Pod or a workload of the change, whose Pods are admitted.
pub struct Started<'a> {
    pub step: &'a Step<'a>,
    pub review: &'a Review,
    pub pods: &'a NewPods,
    /// One of them.
    pub pod: Value,
}

impl<'a> ClusterAfter<'a> {
    pub(super) fn started(&self) -> impl Iterator<Item = Started<'a>> + use<'a> {
        self.started_where(|_, _| true)
    }

    /// Only those that are wanted have their Pod parsed.
    pub(super) fn started_where(
        &self,
        is_wanted: fn(&Step<'_>, &NewPods) -> bool,
    ) -> impl Iterator<Item = Started<'a>> + use<'a> {
        self.changes().filter_map(move |(step, review)| {
            let pods = review.impact.new_pods.as_ref()?;
            let is_admitted = review.is_admitted() && !review.has_pods_refused();
            (is_admitted && is_wanted(step, pods)).then(|| Started {
                step,
                review,
                pods,
                pod: pods.pod(),
            })
        })
    }

    /// The live object that the step updates.
    pub(super) fn updated_by(&self, step: &Step<'_>, review: &Review) -> Option<Value> {
        match self.timeline.live(step) {
            Lookup::Found(live) if review.impact.action != Action::Create => Some(live),
            _ => None,
        }
    }

    /// The template that the step's Pods have had so far, if there are any.
    pub(super) fn old_template(&self, started: &Started<'_>) -> Option<Value> {
        let live = self.updated_by(started.step, started.review)?;
        let old = Workload::of(&live).filter(|old| old.replicas() > 0)?;
        Some(old.template().clone())
    }
}

impl Started<'_> {
    pub fn is_a_daemon_set(&self) -> bool {
        self.step.key.is("apps", "DaemonSet")
    }

    pub fn namespace(&self) -> &str {
        self.step.namespace().unwrap_or_default()
    }

    /// From a path in the Pod's spec to that in the manifest.
    pub fn field(&self, in_the_spec: &FieldPath) -> FieldPath {
        pod_spec_field(self.step.object()).join(&in_the_spec.0)
    }

    /// The same from a path in a container. One that admission adds is not in the manifest.
    pub fn field_of(&self, container: &Value, path: &str) -> FieldPath {
        let is_it = |written: &Value| written["name"] == container["name"];
        match self.container_where(is_it) {
            Some(written) => written.join(&FieldPath::of(path).0),
            None => pod_spec_field(self.step.object()),
        }
    }

    /// The first of the manifest's containers that meets the condition.
    pub fn container_where(&self, condition: impl Fn(&Value) -> bool) -> Option<FieldPath> {
        ["containers", "initContainers"].iter().find_map(|list| {
            let list = self.field(&FieldPath::of(list));
            let index = list
                .get(self.step.object())?
                .list("")
                .iter()
                .position(&condition)?;
            Some(list.index(index))
        })
    }
}
