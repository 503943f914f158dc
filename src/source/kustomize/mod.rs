//! Runs the real Kustomize, and traces each object back to the file that it came from.

pub mod closure;
pub mod kustomization;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use self::closure::Closure;
use super::renderer::Failure;
use crate::source::RenderContext;
use crate::source::Rendered;
use crate::source::not_rendered;
use crate::source::{Input, Source};
use crate::{
    model::{Finding, Manifest, Object, Origin, Rule},
    repo::tree::Tree,
    yaml::{self, Dialect},
};
use futures_util::{FutureExt, future::LocalBoxFuture};

const ORIGIN: &str = "config.kubernetes.io/origin";

pub struct Kustomize {
    pub tree: Arc<Tree>,
    folder: PathBuf,
    /// As the deployer has edited it.
    top: Value,
    flags: Flags,
    pub closure: Closure,
}

#[derive(Clone, Copy)]
pub struct Flags {
    pub reads_above_root: bool,
    pub inflates_charts: bool,
    /// The deployer may have plugins, so needing one is not known to be an error.
    pub may_have_plugins: bool,
}

impl Flags {
    pub const BARE: Self = Self {
        reads_above_root: true,
        inflates_charts: true,
        may_have_plugins: true,
    };
    pub const FLUX: Self = Self {
        reads_above_root: true,
        inflates_charts: false,
        may_have_plugins: false,
    };
}

pub fn file_in(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    kustomization::FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| tree.is_file(file))
}

/// A folder without a kustomization reads as an empty one.
pub fn read(tree: &Tree, folder: &Path) -> Result<Value, Box<Finding>> {
    let Some(path) = file_in(tree, folder) else {
        return Ok(json!({}));
    };
    let contents = yaml::read_documents(
        &tree.read_reference(Path::new(""), &path)?,
        Dialect::Kubectl,
    );
    contents.findings.into_iter().next().map_or(Ok(()), Err)?;
    let file = contents
        .manifests
        .into_iter()
        .next()
        .map_or_else(|| json!({}), |document| document.object);
    kustomization::with_usual_keys(&file).ok_or_else(|| {
        Finding::error(Rule::RenderError, "one key stands twice, in different case")
            .hint("remove one")
            .at(tree.place(&path))
            .into()
    })
}

impl Kustomize {
    pub fn new(tree: &Arc<Tree>, folder: &Path, top: Value, flags: Flags) -> Self {
        Self {
            closure: Closure::of(tree, folder, &top),
            tree: tree.clone(),
            folder: folder.into(),
            top,
            flags,
        }
    }

    fn file(&self) -> Option<PathBuf> {
        file_in(&self.tree, &self.folder)
    }

    async fn build(&self, context: &RenderContext<'_>) -> Result<Rendered, Box<Finding>> {
        self.closure.refusal.clone().map_or(Ok(()), Err)?;
        let here = |finding: Finding| {
            Box::new(Finding {
                place: self.file().map(|file| self.tree.place(&file)),
                ..finding
            })
        };
        for url in &self.closure.remotes {
            crate::repo::url::check_allowed(url, context.allowed_hosts)
                .map_err(|why| here(not_rendered(why)))?;
        }
        let (program, verb) = match (which::which("kustomize"), which::which("kubectl")) {
            (Ok(kustomize), _) => (kustomize, "build"),
            (_, Ok(kubectl)) => (kubectl, "kustomize"),
            _ => {
                return Err(here(*crate::source::renderer::missing(
                    "kustomize",
                    "https://kubectl.docs.kubernetes.io/installation/kustomize/",
                )));
            }
        };
        let _slot = crate::source::renderer::slot().await;
        let scratch = tempfile::tempdir().map_err(crate::source::renderer::staging_failed)?;
        let copy = scratch
            .path()
            .canonicalize()
            .map_err(crate::source::renderer::staging_failed)?
            .join("repository");
        self.stage(&copy)
            .map_err(crate::source::renderer::staging_failed)?;
        let mut command = crate::source::renderer::sealed(&program, scratch.path());
        command.arg(verb).arg(copy.join(&self.folder));
        // Both flags widen what a path or a chart entry can do, so they are given only where all of those were seen.
        let vetted = !self.closure.has_unseen_parts;
        command.args(
            (vetted && self.flags.reads_above_root)
                .then_some("--load-restrictor=LoadRestrictionsNone"),
        );
        command.args((vetted && self.flags.inflates_charts).then_some("--enable-helm"));
        match crate::source::renderer::run(context, "kustomize", command).await {
            Ok(output) => Ok(self.traced(yaml::read_manifests(&output, Dialect::Kubectl))),
            Err(Failure::Other(finding)) => Err(here(*finding)),
            Err(Failure::Refused(message)) => Err(here(
                self.explain(message.replace(&format!("{}/", copy.display()), ""), vetted),
            )),
        }
    }

    fn stage(&self, copy: &Path) -> std::io::Result<()> {
        self.closure.stage(&self.tree, copy)?;
        let mut top = self.top.clone();
        if !self.keeps_origins() {
            kustomization::append(&mut top, "buildMetadata", &["originAnnotations".into()]);
        }
        let file = self
            .file()
            .unwrap_or_else(|| self.folder.join(kustomization::FILE_NAMES[0]));
        crate::system::files::replace(&copy.join(file), top.to_string().as_bytes(), 0o600)
    }

    fn keeps_origins(&self) -> bool {
        self.top
            .texts("buildMetadata")
            .any(|option| option == "originAnnotations")
    }

    fn explain(&self, message: String, vetted: bool) -> Finding {
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        if self.flags.may_have_plugins && says(&["external plugins disabled"]) {
            not_rendered("it needs a Kustomize plugin, and plugins never run".into())
        } else if !self.closure.remotes.is_empty()
            && says(&[
                "failed to run '",
                "dial tcp",
                "no such host",
                "git' program",
                "pull --untar",
            ])
        {
            not_rendered(format!(
                "a remote base or chart cannot be fetched: {message}"
            ))
        } else if says(&["is 'helm' installed"])
            || (!vetted && says(&["--enable-helm", "is not in or below"]))
        {
            not_rendered(format!(
                "Kustomize cannot be given all that it needs: {message}"
            ))
        } else {
            Finding::error(Rule::RenderError, format!("kustomize: {message}"))
                .hint("`kustomize build` in this folder shows the same")
        }
    }

    fn traced(&self, mut contents: yaml::Contents) -> Rendered {
        let mut sources: HashMap<PathBuf, (Vec<Manifest>, Option<Origin>)> = HashMap::new();
        let mut texts = Vec::new();
        for manifest in &mut contents.manifests {
            texts.push(
                manifest
                    .origin
                    .take()
                    .map(|origin| origin.text().to_owned())
                    .unwrap_or_default(),
            );
            let origin = manifest
                .object
                .annotation(ORIGIN)
                .and_then(|text| yaml::read_value(text).ok())
                .unwrap_or_default();
            let local = origin
                .optional_text("path")
                .or(origin.optional_text("configuredIn"))
                .filter(|_| origin["repo"].is_null());
            let path = local
                .and_then(|path| self.tree.resolve(&self.folder, path).ok())
                .map(|it| it.real)
                .or_else(|| self.file());
            manifest.origin = path.and_then(|path| {
                let (documents, whole) = sources.entry(path).or_insert_with_key(|path| {
                    let file = self.tree.read(path).ok();
                    (
                        file.iter()
                            .flat_map(|file| yaml::read_manifests(file, Dialect::Kubectl).manifests)
                            .collect(),
                        file.map(Origin::whole),
                    )
                });
                // Prefixes and suffixes leave the name in the file inside the final one.
                let is_it = |it: &&Manifest| {
                    it.object.kind() == manifest.object.kind()
                        && manifest.object.name().contains(it.object.name())
                };
                let best = documents.iter().filter(is_it).max_by_key(|it| {
                    (
                        it.object.name().len(),
                        it.object.namespace() == manifest.object.namespace(),
                    )
                });
                best.map_or(whole.clone(), |document| document.origin.clone())
            });
            self.untrace(&mut manifest.object);
        }
        Rendered { contents, texts }
    }

    /// Removes the annotation that was asked for only to trace the object.
    pub fn untrace(&self, object: &mut Value) {
        if !self.keeps_origins()
            && object.unset(&["metadata", "annotations", ORIGIN]).is_some()
            && object.entries("metadata.annotations").next().is_none()
        {
            object.unset(&["metadata", "annotations"]);
        }
    }
}

impl Source for Kustomize {
    fn inputs(&self) -> Vec<Input<'_>> {
        let tree = &self.tree;
        self.closure
            .paths()
            .map(|path| Input { tree, path })
            .collect()
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        self.build(context).boxed_local()
    }
}
