//! The file that `--config` names. If the way to it leads through the repository, it comes with the
//! change like `.kubevet.yaml`.

use std::{
    path::{self, Path, PathBuf},
    sync::Arc,
};

use crate::{
    cli::paths::read_given_file,
    model::{Finding, SourceFile},
    repo::{Git, Tree},
};

/// From the work tree, even where `tree` is a copy of a commit.
pub fn read(path: &Path, tree: &Tree) -> Result<Arc<SourceFile>, Box<Finding>> {
    let repository = repository_of(tree);
    match path_in(&repository, path) {
        Some(inside) => repository.read_reference(Path::new(""), inside),
        None => read_given_file(path),
    }
}

/// All that a change can edit, which is more than `tree` where `--repo-root` names a folder of it.
pub fn repository_of(tree: &Tree) -> Tree {
    let root = tree.in_checkout(Path::new(""));
    Tree::checkout(&Git::around(&root).map_or(root, |git| git.root))
}

/// `path` as a path of the repository. The repository's own symlinks are not followed, since the
/// change decides where they lead.
pub fn path_in(repository: &Tree, path: &Path) -> Option<PathBuf> {
    let absolute = path::absolute(path).ok()?;
    let mut rest = absolute.components();

    let mut real = PathBuf::new();
    while let Some(part) = rest.next() {
        if let Some(folder) = repository.holding(&real)
            && real.join(part).is_symlink()
        {
            let mut inside = folder.join(part);
            inside.extend(rest);
            return Some(inside);
        }
        real = real.join(part).canonicalize().ok()?;
    }
    repository.holding(&real)
}
