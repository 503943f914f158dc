//! A credential that can dry-run and cannot write. RBAC cannot tell the two apart, so it grants the
//! writes, and an admission policy denies each one that is no dry run.

mod manifests;

pub use self::manifests::{Credential, DeclarationRead, manifests};
use super::{Right, Target};
use crate::model::{Object, Resource, Unread};

/// URLs that no server has. The right to get one tells kubevet that its credential was made here,
/// and how.
const CLUSTER_MARKER: &str = "/kubevet/dry-run-only/cluster";
const NAMESPACES_MARKER: &str = "/kubevet/dry-run-only/namespaces";
/// Whoever may get this one may get any URL, so the markers say nothing.
const NEVER_GRANTED: &str = "/kubevet/dry-run-only/never";

/// The policy denies this name even in a dry run, which is how `doctor` sees it in force without
/// writing.
pub const GUARD_PROBE: &str = "kubevet-guard-probe";
pub const GUARD_MESSAGE: &str = "the dry-run guard is in force";

const ADMISSION: &str = "admissionregistration.k8s.io";
/// Policies do not guard policies, and an APIService would redirect a whole group past them.
const UNGUARDED_GROUPS: [&str; 2] = [ADMISSION, "apiregistration.k8s.io"];

/// What a credential that was made here may dry-run.
pub(super) struct Reach {
    extent: Extent,
    /// Groups with a server of their own, which need not enforce the cluster's policies.
    aggregated: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Cluster,
    Namespaces,
}

impl Reach {
    /// `None` unless the target's credential is known to have been made here.
    pub(super) async fn of(target: &Target) -> Option<Self> {
        let may_get = |url| target.may(Right::Url(url));
        if may_get(NEVER_GRANTED).await? {
            return None;
        }

        let extent = if may_get(CLUSTER_MARKER).await? {
            Extent::Cluster
        } else if may_get(NAMESPACES_MARKER).await? {
            Extent::Namespaces
        } else {
            return None;
        };
        // With no list, fewer kinds count as withheld, and those stay unchecked.
        let aggregated = aggregated_groups(target).await.unwrap_or_default();
        Some(Self { extent, aggregated })
    }

    pub(super) fn withholds(&self, resource: &Resource) -> bool {
        UNGUARDED_GROUPS.contains(&resource.group.as_str())
            || self.aggregated.contains(&resource.group)
            || is_secret(resource)
            || (self.extent == Extent::Namespaces && !resource.namespaced)
    }
}

/// The groups that have a server of their own.
pub async fn aggregated_groups(target: &Target) -> Result<Vec<String>, Unread> {
    let mut groups = Vec::new();
    for service in target
        .list_kind("apiregistration.k8s.io", "APIService", None)
        .await?
    {
        if service.at("spec.service").is_object() {
            groups.push(service.text("spec.group").into());
        }
    }
    Ok(groups)
}

fn is_secret(resource: &Resource) -> bool {
    resource.group.is_empty() && resource.kind == "Secret"
}
