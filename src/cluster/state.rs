//! Reads what a sandbox needs to judge as the target does: policies, classes and namespaces. Never a Secret.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::Target;
use crate::{
    k8s::selector::picks_parameter,
    model::{Object, Request, Resource, Verb},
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

#[derive(Default)]
pub struct State {
    pub objects: Vec<Value>,
    /// The kinds that could not be read.
    pub unread: Vec<String>,
}

impl State {
    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.unread.extend(other.unread);
    }
}

async fn read(target: &Target, kinds: &[(&str, &str)], namespace: Option<&str>) -> State {
    let lists = join_all(
        kinds
            .iter()
            .map(|(group, kind)| target.list_kind(group, kind, namespace)),
    )
    .await;
    let mut state = State::default();
    for ((_, kind), list) in kinds.iter().zip(lists) {
        match list {
            Ok(objects) => state.objects.extend(objects),
            Err(_) => state.unread.push((*kind).into()),
        }
    }
    state
}

/// `more_policies` are those that the change brings, whose parameters may be live already.
pub async fn read_cluster_wide(target: &Target, more_policies: &[&Value]) -> State {
    let mut state = read(target, &CLUSTER_WIDE, None).await;
    let policies: Vec<_> = state
        .objects
        .iter()
        .chain(more_policies.iter().copied())
        .collect();
    let bindings = policies
        .iter()
        .filter(|binding| binding.at("spec.paramRef").is_object());
    for parameters in
        join_all(bindings.map(|binding| read_parameters(target, binding, &policies))).await
    {
        state.extend(parameters);
    }
    state
}

async fn read_parameters(target: &Target, binding: &Value, policies: &[&Value]) -> State {
    let binds = |policy: &&&Value| {
        Some(policy.kind()) == binding.kind().strip_suffix("Binding")
            && policy.name() == binding.text("spec.policyName")
    };
    let Some(kind) = policies
        .iter()
        .rev()
        .find(binds)
        .map(|policy| policy.at("spec.paramKind"))
    else {
        return State::default();
    };
    if kind.is("", "Secret") {
        return State {
            objects: Vec::new(),
            unread: vec![format!("the Secret that {} takes", binding.name())],
        };
    }
    let reference = binding.at("spec.paramRef");
    let mut state = read(
        target,
        &[(kind.group(), kind.kind())],
        reference.optional_text("namespace"),
    )
    .await;
    state
        .objects
        .retain(|object| picks_parameter(reference, object));
    state
}

/// With `None`, of every namespace, and without the ServiceAccounts.
pub async fn read_namespace(target: &Target, namespace: Option<&str>) -> State {
    let kinds = [
        ("", "ResourceQuota"),
        ("", "LimitRange"),
        ("", "ServiceAccount"),
    ];
    read(
        target,
        &kinds[..if namespace.is_some() { 3 } else { 2 }],
        namespace,
    )
    .await
}

pub async fn service_range(target: &Target) -> Option<String> {
    if let Some(resource) = target.kinds.preferred("networking.k8s.io", "ServiceCIDR")
        && let Some(cidr) = target.read(resource, None, "kubernetes").await
    {
        return Some(cidr.texts("spec.cidrs").collect::<Vec<_>>().join(","));
    }
    // Before 1.33 the range shows only in the refusal of an address outside it, such as this one from RFC 5737.
    let service = json!({"apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "kubevet-range", "namespace": target.default_namespace},
        "spec": {"clusterIP": "192.0.2.1", "ports": [{"port": 80}]}});
    let answer = target
        .dry_run(&Request::new(
            &Resource::of::<Service>(),
            Verb::Create,
            service,
            "kubevet",
        ))
        .await;
    let range = answer
        .status()?
        .message
        .split_once("The range of valid IPs is ")?
        .1;
    range
        .split(|c: char| c.is_whitespace() || c == ',' || c == ']')
        .next()
        .map(Into::into)
}
