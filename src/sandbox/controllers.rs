//! The three jobs of kube-controller-manager that admission depends on, as requests.

use k8s_openapi::api::{
    core::v1::{ResourceQuota, ServiceAccount},
    rbac::v1::ClusterRole,
};
use serde_json::{Map, Value, json};

use crate::{
    k8s::{
        quantity::Quantity,
        selector::selects,
        usage::{PodTraits, Usage, is_in_scope},
        workload::Workload,
    },
    model::{Kinds, Object, Request, Resource, Verb},
};

const MANAGER: &str = "kube-controller-manager";

pub fn default_account(namespace: &Value) -> Request {
    let metadata = json!({"name": "default", "namespace": namespace.name()});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    Request::new(
        &Resource::of::<ServiceAccount>(),
        Verb::Create,
        account,
        MANAGER,
    )
}

/// A quota without a status is not enforced.
pub fn quota_status(quota: &Value, used: &Value) -> Request {
    let amount = |name: &String| {
        used.get(name)
            .or(quota["status"]["used"].get(name))
            .cloned()
            .unwrap_or_else(|| "0".into())
    };
    let used: Map<_, _> = quota
        .entries("spec.hard")
        .map(|(name, _)| (name.clone(), amount(name)))
        .collect();
    let mut next = quota.clone();
    next.set(
        &["status"],
        json!({"hard": quota.at("spec.hard"), "used": used}),
    );
    next.unset(&["metadata", "resourceVersion"]);
    Request::new(
        &Resource::of::<ResourceQuota>(),
        Verb::Update,
        next,
        MANAGER,
    )
}

/// What these objects use of a quota, with every workload at its full number of replicas.
pub fn usage_of(quota: &Value, objects: &[&Value], kinds: &Kinds) -> Value {
    let mut total = Usage::default();
    // What a controller owns is counted through its owner.
    let counted = objects.iter().filter(|it| {
        it.namespace() == quota.namespace() && it.list("metadata.ownerReferences").is_empty()
    });
    for (object, resource) in counted.filter_map(|object| Some((*object, kinds.of(object)?))) {
        if is_in_scope(
            quota,
            object
                .is("", "Pod")
                .then(|| PodTraits::of(&object["spec"]))
                .as_ref(),
        ) {
            total = total.plus(&Usage::of_object(resource, object));
        }
        if let Some(workload) = Workload::of(object).filter(|workload| !workload.is_transient())
            && is_in_scope(quota, Some(&PodTraits::of(&workload.template()["spec"])))
        {
            total =
                total.plus(&Usage::of_pod(&workload.template()["spec"]).times(workload.replicas()));
        }
    }
    total
        .0
        .iter()
        .map(|(name, amount)| {
            (
                name.clone(),
                Value::from((*amount).max(Quantity::ZERO).to_string()),
            )
        })
        .collect()
}

/// One round of filling in aggregated ClusterRoles. `admin` aggregates `edit`, so it takes several.
pub fn aggregate(roles: &[Value]) -> Vec<Request> {
    let request = |role: &Value| {
        let selectors = role.at("aggregationRule.clusterRoleSelectors").as_array()?;
        let parts = roles.iter().filter(|part| {
            part.name() != role.name() && selectors.iter().any(|it| selects(it, part))
        });
        let rules: Vec<_> = parts.flat_map(|part| part.list("rules")).cloned().collect();
        let patch = Request::new(
            &Resource::of::<ClusterRole>(),
            Verb::MergePatch,
            json!({"rules": rules}),
            MANAGER,
        );
        (rules != role.list("rules")).then(|| Request {
            name: role.name().into(),
            ..patch
        })
    };
    roles.iter().filter_map(request).collect()
}
