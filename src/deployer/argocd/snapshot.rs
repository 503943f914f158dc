//! What a snapshot keeps of Argo CD: its projects, and the settings that bear on a sync.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;

use super::{GROUP, installation::SETTINGS};
use crate::{
    cluster::Target,
    model::{Object, Resource, Unread},
};

/// The starts of the keys that kubevet reads. Others, such as `dex.config`, may hold credentials.
const KEPT_SETTINGS: [&str; 7] = [
    "application.",
    "globalProjects",
    "installationID",
    "kustomize.",
    "resource.customizations",
    "resource.exclusions",
    "resource.inclusions",
];

pub async fn read_for_a_snapshot(target: &Target) -> Result<Vec<Value>, Unread> {
    let mut objects = target.list_kind(GROUP, "AppProject", None).await?;
    for project in &mut objects {
        project.unset(&["spec", "roles"]);
    }

    let namespaces: BTreeSet<_> = objects
        .iter()
        .filter_map(|project| project.namespace().map(String::from))
        .collect();
    for namespace in namespaces {
        let lookup = target
            .read(&Resource::of::<ConfigMap>(), Some(&namespace), SETTINGS)
            .await;
        if let Some(mut settings) = lookup.known()? {
            if let Some(Value::Object(data)) = settings.at_mut("data") {
                data.retain(|key, _| KEPT_SETTINGS.iter().any(|start| key.starts_with(start)));
            }
            objects.push(settings);
        }
    }
    Ok(objects)
}
