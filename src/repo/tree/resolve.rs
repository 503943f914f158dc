//! Keeps the paths that the change gives inside the repository.

use std::path::{Component, Path, PathBuf};

use super::Tree;
use crate::model::{Finding, Rule};

/// A path that is known to stay inside its tree.
pub struct Resolved {
    /// As written, with `..` worked out.
    pub named: PathBuf,
    /// With symlinks followed too.
    pub real: PathBuf,
}

impl Tree {
    /// Vets a path that the change gives, relative to `folder`. It need not exist.
    pub fn resolve(
        &self,
        folder: &Path,
        reference: impl AsRef<Path>,
    ) -> Result<Resolved, Box<Finding>> {
        let reference = reference.as_ref();
        if let Some(named) = join_inside(folder, reference)
            && let Some(real) = self.follow_symlinks(&named)
            && !is_in_git_folder(&real)
        {
            return Ok(Resolved { named, real });
        }

        let message = format!("`{}` leads outside the repository", reference.display());
        let finding = Finding::error(Rule::OutsideRepository, message)
            .hint("keep it inside, or name the repository's root with --repo-root");
        Err(finding.into())
    }

    /// `None` if they lead out of the tree. A path that leads nowhere stays as it is.
    fn follow_symlinks(&self, path: &Path) -> Option<PathBuf> {
        if self.view.is_some() {
            return Some(path.to_owned());
        }
        if let Some(overlay) = &self.overlay {
            return overlay.follow_symlinks(path);
        }
        match self.root.join(path).canonicalize() {
            Ok(real) => real.strip_prefix(&self.root).ok().map(Path::to_owned),
            Err(_) => Some(path.to_owned()),
        }
    }
}

/// `None` if `reference` is absolute, or climbs above the root.
fn join_inside(folder: &Path, reference: &Path) -> Option<PathBuf> {
    let mut joined = folder.to_owned();
    for part in reference.components() {
        match part {
            Component::Normal(name) => joined.push(name),
            Component::CurDir => {}
            Component::ParentDir => {
                let has_parent = joined.pop();
                if !has_parent {
                    return None;
                }
            }
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(joined)
}

/// git's folder counts as outside, since its configuration holds the CI job's token.
fn is_in_git_folder(path: &Path) -> bool {
    path.components().any(|part| part.as_os_str() == ".git")
}
