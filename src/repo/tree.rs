//! The files of one repository at one revision. Paths are relative to its root, and none may leave it.

use std::{
    collections::HashMap,
    io::Read,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use tempfile::TempDir;

use super::git::Git;
use crate::repo::Obstacle;
use crate::{
    model::{Finding, Place, Rule, SourceFile},
    yaml,
};

pub struct Tree {
    /// Where the files are.
    pub root: PathBuf,
    /// Where the user has them, which differs for an exported commit.
    checkout: PathBuf,
    pub git: Option<Git>,
    /// For an artifact put together from copies: the repository's path of each file.
    copied_from: HashMap<PathBuf, PathBuf>,
    /// A pinned revision is not touched by the change.
    pub is_pinned: bool,
    pinned: Mutex<HashMap<String, Arc<Tree>>>,
    remotes: OnceLock<Vec<String>>,
    head: OnceLock<Option<String>>,
    tracked_though_ignored: OnceLock<Vec<PathBuf>>,
    _temporary: Option<TempDir>,
}

pub struct Resolved {
    /// As written, with `..` worked out.
    pub named: PathBuf,
    /// With symlinks followed too.
    pub real: PathBuf,
}

impl Tree {
    /// `root` must be canonical.
    pub fn checkout(root: &Path) -> Self {
        Self {
            root: root.into(),
            checkout: root.into(),
            git: Git::around(root).filter(|git| git.root == root),
            copied_from: HashMap::new(),
            is_pinned: false,
            pinned: Mutex::default(),
            remotes: OnceLock::new(),
            head: OnceLock::new(),
            tracked_though_ignored: OnceLock::new(),
            _temporary: None,
        }
    }

    fn in_folder(&self, folder: TempDir) -> Result<Self> {
        Ok(Self {
            root: folder.path().canonicalize()?,
            is_pinned: self.is_pinned,
            _temporary: Some(folder),
            ..Self::checkout(&self.checkout)
        })
    }

    pub fn at_commit(&self, commit: &str, only: Option<&[PathBuf]>) -> Result<Self> {
        let git = self.git.as_ref().ok_or_else(|| {
            anyhow::anyhow!("{} is not a git repository", self.checkout.display())
        })?;
        Ok(Self {
            head: Some(commit.to_owned()).into(),
            ..self.in_folder(git.export(commit, only)?)?
        })
    }

    /// `copies` maps each path of the new tree to one of this.
    pub fn rearranged(&self, copies: HashMap<PathBuf, PathBuf>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        for (to, from) in &copies {
            copy(&self.root.join(from), &folder.path().join(to))?;
        }
        Ok(Self {
            copied_from: copies,
            ..self.in_folder(folder)?
        })
    }

    pub fn head(&self) -> Option<&str> {
        self.head
            .get_or_init(|| self.git.as_ref()?.commit("HEAD"))
            .as_deref()
    }

    /// The tree that a source of this URL and revision reads. A branch is read from the checkout, since the version
    /// in the request is the one that will be on it.
    pub fn for_source(
        self: &Arc<Self>,
        url: &str,
        revision: &str,
        own_urls: &[String],
    ) -> Result<Arc<Self>, Obstacle> {
        let remotes = self
            .remotes
            .get_or_init(|| self.git.iter().flat_map(Git::remote_urls).collect());
        if !remotes
            .iter()
            .chain(own_urls)
            .any(|own| crate::repo::url::normalize(own) == crate::repo::url::normalize(url))
        {
            return Err(Obstacle::Unsupported(format!(
                "{} is another repository (if it is this one, pass --repo-url)",
                crate::repo::url::normalize(url)
            )));
        }
        let is_hash = revision.len() >= 7 && revision.chars().all(|c| c.is_ascii_hexdigit());
        let is_version = revision
            .trim_start_matches(['v', '>', '<', '=', '^', '~', ' '])
            .starts_with(|c: char| c.is_ascii_digit())
            && revision.contains('.');
        let find = |name: String| self.git.as_ref()?.commit(&name);
        let is_branch = || {
            ["refs/heads", "refs/remotes/origin"]
                .iter()
                .any(|prefix| find(format!("{prefix}/{revision}")).is_some())
        };
        if ["", "HEAD", "main", "master"].contains(&revision) || revision.starts_with("refs/heads/")
        {
            return Ok(self.clone());
        }
        let tag = revision.strip_prefix("refs/tags/").unwrap_or(revision);
        let commit = match find(format!("refs/tags/{tag}"))
            .or_else(|| find(revision.into()).filter(|_| is_hash))
        {
            Some(commit) => commit,
            None if (is_hash
                || is_version
                || revision.starts_with("refs/")
                || revision.contains('*'))
                && !is_branch() =>
            {
                return Err(Obstacle::Unsupported(format!(
                    "this clone has no tag or commit `{revision}` (fetch all history and tags)"
                )));
            }
            None => return Ok(self.clone()),
        };
        let mut pinned = self
            .pinned
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        if !pinned.contains_key(&commit) {
            let tree = self
                .at_commit(&commit, None)
                .map_err(|error| Obstacle::Unsupported(error.to_string()))?;
            pinned.insert(
                commit.clone(),
                Arc::new(Self {
                    is_pinned: true,
                    ..tree
                }),
            );
        }
        Ok(pinned[&commit].clone())
    }

    /// The path in the repository whose change would change `path`.
    pub fn repository_path(&self, path: &Path) -> PathBuf {
        self.copied_from
            .get(path)
            .map_or(path, PathBuf::as_path)
            .into()
    }

    pub fn in_checkout(&self, path: &Path) -> PathBuf {
        self.checkout.join(path)
    }

    /// The path in this tree of a canonical path in the checkout.
    pub fn holding(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.checkout).ok().map(Into::into)
    }

    /// As the user would type it.
    pub fn shown(&self, path: &Path) -> String {
        static HERE: OnceLock<PathBuf> = OnceLock::new();
        let here = HERE.get_or_init(|| std::env::current_dir().unwrap_or_default());
        let full = self.checkout.join(self.repository_path(path));
        let climbs = here.ancestors().take(if here.starts_with(&self.checkout) {
            usize::MAX
        } else {
            2
        });
        let relative = climbs.enumerate().find_map(|(up, above)| {
            Some(Path::new(&"../".repeat(up)).join(full.strip_prefix(above).ok()?))
        });
        let shown = relative.unwrap_or(full).display().to_string();
        if shown.is_empty() {
            ".".into()
        } else {
            shown.trim_end_matches('/').into()
        }
    }

    fn blank(&self, path: &Path) -> SourceFile {
        let repo_path = self
            .git
            .as_ref()
            .map(|_| self.repository_path(path).display().to_string());
        SourceFile {
            name: self.shown(path),
            repo_path,
            text: String::new(),
        }
    }

    pub fn place(&self, path: &Path) -> Place {
        self.blank(path).place(1)
    }

    /// A path that the change gives, relative to `folder`. It need not exist.
    pub fn resolve(
        &self,
        folder: &Path,
        reference: impl AsRef<Path>,
    ) -> Result<Resolved, Box<Finding>> {
        let reference = reference.as_ref();
        let outside = || {
            let finding = Finding::error(
                Rule::OutsideRepository,
                format!("`{}` leads outside the repository", reference.display()),
            );
            Box::new(finding.hint("keep it inside, or name the repository's root with --repo-root"))
        };
        let mut named = folder.to_owned();
        for part in reference.components() {
            match part {
                Component::Normal(name) => named.push(name),
                Component::CurDir => {}
                Component::ParentDir if named.pop() => {}
                _ => return Err(outside()),
            }
        }
        let real = match self.root.join(&named).canonicalize() {
            Ok(real) => real
                .strip_prefix(&self.root)
                .map_err(|_| outside())?
                .to_owned(),
            Err(_) => named.clone(),
        };
        // Its configuration holds the CI job's token.
        if real.components().any(|part| part.as_os_str() == ".git") {
            return Err(outside());
        }
        Ok(Resolved { named, real })
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.root.join(path).is_file()
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.root.join(path).is_dir()
    }

    /// `path` must have been resolved.
    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
        read_source(std::fs::File::open(self.root.join(path)), self.blank(path))
    }

    pub fn read_reference(
        &self,
        folder: &Path,
        reference: impl AsRef<Path>,
    ) -> Result<Arc<SourceFile>, Box<Finding>> {
        self.read(&self.resolve(folder, reference)?.real)
    }

    /// Leaves out what `.gitignore` matches, unless git tracks it all the same.
    pub fn walk_committable(
        &self,
        folder: &Path,
        configure: impl FnOnce(&mut ignore::WalkBuilder),
    ) -> Vec<PathBuf> {
        if self.root != self.checkout {
            return self.walk(folder, configure);
        }
        let is_git = self.git.is_some();
        let mut files = self.walk(folder, |walk| {
            configure(walk.git_ignore(true).parents(is_git).require_git(is_git))
        });
        let forced = self.tracked_though_ignored.get_or_init(|| {
            self.git
                .iter()
                .flat_map(Git::tracked_though_ignored)
                .collect()
        });
        files.extend(
            forced
                .iter()
                .filter(|file| file.starts_with(folder) && self.is_file(file))
                .cloned(),
        );
        files.sort();
        files.dedup();
        files
    }

    /// Every file and symlink below `folder`, in order, by the rules that `configure` sets.
    pub fn walk(
        &self,
        folder: &Path,
        configure: impl FnOnce(&mut ignore::WalkBuilder),
    ) -> Vec<PathBuf> {
        let mut walk = ignore::WalkBuilder::new(self.root.join(folder));
        walk.standard_filters(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        configure(&mut walk);
        // A folder that cannot be listed stays in, so that reading it reports why.
        let entries = walk.build().filter_map(|entry| match entry {
            Ok(entry) => (!entry.file_type()?.is_dir()).then(|| entry.into_path()),
            Err(ignore::Error::WithPath { path, err }) if err.is_io() => Some(path.join("*.yaml")),
            Err(_) => None,
        });
        let mut files: Vec<PathBuf> = entries
            .filter_map(|path| Some(path.strip_prefix(&self.root).ok()?.into()))
            .collect();
        files.sort();
        files
    }
}

pub fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(to, std::fs::read(from)?)
}

/// Fills in the text of `file`.
pub fn read_source(
    reader: std::io::Result<impl Read>,
    file: SourceFile,
) -> Result<Arc<SourceFile>, Box<Finding>> {
    let mut bytes = Vec::new();
    let finding = match reader.and_then(|reader| {
        reader
            .take(yaml::MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
    }) {
        Err(error) => Finding::no_verdict(
            Rule::PathUnreadable,
            format!("cannot read {}: {error}", file.name),
        )
        .hint("check the path and its permissions"),
        Ok(size) if size as u64 > yaml::MAX_FILE_BYTES => Finding::error(
            Rule::InputLimit,
            format!("the file is larger than {} MiB", yaml::MAX_FILE_BYTES >> 20),
        )
        .hint("split it up, or --exclude it"),
        Ok(_) => match yaml::decode(bytes) {
            Ok(text) => return Ok(Arc::new(SourceFile { text, ..file })),
            Err(yaml::NotText { line }) => {
                let finding = Finding::error(Rule::ParseError, "this is not UTF-8 or UTF-16 text")
                    .hint("save the file as UTF-8, or --exclude it");
                return Err(finding.at(file.place(line)).into());
            }
        },
    };
    Err(finding.at(file.place(1)).into())
}
