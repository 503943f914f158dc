//! The label and the annotations by which an object belongs to a release.

use std::fmt;

use serde_json::Value;

use super::HelmUser;
use crate::model::{Finding, Object, Rule};

pub const MANAGED_BY_HELM: &str = "app.kubernetes.io/managed-by=Helm";
/// Flux gives this to every object of a HelmRelease.
pub const CONTROLLER_LABEL: &str = "helm.toolkit.fluxcd.io/name";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// What tells one release from all others in its cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

impl ReleaseName {
    pub fn marked_on(object: &Value) -> Option<Self> {
        Some(Self {
            namespace: object.annotation(NAMESPACE)?.into(),
            name: object.annotation(NAME)?.into(),
        })
    }

    /// Over whatever the chart says.
    pub fn mark(&self, object: &mut Value) {
        object.set_label(MANAGED_BY, "Helm");
        object.set_annotation(NAME, self.name.as_str());
        object.set_annotation(NAMESPACE, self.namespace.as_str());
    }

    /// Why Helm does not take a live object into the release, if it lacks any of the marks.
    pub fn refusal_to_adopt(&self, live: &Value) -> Option<Finding> {
        let mut missing = Vec::new();
        if live.label(MANAGED_BY) != Some("Helm") {
            missing.push(format!("the label {MANAGED_BY_HELM}"));
        }
        for (key, value) in [(NAME, &self.name), (NAMESPACE, &self.namespace)] {
            if live.annotation(key) != Some(value) {
                missing.push(format!("the annotation {key}={value}"));
            }
        }
        if missing.is_empty() {
            return None;
        }

        let message = format!(
            "it exists and cannot be imported into the release, since its ownership metadata lacks {}",
            missing.join(", ")
        );
        let hint = "give the live object those, delete it, or deploy with --take-ownership";
        Some(Finding::error(Rule::SharedResource, message).hint(hint))
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// Helm's entries among the `managedFields` of a live object. `operation` is `Apply` or `Update`.
pub fn entries_of<'a>(
    live: &'a Value,
    user: HelmUser,
    operation: &'a str,
) -> impl Iterator<Item = &'a Value> {
    let entries = live.list("metadata.managedFields").iter();
    entries.filter(move |entry| {
        entry.text("manager") == user.field_manager() && entry.text("operation") == operation
    })
}
