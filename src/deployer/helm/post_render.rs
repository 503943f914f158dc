//! What Flux does to a release's objects between the templates and the cluster.

use serde_json::{Map, Value};

use super::hooks::is_hook;
use crate::{
    model::{Effect, Finding, Manifest, Object, Rule},
    source::{
        RenderContext,
        kustomize::{Edits, edit},
    },
};

/// The steps of it, in their order. The command has none.
#[derive(Clone, Debug, Default)]
pub struct PostRendering {
    pub edits: Vec<Edits>,
    pub labels: Map<String, Value>,
    pub annotations: Map<String, Value>,
    /// These go on `crds/` too.
    pub origin_labels: Map<String, Value>,
    pub spares_hooks: bool,
}

impl PostRendering {
    pub(super) async fn apply(
        &self,
        all: Vec<Manifest>,
        context: &RenderContext<'_>,
    ) -> Result<Vec<Manifest>, Box<Finding>> {
        let (spared, mut manifests): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|manifest| self.spares_hooks && is_hook(&manifest.object));

        if !self.origin_labels.is_empty() {
            refuse_repeated_keys(&mut manifests);
        }
        for edits in &self.edits {
            manifests = edit(manifests, edits, context).await?;
        }
        for Manifest { object, .. } in &mut manifests {
            for (key, value) in &self.labels {
                object.set_label(key, value.clone());
            }
            for (key, value) in &self.annotations {
                object.set_annotation(key, value.clone());
            }
            self.add_origin(object);
        }

        manifests.extend(spared);
        Ok(manifests)
    }

    pub(super) fn add_origin(&self, object: &mut Value) {
        for (key, value) in &self.origin_labels {
            object.set_label(key, value.clone());
        }
    }
}

/// Even the labels go on by Kustomize, which takes no key twice.
fn refuse_repeated_keys(manifests: &mut [Manifest]) {
    for finding in manifests.iter_mut().flat_map(|one| &mut one.findings) {
        if finding.rule == Rule::DuplicateKey {
            finding.effect = Effect::Rejects;
            finding.message =
                "a key stands twice in one map, which fails Flux's post-rendering".into();
        }
    }
}
