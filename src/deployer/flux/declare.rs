//! Turns Flux's Kustomizations and HelmReleases into jobs, and does what Flux does after a build.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::substitute::{Variables, substitute};
use crate::deployer::Unit;
use crate::model::ClusterRef;
use crate::model::plain;
use crate::repo::Obstacle;
use crate::source::Rendered;
use crate::{
    deployer::argocd::application,
    discover::{
        Loader,
        job::{Job, Recipe},
        known::Known,
    },
    model::{Finding, Object, ObjectKey, Origin, Rule, list_some},
    repo::tree::Tree,
    source::{
        helm::{Helm, Values, remote_chart::RemoteChart},
        kustomize::{self, Flags, Kustomize},
    },
    yaml,
};

const SOURCES: &str = "source.toolkit.fluxcd.io";

pub struct Declared<'a> {
    pub loader: &'a Loader<'a>,
    pub known: &'a Known,
    pub object: &'a Value,
    pub cluster: &'a ClusterRef,
}

impl Declared<'_> {
    pub async fn kustomization(&self, origin: Option<&Origin>) -> Job {
        let mut job = self.job(crate::deployer::flux::objects::kustomization_unit(
            self.object,
            origin,
        ));
        self.add_build(&mut job)
            .await
            .unwrap_or_else(|obstacle| job.obstructed(obstacle));
        job
    }

    pub async fn release(&self, origin: Option<&Origin>) -> Job {
        let mut job = self.job(crate::deployer::flux::objects::release_unit(
            self.object,
            origin,
        ));
        self.add_chart(&mut job)
            .await
            .unwrap_or_else(|obstacle| job.obstructed(obstacle));
        job
    }

    fn job(&self, mut unit: Unit) -> Job {
        let config = self.object.at("spec.kubeConfig");
        unit.id.cluster = match config
            .optional_text("secretRef.name")
            .or(config.optional_text("configMapRef.name"))
        {
            Some(name) => crate::deployer::clusters::for_destination(
                &self.loader.options.clusters,
                "",
                name,
                self.cluster,
            ),
            None => self.cluster.clone(),
        };
        for dependency in &mut unit.depends_on {
            dependency.cluster = unit.id.cluster.clone();
        }
        Job {
            unit,
            ..Job::default()
        }
    }

    async fn find(&self, group: &str, reference: &Value) -> Option<Value> {
        let namespace = reference
            .optional_text("namespace")
            .unwrap_or(crate::deployer::flux::objects::namespace_of(self.object));
        self.known
            .find(
                self.loader,
                self.cluster,
                ObjectKey::new(
                    group,
                    reference.kind(),
                    Some(namespace),
                    reference.text("name"),
                ),
            )
            .await
    }

    async fn repository(&self, reference: &Value) -> Result<Arc<Tree>, Obstacle> {
        let (kind, name) = (reference.kind(), reference.text("name"));
        if kind != "GitRepository" {
            return Err(Obstacle::Unsupported(format!(
                "its source is the {kind} `{name}`, not this repository"
            )));
        }
        match self.find(SOURCES, reference).await {
            Some(source) => self.loader.tree.for_source(
                source.text("spec.url"),
                crate::deployer::flux::objects::pinned_revision(&source).unwrap_or_default(),
                &self.loader.options.repo_urls,
            ),
            // `flux bootstrap` gives this name to the repository that it is run on.
            None if name == "flux-system" => Ok(self.loader.tree.clone()),
            None => Err(Obstacle::Unsupported(format!(
                "its GitRepository `{name}` is neither in the repository nor in the cluster"
            ))),
        }
    }

    /// The source's files, and the folders of the repository that an artifact is copied from.
    async fn source(
        &self,
        reference: &Value,
    ) -> Result<(Arc<Tree>, Option<Vec<PathBuf>>), Obstacle> {
        let generators = self.known.in_repository(
            self.cluster,
            "ArtifactGenerator",
            Some(crate::deployer::flux::objects::namespace_of(self.object)),
            "",
        );
        let artifacts = generators.iter().flat_map(|generator| {
            generator
                .list("spec.artifacts")
                .iter()
                .map(move |artifact| (*generator, artifact))
        });
        let mut made = artifacts.filter(|(_, artifact)| {
            reference.kind() == "ExternalArtifact" && artifact["name"] == reference["name"]
        });
        let Some((generator, artifact)) = made.next() else {
            return Ok((self.repository(reference).await?, None));
        };
        let (mut copies, mut from) = (HashMap::new(), self.loader.tree.clone());
        for (index, rule) in artifact.list("copy").iter().enumerate() {
            let alias = rule
                .text("from")
                .trim_start_matches('@')
                .split('/')
                .next()
                .unwrap_or_default();
            let source = generator
                .list("spec.sources")
                .iter()
                .find(|source| source.text("alias") == alias);
            let tree = self
                .repository(source.ok_or_else(|| {
                    Obstacle::Broken(format!("the ArtifactGenerator has no source `{alias}`"))
                })?)
                .await?;
            if !matches!(rule.text("strategy"), "" | "Overwrite")
                || (index > 0 && !Arc::ptr_eq(&tree, &from))
            {
                return Err(Obstacle::Unsupported(
                    "its artifact merges files, or copies from several revisions".into(),
                ));
            }
            for file in source_files(&tree, Path::new("")) {
                if let Some(target) = crate::deployer::flux::objects::copy_target(rule, &file) {
                    copies.insert(
                        tree.resolve(Path::new(""), target)?.named,
                        tree.resolve(Path::new(""), &file)?.real,
                    );
                }
            }
            from = tree;
        }
        let folders: std::collections::BTreeSet<_> = copies
            .values()
            .filter_map(|file| Some(file.parent()?.to_owned()))
            .collect();
        Ok((
            Arc::new(
                from.rearranged(copies)
                    .map_err(|error| Obstacle::Unsupported(error.to_string()))?,
            ),
            Some(folders.into_iter().collect()),
        ))
    }

    async fn add_build(&self, job: &mut Job) -> Result<(), Obstacle> {
        let spec = &self.object["spec"];
        let (tree, copied_from) = self.source(&spec["sourceRef"]).await?;
        let folder = tree
            .resolve(Path::new(""), spec.text("path").trim_start_matches('/'))?
            .real;
        let folders = copied_from.unwrap_or_else(|| vec![folder.clone()]);
        job.folders
            .extend(folders.iter().filter(|_| !tree.is_pinned).cloned());
        if !tree.is_dir(&folder) {
            return Err(Obstacle::Broken(format!(
                "the path `{}` does not exist",
                spec.text("path")
            )));
        }
        let (mut file, is_generated) = (
            kustomize::read(&tree, &folder)?,
            kustomize::file_in(&tree, &folder).is_none(),
        );
        if is_generated {
            let files: Vec<_> = source_files(&tree, &folder)
                .iter()
                .filter_map(|file| Some(file.strip_prefix(&folder).ok()?.to_owned()))
                .collect();
            file.set(
                &["resources"],
                crate::deployer::flux::objects::generated_resources(&files),
            );
        }
        crate::deployer::flux::objects::edit_kustomization(&mut file, spec);
        let mut build = Kustomize::new(&tree, &folder, file, Flags::FLUX);
        build
            .closure
            .watched
            .extend(folders.into_iter().filter(|_| is_generated));
        job.recipes.push(Recipe::Kustomize(build.into()));
        Ok(())
    }

    async fn add_chart(&self, job: &mut Job) -> Result<(), Obstacle> {
        let (spec, release) = (
            &self.object["spec"],
            crate::deployer::flux::objects::release_name(self.object),
        );
        let chart = spec.at("chart.spec");
        let reference = spec.get("chartRef").unwrap_or(&chart["sourceRef"]);
        let unknown = || {
            Obstacle::Unsupported(format!(
                "its {} `{}` is neither in the repository nor in the cluster",
                reference.kind(),
                reference.text("name")
            ))
        };
        let mut helm = match reference.kind() {
            _ if !spec.list("postRenderers").is_empty() => {
                return Err(Obstacle::Unsupported(
                    "it has post-renderers, which never run".into(),
                ));
            }
            "HelmRepository" => {
                let repository = self
                    .find(SOURCES, reference)
                    .await
                    .ok_or_else(unknown)?
                    .text("spec.url")
                    .into();
                let mut helm = Helm::remote(
                    RemoteChart {
                        repository,
                        name: chart.text("chart").into(),
                        version: plain(&chart["version"]),
                    },
                    &release,
                );
                helm.values
                    .extend(chart.texts("valuesFiles").map(|name| Values::InChart {
                        name: name.into(),
                        optional: chart.is_true("ignoreMissingValuesFiles"),
                    }));
                helm
            }
            "OCIRepository" => {
                let source = self.find(SOURCES, reference).await.ok_or_else(unknown)?;
                if source.optional_text("spec.ref.digest").is_some() {
                    return Err(Obstacle::Unsupported(
                        "its chart is pinned by digest".into(),
                    ));
                }
                let (repository, name) =
                    source.text("spec.url").rsplit_once('/').unwrap_or_default();
                let version = source
                    .optional_text("spec.ref.semver")
                    .unwrap_or(source.text("spec.ref.tag"));
                Helm::remote(
                    RemoteChart {
                        repository: repository.into(),
                        name: name.into(),
                        version: version.into(),
                    },
                    &release,
                )
            }
            _ => {
                let (tree, _) = self.source(reference).await?;
                let folder = tree.resolve(Path::new(""), chart.text("chart"))?.real;
                let mut helm = Helm::local(&tree, &folder, &release);
                helm.uses_default_values = chart.list("valuesFiles").is_empty();
                for name in chart.texts("valuesFiles") {
                    helm.values.push(Values::File {
                        path: tree.resolve(Path::new(""), name)?.real,
                        tree: tree.clone(),
                        optional: chart.is_true("ignoreMissingValuesFiles"),
                    });
                }
                helm
            }
        };
        for reference in spec.list("valuesFrom") {
            let Some(map) = self.config_map(reference).await? else {
                continue;
            };
            let text = map["data"][reference
                .optional_text("valuesKey")
                .unwrap_or("values.yaml")]
            .text("");
            match reference.optional_text("targetPath") {
                Some(path) => helm
                    .flags
                    .push(format!("--set={}", application::set_argument(path, text))),
                None => helm.values.push(Values::Text(text.into())),
            }
        }
        helm.values.extend(
            spec.get("values")
                .map(|values| Values::Text(values.to_string())),
        );
        helm.includes_crds = spec.text("install.crds") != "Skip";
        job.recipes.push(Recipe::Helm(helm.into()));
        Ok(())
    }

    /// `None` for an optional one that is absent.
    async fn config_map(&self, reference: &Value) -> Result<Option<Value>, Obstacle> {
        let (kind, name) = (reference.kind(), reference.text("name"));
        if kind != "ConfigMap" {
            return Err(Obstacle::Unsupported(format!(
                "it takes values from the {kind} `{name}`, which is never read"
            )));
        }
        match self.find("", reference).await {
            None if !reference.is_true("optional") => Err(Obstacle::Unsupported(format!(
                "its ConfigMap `{name}` was found neither in the repository nor in the cluster"
            ))),
            found => Ok(found),
        }
    }

    pub async fn variables(&self) -> Result<Variables, Obstacle> {
        let (post_build, mut variables) = (self.object.at("spec.postBuild"), Variables::default());
        let pairs = |map: &Value| {
            map.entries("")
                .map(|(name, value)| (name.clone(), plain(value).replace('\n', "")))
                .collect::<Vec<_>>()
        };
        for reference in post_build.list("substituteFrom") {
            match reference.kind() {
                "Secret" => variables.has_secret = true,
                _ => variables.values.extend(
                    self.config_map(reference)
                        .await?
                        .iter()
                        .flat_map(|map| pairs(&map["data"])),
                ),
            }
        }
        variables.values.extend(pairs(&post_build["substitute"]));
        Ok(variables)
    }
}

fn source_files(tree: &Tree, folder: &Path) -> Vec<PathBuf> {
    let mut files = tree.walk_committable(folder, |walk| {
        _ = walk
            .parents(true)
            .add_custom_ignore_filename(".sourceignore")
    });
    files.retain(|file| {
        !file.components().any(|part| {
            crate::deployer::flux::objects::IGNORED
                .iter()
                .any(|name| part.as_os_str() == name.trim_end_matches('/'))
        })
    });
    files
}

pub fn post_build(
    kustomization: &Value,
    variables: &Variables,
    build: &Kustomize,
    rendered: &mut Rendered,
) {
    let (spec, switch) = (
        &kustomization["spec"],
        "kustomize.toolkit.fluxcd.io/substitute",
    );
    let substitutes = !variables.values.is_empty()
        || variables.has_secret
        || spec.text("postBuild.substituteStrategy") == "Always";
    for (manifest, text) in rendered.contents.manifests.iter_mut().zip(&rendered.texts) {
        let disabled = [
            manifest.object.annotation(switch),
            manifest.object.label(switch),
        ]
        .contains(&Some("disabled"));
        if substitutes && !disabled && text.contains('$') {
            let hint = format!(
                "define it under `postBuild`, write `$${{…}}` for a literal, or set {switch}: disabled"
            );
            let failed = |why: String| {
                Finding::error(
                    Rule::RenderError,
                    format!("variable substitution fails: {why}"),
                )
                .hint(&hint)
            };
            let result = substitute(text, variables)
                .map_err(|start| format!("`{start}…` is no valid expression"));
            match result.and_then(|it| Ok((yaml::read_value(&it.text)?, it.undefined))) {
                Ok((object, undefined)) => {
                    manifest.object = object;
                    build.untrace(&mut manifest.object);
                    manifest.findings.extend(
                        (!undefined.is_empty()).then(|| {
                            failed(format!("nothing defines {}", list_some(&undefined, 5)))
                        }),
                    );
                }
                Err(why) => manifest.findings.push(failed(why)),
            }
        }
        crate::deployer::flux::objects::add_common_metadata(&mut manifest.object, spec);
    }
}
