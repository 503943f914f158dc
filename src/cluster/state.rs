//! Reads what a sandbox needs to judge as the target does: policies, classes and the rules of
//! namespaces. Never a Secret.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::Target;
use crate::{
    k8s::{selector::picks_parameter, wording},
    model::{Lookup, Object, Request, Resource, Unread, Verb},
};

const ADMISSION: &str = "admissionregistration.k8s.io";
const CLUSTER_WIDE: [(&str, &str); 10] = [
    (ADMISSION, "ValidatingAdmissionPolicy"),
    (ADMISSION, "ValidatingAdmissionPolicyBinding"),
    (ADMISSION, "MutatingAdmissionPolicy"),
    (ADMISSION, "MutatingAdmissionPolicyBinding"),
    (ADMISSION, "ValidatingWebhookConfiguration"),
    (ADMISSION, "MutatingWebhookConfiguration"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "IngressClass"),
];
const LIMITS: [(&str, &str); 2] = [("", "ResourceQuota"), ("", "LimitRange")];

/// Live objects, and what is missing from them.
#[derive(Clone, Default)]
pub struct ClusterState {
    pub objects: Vec<Value>,
    pub unread: Vec<UnreadKind>,
    /// The policy bindings whose parameter is a Secret, which is never read.
    pub secret_bindings: Vec<String>,
}

/// A kind whose objects could not be read.
#[derive(Clone)]
pub struct UnreadKind {
    pub kind: String,
    pub why: Unread,
}

impl ClusterState {
    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.unread.extend(other.unread);
        self.secret_bindings.extend(other.secret_bindings);
    }

    /// Adds the objects of one kind, or that they could not be read.
    pub fn add(&mut self, kind: &str, listed: Result<Vec<Value>, Unread>) {
        match listed {
            Ok(objects) => self.objects.extend(objects),
            Err(why) => self.unread.push(UnreadKind {
                kind: kind.into(),
                why,
            }),
        }
    }
}

/// `more_policies` are those that the change brings, whose parameters may be live already.
pub async fn read_cluster_wide(target: &Target, more_policies: &[&Value]) -> ClusterState {
    let mut state = read_kinds(target, &CLUSTER_WIDE, None).await;

    let mut policies: Vec<_> = state.objects.iter().collect();
    policies.extend(more_policies);
    let bindings = policies
        .iter()
        .filter(|binding| binding.at("spec.paramRef").is_object());
    let reads = bindings.map(|binding| read_parameters(target, binding, &policies));

    for parameters in join_all(reads).await {
        state.extend(parameters);
    }
    state
}

/// The quotas, LimitRanges and ServiceAccounts of a namespace.
pub async fn read_namespace(target: &Target, namespace: &str) -> ClusterState {
    let kinds = [LIMITS.as_slice(), &[("", "ServiceAccount")]].concat();
    read_kinds(target, &kinds, Some(namespace)).await
}

/// The quotas and LimitRanges of every namespace.
pub async fn read_all_limits(target: &Target) -> ClusterState {
    read_kinds(target, &LIMITS, None).await
}

/// `None` if the cluster does not tell.
pub async fn service_range(target: &Target) -> Option<String> {
    if let Some(resource) = target.kinds.preferred("networking.k8s.io", "ServiceCIDR")
        && let Lookup::Found(ranges) = target.read(resource, None, "kubernetes").await
    {
        let ranges: Vec<_> = ranges.texts("spec.cidrs").collect();
        return Some(ranges.join(","));
    }

    // Before 1.33 the range shows only in the refusal of an address outside it, such as this one
    // from RFC 5737.
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "kubevet-range", "namespace": target.default_namespace},
        "spec": {"clusterIP": "192.0.2.1", "ports": [{"port": 80}]},
    });
    let request = Request::new(&Resource::of::<Service>(), Verb::Create, service, "kubevet");
    let response = target.dry_run(&request).await;
    wording::service_range(response.status()?).map(Into::into)
}

async fn read_kinds(
    target: &Target,
    kinds: &[(&str, &str)],
    namespace: Option<&str>,
) -> ClusterState {
    let lists = kinds
        .iter()
        .map(|(group, kind)| target.list_kind(group, kind, namespace));

    let mut state = ClusterState::default();
    for ((_, kind), listed) in kinds.iter().zip(join_all(lists).await) {
        state.add(kind, listed);
    }
    state
}

async fn read_parameters(target: &Target, binding: &Value, policies: &[&Value]) -> ClusterState {
    // The change's version of a policy comes last, and counts.
    let Some(policy) = policies.iter().rev().find(|policy| binds(binding, policy)) else {
        return ClusterState::default();
    };
    let kind = policy.at("spec.paramKind");
    if kind.is("", "Secret") {
        return ClusterState {
            secret_bindings: vec![binding.name().into()],
            ..ClusterState::default()
        };
    }

    let reference = binding.at("spec.paramRef");
    let namespace = reference.optional_text("namespace");
    let mut state = read_kinds(target, &[(kind.group(), kind.kind())], namespace).await;
    state
        .objects
        .retain(|object| picks_parameter(reference, object));
    state
}

fn binds(binding: &Value, policy: &Value) -> bool {
    binding.kind().strip_suffix("Binding") == Some(policy.kind())
        && binding.text("spec.policyName") == policy.name()
}
