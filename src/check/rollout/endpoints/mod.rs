//! A Service that leads nowhere: it selects no Pod, or none that has its named port. Something else
//! may bring such Pods, so that is only a warning.

mod backers;
mod selectors;

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use self::{
    backers::{Backers, Coverage, Side, template_of},
    selectors::Selectors,
};
use super::{ClusterAfter, RolloutCheck, makers::may_bring_workloads};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::{
        service::{selector_of, selects_pod},
        workload::containers_of,
    },
    model::{
        FieldPath, Finding, Object, ObjectKey, Resource, Rule, plain, secret::has_placeholder,
    },
};

const CONSEQUENCE: &str = "whether Services still lead to Pods was not checked";

/// Finds Services that lose their endpoints, or start without any.
pub struct Endpoints;

/// A Service that the change alters, or whose Pods it alters.
struct TouchedService<'a> {
    service: &'a Value,
    /// As it is today, if it exists.
    live: Option<Value>,
    /// What the change alters: the Service, or else a workload.
    cause: ObjectKey,
}

impl RolloutCheck for Endpoints {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for (key, _) in dwindling_templates(after) {
            let namespace = key.namespace.as_deref();
            after.need_list(Resource::of::<Service>(), namespace, CONSEQUENCE, reads);
        }
        for (namespace, suspects) in suspects_by_namespace(after) {
            let backers = Backers::in_namespace(after, &namespace, Side::After);
            let is_served = |suspect: &TouchedService<'_>| {
                backers.coverage_of(suspect.service) == Coverage::All
            };
            let mut unserved = suspects.values().filter(|suspect| !is_served(suspect));
            if unserved.any(|suspect| suspect.is_meant_to_be_served(after)) {
                Backers::need_the_live_ones(after, &namespace, CONSEQUENCE, reads);
            }
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for (namespace, suspects) in suspects_by_namespace(after) {
            let then = Backers::in_namespace(after, &namespace, Side::After);
            if !then.are_all_known {
                continue;
            }
            let today = Backers::in_namespace(after, &namespace, Side::Before);

            for suspect in suspects.values() {
                if let Some(finding) = suspect.finding(after, &today, &then) {
                    after.report_at(&suspect.cause, finding, findings);
                }
            }
        }
    }
}

/// By their names.
fn suspects_by_namespace<'a>(
    after: &'a ClusterAfter<'a>,
) -> BTreeMap<String, BTreeMap<&'a str, TouchedService<'a>>> {
    let mut suspects = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut add = |suspect: TouchedService<'a>| {
        let namespace = suspect.cause.namespace.clone().unwrap_or_default();
        let of_its_namespace = suspects.entry(namespace).or_default();
        of_its_namespace
            .entry(suspect.service.name())
            .or_insert(suspect);
    };

    for (step, review) in after.changes() {
        let service = step.object();
        let is_known = !has_placeholder(&service.at("spec.selector").to_string());
        if step.key.is("", "Service")
            && review.is_admitted()
            && !selector_of(service).is_empty()
            && is_known
        {
            add(TouchedService {
                service,
                live: after.updated_by(step, review),
                cause: step.key.clone(),
            });
        }
    }

    let mut services_in = HashMap::new();
    for (key, old) in dwindling_templates(after) {
        let services = services_in.entry(key.namespace.clone()).or_insert_with(|| {
            let services = after.list(&Resource::of::<Service>(), key.namespace.as_deref());
            Selectors::of(services.unwrap_or_default(), "spec.selector")
        });
        for service in services.candidates_for(&old) {
            if selects_pod(service, &old) {
                add(TouchedService {
                    service,
                    live: Some(service.clone()),
                    cause: key.clone(),
                });
            }
        }
    }
    suspects
}

/// The live templates that lose a label or the name of a port, or go altogether.
fn dwindling_templates(after: &ClusterAfter<'_>) -> Vec<(ObjectKey, Value)> {
    let mut templates = Vec::new();
    for (deletion, live) in after.deleted() {
        templates.extend(template_of(&live).map(|old| (deletion.key.clone(), old.clone())));
    }

    for (step, review) in after.changes() {
        let Some(new) = template_of(step.object()) else {
            continue;
        };
        let live = after.updated_by(step, review).unwrap_or_default();
        if let Some(old) = template_of(&live)
            && review.is_admitted()
            && !keeps_all_of(new, old)
        {
            templates.push((step.key.clone(), old.clone()));
        }
    }
    templates
}

fn keeps_all_of(new: &Value, old: &Value) -> bool {
    let port_names = |pod| {
        let ports = containers_of(pod).flat_map(|container| container.list("ports"));
        ports.map(|port| port.text("name")).collect::<Vec<_>>()
    };
    let new_names = port_names(new);

    old.entries("metadata.labels")
        .all(|(key, value)| new.at("metadata.labels")[key] == *value)
        && port_names(old).iter().all(|name| new_names.contains(name))
}

impl TouchedService<'_> {
    /// A new Service may be for Pods that come by other means, unless the change has some beside it.
    fn is_meant_to_be_served(&self, after: &ClusterAfter<'_>) -> bool {
        let namespace = self.cause.namespace.as_deref();
        let mut steps = after.steps_in(namespace).iter();
        self.live.is_some()
            || (!after.has_an_operator_in(namespace)
                && steps.any(|step| template_of(step.object()).is_some()))
    }

    fn finding(
        &self,
        after: &ClusterAfter<'_>,
        today: &Backers,
        then: &Backers,
    ) -> Option<Finding> {
        let coverage_today = self.live.as_ref().map(|live| today.coverage_of(live));
        let coverage = then.coverage_of(self.service);
        let is_news = match (&coverage_today, &coverage) {
            (_, Coverage::All) | (Some(Coverage::NoPod), Coverage::NoPod) => false,
            (Some(today), _) => *today != coverage && !self.has_a_changing_operator(after),
            (None, Coverage::NoPod) if then.may_come_to_serve(self.service) => false,
            (None, _) => after.is_whole() && self.is_meant_to_be_served(after),
        };
        if !is_news {
            return None;
        }

        let is_its_own = self.cause.is("", "Service");
        let subject = if is_its_own {
            "it".into()
        } else {
            format!("the Service {}", self.service.name())
        };
        let (fault, field) = self.explain(&coverage)?;
        let message = format!("{subject} would refuse connections {fault}");
        let finding = Finding::warning(Rule::NoEndpoints, message)
            .hint("make the Service and its Pods agree, unless something else brings such Pods");
        Some(if is_its_own {
            finding.field(field)
        } else {
            let service =
                Resource::of::<Service>().key(self.cause.namespace.as_deref(), self.service.name());
            finding.also(after.related(&service))
        })
    }

    fn explain(&self, coverage: &Coverage) -> Option<(String, FieldPath)> {
        match coverage {
            Coverage::All => None,
            Coverage::NoPod => {
                let labels = selector_of(self.service).into_iter();
                let labels: Vec<_> = labels
                    .map(|(key, value)| format!("{key}={}", plain(value)))
                    .collect();
                let why = format!(
                    "for lack of endpoints: its selector `{}` matches no Pod",
                    labels.join(",")
                );
                Some((why, FieldPath::of("spec.selector")))
            }
            Coverage::NoPort(name) => {
                let mut ports = self.service.list("spec.ports").iter();
                let index = ports.position(|port| port["targetPort"] == *name)?;
                let why = format!(
                    "on port {}, which has no endpoints: none of its Pods declares the targetPort `{name}`",
                    self.service.list("spec.ports")[index]["port"]
                );
                Some((
                    why,
                    FieldPath::of("spec.ports").index(index).key("targetPort"),
                ))
            }
        }
    }

    /// The Pods of a custom resource that is new or changed are not known.
    fn has_a_changing_operator(&self, after: &ClusterAfter<'_>) -> bool {
        let mut makers = after.makers_in(self.cause.namespace.as_deref()).iter();
        makers.any(|step| {
            may_bring_workloads(&step.key)
                && after.is_changed(step)
                && template_of(step.object()).is_none()
        })
    }
}
