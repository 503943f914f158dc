//! The label and annotation by which Argo CD knows its objects.

use serde_json::Value;

use crate::deployer::argocd::ArgoCd;
use crate::model::{Finding, Object, Rule};

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

/// Marks the object, and reports if another Application has it.
pub fn track(
    object: &mut Value,
    live: Option<&Value>,
    app: &ArgoCd,
    destination: Option<&str>,
) -> Option<Finding> {
    let live_id = live.and_then(|live| live.annotation(TRACKING_ID));
    let Some(application) = app.application.as_ref().filter(|_| !object.is_crd()) else {
        // Without an Application to name, the live mark stays, as it would.
        object.set_annotation(TRACKING_ID, live_id?);
        return None;
    };
    let (instance, tracking) = (&application.instance, &application.tracking);
    let mut owner = None;
    if let Some(key) = &tracking.label {
        let cut: String = instance.chars().take(63).collect();
        let value = if tracking.annotation {
            cut.trim_end_matches(['-', '.', '_'])
        } else {
            instance
        };
        object.set_label(key, value);
        owner = live.and_then(|live| live.label(key));
    }
    if tracking.annotation {
        let namespace = object.namespace().or(destination).unwrap_or_default();
        let id = format!(
            "{instance}:{}/{}:{namespace}/{}",
            object.group(),
            object.kind(),
            object.name()
        );
        object.set_annotation(TRACKING_ID, id);
        if let Some(installation) = &tracking.installation_id {
            object.set_annotation("argocd.argoproj.io/installation-id", installation.as_str());
        }
        owner = live_id.and_then(|id| id.split(':').next());
    }
    let message = format!(
        "the Application `{}` already tracks this object",
        owner.filter(|owner| owner != instance)?
    );
    let finding = match app.has("FailOnSharedResource=true") {
        true => Finding::error(Rule::SharedResource, message),
        false => Finding::warning(Rule::SharedResource, message),
    };
    Some(finding.hint("keep the object in one Application only"))
}
