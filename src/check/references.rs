//! ConfigMaps, Secrets and claims that a Pod cannot start without. Something else may create them, so a missing one
//! is only a warning.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    dry_run::World,
    k8s::workload::Workload,
    model::{FieldPath, Finding, Object, ObjectKey, Rule},
};

pub struct Reference {
    pub item: usize,
    pub key: ObjectKey,
    field: FieldPath,
}

/// Where a Pod's spec refers to an object; `*` is any item of a list.
const PLACES: [(&str, &str, &str); 9] = [
    ("ConfigMap", "containers.*.envFrom.*.configMapRef", "name"),
    (
        "ConfigMap",
        "containers.*.env.*.valueFrom.configMapKeyRef",
        "name",
    ),
    ("ConfigMap", "volumes.*.configMap", "name"),
    (
        "ConfigMap",
        "volumes.*.projected.sources.*.configMap",
        "name",
    ),
    ("Secret", "containers.*.envFrom.*.secretRef", "name"),
    (
        "Secret",
        "containers.*.env.*.valueFrom.secretKeyRef",
        "name",
    ),
    ("Secret", "volumes.*.secret", "secretName"),
    ("Secret", "volumes.*.projected.sources.*.secret", "name"),
    (
        "PersistentVolumeClaim",
        "volumes.*.persistentVolumeClaim",
        "claimName",
    ),
];

/// The references that the change does not meet itself.
pub fn outside_the_change(world: World<'_>) -> Vec<Reference> {
    let promised: HashSet<_> = world
        .change
        .items
        .iter()
        .filter_map(|item| Some((&item.key.namespace, promised_secret(item.object())?)))
        .collect();
    let mut references = Vec::new();
    for item in world
        .change
        .items
        .iter()
        .filter(|item| item.is_checked() && !world.blank)
    {
        let object = item.object();
        let spec = match Workload::of(object) {
            Some(workload) => workload.template_field().key("spec"),
            None if object.is("", "Pod") => FieldPath::of("spec"),
            None => continue,
        };
        for (kind, pattern, name_key) in PLACES {
            let for_init = pattern
                .strip_prefix("containers")
                .map(|rest| format!("initContainers{rest}"));
            for field in std::iter::once(pattern)
                .chain(for_init.as_deref())
                .flat_map(|pattern| expand(object, &spec, pattern))
            {
                let Some(source) = field
                    .get(object)
                    .filter(|source| !source.is_true("optional"))
                else {
                    continue;
                };
                let name = source.text(name_key);
                let key = ObjectKey::new("", kind, item.key.namespace.as_deref(), name);
                let is_met = ["", "kube-root-ca.crt"].contains(&name)
                    || world.change.with_key(&key).next().is_some()
                    || (kind == "Secret" && promised.contains(&(&item.key.namespace, name)))
                    || references
                        .iter()
                        .rev()
                        .take_while(|it: &&Reference| it.item == item.index)
                        .any(|it| it.key == key);
                references.extend((!is_met).then(|| Reference {
                    item: item.index,
                    key,
                    field: field.key(name_key),
                }));
            }
        }
    }
    references
}

/// The Secret that a well-known operator makes from this object.
fn promised_secret(object: &Value) -> Option<&str> {
    match object.kind() {
        "Certificate" => object.optional_text("spec.secretName"),
        "ExternalSecret" => Some(
            object
                .optional_text("spec.target.name")
                .unwrap_or(object.name()),
        ),
        "SealedSecret" => Some(object.name()),
        _ => None,
    }
}

fn expand(object: &Value, from: &FieldPath, pattern: &str) -> Vec<FieldPath> {
    let Some((list, rest)) = pattern.split_once(".*.") else {
        return vec![from.join(&FieldPath::of(pattern).0)];
    };
    let list = from.join(&FieldPath::of(list).0);
    (0..list.get(object).map_or(0, |it| it.list("").len()))
        .flat_map(|index| expand(object, &list.index(index), rest))
        .collect()
}

impl Reference {
    pub fn missing(&self) -> Finding {
        Finding::warning(
            Rule::ReferenceMissing,
            format!(
                "{} is neither in the cluster nor in the change, and Pods cannot start without it",
                self.key
            ),
        )
        .hint("add it or correct the name, unless something else creates it")
        .field(self.field.clone())
    }
}
