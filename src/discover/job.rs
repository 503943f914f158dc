//! A unit that is known but not yet rendered, and how each of its sources will be.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

use super::Loader;
use crate::deployer::Unit;
use crate::repo::Obstacle;
use crate::source::{Input, RenderContext, Rendered, Source, not_rendered};
use crate::{
    model::{Effect, Finding, Object, Rule, SourceFile},
    repo::tree::Tree,
    source::{helm::Helm, kustomize::Kustomize},
    yaml::{self, Contents, Dialect},
};

#[derive(Default)]
pub struct Job {
    pub unit: Unit,
    pub recipes: Vec<Recipe>,
    pub findings: Vec<Finding>,
    /// For what was found by walking: the file that makes it a unit.
    pub found_as: Option<PathBuf>,
    /// The command line names it outright.
    pub is_named: bool,
    /// The folders of its sources. What lies there is not checked a second time, as if nothing declared it.
    pub folders: Vec<PathBuf>,
    /// Files that shape the whole unit without being part of a source.
    pub settings: Vec<PathBuf>,
}

pub enum Recipe {
    /// A file that the walk has read already.
    Plain(PathBuf, Contents),
    /// A file of an Argo CD directory source.
    Directory(Arc<Tree>, PathBuf),
    Kustomize(Box<Kustomize>),
    Helm(Box<Helm>),
}

impl Job {
    /// Records that a source gives nothing, at the object that declares it.
    pub fn obstructed(&mut self, obstacle: Obstacle) {
        let finding = match obstacle {
            Obstacle::Broken(why) => Finding::error(Rule::RenderError, why)
                .hint("the deployer fails on this too; correct the source"),
            Obstacle::Unsupported(why) => not_rendered(why),
        };
        self.report(finding);
    }

    pub fn report(&mut self, mut finding: Finding) {
        yaml::place_findings(
            std::slice::from_mut(&mut finding),
            self.unit.declared_at.as_ref(),
        );
        self.findings.push(
            match self.unit.declared_at.is_some() || finding.place.is_none() {
                true => finding.prefixed(&self.unit.label),
                false => finding,
            },
        );
    }
}

impl Recipe {
    /// The files and folders of the checkout that it reads.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let of =
            |Input { tree, path }: Input<'_>| (!tree.is_pinned).then(|| tree.repository_path(path));
        match self {
            Self::Plain(path, _) => vec![path.clone()],
            _ => self.reads().into_iter().filter_map(of).collect(),
        }
    }

    fn reads(&self) -> Vec<Input<'_>> {
        match self {
            Self::Plain(..) => Vec::new(),
            Self::Directory(tree, path) => vec![Input { tree, path }],
            Self::Kustomize(build) => build.inputs(),
            Self::Helm(release) => release.inputs(),
        }
    }

    pub fn may_declare(&self) -> bool {
        let says_so = |Input { tree, path }: Input<'_>| {
            std::fs::read(tree.root.join(path)).is_ok_and(|it| {
                crate::deployer::declaration::may_declare(&String::from_utf8_lossy(&it))
            })
        };
        matches!(self, Self::Plain(..)) || self.reads().into_iter().any(says_so)
    }

    /// The Secrets in its sources, with the literals of a secret generator as one more.
    pub fn secrets(&self) -> Vec<Value> {
        let files = self
            .reads()
            .into_iter()
            .filter_map(|Input { tree, path }| tree.read(path).ok());
        let documents = files
            .flat_map(|file| yaml::read_documents(&file, Dialect::Kubectl).manifests)
            .map(|it| it.object);
        let as_secret = |document: Value| {
            let literals = document
                .list("secretGenerator")
                .iter()
                .flat_map(|generator| generator.texts("literals"));
            let values: Vec<_> = literals
                .map(|literal| literal.split_once('=').map_or(literal, |(_, value)| value))
                .collect();
            if values.is_empty() {
                document
            } else {
                serde_json::json!({"apiVersion": "v1", "kind": "Secret", "data": values})
            }
        };
        documents
            .map(as_secret)
            .filter(|document| document.is("", "Secret"))
            .collect()
    }

    pub async fn render(&self, loader: &Loader<'_>, unit: &Unit) -> Rendered {
        let context = RenderContext {
            cluster: &unit.id.cluster,
            namespace: unit.namespace.as_deref(),
            declared_at: unit.declared_at.as_ref(),
            clusters: loader.clusters,
            allowed_hosts: &loader.options.allowed_hosts,
            timeout: loader.options.render_timeout,
            stop: loader.stop,
        };
        let result = match self {
            Self::Plain(..) => Ok(Rendered::default()),
            Self::Directory(tree, path) => tree.read(path).map(|file| argocd_file(&file).into()),
            Self::Kustomize(build) => build.render(&context).await,
            Self::Helm(release) => release.render(&context).await,
        };
        result.unwrap_or_else(|finding| Contents::from(*finding).into())
    }
}

/// Argo CD silently skips a file that neither starts with an object nor has the words of one.
fn argocd_file(file: &Arc<SourceFile>) -> Contents {
    let contents = yaml::read_manifests(file, Dialect::Kubectl);
    let has_the_words = ["apiVersion:", "kind:", "metadata:"]
        .iter()
        .all(|word| file.text.contains(word));
    if file.text.contains("+argocd:skip-file-rendering") {
        Contents::default()
    } else if contents.manifests.is_empty() && !has_the_words {
        let lost = contents
            .findings
            .iter()
            .take(usize::from(crate::source::files::holds_manifests(
                file, &contents,
            )))
            .cloned();
        let findings = lost
            .map(|it| {
                it.with_effect(Effect::Warning)
                    .prefixed("Argo CD skips this file")
            })
            .collect();
        Contents {
            findings,
            manifests: Vec::new(),
        }
    } else {
        contents
    }
}
