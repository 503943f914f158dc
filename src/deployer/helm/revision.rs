//! One revision of a release, as Helm stores it.

use std::{env, io::Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApplyMethod, HelmUser, hooks::Operation};
use crate::{
    model::{Object, Resource},
    yaml::MAX_FILE_BYTES,
};

/// Where the revisions of a release are.
pub struct Storage {
    pub release: String,
    pub namespace: String,
    /// `None` if they are outside the cluster.
    pub resource: Option<Resource>,
}

/// The parts of a revision that bear on the next one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredRevision {
    /// Its objects, without hooks and `crds/`.
    pub manifest: String,
    /// The values that it was given.
    pub config: Value,
    pub chart: StoredChart,
    pub apply_method: ApplyMethod,
}

/// The chart of a revision.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredChart {
    /// Its defaults.
    pub values: Value,
}

impl Storage {
    pub fn new(user: HelmUser, release: &str, namespace: &str) -> Self {
        let driver = match user {
            HelmUser::Command | HelmUser::CommandIfReleased => env::var("HELM_DRIVER").ok(),
            HelmUser::Controller => None,
        };
        let resource = match driver.as_deref().unwrap_or_default() {
            "" | "secret" | "secrets" => Some(Resource::of::<Secret>()),
            "configmap" | "configmaps" => Some(Resource::of::<ConfigMap>()),
            _ => None,
        };
        Self {
            release: release.into(),
            namespace: namespace.into(),
            resource,
        }
    }

    pub fn name_of(&self, number: u32) -> String {
        format!("sh.helm.release.v1.{}.v{number}", self.release)
    }

    /// The object with which Helm begins a revision. Its data is left out, since that has all the
    /// release's Secrets.
    pub fn record(&self, number: u32, operation: Operation) -> Option<Value> {
        let labels = json!({
            "owner": "helm",
            "name": self.release,
            "status": format!("pending-{}", operation.name()),
            "version": number.to_string(),
        });
        let mut record = json!({
            "apiVersion": "v1",
            "kind": self.resource.as_ref()?.kind,
            "metadata": {"name": self.name_of(number), "namespace": self.namespace, "labels": labels},
            "data": {"release": ""},
        });
        if record.kind() == "Secret" {
            record.set(&["type"], "helm.sh/release.v1");
        }
        Some(record)
    }
}

impl StoredRevision {
    /// `record` is its Secret or ConfigMap. `None` if that holds no revision.
    pub fn decode(record: &Value) -> Option<Self> {
        let mut text = Vec::from(record.text("data.release"));
        if record.kind() == "Secret" {
            text = BASE64_STANDARD.decode(text).ok()?;
        }
        let zipped = BASE64_STANDARD.decode(text).ok()?;

        let mut json = Vec::new();
        let mut unzipped = GzDecoder::new(zipped.as_slice()).take(MAX_FILE_BYTES);
        unzipped.read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_revision_is_not_decoded() {
        let record = json!({"kind": "ConfigMap", "data": {"release": "bm90IHppcHBlZA=="}});

        assert!(StoredRevision::decode(&record).is_none());
    }
}
