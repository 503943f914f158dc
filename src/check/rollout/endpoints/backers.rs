//! The Pods of one namespace that a Service could lead to, before or after the deploy.

use std::collections::HashMap;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    core::v1::Pod,
};
use serde_json::Value;

use super::selectors::Selectors;
use crate::{
    check::rollout::ClusterAfter,
    cluster::Reads,
    k8s::{
        selector::selects,
        service::selector_of,
        workload::{containers_of, is_kept_running, is_lasting, pod_in},
    },
    model::{Object, ObjectKey, Resource, plain},
};

/// Controllers give each Pod its own, so a template may come to have any value.
const SET_BY_CONTROLLERS: [&str; 7] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "job-name",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
];

/// Parts of the labels that a running server gives itself.
const ROLES: [&str; 8] = [
    "active", "leader", "master", "primary", "ready", "role", "state", "status",
];

/// The two states of the cluster that are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// Pods and templates, each with no more than a Service looks at.
pub struct Backers {
    pods: Vec<Backer>,
    /// Their positions, by the key and value of each label.
    by_label: HashMap<(String, String), Vec<usize>>,
    /// The live ones have been read.
    pub are_all_known: bool,
}

struct Backer {
    labels: Value,
    /// Each with its protocol.
    port_names: Vec<(String, String)>,
    /// It runs to its end, like that of a Job.
    is_passing: bool,
}

/// How far a Service gets.
#[derive(PartialEq, Eq)]
pub enum Coverage {
    NoPod,
    /// The first `targetPort` that none of its Pods has.
    NoPort(String),
    All,
}

impl Backers {
    pub fn need_the_live_ones(
        after: &ClusterAfter<'_>,
        namespace: &str,
        consequence: &'static str,
        reads: &mut Reads,
    ) {
        for resource in workload_kinds().into_iter().chain([Resource::of::<Pod>()]) {
            after.need_list(resource, Some(namespace), consequence, reads);
        }
    }

    pub fn in_namespace(after: &ClusterAfter<'_>, namespace: &str, side: Side) -> Self {
        let mut backers = Self {
            pods: Vec::new(),
            by_label: HashMap::new(),
            are_all_known: true,
        };

        // The live workloads whose Pods go, and the templates that take their place.
        let (mut replaced, mut successors) = (Vec::new(), HashMap::new());
        for resource in workload_kinds() {
            for live in backers.listed(after, &resource, namespace) {
                let key = resource.key(Some(namespace), live.name());
                if side == Side::Before || after.leaves_alone(&key) {
                    backers.pods.push(Backer::of(live.at("spec.template")));
                } else {
                    let step = after.timeline.writing(&key).last();
                    replaced.push(live);
                    successors.insert(
                        ObjectKey::of(live),
                        step.and_then(|step| template_of(step.object())),
                    );
                }
            }
        }

        let replaced = Selectors::of(replaced, "spec.selector.matchLabels");
        for pod in backers.listed(after, &Resource::of::<Pod>(), namespace) {
            let mut candidates = replaced.candidates_for(pod).into_iter();
            let owner = candidates.find(|live| selects(live.at("spec.selector"), pod));
            match owner.map(|live| (live, successors[&ObjectKey::of(live)])) {
                _ if !is_lasting(pod) => {}
                None => backers.pods.push(Backer::of(pod)),
                Some((live, Some(new))) => {
                    let old = Backer::of(live.at("spec.template"));
                    backers
                        .pods
                        .push(Backer::of(new).with_gains(&Backer::of(pod), &old));
                }
                Some((_, None)) => {}
            }
        }

        if side == Side::After {
            let steps = after.steps_in(Some(namespace)).iter();
            let templates = steps.filter_map(|step| template_of(step.object()));
            backers.pods.extend(templates.map(Backer::of));
            backers
                .pods
                .extend(after.new_pods_in(namespace).map(|pod| Backer::of(&pod)));
        }
        backers.index();
        backers
    }

    pub fn coverage_of(&self, service: &Value) -> Coverage {
        let mut selected = self.selected_by(&selector_of(service));
        selected.retain(|pod| !pod.is_passing);
        if selected.is_empty() {
            return Coverage::NoPod;
        }

        for port in service.list("spec.ports") {
            let Some(name) = port.optional_text("targetPort") else {
                continue;
            };
            let wanted = (name.into(), protocol_of(port).into());
            if !selected.iter().any(|pod| pod.port_names.contains(&wanted)) {
                return Coverage::NoPort(name.into());
            }
        }
        Coverage::All
    }

    /// Whether it is for the Pods of a Job, or for those that label themselves as they take a role.
    pub fn may_come_to_serve(&self, service: &Value) -> bool {
        let (roles, others): (Vec<_>, Vec<_>) = selector_of(service)
            .into_iter()
            .partition(|(key, _)| is_a_role(key));
        if others.is_empty() {
            return !self.selected_by(&roles).is_empty();
        }

        self.selected_by(&others).iter().any(|pod| {
            let mut roles = roles.iter();
            roles.all(|(key, value)| pod.labels[key].is_null() || pod.may_have(key, value))
        })
    }

    fn selected_by(&self, selector: &[(&String, &Value)]) -> Vec<&Backer> {
        let mut selected = self.candidates_for(selector);
        selected.retain(|pod| selector.iter().all(|(key, value)| pod.may_have(key, value)));
        selected
    }

    fn index(&mut self) {
        for (position, pod) in self.pods.iter().enumerate() {
            for (key, value) in pod.labels.entries("") {
                let label = (key.clone(), plain(value));
                self.by_label.entry(label).or_default().push(position);
            }
        }
    }

    /// Those with the rarest of its labels, since a namespace may have thousands of both.
    fn candidates_for(&self, selector: &[(&String, &Value)]) -> Vec<&Backer> {
        let rarest = selector
            .iter()
            .filter(|(key, _)| !SET_BY_CONTROLLERS.contains(&key.as_str()))
            .map(|&(key, value)| self.by_label.get(&(key.clone(), plain(value))))
            .map(|positions| positions.map_or(&[][..], Vec::as_slice))
            .min_by_key(|positions| positions.len());
        match rarest {
            Some(positions) => positions.iter().map(|at| &self.pods[*at]).collect(),
            None => self.pods.iter().collect(),
        }
    }

    fn listed<'a>(
        &mut self,
        after: &'a ClusterAfter<'_>,
        resource: &Resource,
        namespace: &str,
    ) -> &'a [Value] {
        let listed = after.live_list(resource, Some(namespace));
        self.are_all_known &= listed.is_some();
        listed.unwrap_or_default()
    }
}

impl Backer {
    fn of(pod: &Value) -> Self {
        let ports = containers_of(pod).flat_map(|container| container.list("ports"));
        Self {
            labels: pod.at("metadata.labels").clone(),
            port_names: ports
                .map(|port| (port.text("name").into(), protocol_of(port).into()))
                .collect(),
            is_passing: !is_kept_running(pod),
        }
    }

    /// With what a live Pod has beyond its own template, from a webhook or from itself.
    fn with_gains(mut self, live: &Self, its_template: &Self) -> Self {
        for (key, value) in live.labels.entries("") {
            if its_template.labels[key].is_null() && self.labels[key].is_null() {
                self.labels.set(&[key], value.clone());
            }
        }
        let gained = live
            .port_names
            .iter()
            .filter(|port| !its_template.port_names.contains(port));
        self.port_names.extend(gained.cloned());
        self
    }

    fn may_have(&self, key: &str, value: &Value) -> bool {
        self.labels[key] == *value || SET_BY_CONTROLLERS.contains(&key)
    }
}

/// Of a Pod, a workload, or a custom resource that is laid out like one, such as a Rollout.
pub fn template_of(object: &Value) -> Option<&Value> {
    let template = object.at("spec.template");
    pod_in(object).or((!template.list("spec.containers").is_empty()).then_some(template))
}

fn is_a_role(label: &str) -> bool {
    let label = label.to_lowercase();
    ROLES.iter().any(|role| label.contains(role))
}

fn protocol_of(port: &Value) -> &str {
    port.optional_text("protocol").unwrap_or("TCP")
}

fn workload_kinds() -> [Resource; 3] {
    [
        Resource::of::<DaemonSet>(),
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
    ]
}
