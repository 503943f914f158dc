//! The objects, and keys of them, that a Pod cannot be admitted or started without.

use std::{collections::HashSet, fmt};

use serde_json::Value;

use super::{
    need::{Need, NeedKind},
    workload::{pod_in, pod_spec_field},
};
use crate::model::{FieldPath, Object, ObjectKey, secret::has_placeholder};

/// Where a container names an object: its kind, the selector, and the key of the name in that. `*`
/// is any item of a list.
const IN_A_CONTAINER: [(&str, &str, &str); 4] = [
    ("ConfigMap", "envFrom.*.configMapRef", "name"),
    ("ConfigMap", "env.*.valueFrom.configMapKeyRef", "name"),
    ("Secret", "envFrom.*.secretRef", "name"),
    ("Secret", "env.*.valueFrom.secretKeyRef", "name"),
];
const IN_A_VOLUME: [(&str, &str, &str); 5] = [
    ("ConfigMap", "configMap", "name"),
    ("ConfigMap", "projected.sources.*.configMap", "name"),
    ("Secret", "secret", "secretName"),
    ("Secret", "projected.sources.*.secret", "name"),
    (
        "PersistentVolumeClaim",
        "persistentVolumeClaim",
        "claimName",
    ),
];
const FOR_ADMISSION: [NeedKind; 3] = [
    NeedKind::ServiceAccount,
    NeedKind::PriorityClass,
    NeedKind::RuntimeClass,
];

/// kube-controller-manager puts this ConfigMap into every namespace.
const ROOT_CERTIFICATE: &str = "kube-root-ca.crt";

/// One place where a Pod names what it needs.
pub struct Reference {
    pub target: ObjectKey,
    /// One key of a ConfigMap or Secret. The object itself is then a reference of its own.
    pub key: Option<String>,
    pub field: FieldPath,
}

impl Reference {
    /// Whether admission looks for it, and so a dry run of the Pod shows that it is missing.
    pub fn is_for_admission(&self) -> bool {
        FOR_ADMISSION
            .iter()
            .any(|kind| kind.name() == self.target.kind)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(out, "the key `{key}` of {}", self.target),
            None => self.target.fmt(out),
        }
    }
}

/// Those of a Pod or workload that are not optional, each once. Any other object has none.
pub fn required_by(object: &Value, namespace: Option<&str>) -> Vec<Reference> {
    if pod_in(object).is_none() {
        return Vec::new();
    }
    let spec = pod_spec_field(object);
    let lists = [
        ("containers", &IN_A_CONTAINER[..]),
        ("initContainers", &IN_A_CONTAINER[..]),
        ("volumes", &IN_A_VOLUME[..]),
    ];

    let mut references = for_admission(object, &spec, namespace);
    for (list, places) in lists {
        for (kind, pattern, name_key) in places {
            for selector in matching_fields(object, &spec, &format!("{list}.*.{pattern}")) {
                let field = selector.key(name_key);
                let Some(name) = text_at(object, &field) else {
                    continue;
                };
                let is_optional = selector.key("optional").get(object) == Some(&true.into());
                if !is_optional && name != ROOT_CERTIFICATE {
                    let target = ObjectKey::new("", kind, namespace, name);
                    references.extend(with_its_keys(object, target, field));
                }
            }
        }
    }

    let mut seen = HashSet::new();
    // What a placeholder stands for is not known.
    references.retain(|reference| !has_placeholder(&reference.target.name));
    references.retain(|reference| seen.insert((reference.target.clone(), reference.key.clone())));
    references
}

/// The kubelet goes on without one that is missing, so these are not required.
pub fn pull_secrets_of(object: &Value, namespace: Option<&str>) -> Vec<Reference> {
    let fields = matching_fields(object, &pod_spec_field(object), "imagePullSecrets.*.name");

    let mut references = Vec::new();
    for field in fields {
        if let Some(name) = text_at(object, &field).filter(|name| !has_placeholder(name)) {
            references.push(Reference {
                target: ObjectKey::new("", "Secret", namespace, name),
                key: None,
                field,
            });
        }
    }
    references
}

/// Whether a Pod can name an object of this kind.
pub fn can_be_required(key: &ObjectKey) -> bool {
    let is_for_admission = FOR_ADMISSION.iter().any(|kind| kind.name() == key.kind);
    is_for_admission || IN_A_VOLUME.iter().any(|(kind, ..)| key.is("", kind))
}

fn for_admission(object: &Value, spec: &FieldPath, namespace: Option<&str>) -> Vec<Reference> {
    let mut references = Vec::new();
    for kind in FOR_ADMISSION {
        let field = spec.key(kind.pod_fields()[0]);
        let Some(name) = text_at(object, &field) else {
            continue;
        };
        let need = Need {
            kind,
            name: name.into(),
        };
        if !need.is_default_account() {
            references.push(Reference {
                target: need.key(namespace),
                key: None,
                field,
            });
        }
    }
    references
}

/// `field` is that of the object's name. A variable has its key beside that, and a volume `items`.
fn with_its_keys(object: &Value, target: ObjectKey, field: FieldPath) -> Vec<Reference> {
    let selector = field.parent();
    let mut key_fields = matching_fields(object, &selector, "items.*.key");
    key_fields.push(selector.key("key"));

    let mut references = vec![Reference {
        target: target.clone(),
        key: None,
        field,
    }];
    for field in key_fields {
        if let Some(key) = text_at(object, &field) {
            references.push(Reference {
                target: target.clone(),
                key: Some(key.into()),
                field,
            });
        }
    }
    references
}

fn text_at<'a>(object: &'a Value, field: &FieldPath) -> Option<&'a str> {
    field.get(object)?.optional_text("")
}

/// `*` is any item of a list.
pub fn matching_fields(object: &Value, from: &FieldPath, pattern: &str) -> Vec<FieldPath> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_each_object_and_key_that_is_not_optional_once() {
        let variable = |key| json!({"valueFrom": {"secretKeyRef": {"name": "db", "key": key}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {
            "serviceAccountName": "robot",
            "containers": [{"env": [variable("user"), variable("password")]}],
            "volumes": [
                {"configMap": {"name": "site", "items": [{"key": "logo"}]}},
                {"configMap": {"name": "extras", "optional": true}},
                {"configMap": {"name": "kube-root-ca.crt"}},
            ],
        }});

        let needs: Vec<_> = required_by(&pod, None)
            .iter()
            .map(ToString::to_string)
            .collect();

        let expected = [
            "ServiceAccount robot",
            "Secret db",
            "the key `user` of Secret db",
            "the key `password` of Secret db",
            "ConfigMap site",
            "the key `logo` of ConfigMap site",
        ];
        assert_eq!(needs, expected);
    }
}
