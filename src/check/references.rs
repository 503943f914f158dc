//! ConfigMaps, Secrets and claims that a Pod cannot start without. Something else may create them,
//! so a missing one is only a warning.

use std::collections::HashSet;

use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::{Read, Reads},
    k8s::workload::Workload,
    model::{FieldPath, Finding, Object, ObjectKey, Rule},
    timeline::{Ground, Step, Timeline},
};

/// Where a container refers to an object, by kind. `*` is any item of a list.
const IN_A_CONTAINER: [(&str, &str); 4] = [
    ("ConfigMap", "envFrom.*.configMapRef.name"),
    ("ConfigMap", "env.*.valueFrom.configMapKeyRef.name"),
    ("Secret", "envFrom.*.secretRef.name"),
    ("Secret", "env.*.valueFrom.secretKeyRef.name"),
];
const IN_A_VOLUME: [(&str, &str); 5] = [
    ("ConfigMap", "configMap.name"),
    ("ConfigMap", "projected.sources.*.configMap.name"),
    ("Secret", "secret.secretName"),
    ("Secret", "projected.sources.*.secret.name"),
    ("PersistentVolumeClaim", "persistentVolumeClaim.claimName"),
];
/// kube-controller-manager puts this ConfigMap into every namespace.
const ROOT_CERTIFICATE: &str = "kube-root-ca.crt";

/// Finds references that neither the change nor the cluster meets.
pub struct References;

struct Reference<'a> {
    step: &'a Step<'a>,
    target: ObjectKey,
    field: FieldPath,
}

impl Check for References {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        for reference in unmet_by_the_change(timeline) {
            if let Some(resource) = timeline.kinds.preferred("", &reference.target.kind) {
                let read = Read::Existence(resource.clone(), reference.target);
                reads.add_for_check(
                    read,
                    "whether Pods will find what they refer to was not checked",
                );
            }
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for Reference {
            step,
            target,
            field,
        } in unmet_by_the_change(context.timeline)
        {
            let deployer_sends_it = context
                .reviews
                .get(step)
                .is_some_and(|review| review.deployer_sends_it());
            if deployer_sends_it && context.timeline.facts.exists(&target).is_absent() {
                let message = format!(
                    "{target} is neither in the cluster nor in the change, \
                     and Pods cannot start without it"
                );
                let hint = "add it or correct the name, unless something else creates it";
                findings.add(
                    step,
                    Finding::warning(Rule::ReferenceMissing, message)
                        .hint(hint)
                        .field(field),
                );
            }
        }
    }
}

fn unmet_by_the_change<'a>(timeline: &'a Timeline<'a>) -> Vec<Reference<'a>> {
    if timeline.ground == Ground::Blank {
        return Vec::new();
    }
    let promised: HashSet<_> = timeline.steps.iter().filter_map(promised_secret).collect();
    let is_met = |target: &ObjectKey| {
        target.name == ROOT_CERTIFICATE || timeline.writes(target) || promised.contains(target)
    };

    let mut unmet = Vec::new();
    for step in timeline
        .checked_steps()
        .filter(|step| step.namespace().is_some())
    {
        let mut seen = HashSet::new();
        for reference in required_by(step) {
            if !is_met(&reference.target) && seen.insert(reference.target.clone()) {
                unmet.push(reference);
            }
        }
    }
    unmet
}

/// The references of a Pod or workload that are not optional.
fn required_by<'a>(step: &'a Step<'a>) -> Vec<Reference<'a>> {
    let object = step.object();
    let spec = match Workload::of(object) {
        Some(workload) => workload.template_field().key("spec"),
        None if object.is("", "Pod") => FieldPath::of("spec"),
        None => return Vec::new(),
    };
    let lists = [
        ("containers", &IN_A_CONTAINER[..]),
        ("initContainers", &IN_A_CONTAINER[..]),
        ("volumes", &IN_A_VOLUME[..]),
    ];

    let mut references = Vec::new();
    for (list, places) in lists {
        for (kind, pattern) in places {
            for field in matching_fields(object, &spec, &format!("{list}.*.{pattern}")) {
                if let Some(name) = required_name(object, &field) {
                    let target = ObjectKey::new("", kind, step.namespace(), name);
                    references.push(Reference {
                        step,
                        target,
                        field,
                    });
                }
            }
        }
    }
    references
}

fn required_name<'a>(object: &'a Value, field: &FieldPath) -> Option<&'a str> {
    let name = field
        .get(object)?
        .as_str()
        .filter(|name| !name.is_empty())?;
    let is_optional = field.parent().get(object)?.is_true("optional");
    if is_optional { None } else { Some(name) }
}

fn matching_fields(object: &Value, from: &FieldPath, pattern: &str) -> Vec<FieldPath> {
    let Some((list, rest)) = pattern.split_once(".*.") else {
        return vec![from.join(&FieldPath::of(pattern).0)];
    };
    let list = from.join(&FieldPath::of(list).0);
    let length = list
        .get(object)
        .and_then(Value::as_array)
        .map_or(0, Vec::len);

    let mut fields = Vec::new();
    for index in 0..length {
        fields.extend(matching_fields(object, &list.index(index), rest));
    }
    fields
}

/// The Secret that a well-known operator makes from the step's object.
fn promised_secret(step: &Step<'_>) -> Option<ObjectKey> {
    let object = step.object();
    let name = match object.kind() {
        "Certificate" => object.optional_text("spec.secretName")?,
        "ExternalSecret" => object
            .optional_text("spec.target.name")
            .unwrap_or(object.name()),
        "SealedSecret" => object.name(),
        _ => return None,
    };
    Some(ObjectKey::new("", "Secret", step.namespace(), name))
}
