//! The label and annotation by which Argo CD knows its objects.

use serde_json::Value;

use super::{application::Application, installation::Installation, settings::ArgoCdSettings};
use crate::model::{FieldPath, Finding, Object, Rule};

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
    pub fn new(application: &Application, installation: &Installation<'_>) -> Self {
        let name = &application.metadata.name;
        let instance = match &application.metadata.namespace {
            Some(own) if *own != installation.namespace => format!("{own}_{name}"),
            _ => name.clone(),
        };

        let no_settings = ArgoCdSettings::default();
        let settings = installation
            .config
            .as_ref()
            .map_or(&no_settings, |config| &config.data);
        let method = match settings.tracking_method.as_deref() {
            Some(method) if !method.is_empty() => method,
            _ if installation.version.tracks_by_annotation() => "annotation",
            _ => "label",
        };

        let mut label = None;
        if method.contains("label") {
            label = Some(
                settings
                    .instance_label
                    .as_deref()
                    .unwrap_or(DEFAULT_LABEL)
                    .into(),
            );
        }
        Self {
            instance,
            uses_annotation: method != "label",
            label,
            installation_id: settings.installation_id.as_deref().map(Into::into),
        }
    }

    /// Argo CD reads the map that it adds its mark to, and a null there fails the whole source.
    pub fn unreadable_entry(&self, object: &Value) -> Option<Finding> {
        let mut maps = Vec::new();
        if self.uses_annotation {
            maps.push("metadata.annotations");
        }
        if self.label.is_some() {
            maps.push("metadata.labels");
        }

        for map in maps {
            if let Some((key, _)) = object.entries(map).find(|(_, value)| value.is_null()) {
                let message =
                    format!("`{key}` in {map} is null, so Argo CD cannot mark the object");
                let finding =
                    Finding::error(Rule::WrongType, message).hint(r#"remove it, or write """#);
                return Some(finding.field(FieldPath::of(map).key(key)));
            }
        }
        None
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
