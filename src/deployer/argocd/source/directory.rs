//! A directory source: the plain files of a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use globset::GlobSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApplicationSource, RepoServer, SourceFolder};
use crate::{
    deployer::{
        argocd::patterns::{self, Syntax},
        declare::UnitDraft,
    },
    model::{Effect, Finding, Object, Rule, SourceFile},
    repo::{Listing, Obstacle, Tree},
    source::{
        Input, RenderContext, Rendered, Source,
        files::holds_manifests,
        jsonnet::{Arguments, Jsonnet, Variable},
    },
    yaml::{self, Contents, Dialect},
};

const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];
const KUSTOMIZE_GROUP: &str = "kustomize.config.k8s.io";
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

/// A source's `directory` block.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct DirectoryOptions {
    recurse: bool,
    include: String,
    exclude: String,
    jsonnet: JsonnetOptions,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonnetOptions {
    ext_vars: Vec<Variable>,
    tlas: Vec<Variable>,
    /// From the repository's root.
    libs: Vec<String>,
}

impl RepoServer<'_> {
    /// Each file is a source of its own, so that one that is broken hides no other.
    pub(super) fn add_files(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
        draft: &mut UnitDraft,
    ) -> Result<(), Obstacle> {
        let tree = &folder.tree;
        folder.watch([folder.path.clone()], draft);

        let (files, excluded) = source.directory.files_in(folder);
        draft
            .excluded
            .extend(excluded.iter().map(|file| tree.repository_path(file)));
        for file in files {
            let path = tree.resolve(Path::new(""), &file)?.real;
            if file.extension().is_some_and(|ending| ending == "jsonnet") {
                let is_skipped = tree
                    .read(&path)
                    .is_ok_and(|file| file.text.contains(SKIP_MARK));
                if !is_skipped {
                    draft.add_source(Jsonnet::new(
                        tree,
                        &path,
                        self.jsonnet_arguments(source, folder)?,
                    ));
                }
            } else {
                draft.add_source(DirectoryFile {
                    tree: tree.clone(),
                    path,
                });
            }
        }
        Ok(())
    }

    fn jsonnet_arguments(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
    ) -> Result<Arguments, Obstacle> {
        let options = &source.directory.jsonnet;
        let mut arguments = Arguments {
            external: options.ext_vars.clone(),
            top_level: options.tlas.clone(),
            libraries: vec![folder.path.clone()],
        };
        for variable in arguments
            .external
            .iter_mut()
            .chain(&mut arguments.top_level)
        {
            variable.value = self.expand(&variable.value, source);
        }
        for library in &options.libs {
            let from_root = library.trim_start_matches('/');
            arguments
                .libraries
                .push(folder.tree.resolve(Path::new(""), from_root)?.real);
        }
        Ok(arguments)
    }
}

impl DirectoryOptions {
    /// The files that the patterns take, and those that they leave out.
    fn files_in(&self, folder: &SourceFolder) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let listing = if self.recurse {
            Listing::All
        } else {
            Listing::TopLevel
        };
        let include = matcher(&self.include);
        let exclude = matcher(&self.exclude);

        let mut files = folder.tree.list(&folder.path, listing);
        files.retain(|file| {
            let name = file.to_string_lossy();
            EXTENSIONS.iter().any(|ending| name.ends_with(ending))
        });
        files.into_iter().partition(|file| {
            let relative = file.strip_prefix(&folder.path).unwrap_or(file);
            include.as_ref().is_none_or(|glob| glob.is_match(relative))
                && exclude.as_ref().is_none_or(|glob| !glob.is_match(relative))
        })
    }
}

fn matcher(pattern: &str) -> Option<GlobSet> {
    if pattern.is_empty() {
        return None;
    }
    Some(patterns::compile(pattern, Syntax::Glob))
}

struct DirectoryFile {
    tree: Arc<Tree>,
    path: PathBuf,
}

impl Source for DirectoryFile {
    fn inputs(&self) -> Vec<Input<'_>> {
        vec![Input {
            tree: &self.tree,
            path: &self.path,
        }]
    }

    fn render<'a>(
        &'a self,
        _: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move { Ok(read(&self.tree.read(&self.path)?).into()) }.boxed_local()
    }
}

/// Argo CD silently skips a YAML file that neither starts with an object nor has the words of one.
fn read(file: &Arc<SourceFile>) -> Contents {
    if file.text.contains(SKIP_MARK) {
        return Contents::default();
    }

    let contents = yaml::read_manifests(file, Dialect::Kubectl);
    if file.name.ends_with(".json") {
        return as_json(file, contents);
    }
    if file.text.contains(KUSTOMIZE_GROUP) && is_kustomization(file) {
        return taken_for_a_manifest(file).into();
    }
    let words = ["apiVersion:", "kind:", "metadata:"];
    if starts_with_an_object(file, &contents) || words.iter().all(|word| file.text.contains(word)) {
        return contents;
    }

    match contents.findings.first() {
        Some(slip) if holds_manifests(file, &contents) => {
            let warning = slip.clone().with_effect(Effect::Warning);
            warning.prefixed("Argo CD skips this file").into()
        }
        _ => Contents::default(),
    }
}

fn is_kustomization(file: &SourceFile) -> bool {
    yaml::read_value(&file.text)
        .is_ok_and(|first| first.group() == KUSTOMIZE_GROUP && !first.kind().is_empty())
}

fn taken_for_a_manifest(file: &SourceFile) -> Finding {
    let message =
        "a directory source sends this Kustomization as an object, which no cluster serves";
    Finding::error(Rule::KindNotServed, message)
        .hint("remove the source's `directory` block to have it built, or exclude the file")
        .at(file.place(1))
}

/// A `kind` is all that it takes.
fn starts_with_an_object(file: &Arc<SourceFile>, contents: &Contents) -> bool {
    if contents.findings.is_empty() || !contents.manifests.is_empty() {
        return true;
    }
    let documents = yaml::read_documents(file, Dialect::Kubectl).manifests;
    documents
        .first()
        .is_some_and(|first| !first.object.kind().is_empty())
}

/// No JSON file is ever skipped, and none may hold several values.
fn as_json(file: &SourceFile, contents: Contents) -> Contents {
    let fault = match serde_json::from_str::<Value>(&file.text) {
        Ok(value) if !value.kind().is_empty() => return contents,
        Ok(Value::Array(_)) => "is an array",
        Ok(_) => "has no `kind`",
        // kubevet's own reader has the better place.
        Err(_)
            if contents
                .findings
                .iter()
                .any(|finding| finding.rule == Rule::ParseError) =>
        {
            return contents;
        }
        Err(_) => "is not one JSON value",
    };

    let message = format!(
        "Argo CD takes each JSON file for one manifest, and {} {fault}",
        file.name
    );
    let finding = Finding::error(Rule::NotAManifest, message);
    finding
        .hint("move it out of the source, or leave it out with `directory.exclude`")
        .at(file.place(1))
        .into()
}
