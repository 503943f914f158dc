//! Objects without which admission refuses another.

use crate::model::ObjectKey;

/// An object that admission looked for and did not find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub kind: NeedKind,
    pub name: String,
}

/// The kinds that admission looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedKind {
    ServiceAccount,
    PriorityClass,
    RuntimeClass,
    Role,
    ClusterRole,
}

impl Need {
    /// `namespace` is that of the object which has the need.
    pub fn key(&self, namespace: Option<&str>) -> ObjectKey {
        let (group, namespace) = match self.kind {
            NeedKind::ServiceAccount => ("", namespace),
            NeedKind::PriorityClass => ("scheduling.k8s.io", None),
            NeedKind::RuntimeClass => ("node.k8s.io", None),
            NeedKind::Role => ("rbac.authorization.k8s.io", namespace),
            NeedKind::ClusterRole => ("rbac.authorization.k8s.io", None),
        };
        ObjectKey::new(group, self.kind.name(), namespace, &self.name)
    }

    /// Every namespace gets this account from kube-controller-manager.
    pub fn is_default_account(&self) -> bool {
        self.kind == NeedKind::ServiceAccount && self.name == "default"
    }
}

impl NeedKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ServiceAccount => "ServiceAccount",
            Self::PriorityClass => "PriorityClass",
            Self::RuntimeClass => "RuntimeClass",
            Self::Role => "Role",
            Self::ClusterRole => "ClusterRole",
        }
    }

    /// The fields of a Pod's spec that express the need. A binding has none that it could do
    /// without.
    pub fn pod_fields(self) -> &'static [&'static str] {
        match self {
            Self::ServiceAccount => &["serviceAccountName", "serviceAccount"],
            Self::PriorityClass => &["priorityClassName", "priority", "preemptionPolicy"],
            Self::RuntimeClass => &["runtimeClassName", "overhead"],
            Self::Role | Self::ClusterRole => &[],
        }
    }
}

impl std::fmt::Display for NeedKind {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
