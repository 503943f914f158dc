//! From a Flux Kustomization to the draft of its unit.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::Deserialize;

use super::{
    Flux,
    build::{BuildEdits, generated_resources},
    common::{self, FILE_PATTERN, ObjectReference, key_of, namespace_of},
    post_build::{CommonMetadata, PostBuild, PostBuildSpec},
    sops::Decrypting,
    sources::{FILE_REFERENTS, ServedFiles, SourceController},
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::declare::{
        DeclareContext, Declarer, Dependency, ObjectKind, UnitDraft,
        typed::{self, Malformed},
    },
    model::{FieldPath, Manifest, Object, ObjectKey},
    repo::{Listing, Obstacle, Tree},
    source::kustomize::{self, Flags, Kustomize},
};

/// Each Kustomization is one unit.
pub struct Kustomizations;

#[derive(Deserialize)]
struct FluxKustomization<Spec> {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KustomizationSpec {
    source_ref: ObjectReference,
    #[serde(default)]
    path: String,

    /// Read on their own, since a flattened struct would lose the place of an error.
    #[serde(skip)]
    edits: BuildEdits,

    #[serde(default)]
    post_build: PostBuildSpec,
    #[serde(default)]
    common_metadata: CommonMetadata,

    decryption: Option<Decryption>,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    prune: bool,
    deletion_policy: Option<String>,
    #[serde(default)]
    suspend: bool,
    #[serde(default)]
    wait: bool,
    #[serde(default)]
    health_checks: Vec<HealthCheckSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HealthCheckSpec {
    api_version: Option<String>,
    kind: String,
    name: String,
    namespace: Option<String>,
}

/// Only whether it is there matters.
#[derive(Deserialize)]
struct Decryption {}

impl Declarer for Kustomizations {
    fn kind(&self) -> ObjectKind {
        ObjectKind::new("kustomize.toolkit.fluxcd.io", "Kustomization")
    }

    fn refers_to(&self) -> &'static [ObjectKind] {
        FILE_REFERENTS
    }

    fn reads(&self) -> &'static [DeclarationRead] {
        const READS: &[DeclarationRead] = &[
            DeclarationRead::anywhere("source.toolkit.fluxcd.io", "gitrepositories"),
            DeclarationRead::anywhere("kustomize.toolkit.fluxcd.io", "kustomizations"),
            DeclarationRead {
                namespace: Some("flux-system"),
                ..DeclarationRead::anywhere("", "configmaps")
            },
        ];
        READS
    }

    fn file_pattern(&self) -> &'static str {
        FILE_PATTERN
    }

    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        async move { vec![declare(manifest, context).await] }.boxed_local()
    }
}

async fn declare(manifest: &Manifest, context: &DeclareContext<'_>) -> UnitDraft {
    let namespace = namespace_of(manifest);
    let label = format!("{namespace}/{}", manifest.object.name());
    let mut draft = common::start_draft(manifest, label, context);
    // A generator of its may make the ConfigMap that another unit takes its values from.
    draft.may_configure_others = true;

    let spec = match configure_unit(&mut draft, manifest, context) {
        Ok(spec) => spec,
        Err(malformed) => {
            draft.report(malformed.finding());
            return draft;
        }
    };

    let mut controller = SourceController {
        context,
        namespace,
        consulted: &mut draft.consulted,
    };
    let files = controller.files(&spec.source_ref).await;
    // A source that cannot be read may be this repository, so a change to the path must say so.
    if files.is_err()
        && !draft.consulted.failures.is_empty()
        && let Ok(folder) = spec.folder_in(context.tree)
    {
        draft.watched.push(folder);
    }

    if let Err(obstacle) = files.and_then(|files| add_build(spec, files, namespace, &mut draft)) {
        draft.obstruct(obstacle);
    }
    draft
}

fn configure_unit(
    draft: &mut UnitDraft,
    manifest: &Manifest,
    context: &DeclareContext<'_>,
) -> Result<KustomizationSpec, Malformed> {
    common::place(draft, manifest, context)?;
    let unit = &mut draft.unit;
    let spec = KustomizationSpec::of(manifest)?;

    // Flux has no default namespace.
    unit.namespace = Some(spec.edits.target_namespace.clone().unwrap_or_default());
    unit.deployer = Arc::new(Flux {
        kustomization: Some(key_of(manifest)),
        force: spec.force,
        decrypting: match spec.decryption {
            Some(_) => Decrypting::On,
            None => Decrypting::Off,
        },
        waits: spec.wait,
        health_checks: spec.health_checks().into(),
    });
    unit.prunes = spec.prune;
    unit.cascades = match spec.deletion_policy.as_deref() {
        _ if spec.suspend => false,
        Some("Delete" | "WaitForTermination") => true,
        Some("Orphan") => false,
        _ => spec.prune,
    };
    Ok(spec)
}

fn add_build(
    spec: KustomizationSpec,
    files: ServedFiles,
    namespace: &str,
    draft: &mut UnitDraft,
) -> Result<(), Obstacle> {
    let tree = &files.tree;
    let folder = spec.folder_in(tree)?;
    let folders = files
        .copied_from
        .unwrap_or_else(|| vec![tree.repository_path(&folder)]);
    draft.folders.extend_from_slice(&folders);
    if !tree.is_dir(&folder) {
        let why = match tree.why_omitted(&folder) {
            Some(why) => format!("the artifact lacks the path `{}`, since {why}", spec.path),
            None => format!("the path `{}` does not exist", spec.path),
        };
        return Err(Obstacle::Broken(why));
    }

    for file in tree.omitted(&folder) {
        draft.excluded.push(tree.repository_path(&file));
    }

    let mut file = kustomize::read(tree, &folder)?;
    let is_generated = kustomize::file_in(tree, &folder).is_none();
    if is_generated {
        let served = tree.list(&folder, Listing::Committable);
        file.set(&["resources"], generated_resources(&served, &folder));
    }
    spec.edits.apply(&mut file, tree, &folder)?;

    let mut build = Kustomize::new(tree, &folder, file, Flags::FLUX);
    if is_generated && !tree.is_pinned {
        build.closure.watched.extend(folders);
    }
    let build = Rc::new(build);
    draft.sources.push(build.clone());
    draft.post_render = Some(Box::new(PostBuild {
        build,
        namespace: namespace.into(),
        spec: spec.post_build,
        common_metadata: spec.common_metadata,
    }));
    Ok(())
}

impl KustomizationSpec {
    fn of(manifest: &Manifest) -> Result<Self, Malformed> {
        let FluxKustomization::<Self> { spec } = typed::read(&manifest.object)?;
        let FluxKustomization { spec: edits } = typed::read(&manifest.object)?;
        Ok(Self { edits, ..spec })
    }

    fn health_checks(&self) -> Vec<Dependency> {
        let mut checks = Vec::new();
        for (index, check) in self.health_checks.iter().enumerate() {
            let api_version = check.api_version.as_deref().unwrap_or("apps/v1");
            let (group, _version) = api_version.split_once('/').unwrap_or_default();
            checks.push(Dependency {
                key: ObjectKey::new(group, &check.kind, check.namespace.as_deref(), &check.name),
                field: FieldPath::of("spec.healthChecks").index(index),
            });
        }
        checks
    }

    fn folder_in(&self, tree: &Tree) -> Result<PathBuf, Obstacle> {
        let path = self.path.trim_start_matches('/');
        Ok(tree.resolve(Path::new(""), path)?.real)
    }
}
