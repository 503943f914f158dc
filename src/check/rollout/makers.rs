//! What may make an object that no manifest has: an operator, a Job or a StatefulSet of the deploy.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashSet},
};

use serde_json::Value;

use super::ClusterAfter;
use crate::{
    k8s::{promises::promised_secrets, roles, workload::Workload},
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

/// The steps of one namespace that may make other objects. What follows from them is worked out once
/// an object is missing.
#[derive(Default)]
pub(super) struct Makers<'a> {
    pub steps: Vec<&'a Step<'a>>,
    names: OnceCell<MadeNames>,
    /// The index of each Job's step, with each role of its account.
    roles_of_jobs: OnceCell<Vec<(usize, Value)>>,
}

/// Operators name their work after the object or its kind, unless the object says the name.
#[derive(Default)]
struct MadeNames {
    /// The names and kinds of the operators' objects, by their lengths.
    parts: BTreeMap<usize, HashSet<String>>,
    /// Each text in the specs of those objects.
    whole: HashSet<String>,
    /// The claims of StatefulSets, up to their ordinals.
    claim_stems: HashSet<String>,
}

impl ClusterAfter<'_> {
    /// Whether Pods may come to the namespace that no template of the deploy shows.
    pub(super) fn has_an_operator_in(&self, namespace: Option<&str>) -> bool {
        let mut steps = self.makers_in(namespace).iter();
        steps.any(|step| may_bring_workloads(&step.key))
    }

    pub(super) fn has_a_maker_for(&self, target: &ObjectKey) -> bool {
        let Some(makers) = self.makers_of(target.namespace.as_deref()) else {
            return false;
        };
        let names = makers.names.get_or_init(|| MadeNames::of(&makers.steps));
        names.covers(target)
    }

    /// Many charts have a Job make a certificate or a password. It cannot do so for itself.
    pub(super) fn has_a_job_that_may(
        &self,
        verb: &str,
        target: &ObjectKey,
        user: &Step<'_>,
    ) -> bool {
        let namespace = target.namespace.as_deref();
        let Some(makers) = self.makers_of(namespace) else {
            return false;
        };

        let roles = makers.roles_of_jobs.get_or_init(|| {
            let steps = self.steps_in(namespace).iter().chain(self.steps_in(None));
            roles_of_jobs(&makers.steps, steps.map(|step| step.object()))
        });
        let mut roles = roles.iter();
        roles.any(|(job, role)| *job != user.index && roles::allows(role, verb, target))
    }
}

impl MadeNames {
    fn of(steps: &[&Step<'_>]) -> Self {
        let mut names = Self::default();
        for step in steps {
            if makes_unknown_objects(step) {
                for part in [step.key.name.clone(), step.key.kind.to_lowercase()] {
                    names.parts.entry(part.len()).or_default().insert(part);
                }
                add_texts(&step.object()["spec"], &mut names.whole);
            }
            if let Some(workload) = Workload::of(step.object()) {
                for template in workload.claim_templates() {
                    let stem = format!("{}-{}", template.name(), step.key.name);
                    names.claim_stems.insert(stem);
                }
            }
        }
        names
    }

    fn covers(&self, target: &ObjectKey) -> bool {
        let name = target.name.as_str();
        let (stem, _ordinal) = name.rsplit_once('-').unwrap_or_default();
        let is_a_claim = target.is("", "PersistentVolumeClaim") && self.claim_stems.contains(stem);

        let has_a_part = self.parts.iter().any(|(length, parts)| {
            let mut slices = (0..name.len()).filter_map(|start| name.get(start..start + length));
            slices.any(|slice| parts.contains(slice))
        });
        is_a_claim || has_a_part || self.whole.contains(name)
    }
}

fn roles_of_jobs<'a>(
    steps: &[&Step<'_>],
    objects: impl Iterator<Item = &'a Value>,
) -> Vec<(usize, Value)> {
    let by_account = roles::by_account(objects);

    let mut roles = Vec::new();
    for job in steps.iter().filter(|step| step.key.is("batch", "Job")) {
        let account = job.object().text("spec.template.spec.serviceAccountName");
        for role in by_account.get(account).into_iter().flatten() {
            roles.push((job.index, (*role).clone()));
        }
    }
    roles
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

fn makes_unknown_objects(step: &Step<'_>) -> bool {
    let object = step.object();
    let is_understood = !promised_secrets(object, None).is_empty();
    // One that is laid out like a Deployment, such as a Rollout, makes only Pods.
    let is_a_workload = !object.list("spec.template.spec.containers").is_empty();
    is_for_an_operator(&step.key) && !is_understood && !is_a_workload
}

fn add_texts(value: &Value, texts: &mut HashSet<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_texts(item, texts);
            }
        }
        Value::Object(entries) => {
            for entry in entries.values() {
                add_texts(entry, texts);
            }
        }
        other => texts.extend(other.as_str().map(String::from)),
    }
}
