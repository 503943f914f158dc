//! The label and annotation by which Argo CD knows its objects.

use serde_json::Value;

use super::{application::Application, settings::ArgoCdConfig};
use crate::model::Object;

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";
const DEFAULT_LABEL: &str = "app.kubernetes.io/instance";
const MAX_LABEL_LENGTH: usize = 63;

/// How the objects of one Application are marked.
#[derive(Debug)]
pub struct Tracking {
    /// The Application's name, after its namespace if that is not Argo CD's own.
    instance: String,
    uses_annotation: bool,
    label: Option<String>,
    installation_id: Option<String>,
}

impl Tracking {
    pub fn new(application: &Application, config: Option<&ArgoCdConfig>) -> Self {
        let name = &application.metadata.name;
        let own_namespace = application.metadata.namespace.as_deref();
        let instance = match (own_namespace, config.and_then(ArgoCdConfig::namespace)) {
            (Some(own), Some(argocds)) if own != argocds => format!("{own}_{name}"),
            _ => name.clone(),
        };
        let mut tracking = Self {
            instance,
            uses_annotation: true,
            label: None,
            installation_id: None,
        };

        if let Some(ArgoCdConfig { data, .. }) = config {
            let method = data.tracking_method.as_deref().unwrap_or("annotation");
            tracking.uses_annotation = method != "label";
            if method.contains("label") {
                let key = data.instance_label.as_deref().unwrap_or(DEFAULT_LABEL);
                tracking.label = Some(key.into());
            }
            tracking.installation_id = data.installation_id.as_deref().map(Into::into);
        }
        tracking
    }

    /// `destination` is the namespace by which an object without one is tracked.
    pub fn mark(&self, object: &mut Value, destination: Option<&str>) {
        if let Some(key) = &self.label {
            object.set_label(key, self.label_value());
        }
        if !self.uses_annotation {
            return;
        }

        let id = format!(
            "{}:{}/{}:{}/{}",
            self.instance,
            object.group(),
            object.kind(),
            object.namespace().or(destination).unwrap_or_default(),
            object.name()
        );
        object.set_annotation(TRACKING_ID, id);
        if let Some(installation) = &self.installation_id {
            object.set_annotation(INSTALLATION_ID, installation.as_str());
        }
    }

    /// It is cut to fit only where the annotation has the whole name.
    fn label_value(&self) -> String {
        if !self.uses_annotation {
            return self.instance.clone();
        }
        let cut: String = self.instance.chars().take(MAX_LABEL_LENGTH).collect();
        cut.trim_end_matches(['-', '.', '_']).into()
    }

    /// The Application that tracks the live object, unless it is this one.
    pub fn other_owner<'a>(&self, live: &'a Value) -> Option<&'a str> {
        let owner = if self.uses_annotation {
            live.annotation(TRACKING_ID)?.split(':').next()
        } else {
            live.label(self.label.as_ref()?)
        };
        owner.filter(|owner| *owner != self.instance)
    }
}

/// Without an Application to name, the live mark stays, as it would.
pub fn keep_live_mark(object: &mut Value, live: Option<&Value>) {
    if let Some(id) = live.and_then(|live| live.annotation(TRACKING_ID)) {
        object.set_annotation(TRACKING_ID, id);
    }
}
