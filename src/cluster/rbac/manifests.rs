//! The objects that `kubevet rbac` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    ADMISSION, CLUSTER_MARKER, Extent, GUARD_MESSAGE, GUARD_PROBE, NAMESPACES_MARKER, Reach,
    UNGUARDED_GROUPS, is_secret,
};
use crate::k8s::kyverno;
use crate::model::{Kinds, Object, Resource, bare_namespace};

const RBAC: &str = "rbac.authorization.k8s.io";
const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// The credential that is asked for.
pub struct Credential {
    /// Of the account, its roles and the policy.
    pub name: String,
    pub account_namespace: String,
    /// Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub secrets: bool,
    pub declaration_reads: Vec<DeclarationRead>,
}

/// What a deployer's objects refer to. It lives in the deployer's own namespace, which is seldom
/// among those that are checked.
#[derive(Clone, Copy)]
pub struct DeclarationRead {
    pub group: &'static str,
    pub plural: &'static str,
    /// Without one, every object of the kind.
    pub name: Option<&'static str>,
    /// Without one, in every namespace.
    pub namespace: Option<&'static str>,
    /// A snapshot keeps all of them.
    pub is_listed: bool,
}

/// The policy comes first, so that the rights never exist without it. `None` if the cluster has no
/// such policies.
pub fn manifests(
    credential: &Credential,
    kinds: &Kinds,
    aggregated: Vec<String>,
) -> Option<Vec<Value>> {
    let policies = kinds.preferred(ADMISSION, "ValidatingAdmissionPolicy")?;
    let mut manifests = credential.guard(&policies.api_version());
    manifests.extend(credential.account());

    let dry_runs = credential.dry_run_rules(kinds, aggregated);
    let mut cluster_wide = cluster_read_rules(kinds);
    match credential.extent() {
        Extent::Cluster => {
            cluster_wide.push(marker_rule(CLUSTER_MARKER));
            cluster_wide.extend(dry_runs.iter().cloned());
        }
        Extent::Namespaces => {
            cluster_wide.push(marker_rule(NAMESPACES_MARKER));
            cluster_wide.extend(credential.reads_in_other_namespaces());
        }
    }

    manifests.extend(credential.grant(None, &cluster_wide));
    for namespace in &credential.namespaces {
        manifests.extend(credential.grant(Some(namespace), &dry_runs));
    }
    if credential.extent() == Extent::Namespaces {
        for (namespace, rules) in credential.reads_by_namespace() {
            manifests.extend(credential.grant(Some(namespace), &rules));
        }
    }
    Some(manifests)
}

impl Credential {
    fn extent(&self) -> Extent {
        if self.namespaces.is_empty() {
            Extent::Cluster
        } else {
            Extent::Namespaces
        }
    }

    fn guard(&self, api_version: &str) -> Vec<Value> {
        let user = format!(
            "system:serviceaccount:{}:{}",
            self.account_namespace, self.name
        );
        let mut policy = self.object(api_version, "ValidatingAdmissionPolicy", None);
        policy.set(&["spec"], guard_spec(&user));

        let mut binding = self.object(api_version, "ValidatingAdmissionPolicyBinding", None);
        binding.set(
            &["spec"],
            json!({"policyName": self.name, "validationActions": ["Deny"]}),
        );
        vec![policy, binding]
    }

    fn account(&self) -> [Value; 2] {
        let mut account = self.object("v1", "ServiceAccount", Some(&self.account_namespace));
        account.set(&["automountServiceAccountToken"], false);
        [bare_namespace(&self.account_namespace), account]
    }

    fn dry_run_rules(&self, kinds: &Kinds, aggregated: Vec<String>) -> Vec<Value> {
        let reach = Reach {
            extent: self.extent(),
            aggregated,
        };
        let is_granted = |resource: &&Resource| {
            !reach.withholds(resource) || (self.secrets && is_secret(resource))
        };
        let writable = kinds
            .all()
            .filter(|resource| resource.patchable)
            .filter(is_granted);

        let mut rules = rules_for(writable, &["get", "list", "create", "update", "patch"]);
        // Without these, no Role that grants more than the checker holds could be checked.
        rules.push(json!({
            "apiGroups": [RBAC],
            "resources": ["clusterroles", "roles"],
            "verbs": ["bind", "escalate"],
        }));
        rules
    }

    fn reads_in_other_namespaces(&self) -> Vec<Value> {
        // A Service anywhere may hold the address that the change asks for.
        let mut rules =
            vec![json!({"apiGroups": [""], "resources": ["services"], "verbs": ["list"]})];

        for read in &self.declaration_reads {
            if read.namespace.is_none() {
                rules.push(read.rule());
            }
        }
        rules
    }

    /// The rules for each namespace of a deployer that the credential has no other role in.
    fn reads_by_namespace(&self) -> BTreeMap<&str, Vec<Value>> {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for read in &self.declaration_reads {
            if let Some(namespace) = read.namespace
                && !self.namespaces.iter().any(|own| own == namespace)
            {
                rules.entry(namespace).or_default().push(read.rule());
            }
        }
        rules
    }

    /// A role and its binding, in a namespace or for the whole cluster.
    fn grant(&self, namespace: Option<&str>, rules: &[Value]) -> [Value; 2] {
        let kind = if namespace.is_some() {
            "Role"
        } else {
            "ClusterRole"
        };
        let mut role = self.object(RBAC_VERSION, kind, namespace);
        role.set(&["rules"], rules);

        let subject = json!({
            "kind": "ServiceAccount",
            "name": self.name,
            "namespace": self.account_namespace,
        });
        let mut binding = self.object(RBAC_VERSION, &format!("{kind}Binding"), namespace);
        binding.set(
            &["roleRef"],
            json!({"apiGroup": RBAC, "kind": kind, "name": self.name}),
        );
        binding.set(&["subjects"], [subject]);
        [role, binding]
    }

    fn object(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Value {
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}});
        if let Some(namespace) = namespace {
            object.set(&["metadata", "namespace"], namespace);
        }
        object
    }
}

impl DeclarationRead {
    pub const fn anywhere(group: &'static str, plural: &'static str) -> Self {
        Self {
            group,
            plural,
            name: None,
            namespace: None,
            is_listed: false,
        }
    }

    fn rule(&self) -> Value {
        let mut rule = json!({"apiGroups": [self.group], "resources": [self.plural]});
        rule.set(&["verbs"], ["get"]);
        if self.is_listed {
            rule.set(&["verbs"], ["get", "list"]);
        }
        if let Some(name) = self.name {
            rule.set(&["resourceNames"], [name]);
        }
        rule
    }
}

/// What a stand-in, a rehearsal, a snapshot and the checks of a roll-out go by.
fn cluster_read_rules(kinds: &Kinds) -> Vec<Value> {
    const KINDS: [&str; 7] = [
        "CSIDriver",
        "CustomResourceDefinition",
        "Namespace",
        "Node",
        "NodePool",
        "PersistentVolume",
        "ServiceCIDR",
    ];
    let is_read = |resource: &&Resource| {
        UNGUARDED_GROUPS.contains(&resource.group.as_str())
            || resource.kind.ends_with("Class")
            || KINDS.contains(&resource.kind.as_str())
    };
    let cluster_scoped = kinds.all().filter(|resource| !resource.namespaced);
    let of_kyverno = kinds
        .all()
        .filter(|resource| kyverno::KINDS.contains(&(&resource.group, &resource.kind)));
    rules_for(
        cluster_scoped.filter(is_read).chain(of_kyverno),
        &["get", "list"],
    )
}

fn marker_rule(url: &str) -> Value {
    json!({"nonResourceURLs": [url], "verbs": ["get"]})
}

/// One rule for each group. Every resource is named, since `*` would include `pods/exec`.
fn rules_for<'a>(resources: impl Iterator<Item = &'a Resource>, verbs: &[&str]) -> Vec<Value> {
    let mut by_group = BTreeMap::<_, BTreeSet<_>>::new();
    for resource in resources {
        by_group
            .entry(&resource.group)
            .or_default()
            .insert(&resource.plural);
    }

    let mut rules = Vec::new();
    for (group, plurals) in by_group {
        rules.push(json!({"apiGroups": [group], "resources": plurals, "verbs": verbs}));
    }
    rules
}

fn guard_spec(user: &str) -> Value {
    let self_reviews = "['authentication.k8s.io', 'authorization.k8s.io']";
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": [{
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "operations": ["*"],
                "resources": ["*/*"],
            }],
        },
        "matchConditions": [
            {
                "name": "is-the-checker",
                "expression": format!("request.userInfo.username == '{user}'"),
            },
            {
                "name": "is-no-self-review",
                "expression": format!("!(request.resource.group in {self_reviews})"),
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
