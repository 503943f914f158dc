//! A kustomization that only lists plain manifests gives them as they are written, so they can be
//! read without a build.
//!
//! Nothing here imitates Kustomize. Whatever it would edit or drop, or refuse where the server does
//! not, is left to the real one.

#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use super::Kustomize;
use crate::{
    model::{Manifest, Object, SourceFile},
    source::files::built_in,
    yaml::{self, Contents, Dialect},
};

/// Of all the listed files together.
const MAX_BYTES: usize = 4 << 20;

/// A label or an annotation below this may keep an object from the server.
const FLUX_DOMAIN: &str = "kustomize.toolkit.fluxcd.io/";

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
    /// The objects of the listed files, in their order there, if a build would give the same ones.
    pub(super) fn plain_manifests(&self) -> Option<Contents> {
        let list = ResourceList::deserialize(&self.top).ok()?;
        if !list.is_usual() {
            return None;
        }

        let mut contents = Contents::default();
        let mut bytes = 0;
        for entry in &list.resources {
            let file = self.file_as_saved(entry)?;
            // Only a build is held to `--render-timeout`, and to a limit on what it gives.
            bytes += file.text.len();
            if bytes > MAX_BYTES || !yaml::is_simple(&file.text) {
                return None;
            }
            contents.extend(yaml::read_documents(&file, Dialect::Kustomize));
        }
        are_passed_on(&contents).then_some(contents)
    }

    /// `None` if kubevet had to decode it, which Kustomize does in its own way.
    fn file_as_saved(&self, entry: &Path) -> Option<Arc<SourceFile>> {
        let path = self.tree.resolve(&self.folder, entry).ok()?.real;
        let file = self.tree.read(&path).ok()?;
        let is_as_saved = self.tree.read_bytes(&path).ok()? == file.text.as_bytes();
        is_as_saved.then_some(file)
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

fn are_passed_on(contents: &Contents) -> bool {
    let mut names = HashSet::new();
    for Manifest {
        object, findings, ..
    } in &contents.manifests
    {
        // Whether namesakes collide depends on their scope, which Kustomize has to say.
        let is_first = names.insert((object.kind(), object.name()));
        if !is_first || !findings.is_empty() || !is_passed_on(object) {
            return false;
        }
    }
    contents.findings.is_empty()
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
    is_built_in && !may_not_be_sent(object) && !binds_to_a_null_namespace(object)
}

fn may_not_be_sent(object: &Value) -> bool {
    let labels = object.entries("metadata.labels");
    let mut marks = labels.chain(object.entries("metadata.annotations"));
    marks.any(|(key, _)| key.starts_with(FLUX_DOMAIN))
}

/// The server takes that for none, and Kustomize refuses it.
fn binds_to_a_null_namespace(binding: &Value) -> bool {
    let mut subjects = binding.list("subjects").iter();
    subjects.any(|subject| subject.get("namespace").is_some_and(Value::is_null))
}

/// Flux substitutes in the text that Kustomize prints, and without a build there is no such text.
fn may_have_a_variable(object: &Value) -> bool {
    let text = object.to_string();
    text.contains("${") || text.contains("$$")
}
