//! What may make an object that no manifest has: an operator, a Job or a StatefulSet of the deploy.

use serde_json::Value;

use super::ClusterAfter;
use crate::{
    k8s::{promises::promised_secrets, roles::may_do, workload::Workload},
    model::{Object, ObjectKey},
    timeline::Step,
};

/// The ends of kinds that only configure something.
const ONLY_CONFIGURATION: [&str; 11] = [
    "Autoscaler",
    "Certificate",
    "Config",
    "Issuer",
    "Middleware",
    "Monitor",
    "Policy",
    "Route",
    "Rule",
    "ScaledObject",
    "VirtualService",
];

impl ClusterAfter<'_> {
    /// Whether Pods may come to the namespace that no template of the deploy shows.
    pub(super) fn has_an_operator_in(&self, namespace: Option<&str>) -> bool {
        let mut steps = self.makers_in(namespace).iter();
        steps.any(|step| may_bring_workloads(&step.key))
    }

    pub(super) fn has_a_maker_for(&self, target: &ObjectKey) -> bool {
        let mut steps = self.makers_in(target.namespace.as_deref()).iter();
        steps.any(|step| may_be_made_from(target, step) || is_a_claim_of(target, step))
    }

    /// Many charts have a Job make a certificate or a password. It cannot do so for itself.
    pub(super) fn has_a_job_that_may(
        &self,
        verb: &str,
        target: &ObjectKey,
        user: &Step<'_>,
    ) -> bool {
        let namespace = target.namespace.as_deref();
        let makers = self.makers_in(namespace).iter();
        let mut jobs = makers.filter(|step| step.key.is("batch", "Job")).peekable();
        if jobs.peek().is_none() {
            return false;
        }

        let all = self.steps_in(namespace).iter().chain(self.steps_in(None));
        let objects: Vec<_> = all.map(|step| step.object()).collect();
        jobs.any(|job| {
            let account = job.object().text("spec.template.spec.serviceAccountName");
            job.index != user.index && may_do(account, verb, target, &objects)
        })
    }
}

pub fn may_make_objects(step: &Step<'_>) -> bool {
    let key = &step.key;
    is_for_an_operator(key) || key.is("batch", "Job") || key.is("apps", "StatefulSet")
}

pub fn may_bring_workloads(key: &ObjectKey) -> bool {
    is_for_an_operator(key) && !key.kind.ends_with("Secret")
}

fn is_for_an_operator(key: &ObjectKey) -> bool {
    key.is_custom() && !ONLY_CONFIGURATION.iter().any(|end| key.kind.ends_with(end))
}

/// Operators name their work after the object or its kind, unless the object says the name.
fn may_be_made_from(target: &ObjectKey, step: &Step<'_>) -> bool {
    let object = step.object();
    let is_understood = !promised_secrets(object, None).is_empty();
    // One that is laid out like a Deployment, such as a Rollout, makes only Pods.
    let is_a_workload = !object.list("spec.template.spec.containers").is_empty();
    if !is_for_an_operator(&step.key) || is_understood || is_a_workload {
        return false;
    }
    target.name.contains(&step.key.name)
        || target.name.contains(&step.key.kind.to_lowercase())
        || has_text(&object["spec"], &target.name)
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_text(item, text)),
        Value::Object(entries) => entries.values().any(|item| has_text(item, text)),
        other => other == text,
    }
}

fn is_a_claim_of(target: &ObjectKey, step: &Step<'_>) -> bool {
    let (Some(set), Some((stem, _ordinal))) =
        (Workload::of(step.object()), target.name.rsplit_once('-'))
    else {
        return false;
    };
    let mut templates = set.claim_templates().iter();
    target.is("", "PersistentVolumeClaim")
        && templates.any(|template| stem == format!("{}-{}", template.name(), step.key.name))
}
