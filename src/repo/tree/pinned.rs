//! Finds the tree that a source's URL and revision mean.

use std::sync::{Arc, PoisonError};

use anyhow::Result;

use super::Tree;
use crate::repo::{Obstacle, revision::Revision, url};

impl Tree {
    /// The tree that a source reads. `own_urls` name this repository, besides git's remotes.
    pub fn for_source(
        self: &Arc<Self>,
        url: &str,
        revision: &str,
        own_urls: &[String],
    ) -> Result<Arc<Self>, Obstacle> {
        self.check_is_own(url, own_urls)?;

        match Revision::of(revision, |name| self.find_commit(name)).map_err(unsupported)? {
            Revision::Branch => Ok(self.clone()),
            Revision::Pinned(commit) => self.pinned_at(commit).map_err(unsupported),
            Revision::NotFetched => Err(Obstacle::Unsupported(format!(
                "this clone has no tag or commit `{revision}` (fetch all history and tags)"
            ))),
        }
    }

    fn check_is_own(&self, url: &str, own_urls: &[String]) -> Result<(), Obstacle> {
        let wanted = url::normalize(url);
        if own_urls.iter().any(|own| url::normalize(own) == wanted) {
            return Ok(());
        }

        let why = match self.memo.remote_urls.get_or_init(|| self.remote_urls()) {
            Ok(remotes) if remotes.contains(&wanted) => return Ok(()),
            Ok(_) => format!("{wanted} is another repository (if it is this one, pass --repo-url)"),
            Err(error) => format!("it is not known whether {wanted} is this repository: {error}"),
        };
        Err(Obstacle::Unsupported(why))
    }

    fn remote_urls(&self) -> Result<Vec<String>, String> {
        let Some(git) = &self.git else {
            return Ok(Vec::new());
        };
        let urls = git.remote_urls().map_err(|error| error.to_string())?;
        Ok(urls.iter().map(|remote| url::normalize(remote)).collect())
    }

    fn find_commit(&self, name: &str) -> Result<Option<String>> {
        match &self.git {
            Some(git) => git.find_commit(name),
            None => Ok(None),
        }
    }

    /// Each commit is exported once, however many sources name it.
    fn pinned_at(&self, commit: String) -> Result<Arc<Self>> {
        let trees = self.memo.pinned_trees.lock();
        let mut trees = trees.unwrap_or_else(PoisonError::into_inner);
        if let Some(tree) = trees.get(&commit) {
            return Ok(tree.clone());
        }

        let mut tree = self.at_commit(&commit, None)?;
        tree.is_pinned = true;
        let tree = Arc::new(tree);
        trees.insert(commit, tree.clone());
        Ok(tree)
    }
}

fn unsupported(error: anyhow::Error) -> Obstacle {
    Obstacle::Unsupported(format!("{error:#}"))
}
