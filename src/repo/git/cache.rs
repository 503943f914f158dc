//! Keeps each commit that was fetched, in a repository of its own.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Git, Remote};
use crate::system::files;

/// A repository that has one commit of a remote.
pub struct Fetched {
    pub git: Git,
    pub commit: String,
    /// Where there is no cache.
    _temporary: Option<tempfile::TempDir>,
}

impl Fetched {
    /// `None` if the remote has no such commit.
    pub fn of(remote: &Remote<'_>, hash: &str) -> Result<Option<Self>> {
        let cached = cache_folder(remote.url, hash);
        if let Some(git) = cached.as_deref().and_then(Git::at)
            && let Some(commit) = git.commit(hash)
        {
            return Ok(Some(Self {
                git,
                commit,
                _temporary: None,
            }));
        }

        let folder = match cached.as_deref().and_then(Path::parent) {
            Some(cache) => files::temporary_folder_in(cache).or_else(|_| tempfile::tempdir())?,
            None => tempfile::tempdir()?,
        };
        let Some(commit) = remote.fetch(hash, folder.path())? else {
            return Ok(None);
        };

        // It gets its name only once it is whole. Another run may have been first.
        let root = match cached {
            Some(cached) if std::fs::rename(folder.path(), &cached).is_ok() => cached,
            _ => folder.path().into(),
        };
        Ok(Some(Self {
            git: Git { root },
            commit,
            _temporary: Some(folder),
        }))
    }
}

fn cache_folder(url: &str, hash: &str) -> Option<PathBuf> {
    let key = files::sha256(format!("{url} {hash}"));
    Some(files::cache_dir()?.join("commits").join(key))
}
