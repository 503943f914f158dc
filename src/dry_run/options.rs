//! How thoroughly a change is checked.

use std::ops::RangeInclusive;

use crate::model::Manifest;

/// These change with each version of a chart, or only say who deploys the object.
const NOT_WORTH_A_LINE: [&str; 5] = [
    "app.kubernetes.io/version",
    "argocd.argoproj.io/tracking-id",
    "chart",
    "deployment.kubernetes.io/revision",
    "helm.sh/chart",
];

/// The options of the dry runs and of the checks.
#[derive(Clone)]
pub struct ReviewOptions {
    pub pod_probes: bool,
    pub rollout_checks: bool,
    pub verify_images: bool,
    pub diff: bool,
    /// The contexts whose live values `diff` must not show.
    pub no_diff_in: Vec<String>,
    /// The keys of the labels and annotations that a diff for people leaves out.
    pub diff_ignore: Vec<String>,
    pub rehearse: bool,
    /// The namespace that answers for those that are yet to be made.
    pub stand_in: Option<String>,
    /// Of the sandbox.
    pub kube_version: Option<String>,
    /// The index of releases, if a sandbox that is missing may be fetched.
    pub install_sandbox_from: Option<String>,
    pub node_ports: RangeInclusive<u64>,
    pub max_object_bytes: usize,
    /// Objects that admission must deny.
    pub canaries: Vec<Manifest>,
    /// An object that the credential may not dry-run is checked client-side, and not left unchecked.
    pub falls_back_without_rights: bool,
    /// Whether a progress bar shows.
    pub progress: bool,
}

impl ReviewOptions {
    /// As they hold for the cluster of one context.
    pub fn in_context(&self, context: &str) -> Self {
        Self {
            diff: self.diff && !self.no_diff_in.iter().any(|name| name == context),
            ..self.clone()
        }
    }
}

impl Default for ReviewOptions {
    fn default() -> Self {
        Self {
            pod_probes: true,
            rollout_checks: true,
            verify_images: false,
            diff: false,
            no_diff_in: Vec::new(),
            diff_ignore: NOT_WORTH_A_LINE.map(String::from).into(),
            rehearse: false,
            stand_in: None,
            kube_version: None,
            install_sandbox_from: None,
            // The defaults of kube-apiserver and of etcd.
            node_ports: 30000..=32767,
            max_object_bytes: 1536 << 10,
            canaries: Vec::new(),
            falls_back_without_rights: false,
            progress: false,
        }
    }
}
