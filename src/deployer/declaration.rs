//! What Argo CD and Flux make of their own objects: which sources, rendered how, deployed where.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declaration {
    Application,
    ApplicationSet,
    Kustomization,
    HelmRelease,
}

impl Declaration {
    pub fn of(object: &Value) -> Option<Self> {
        match (object.group(), object.kind()) {
            ("argoproj.io", "Application") => Some(Self::Application),
            ("argoproj.io", "ApplicationSet") => Some(Self::ApplicationSet),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Self::Kustomization),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            _ => None,
        }
    }
}

/// Whether a source with this text may declare units, or hold what they refer to. Others need no rendering to find
/// out what the repository deploys.
pub fn may_declare(text: &str) -> bool {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"kind"?: *["']?(Application|AppProject)|\.fluxcd\.io/v\d|argocd-cm"#)
            .expect("a valid pattern")
    });
    MARK.is_match(text)
}
