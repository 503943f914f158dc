//! A kustomization that only lists plain manifests gives them as they are written, so they can be
//! read without a build.
//!
//! Nothing here imitates Kustomize. Whatever it would edit, drop or refuse is left to the real one.

#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::Kustomize;
use crate::{
    model::{Manifest, Object},
    source::files::built_in,
    yaml::{self, Contents, Dialect},
};

/// Annotations below these are orders to Kustomize, or its own notes, which it removes.
const OWN_DOMAINS: [&str; 2] = ["config.kubernetes.io/", "config.k8s.io/"];

/// Kustomize looks for references in these, in any group, and fails if one has another shape.
/// From `builtinpluginconsts/namereference.go`.
const REFERRING_KINDS: &str = "APIService ClusterRole ClusterRoleBinding CronJob DaemonSet \
    Deployment HorizontalPodAutoscaler Ingress Job MutatingWebhookConfiguration Node \
    PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicaSet ReplicationController Role \
    RoleBinding Service ServiceAccount StatefulSet StorageClass ValidatingAdmissionPolicyBinding \
    ValidatingWebhookConfiguration";

/// A kustomization that has no other key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ResourceList {
    api_version: Option<String>,
    kind: Option<String>,
    resources: Vec<PathBuf>,
}

impl Kustomize {
    /// The objects of the listed files, if a build would give the very same.
    pub(super) fn plain_manifests(&self) -> Option<Contents> {
        let list = ResourceList::deserialize(&self.top).ok()?;
        if !list.is_usual() {
            return None;
        }

        let mut contents = Contents::default();
        let mut names = HashSet::new();
        for entry in &list.resources {
            for manifest in self.documents_of(entry)? {
                // Whether namesakes collide depends on their scope, which Kustomize has to say.
                let object = &manifest.object;
                let is_first = names.insert([object.kind(), object.name()].map(String::from));
                if !is_first || !manifest.findings.is_empty() || !is_passed_on(object) {
                    return None;
                }
                contents.manifests.push(manifest);
            }
        }
        Some(contents)
    }

    /// `None` unless the entry is a file that Kustomize's parser reads as kubevet's does.
    fn documents_of(&self, entry: &Path) -> Option<Vec<Manifest>> {
        let path = self.tree.resolve(&self.folder, entry).ok()?.real;
        let file = self.tree.read(&path).ok()?;
        let is_as_saved = self.tree.read_bytes(&path).ok()? == file.text.as_bytes();
        if !is_as_saved || !yaml::is_simple(&file.text) {
            return None;
        }

        let documents = yaml::read_documents(&file, Dialect::Kustomize);
        documents.findings.is_empty().then_some(documents.manifests)
    }
}

impl ResourceList {
    fn is_usual(&self) -> bool {
        let (api_version, kind) = (self.api_version.as_deref(), self.kind.as_deref());
        matches!(api_version, None | Some("kustomize.config.k8s.io/v1beta1"))
            && matches!(kind, None | Some("Kustomization"))
            && !self.resources.is_empty()
    }
}

/// Whether the object comes out of a build as it went in.
fn is_passed_on(object: &Value) -> bool {
    let is_a_list = object.kind().ends_with("List") || object.get("items").is_some();
    !is_a_list
        && has_plain_metadata(object)
        && has_usual_references(object)
        && !may_have_a_variable(object)
}

fn has_plain_metadata(object: &Value) -> bool {
    let identity = [object.api_version(), object.kind(), object.name()];
    let namespace = object.at("metadata.namespace");
    let mut annotations = object.entries("metadata.annotations");

    !identity.contains(&"")
        && (namespace.is_null() || namespace.is_string())
        && object["metadata"].get("labels").is_none_or(has_only_texts)
        && object["metadata"]
            .get("annotations")
            .is_none_or(has_only_texts)
        && !annotations.any(|(key, _)| OWN_DOMAINS.iter().any(|domain| key.contains(domain)))
}

fn has_only_texts(map: &Value) -> bool {
    map.as_object()
        .is_some_and(|map| !map.is_empty() && map.values().all(Value::is_string))
}

/// In a kind of Kubernetes itself, a reference that Kustomize cannot follow fails on the server too.
fn has_usual_references(object: &Value) -> bool {
    if !REFERRING_KINDS.split(' ').any(|kind| kind == object.kind()) {
        return true;
    }
    let api_version = object.api_version();
    let is_built_in =
        api_version == built_in::CORE_VERSION || built_in::has_named_group(api_version);
    is_built_in && !binds_to_a_null_namespace(object)
}

/// The server takes that for none, and Kustomize refuses it.
fn binds_to_a_null_namespace(binding: &Value) -> bool {
    let mut subjects = binding.list("subjects").iter();
    subjects.any(|subject| subject.get("namespace").is_some_and(Value::is_null))
}

/// Flux substitutes in the text that Kustomize prints, whose quotes are not the author's.
fn may_have_a_variable(object: &Value) -> bool {
    let text = object.to_string();
    text.contains("${") || text.contains("$$")
}
