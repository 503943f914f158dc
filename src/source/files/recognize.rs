//! Tells whether a file that a walk came across is meant to hold manifests.
//!
//! A manifest that is broken is still one: it must be reported, not passed over. Helm values, a
//! workflow and another tool's configuration are none, however alike they look.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{built_in, other_tools, outline::Outline};
use crate::{
    model::{Object, SourceFile, pattern},
    yaml::{self, Contents, Dialect},
};

/// `None` for a file that is something else.
pub fn read_if_manifests(file: &Arc<SourceFile>, dialect: Dialect) -> Option<Contents> {
    // Most other files are told by this, and need no parsing.
    static TYPE_KEY: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)api[_-]?version|kind"));
    if !TYPE_KEY.is_match(&file.text) {
        return None;
    }

    let contents = yaml::read_manifests(file, dialect);
    holds_manifests(file, &contents).then_some(contents)
}

/// `contents` is what reading the file as manifests gave.
pub fn holds_manifests(file: &Arc<SourceFile>, contents: &Contents) -> bool {
    let mut objects = contents.manifests.iter().map(|manifest| &manifest.object);
    let has_object = objects.any(|object| !other_tools::owns(object.api_version(), object.kind()));
    if has_object && contents.findings.is_empty() && !has_test_step(contents) {
        return true;
    }

    let documents = documents_of(file);
    let mut api_versions = documents.iter().map(Suspect::api_version);
    if api_versions.any(other_tools::is_test_step) {
        return false;
    }
    let file_name = file.name.rsplit('/').next().unwrap_or_default();
    has_object
        || documents
            .iter()
            .any(|document| document.is_meant_as_manifest(file_name))
}

fn has_test_step(contents: &Contents) -> bool {
    let mut manifests = contents.manifests.iter();
    manifests.any(|manifest| other_tools::is_test_step(manifest.object.api_version()))
}

/// A document that may be a manifest with a slip in it.
struct Suspect {
    outline: Outline,
    is_parsed: bool,
}

fn documents_of(file: &Arc<SourceFile>) -> Vec<Suspect> {
    let parsed = yaml::read_documents(file, Dialect::Kubectl);

    let mut suspects = Vec::new();
    let mut is_all_parsed = parsed.findings.is_empty();
    for document in &parsed.manifests {
        match &document.object {
            Value::Object(_) => suspects.push(Suspect::parsed(&document.object)),
            Value::Array(items) => suspects.extend(items.iter().map(Suspect::parsed)),
            // With no space after any colon, a manifest is one long string.
            _ => is_all_parsed = false,
        }
    }

    if !is_all_parsed {
        for piece in yaml::pieces(file) {
            suspects.push(Suspect {
                outline: Outline::of_text(piece.text()),
                is_parsed: false,
            });
        }
    }
    suspects
}

impl Suspect {
    fn parsed(document: &Value) -> Self {
        Self {
            outline: Outline::of_value(document),
            is_parsed: true,
        }
    }

    fn api_version(&self) -> &str {
        self.outline.api_version.as_deref().unwrap_or_default()
    }

    fn is_meant_as_manifest(&self, file_name: &str) -> bool {
        let outline = &self.outline;
        let kind = outline.kind.as_deref().unwrap_or_default();
        if other_tools::owns(self.api_version(), kind) || self.is_unnamed_configuration(kind) {
            return false;
        }
        if other_tools::is_helm_values(file_name) {
            return self.is_manifest_named_like_values();
        }
        if self.has_built_in_type() {
            return true;
        }

        match (&outline.api_version, &outline.kind) {
            (None, None) => false,
            (Some(_), Some(_)) => self.is_manifest_with_whole_type(),
            (Some(api_version), None) if !is_kubernetes_version(api_version) => false,
            _ => self.is_manifest_with_half_a_type(kind),
        }
    }

    /// A kubeconfig, or a document such as Talos's, whose version has no group and is not the core
    /// group's. Neither has metadata.
    fn is_unnamed_configuration(&self, kind: &str) -> bool {
        static PRERELEASE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^v\d+(alpha|beta)\d*$"));

        let is_kubeconfig = kind == "Config" && !self.outline.has_body;
        !self.outline.has_metadata && (is_kubeconfig || PRERELEASE.is_match(self.api_version()))
    }

    /// Values may have a type, or `metadata`, but hardly the whole form of a manifest.
    fn is_manifest_named_like_values(&self) -> bool {
        let outline = &self.outline;
        match (&outline.api_version, &outline.kind) {
            (None, None) => false,
            (Some(_), Some(_)) => outline.has_metadata || outline.has_body,
            (Some(api_version), None) => outline.has_metadata && is_kubernetes_version(api_version),
            (None, Some(_)) => outline.has_metadata && outline.has_body && !outline.has_foreign_key,
        }
    }

    /// A lone `v1` is not enough, since a chart and the index of a Helm repository have it too.
    fn has_built_in_type(&self) -> bool {
        if self.api_version() == built_in::CORE_VERSION {
            return self.outline.kind.is_some() || self.outline.has_body;
        }
        built_in::has_named_group(self.api_version())
    }

    /// The configuration of a tool has a type too, but keys of its own in place of a manifest's.
    fn is_manifest_with_whole_type(&self) -> bool {
        let outline = &self.outline;
        outline.has_metadata || outline.has_body || !outline.has_foreign_key || !self.is_parsed
    }

    fn is_manifest_with_half_a_type(&self, kind: &str) -> bool {
        if self.outline.has_metadata {
            return true;
        }
        // What is cut off or garbled early shows little else.
        let is_like_a_kind = kind.starts_with(char::is_uppercase);
        !self.is_parsed && (is_like_a_kind || !self.outline.has_foreign_key)
    }
}

/// As opposed to the `1` or `2.2.0` of other formats. An empty one may be a template's.
fn is_kubernetes_version(api_version: &str) -> bool {
    !api_version.starts_with(|character: char| character.is_ascii_digit())
}
