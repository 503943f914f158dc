//! A directory source: the plain files of a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use globset::GlobSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SourceFolder;
use crate::{
    deployer::declare::UnitDraft,
    model::{Effect, Finding, SourceFile},
    repo::{
        Listing, Obstacle, Tree,
        glob::{self, Star},
    },
    source::{Input, RenderContext, Rendered, Source, files::holds_manifests},
    yaml::{self, Contents, Dialect},
};

const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

/// A source's `directory` block.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct DirectoryOptions {
    recurse: bool,
    include: Option<String>,
    exclude: Option<String>,
    /// It only makes the block fix the source's type.
    jsonnet: Value,
}

/// Each file is a source of its own, so that one that is broken hides no other.
pub fn add_files(
    options: &DirectoryOptions,
    folder: &SourceFolder,
    draft: &mut UnitDraft,
) -> Result<(), Obstacle> {
    let tree = &folder.tree;
    if !tree.is_pinned {
        draft.watched.push(folder.path.clone());
    }

    let (files, excluded) = options.files_in(folder);
    draft.excluded.extend(excluded);
    for file in files {
        if file.extension().is_some_and(|ending| ending == "jsonnet") {
            let why = format!("{} is Jsonnet", tree.shown(&file));
            draft.obstruct(Obstacle::Unsupported(why));
            continue;
        }
        draft.add_source(DirectoryFile {
            tree: tree.clone(),
            path: tree.resolve(Path::new(""), &file)?.real,
        });
    }
    Ok(())
}

impl DirectoryOptions {
    /// The files that the patterns take, and those that they leave out.
    fn files_in(&self, folder: &SourceFolder) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let listing = if self.recurse {
            Listing::All
        } else {
            Listing::TopLevel
        };
        let include = self.include.as_deref().map(matcher);
        let exclude = self.exclude.as_deref().map(matcher);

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

/// As in Argo CD, a broken pattern matches nothing.
fn matcher(pattern: &str) -> GlobSet {
    glob::compile(pattern, Star::CrossesSlashes).unwrap_or_default()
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

/// Argo CD silently skips a file that neither starts with an object nor has the words of one.
fn read(file: &Arc<SourceFile>) -> Contents {
    if file.text.contains(SKIP_MARK) {
        return Contents::default();
    }

    let contents = yaml::read_manifests(file, Dialect::Kubectl);
    let words = ["apiVersion:", "kind:", "metadata:"];
    if !contents.manifests.is_empty() || words.iter().all(|word| file.text.contains(word)) {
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
