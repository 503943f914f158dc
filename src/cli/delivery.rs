//! Where the reports of a command go.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{options::CheckOptions, output::READABLE_BY_ALL};
use crate::{
    forge::Platform,
    repo::Git,
    report::{Detail, mask::Masked},
    system::destination,
};

/// All that it takes to deliver a report. It is known before the run, so that a run that never
/// returns cannot withhold it.
pub struct Delivery {
    pub options: CheckOptions,
    pub platform: Option<Platform>,
    pub detail: Detail,
    /// The folders that hold the change, for where git cannot tell what belongs to it.
    pub checked: Vec<PathBuf>,
}

impl Delivery {
    pub fn write_file(&self, path: &Path, text: &Masked<String>) -> io::Result<()> {
        destination::write(path, text, READABLE_BY_ALL, &|link| {
            self.repository_of(link)
        })
    }

    /// The repository that `link` comes with. It has none if the user made it.
    fn repository_of(&self, link: &Path) -> Option<PathBuf> {
        let Some(git) = Git::around(link.parent()?) else {
            let mut roots = self.checked.iter();
            return roots.find(|root| link.starts_with(root)).cloned();
        };
        match git.tracks(link) {
            Ok(false) => None,
            Ok(true) | Err(_) => Some(git.root),
        }
    }
}
