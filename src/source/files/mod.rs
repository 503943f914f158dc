//! Plain files: the source that needs no renderer, and how to tell them from a folder's other YAML.

pub mod built_in;
mod other_tools;
mod outline;
mod recognize;
#[cfg(test)]
mod tests;

use std::{cell::Cell, path::PathBuf, sync::Arc};

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, ready},
};

pub use self::recognize::{holds_manifests, read_if_manifests};
use super::{Input, RenderContext, Rendered, Source};
use crate::{model::Finding, repo::Tree, yaml::Contents};

/// A file or stream that has been read already, to find out whether it holds manifests.
pub struct PlainFile {
    tree: Arc<Tree>,
    /// A stream has none.
    path: Option<PathBuf>,
    /// Rendering hands them over, since a copy would double the memory of a run.
    contents: Cell<Contents>,
}

impl PlainFile {
    pub fn new(tree: &Arc<Tree>, path: Option<PathBuf>, contents: Contents) -> Self {
        Self {
            tree: tree.clone(),
            path,
            contents: Cell::new(contents),
        }
    }
}

impl Source for PlainFile {
    fn inputs(&self) -> Vec<Input<'_>> {
        let tree = &self.tree;
        self.path.iter().map(|path| Input { tree, path }).collect()
    }

    fn render<'a>(
        &'a self,
        _: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        ready(Ok(self.contents.take().into())).boxed_local()
    }
}
