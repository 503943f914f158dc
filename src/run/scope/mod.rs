//! What a run looks at: the paths, the repositories that hold them, and the two revisions that it
//! compares.

mod load;

use std::{
    cell::OnceCell,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

pub(super) use self::load::Sides;
use crate::{
    discover::read_stream,
    model::{Finding, Rule, SourceFile},
    repo::{Change, Focus, Git, GitSources, Heading, Tree},
    system::files,
};

/// The label of the plain files, unless they are those of one path in a repository.
const PLAIN_FILES: &str = "manifests";

/// The revisions that the command line or a push names.
#[derive(Default)]
pub struct Revisions {
    /// A commit to check in place of the work tree.
    pub head: Option<Arc<Tree>>,
    /// Only what differs from the merge base with its `since` is checked.
    pub heading: Heading,
}

/// The input of a run.
#[derive(Default)]
pub struct Scope {
    repositories: Vec<Checkout>,
    /// Standard input and pipes, read already.
    streams: Vec<Arc<SourceFile>>,
    pub findings: Vec<Finding>,
    /// Of the unit of the plain files.
    label: String,
    heading: Heading,
}

/// One repository, and the paths that are checked in it.
struct Checkout {
    root: PathBuf,
    tree: Arc<Tree>,
    paths: Vec<PathBuf>,
    comparison: Option<Comparison>,
    git_sources: OnceCell<GitSources>,
}

struct Comparison {
    change: Arc<Change>,
    /// It may affect more than what reads its files.
    is_untraceable: bool,
}

impl Scope {
    /// `config` is the configuration file, since a change to it may change every verdict.
    pub fn new(
        paths: &[PathBuf],
        repo_root: Option<&Path>,
        revisions: Revisions,
        config: &Path,
    ) -> Result<Self> {
        let mut scope = Self {
            heading: revisions.heading.clone(),
            ..Self::default()
        };
        for path in paths {
            let added = match &revisions.head {
                Some(pushed) => scope.add_pushed(path, pushed),
                None => scope.add(path, repo_root),
            };
            if let Err(finding) = added {
                scope.findings.push(*finding);
            }
        }
        scope.label = match (paths, &scope.repositories[..]) {
            ([_], [repository]) => repository.label(),
            _ => PLAIN_FILES.into(),
        };

        if let Some(since) = &revisions.heading.since {
            let head = revisions.head.as_ref().and_then(|tree| tree.head());
            for repository in &mut scope.repositories {
                scope
                    .findings
                    .extend(repository.compare(since, head, config)?);
            }
        }
        Ok(scope)
    }

    pub(super) fn is_comparison(&self) -> bool {
        self.repositories
            .iter()
            .any(|repository| repository.comparison.is_some())
    }

    pub(super) fn commit(&self) -> Option<String> {
        self.repositories.first()?.tree.head().map(Into::into)
    }

    fn add_pushed(&mut self, path: &Path, pushed: &Arc<Tree>) -> Result<(), Box<Finding>> {
        let inside = pushed
            .holding(path)
            .ok_or_else(|| unreadable(path, "it is outside the repository"))?;
        self.add_to(pushed.in_checkout(Path::new("")), inside, || pushed.clone());
        Ok(())
    }

    fn add(&mut self, path: &Path, repo_root: Option<&Path>) -> Result<(), Box<Finding>> {
        if path == Path::new("-") {
            self.streams
                .push(read_stream(Ok(std::io::stdin()), "<stdin>")?);
            return Ok(());
        }
        let is_pipe = path.exists() && !path.is_file() && !path.is_dir();
        if is_pipe {
            self.streams
                .push(read_stream(files::open(path), &path.display().to_string())?);
            return Ok(());
        }

        let real = path
            .canonicalize()
            .map_err(|error| unreadable(path, error))?;
        let root = root_of(&real, repo_root);
        let inside = real.strip_prefix(&root).unwrap_or(&real).to_owned();
        self.add_to(root.clone(), inside, || Arc::new(Tree::checkout(&root)));
        Ok(())
    }

    fn add_to(&mut self, root: PathBuf, inside: PathBuf, open: impl FnOnce() -> Arc<Tree>) {
        match self
            .repositories
            .iter_mut()
            .find(|repository| repository.root == root)
        {
            Some(repository) => repository.paths.push(inside),
            None => self.repositories.push(Checkout {
                root,
                tree: open(),
                paths: vec![inside],
                comparison: None,
                git_sources: OnceCell::new(),
            }),
        }
    }
}

impl Checkout {
    fn label(&self) -> String {
        match &self.paths[..] {
            [path] if self.tree.git.is_some() && !path.as_os_str().is_empty() => {
                path.display().to_string()
            }
            _ => PLAIN_FILES.into(),
        }
    }

    /// Without `head`, the work tree is compared. Returns a finding if the change edits `config`.
    fn compare(
        &mut self,
        since: &str,
        head: Option<&str>,
        config: &Path,
    ) -> Result<Option<Finding>> {
        let tree = &self.tree;
        let git = tree.git.as_ref().with_context(|| {
            let root = self.root.display();
            format!("--changed-since needs a git repository, and {root} is none")
        })?;
        let merge_base = git.merge_base(since, head.unwrap_or("HEAD"))?;
        let config = tree.holding(config);
        let focus = Focus::around(self.paths.iter().chain(&config));
        let change = Change::since(git, merge_base, head, focus)?;

        let files = change.files_so_far();
        let edited_config = config.filter(|config| files.contains(config));
        // What has changed behind a link, or inside a submodule, is not traced.
        let has_a_link = files
            .iter()
            .any(|file| tree.is_symlink(file) || tree.is_dir(file));

        self.comparison = Some(Comparison {
            is_untraceable: edited_config.is_some() || has_a_link,
            change: change.into(),
        });
        Ok(edited_config.map(|config| config_changed().at(tree.place(&config))))
    }
}

/// The folder that no path of the change may leave: the one that is named, else git's, else the
/// path's own.
fn root_of(real: &Path, named: Option<&Path>) -> PathBuf {
    if let Some(root) = named.filter(|root| real.starts_with(root)) {
        return root.into();
    }
    match Git::around(real) {
        Some(git) => git.root,
        None if real.is_dir() => real.into(),
        None => real.parent().unwrap_or(real).into(),
    }
}

fn unreadable(path: &Path, why: impl Display) -> Box<Finding> {
    let message = format!("cannot read {}: {why}", path.display());
    Box::new(Finding::no_verdict(Rule::PathUnreadable, message).hint("check the path"))
}

pub fn config_changed() -> Finding {
    let message = "this change edits kubevet's configuration, and was checked by the new one";
    Finding::warning(Rule::ConfigChanged, message)
        .hint("review its waivers, exclusions and clusters")
}
