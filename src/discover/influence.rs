//! What a changed object governs, beyond the unit that holds it.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use crate::{
    deployer::DECLARERS,
    k8s::{
        admission, kyverno,
        promises::{lost_keys, owned_secret},
        quota::Quota,
        references::can_be_required,
        schema::served_version,
        workload::Workload,
    },
    model::{Object, ObjectKey, Resource},
};

/// The objects that a change to one object bears on.
#[derive(Debug, PartialEq)]
pub enum Influence {
    /// Those of a kind, in the versions that its CRD no longer serves.
    Versions {
        kind: String,
        api_versions: Vec<String>,
    },
    /// Those that a policy's `resourceRules` cover, or all if those are not known.
    Admission(Option<Vec<Value>>),
    /// Those that a policy of Kyverno matches.
    Kinds(Vec<String>),
    /// Those in one namespace. `None` is the context's.
    Namespace(Option<String>),
    /// Those that may still use what is removed, which takes naming it. They are only looked at.
    Users {
        name: String,
        namespace: Option<String>,
    },
}

/// One object at the merge base and at the head.
pub struct BeforeAndAfter<'a> {
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    pub namespace: Option<&'a str>,
}

/// Whether a change to an object of this kind can reach other units at all.
pub fn may_govern(object: &Value) -> bool {
    let is_limit = ["LimitRange", "ResourceQuota"]
        .iter()
        .any(|kind| object.is("", kind));
    let is_named_by_pods =
        can_be_required(&ObjectKey::of(object)) || owned_secret(object, None).is_some();
    let is_named_by_declarations = DECLARERS.iter().any(|declarer| {
        declarer.kind().matches(object)
            || declarer.refers_to().iter().any(|kind| kind.matches(object))
    });

    is_limit
        || is_named_by_pods
        || is_named_by_declarations
        || object.is("", "Namespace")
        || object.is_crd()
        || object.kind().starts_with("ValidatingAdmissionPolicy")
        || kyverno::is_policy(object)
}

impl Influence {
    /// `policy_named` finds a policy of the repository, for a binding.
    pub fn of<'a>(
        versions: &BeforeAndAfter<'a>,
        policy_named: impl Fn(&str) -> Option<&'a Value>,
    ) -> Option<Self> {
        let Some(after) = versions.after else {
            return Self::of_removal(versions.before?, versions.namespace);
        };
        let before = versions.before.unwrap_or(&Value::Null);
        let differs = |field| before.at(field) != after.at(field);
        let own_namespace = || Self::Namespace(versions.namespace.map(Into::into));

        match after.kind() {
            "CustomResourceDefinition" => Self::of_crd(before, after),
            "ValidatingAdmissionPolicy" if differs("spec") => Some(Self::of_policy(Some(after))),
            "ValidatingAdmissionPolicyBinding" if differs("spec") => {
                Some(Self::of_policy(policy_named(after.text("spec.policyName"))))
            }
            _ if kyverno::is_policy(after) && differs("spec") => Some(Self::of_kyverno(after)),
            "Namespace" if differs("metadata.labels") => {
                Some(Self::Namespace(Some(after.name().into())))
            }
            "LimitRange" if differs("spec") => Some(own_namespace()),
            "ResourceQuota" if is_tighter_quota(before, after) => Some(own_namespace()),
            _ if !lost_keys(before, after).is_empty() => {
                Self::of_removal(after, versions.namespace)
            }
            _ => None,
        }
    }

    fn of_removal(object: &Value, namespace: Option<&str>) -> Option<Self> {
        let secret = owned_secret(object, namespace);
        let (name, namespace) = match object.kind() {
            _ if let Some(secret) = &secret => (secret.name.as_str(), namespace),
            "CustomResourceDefinition" => (object.text("spec.names.kind"), None),
            "Namespace" => (object.name(), None),
            "LimitRange" | "ResourceQuota" => return None,
            kind if kind.starts_with("ValidatingAdmissionPolicy") || kyverno::is_policy(object) => {
                return None;
            }
            _ if object.group().is_empty() => (object.name(), namespace),
            // A class or a declaration may be named from any namespace.
            _ => (object.name(), None),
        };
        Some(Self::Users {
            name: name.into(),
            namespace: namespace.map(Into::into),
        })
    }

    fn of_crd(before: &Value, after: &Value) -> Option<Self> {
        let mut api_versions = Vec::new();
        for version in before.list("spec.versions") {
            let name = version.text("name");
            if version.is_true("served") && served_version(after, name).is_none() {
                api_versions.push(format!("{}/{name}", after.text("spec.group")));
            }
        }
        if api_versions.is_empty() {
            return None;
        }
        let kind = after.text("spec.names.kind").into();
        Some(Self::Versions { kind, api_versions })
    }

    fn of_policy(policy: Option<&Value>) -> Self {
        let rules = policy.map(|policy| policy.list("spec.matchConstraints.resourceRules"));
        Self::Admission(rules.map(<[Value]>::to_vec))
    }

    fn of_kyverno(policy: &Value) -> Self {
        if policy.group() == kyverno::CEL_GROUP {
            return Self::of_policy(Some(policy));
        }
        let rules = policy.list("spec.rules").iter();
        Self::Kinds(
            rules
                .flat_map(kyverno::kinds_matched_by)
                .map(Into::into)
                .collect(),
        )
    }

    /// The words that a unit's files or declaration must all have, for it to hold such an object.
    pub fn clues(&self) -> Vec<&str> {
        match self {
            Self::Versions { kind, .. } => vec![kind],
            Self::Admission(_) | Self::Kinds(_) => Vec::new(),
            Self::Namespace(name) => Vec::from_iter(name.as_deref()),
            Self::Users { name, namespace } => [name]
                .into_iter()
                .chain(namespace)
                .map(String::as_str)
                .collect(),
        }
    }

    /// Whether the object, which is in `namespace`, is judged anew.
    pub fn selects(&self, object: &Value, namespace: Option<&str>) -> bool {
        match self {
            Self::Versions { kind, api_versions } => {
                object.kind() == kind
                    && api_versions.iter().any(|gone| gone == object.api_version())
            }
            Self::Admission(None) => true,
            Self::Admission(Some(rules)) => {
                let has_pods = Workload::of(object).is_some();
                admission::covers(rules, &guess_resource(object))
                    || (has_pods && admission::covers_pods(rules))
            }
            Self::Kinds(kinds) => {
                let has_pods = Workload::of(object).is_some();
                kyverno::may_match(kinds, object.kind())
                    || (has_pods && kyverno::may_match(kinds, "Pod"))
            }
            Self::Namespace(name) => name.as_deref() == namespace,
            Self::Users { .. } => false,
        }
    }
}

fn is_tighter_quota(before: &Value, after: &Value) -> bool {
    match (Quota::of(before), Quota::of(after)) {
        (Some(before), Some(after)) => after.is_tighter_than(&before),
        _ => false,
    }
}

/// No cluster has been asked yet, so the plural is the one that Kubernetes would derive.
fn guess_resource(object: &Value) -> Resource {
    let kind = GroupVersionKind::gvk(object.group(), object.version(), object.kind());
    let ApiResource {
        group,
        version,
        kind,
        plural,
        ..
    } = ApiResource::from_gvk(&kind);
    Resource {
        group,
        version,
        kind,
        plural,
        namespaced: true,
        patchable: true,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn object(kind: &str, mut body: Value) -> Value {
        body.set(&["apiVersion"], "v1");
        body.set(&["kind"], kind);
        body.set(&["metadata", "name"], "a");
        body
    }

    fn quota(pods: u32) -> Value {
        object("ResourceQuota", json!({"spec": {"hard": {"pods": pods}}}))
    }

    fn config_map(data: Value) -> Value {
        object("ConfigMap", json!({"data": data}))
    }

    fn crd(is_served: Value) -> Value {
        let versions = json!([{"name": "v1", "served": is_served}]);
        let spec = json!({"group": "shop.test", "names": {"kind": "Queue"}, "versions": versions});
        object("CustomResourceDefinition", json!({"spec": spec}))
    }

    #[rstest]
    #[case::a_lower_quota(quota(5), quota(4), Some(vec!["shop"]))]
    #[case::a_higher_quota(quota(5), quota(6), None)]
    #[case::a_renamed_key(config_map(json!({"x": "1"})), config_map(json!({"y": "1"})), Some(vec!["a", "shop"]))]
    #[case::a_new_value(config_map(json!({"x": "1"})), config_map(json!({"x": "2"})), None)]
    #[case::a_version_that_goes(crd(true.into()), crd(false.into()), Some(vec!["Queue"]))]
    #[case::a_version_that_comes(crd(false.into()), crd(true.into()), None)]
    fn only_a_change_that_takes_something_away_reaches_other_units(
        #[case] before: Value,
        #[case] after: Value,
        #[case] clues: Option<Vec<&str>>,
    ) {
        let versions = BeforeAndAfter {
            before: Some(&before),
            after: Some(&after),
            namespace: Some("shop"),
        };

        let influence = Influence::of(&versions, |_| None);

        assert_eq!(influence.as_ref().map(Influence::clues), clues);
    }

    #[rstest]
    #[case::its_kind("networking.k8s.io/v1", "Ingress", true)]
    #[case::a_workload_for_its_pods("apps/v1", "Deployment", true)]
    #[case::another_kind("v1", "Service", false)]
    fn a_policy_selects_what_its_rules_cover(
        #[case] api_version: &str,
        #[case] kind: &str,
        #[case] expected: bool,
    ) {
        let rule =
            json!({"apiGroups": ["*"], "operations": ["*"], "resources": ["ingresses", "pods"]});
        let object = json!({"apiVersion": api_version, "kind": kind});

        assert_eq!(
            Influence::Admission(Some(vec![rule])).selects(&object, None),
            expected
        );
    }
}
