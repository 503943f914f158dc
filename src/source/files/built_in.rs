//! The API groups that Kubernetes itself serves.

/// Apart from the core group, which has no name.
pub const NAMED_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub const CORE_VERSION: &str = "v1";

pub fn has_named_group(api_version: &str) -> bool {
    let group_and_version = api_version.split_once('/');
    group_and_version.is_some_and(|(group, _)| NAMED_GROUPS.contains(&group))
}
