//! A credential that can dry-run and cannot write. RBAC cannot tell the two apart, so it grants the writes, and an
//! admission policy denies each one that is no dry run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Target;
use crate::model::{Kinds, Object, Resource, bare_namespace};

/// URLs that no server has. The right to get one tells kubevet that its credential was made here, and how.
pub const CLUSTER_MARKER: &str = "/kubevet/dry-run-only/cluster";
pub const NAMESPACES_MARKER: &str = "/kubevet/dry-run-only/namespaces";
/// The policy denies this name even in a dry run, which is how `doctor` sees it in force without writing.
pub const GUARD_PROBE: &str = "kubevet-guard-probe";
pub const GUARD_MESSAGE: &str = "the dry-run guard is in force";

const RBAC: &str = "rbac.authorization.k8s.io";
/// Policies do not guard policies, and an APIService would redirect a whole group past them.
const UNGUARDED_GROUPS: [&str; 2] = ["admissionregistration.k8s.io", "apiregistration.k8s.io"];

pub struct Options {
    pub name: String,
    pub account_namespace: String,
    /// Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub secrets: bool,
}

/// What a credential made here may dry-run.
pub struct Reach {
    is_ours: bool,
    namespaces_only: bool,
    /// Groups with a server of their own, which need not enforce the cluster's policies.
    aggregated: Vec<String>,
}

impl Reach {
    pub fn of(cluster_marker: bool, namespaces_marker: bool, aggregated: Vec<String>) -> Self {
        Self {
            is_ours: cluster_marker || namespaces_marker,
            namespaces_only: !cluster_marker,
            aggregated,
        }
    }

    pub fn withholds(&self, resource: &Resource) -> bool {
        let unguarded = UNGUARDED_GROUPS.contains(&resource.group.as_str())
            || self.aggregated.contains(&resource.group);
        self.is_ours
            && (unguarded || is_secret(resource) || (self.namespaces_only && !resource.namespaced))
    }
}

fn is_secret(resource: &Resource) -> bool {
    resource.group.is_empty() && resource.kind == "Secret"
}

pub async fn aggregated_groups(target: &Target) -> Result<Vec<String>, crate::model::Unread> {
    let services = target
        .list_kind("apiregistration.k8s.io", "APIService", None)
        .await?;
    Ok(services
        .iter()
        .filter(|it| it.at("spec.service").is_object())
        .map(|it| it.text("spec.group").into())
        .collect())
}

/// The policy comes first, so that the rights never exist without it. `None` if the cluster has no such policies.
pub fn manifests(options: &Options, kinds: &Kinds, aggregated: Vec<String>) -> Option<Vec<Value>> {
    let Options {
        name,
        account_namespace,
        namespaces,
        secrets,
    } = options;
    let admission = kinds
        .preferred(UNGUARDED_GROUPS[0], "ValidatingAdmissionPolicy")?
        .api_version();
    let reach = Reach::of(namespaces.is_empty(), true, aggregated);
    let writable = kinds
        .all()
        .filter(|it| it.patchable && (!reach.withholds(it) || (*secrets && is_secret(it))));
    let mut writes = rules(writable, &["get", "list", "create", "update", "patch"]);
    // Without these, no Role that grants more than the checker holds could be checked.
    writes.push(json!({"apiGroups": [RBAC], "resources": ["clusterroles", "roles"], "verbs": ["bind", "escalate"]}));
    let informs = |it: &&Resource| {
        UNGUARDED_GROUPS.contains(&it.group.as_str())
            || it.kind.ends_with("Class")
            || ["Namespace", "CustomResourceDefinition", "ServiceCIDR"].contains(&it.kind.as_str())
    };
    let mut cluster_wide = rules(
        kinds.all().filter(|it| !it.namespaced).filter(informs),
        &["get", "list"],
    );
    let marker = if namespaces.is_empty() {
        CLUSTER_MARKER
    } else {
        NAMESPACES_MARKER
    };
    cluster_wide.push(json!({"nonResourceURLs": [marker], "verbs": ["get"]}));
    cluster_wide.extend(writes.iter().filter(|_| namespaces.is_empty()).cloned());

    let object = |api_version: &str, kind: &str, namespace: Option<&String>, mut body: Value| {
        crate::model::merge(
            &mut body,
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        );
        namespace
            .iter()
            .for_each(|namespace| body.set(&["metadata", "namespace"], namespace.as_str()));
        body
    };
    let granted = |kind: &str, namespace: Option<&String>, rules: &[Value]| {
        let binding = json!({"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": account_namespace}]});
        [
            (kind.into(), json!({"rules": rules})),
            (format!("{kind}Binding"), binding),
        ]
        .map(|(kind, body): (String, _)| object(&format!("{RBAC}/v1"), &kind, namespace, body))
    };
    let mut manifests = vec![
        object(
            &admission,
            "ValidatingAdmissionPolicy",
            None,
            json!({"spec": policy(&format!("system:serviceaccount:{account_namespace}:{name}"))}),
        ),
        object(
            &admission,
            "ValidatingAdmissionPolicyBinding",
            None,
            json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}),
        ),
        bare_namespace(account_namespace),
        object(
            "v1",
            "ServiceAccount",
            Some(account_namespace),
            json!({"automountServiceAccountToken": false}),
        ),
    ];
    manifests.extend(granted("ClusterRole", None, &cluster_wide));
    manifests.extend(
        namespaces
            .iter()
            .flat_map(|namespace| granted("Role", Some(namespace), &writes)),
    );
    Some(manifests)
}

fn rules<'a>(resources: impl Iterator<Item = &'a Resource>, verbs: &[&str]) -> Vec<Value> {
    let mut by_group = BTreeMap::<_, BTreeSet<_>>::new();
    resources.for_each(|resource| {
        _ = by_group
            .entry(&resource.group)
            .or_default()
            .insert(&resource.plural)
    });
    by_group
        .into_iter()
        .map(|(group, plurals)| json!({"apiGroups": [group], "resources": plurals, "verbs": verbs}))
        .collect()
}

fn policy(user: &str) -> Value {
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}],
        },
        "matchConditions": [
            {"name": "is-the-checker", "expression": format!("request.userInfo.username == '{user}'")},
            {
                "name": "is-no-self-review",
                "expression": "!(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io'])",
            },
        ],
        "validations": [
            {
                "expression": "has(request.dryRun) && request.dryRun",
                "message": "this credential may only dry-run",
                "reason": "Forbidden",
            },
            {
                "expression": format!("!has(request.name) || request.name != '{GUARD_PROBE}'"),
                "message": GUARD_MESSAGE,
            },
        ],
    })
}
