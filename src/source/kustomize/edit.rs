//! Has Kustomize patch objects that another renderer has made.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::InstalledKustomize;
use crate::{
    model::{Finding, Manifest, Object, Rule, SourceFile, secret::Secrets},
    source::{
        RenderContext,
        confinement::Allowance,
        renderer::{self, RenderFailure, Scratch, staging_failed, without_folder},
    },
    system::files,
    yaml::{self, Dialect},
};

/// Leads from an object of the output back to the manifest that went in.
const INDEX: &str = "kubevet/index";

/// The two parts of a kustomization that name no file.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Edits {
    patches: Vec<InlinePatch>,
    images: Vec<Value>,
}

/// It has no `path`, by which Kustomize could be led to a file or a URL.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct InlinePatch {
    patch: String,
    target: Option<Map<String, Value>>,
}

/// The manifests keep their order and their origins, but for those that a patch deletes.
pub async fn edit(
    manifests: Vec<Manifest>,
    edits: &Edits,
    context: &RenderContext<'_>,
) -> Result<Vec<Manifest>, Box<Finding>> {
    if manifests.is_empty() {
        return Ok(manifests);
    }
    let output = build(&manifests, edits, context).await?;
    let contents = yaml::read_manifests(&output, Dialect::Kubectl);
    if let Some(finding) = contents.findings.into_iter().next() {
        return Err(failed(&finding.message, &manifests));
    }

    let mut edited = Vec::new();
    for Manifest { mut object, .. } in contents.manifests {
        let original = take_index(&mut object).and_then(|index| manifests.get(index));
        let mut manifest = Manifest::new(object, None);
        if let Some(original) = original {
            manifest.origin.clone_from(&original.origin);
            manifest.findings.clone_from(&original.findings);
        }
        edited.push(manifest);
    }
    Ok(edited)
}

async fn build(
    manifests: &[Manifest],
    edits: &Edits,
    context: &RenderContext<'_>,
) -> Result<Arc<SourceFile>, Box<Finding>> {
    let installed = InstalledKustomize::find()?;
    let scratch = Scratch::acquire().await?;

    let mut kustomization = json!(edits);
    kustomization["resources"] = json!(["objects.yaml"]);
    kustomization["sortOptions"] = json!({"order": "fifo"});
    for (name, text) in [
        ("kustomization.yaml", kustomization.to_string()),
        ("objects.yaml", with_indices(manifests)),
    ] {
        files::write(&scratch.path().join(name), text).map_err(staging_failed)?;
    }

    let mut command = installed.build_command(&scratch);
    command.arg(".");
    let allowance = Allowance {
        folder: Some(scratch.path()),
        ..Allowance::default()
    };
    let output = renderer::run(context, "kustomize", command, &allowance).await;
    output.map_err(|failure| match failure {
        RenderFailure::NoAnswer(finding) => finding,
        RenderFailure::Refused(message) => {
            failed(&without_folder(&message, scratch.path()), manifests)
        }
    })
}

fn with_indices(manifests: &[Manifest]) -> String {
    let mut documents = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let mut object = manifest.object.clone();
        object.set_annotation(INDEX, index.to_string());
        documents.push(yaml::write(&object));
    }
    documents.join("\n---\n")
}

/// A patch may have replaced all the annotations.
fn take_index(object: &mut Value) -> Option<usize> {
    let index = object.unset(&["metadata", "annotations", INDEX])?;
    if object.entries("metadata.annotations").next().is_none() {
        object.unset(&["metadata", "annotations"]);
    }
    index.as_str()?.parse().ok()
}

/// Kustomize may quote any of the objects.
fn failed(message: &str, manifests: &[Manifest]) -> Box<Finding> {
    let mut secrets = Secrets::default();
    for manifest in manifests {
        secrets.learn(&manifest.object);
    }
    let message = format!(
        "its post-renderer fails: {}",
        secrets.mask_strictly(message)
    );
    let hint = "correct the patch, or give it a `target` that the chart renders";
    Finding::error(Rule::RenderError, message).hint(hint).into()
}
