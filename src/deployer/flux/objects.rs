//! Flux's Kustomizations, HelmReleases and ArtifactGenerators.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use serde_json::Value;

use crate::deployer::Unit;
use crate::deployer::flux::Flux;
use crate::deployer::implied_namespace;
use crate::model::{ClusterRef, ObjectKey, UnitId};
use crate::{
    model::{Object, Origin},
    source::kustomize::kustomization,
};

/// What source-controller leaves out of every artifact, as far as manifests go.
pub const IGNORED: [&str; 11] = [
    ".github/",
    ".circleci/",
    ".travis.yml",
    ".gitlab-ci.yml",
    "appveyor.yml",
    ".drone.yml",
    "cloudbuild.yaml",
    "codeship-services.yml",
    ".goreleaser.yml",
    ".sops.yaml",
    ".flux.yaml",
];

pub fn namespace_of(object: &Value) -> &str {
    object.namespace().unwrap_or("flux-system")
}

fn unit(object: &Value, origin: Option<&Origin>, prefix: &str) -> Unit {
    let own = namespace_of(object);
    let name = |namespace: &str, name: &str| {
        UnitId::declared(
            ClusterRef::Default,
            ObjectKey::new(object.group(), object.kind(), Some(namespace), name),
        )
    };
    Unit {
        id: name(own, object.name()),
        label: format!("{prefix}{own}/{}", object.name()),
        depends_on: object
            .list("spec.dependsOn")
            .iter()
            .map(|it| {
                name(
                    it.optional_text("namespace").unwrap_or(own),
                    it.text("name"),
                )
            })
            .collect(),
        declared_at: origin.cloned(),
        ..Unit::default()
    }
}

pub fn kustomization_unit(object: &Value, origin: Option<&Origin>) -> Unit {
    let (policy, prunes) = (
        object.text("spec.deletionPolicy"),
        object.is_true("spec.prune"),
    );
    Unit {
        // Flux has no default namespace.
        namespace: Some(object.text("spec.targetNamespace").into()),
        deployer: std::sync::Arc::new(Flux {
            force: object.is_true("spec.force"),
            kustomization: Some((namespace_of(object).into(), object.name().into())),
            decrypts: object.at("spec.decryption").is_object(),
        }),
        prunes,
        cascades: matches!(policy, "Delete" | "WaitForTermination")
            || (prunes && policy != "Orphan"),
        ..unit(object, origin, "")
    }
}

pub fn release_unit(object: &Value, origin: Option<&Origin>) -> Unit {
    let namespace = object
        .optional_text("spec.targetNamespace")
        .unwrap_or(namespace_of(object));
    let create_namespace = object.is_true("spec.install.createNamespace");
    Unit {
        namespace: Some(namespace.into()),
        create_namespace,
        deployer: std::sync::Arc::new(crate::deployer::helm::HelmController),
        prunes: true,
        cascades: true,
        manifests: create_namespace
            .then(|| implied_namespace(namespace, origin.cloned()))
            .into_iter()
            .collect(),
        ..unit(object, origin, "HelmRelease ")
    }
}

pub fn release_name(object: &Value) -> String {
    let default = || {
        object.optional_text("spec.targetNamespace").map_or_else(
            || object.name().into(),
            |it| format!("{it}-{}", object.name()),
        )
    };
    let name = object
        .optional_text("spec.releaseName")
        .map_or_else(default, Into::into);
    match name.get(..40).filter(|_| name.len() > 53) {
        Some(start) => format!("{start}-{}", &crate::system::files::sha256(&name)[..12]),
        None => name,
    }
}

/// The tag or commit that a GitRepository is pinned to. One that follows a branch is read from the checkout.
pub fn pinned_revision(repository: &Value) -> Option<&str> {
    let reference = repository.at("spec.ref");
    let named = reference
        .optional_text("name")
        .filter(|name| !name.starts_with("refs/heads/"));
    reference
        .optional_text("commit")
        .or(named)
        .or(reference.optional_text("semver"))
        .or(reference.optional_text("tag"))
}

pub fn edit_kustomization(file: &mut Value, spec: &Value) {
    for (from, to) in [
        ("targetNamespace", "namespace"),
        ("namePrefix", "namePrefix"),
        ("nameSuffix", "nameSuffix"),
    ] {
        spec.optional_text(from)
            .into_iter()
            .for_each(|value| file.set(&[to], value));
    }
    ["patches", "components"]
        .iter()
        .for_each(|key| kustomization::append(file, key, spec.list(key)));
    spec.list("images")
        .iter()
        .for_each(|image| kustomization::set_named(file, "images", image.clone()));
}

pub fn add_common_metadata(object: &mut Value, spec: &Value) {
    for side in ["labels", "annotations"] {
        spec["commonMetadata"]
            .entries(side)
            .for_each(|(key, value)| object.set(&["metadata", side, key], value.clone()));
    }
}

/// The resources of the kustomization that Flux generates for a folder without one. `files` are relative to it.
pub fn generated_resources(files: &[PathBuf]) -> Vec<String> {
    let has_kustomization = |folder: &&Path| {
        kustomization::FILE_NAMES
            .iter()
            .any(|name| files.contains(&folder.join(name)))
    };
    let resource =
        |file: &'_ PathBuf| match file.ancestors().skip(1).filter(has_kustomization).last() {
            Some(folder) => Some(folder.to_owned()),
            None => file
                .extension()
                .is_some_and(|it| it == "yaml" || it == "yml")
                .then(|| file.clone()),
        };
    let mut resources: Vec<_> = files
        .iter()
        .filter_map(resource)
        .map(|path| format!("./{}", path.display()))
        .collect();
    resources.dedup();
    resources
}

/// Where one copy rule of an ArtifactGenerator puts `file`, if it takes it. It works like `cp -r`.
pub fn copy_target(rule: &Value, file: &Path) -> Option<PathBuf> {
    let matches = |pattern: &str, path: &Path| {
        GlobBuilder::new(pattern)
            .literal_separator(true)
            .build()
            .is_ok_and(|it| it.compile_matcher().is_match(path))
    };
    let (from, to) = (
        rule.text("from").split_once('/')?.1,
        rule.text("to").strip_prefix("@artifact/")?,
    );
    let is_glob = |part: &str| part.contains(['*', '?', '[', '{']);
    let fixed: PathBuf = from.split('/').take_while(|part| !is_glob(part)).collect();
    let inside = file.strip_prefix(&fixed).ok()?;
    let target = match (is_glob(from), inside.as_os_str().is_empty()) {
        (true, _) => matches(from, file).then(|| Path::new(to).join(inside))?,
        (false, true) if !to.is_empty() && !to.ends_with('/') => to.into(),
        (false, _) => Path::new(to).join(file.strip_prefix(fixed.parent().unwrap_or(&fixed)).ok()?),
    };
    let excluded = rule.texts("exclude").any(|it| {
        matches(it, file)
            || matches(it, inside)
            || file
                .file_name()
                .is_some_and(|name| matches(it, name.as_ref()))
    });
    (!excluded
        && target.components().all(|part| {
            matches!(
                part,
                std::path::Component::Normal(_) | std::path::Component::CurDir
            )
        }))
    .then_some(target)
}
