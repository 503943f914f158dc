//! Writes a file at a path that the user named, where the change may have put a symlink.

use std::{
    env, fs, io,
    path::{Component, Path, PathBuf},
};

use super::files::{self, Printable};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Tells of a symlink whether the change may have made it, and if so, in which repository.
pub type RepositoryOfLink<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// Follows the user's links. One of the change is replaced if it stands for the file, and must stay
/// in its repository if it stands for a folder.
pub fn write(
    path: &Path,
    printable: &impl Printable,
    mode: u32,
    repository_of: RepositoryOfLink<'_>,
) -> io::Result<()> {
    let path = resolve(path, repository_of)?;

    // A stream may be open on a file, which must be neither cut nor replaced.
    if !is_open_stream(&path) {
        files::replace(&path, printable.text().as_bytes(), mode)
    } else if path.ends_with("1") {
        files::print(printable)
    } else {
        files::append(&path, printable.text())
    }
}

/// The path without any link that is to be followed.
fn resolve(path: &Path, repository_of: RepositoryOfLink<'_>) -> io::Result<PathBuf> {
    let mut path = env::current_dir()?.join(path);
    for _ in 0..MAX_LINKS {
        let Some(found) = FirstLink::on(&path) else {
            return Ok(path);
        };
        let is_the_file = found.rest.as_os_str().is_empty();
        if is_the_file && is_open_stream(&found.link) {
            return Ok(found.link);
        }

        match repository_of(&found.link) {
            Some(_) if is_the_file => return Ok(found.link),
            Some(root) => path = folder_within(&found.link, &root)?.join(found.rest),
            None => path = found.followed()?,
        }
    }
    Err(io::Error::other("its symlinks lead in a circle"))
}

/// A path, split at its first symlink.
struct FirstLink {
    /// In a folder whose path is the real one.
    link: PathBuf,
    rest: PathBuf,
}

impl FirstLink {
    fn on(path: &Path) -> Option<Self> {
        let mut walked = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                walked.pop();
            } else {
                walked.push(component);
            }
            if walked.is_symlink() {
                let rest = components.collect();
                return Some(Self { link: walked, rest });
            }
        }
        None
    }

    fn followed(&self) -> io::Result<PathBuf> {
        let mut path = self.link.with_file_name(fs::read_link(&self.link)?);
        path.extend(&self.rest);
        Ok(path)
    }
}

fn folder_within(link: &Path, root: &Path) -> io::Result<PathBuf> {
    match link.canonicalize() {
        Ok(folder) if folder.starts_with(root) => Ok(folder),
        _ => Err(io::Error::other(format!(
            "the symlink {} comes with the repository, and leads to no folder in it",
            link.display()
        ))),
    }
}

/// What `/dev/stdout` and its kin lead to: `/proc/ID/fd/1` on Linux, and `/dev/fd/1` on macOS.
fn is_open_stream(path: &Path) -> bool {
    let is_virtual = path.starts_with("/proc") || path.starts_with("/dev/fd");
    is_virtual && path.parent().is_some_and(|folder| folder.ends_with("fd"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use tempfile::TempDir;

    use super::*;

    struct NewText;

    impl Printable for NewText {
        fn text(&self) -> &str {
            "new"
        }
    }

    /// Every link in `repo` is the change's, and every other is the user's.
    struct Machine {
        root: PathBuf,
        _folder: TempDir,
    }

    impl Machine {
        fn with_links(links: &[(&str, &str)]) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            files::write(&root.join("home/file"), "old").unwrap();
            files::write(&root.join("repo/build/file"), "old").unwrap();
            for (link, target) in links {
                files::symlink(&root.join(link), Path::new(target)).unwrap();
            }
            Self {
                root,
                _folder: folder,
            }
        }

        fn write(&self, path: &str) -> io::Result<()> {
            let repository = self.root.join("repo");
            let repository_of =
                |link: &Path| link.starts_with(&repository).then(|| repository.clone());
            write(
                &self.root.join(path),
                &NewText,
                files::PRIVATE,
                &repository_of,
            )
        }

        fn read(&self, path: &str) -> String {
            files::read_text(self.root.join(path)).unwrap()
        }
    }

    #[rstest]
    #[case::to_a_file(("report", "home/file"), "report", "home/file")]
    #[case::to_a_new_file(("report", "home/new/file"), "report", "home/new/file")]
    #[case::to_a_folder(("out", "home"), "out/file", "home/file")]
    #[case::within_the_repository(("repo/out", "build"), "repo/out/file", "repo/build/file")]
    fn a_harmless_link_is_followed(
        #[case] link: (&str, &str),
        #[case] path: &str,
        #[case] written: &str,
    ) {
        let machine = Machine::with_links(&[link]);
        machine.write(path).unwrap();

        assert_eq!(machine.read(written), "new");
        assert!(machine.root.join(link.0).is_symlink());
    }

    #[rstest]
    #[case::directly("repo/report", "../home/file")]
    #[case::behind_a_link_of_the_user("report", "../home/file")]
    #[case::to_what_is_no_file("repo/report", "../home")]
    fn a_link_of_the_change_is_replaced(#[case] path: &str, #[case] target: &str) {
        let machine = Machine::with_links(&[("report", "repo/report"), ("repo/report", target)]);
        machine.write(path).unwrap();

        assert_eq!(machine.read("repo/report"), "new");
        assert_eq!(machine.read("home/file"), "old");
    }

    #[rstest]
    #[case::out_of_the_repository(("repo/out", "../home"), "repo/out/file")]
    #[case::in_a_circle(("report", "report"), "report")]
    fn a_link_that_cannot_be_followed_is_an_error(#[case] link: (&str, &str), #[case] path: &str) {
        let machine = Machine::with_links(&[link]);

        assert!(machine.write(path).is_err());
        assert_eq!(machine.read("home/file"), "old");
    }
}
