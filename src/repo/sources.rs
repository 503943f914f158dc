//! Finds the files that a git source means by its URL and revision: the checkout, another commit of
//! the clone, or one that has to be fetched.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;

use super::{
    Obstacle, Tree,
    branches::{Branches, Heading},
    git::{Fetched, Refs, Remote},
    revision, url,
};

const WHOLE_HASH: usize = 40;

/// What the command line says about git sources.
#[derive(Clone, Debug, Default)]
pub struct SourceRules {
    /// They name this repository, besides git's remotes.
    pub own_urls: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub timeout: Duration,
}

/// The git sources of one repository. Both of its revisions share them, so that each remote is
/// asked once, and gives both the same answer.
#[derive(Default)]
pub struct GitSources {
    rules: SourceRules,
    heading: Heading,
    remote_urls: OnceCell<Known<Vec<String>>>,
    branches: OnceCell<Known<Branches>>,
    is_change_followed: Cell<bool>,
    is_default_followed: Cell<bool>,
    /// By URL.
    refs: RefCell<HashMap<String, Known<Rc<Refs>>>>,
    /// By URL and revision.
    trees: RefCell<HashMap<(String, String), Known<OtherTree>>>,
    /// The trees of this repository, by commit.
    exported: RefCell<HashMap<String, Arc<Tree>>>,
}

type Known<T> = Result<T, Obstacle>;

/// `None` stands for the checkout.
type OtherTree = Option<Arc<Tree>>;

impl GitSources {
    pub fn new(rules: SourceRules, heading: Heading) -> Self {
        Self {
            rules,
            heading,
            ..Self::default()
        }
    }

    /// `checkout` is this repository at the revision that is being loaded.
    pub fn tree(&self, checkout: &Arc<Tree>, url: &str, revision: &str) -> Known<Arc<Tree>> {
        let mut trees = self.trees.borrow_mut();
        let found = trees
            .entry((url.into(), revision.into()))
            .or_insert_with(|| match self.own_spelling(checkout, url)? {
                Some(own) => self.of_this_repository(checkout, &own, revision),
                None => self.of_another_repository(url, revision).map(Some),
            });
        Ok(found.clone()?.unwrap_or_else(|| checkout.clone()))
    }

    /// Whether the sources so far follow the default branch, and none a branch that gets the change.
    pub fn all_miss_the_change(&self) -> bool {
        self.is_default_followed.get() && !self.is_change_followed.get()
    }

    /// Whether two revisions of this repository may be `HEAD` and the branch that it stands for.
    pub fn may_both_be_the_default(&self, revisions: [&str; 2]) -> bool {
        let Some(Ok(branches)) = self.branches.get() else {
            return false;
        };
        revisions
            .iter()
            .all(|revision| branches.is_default(revision))
    }

    pub fn is_own(&self, checkout: &Tree, url: &str) -> bool {
        matches!(self.own_spelling(checkout, url), Ok(Some(_)))
    }

    /// The URL by which the user reaches this repository, if that is what `url` names.
    fn own_spelling(&self, checkout: &Tree, url: &str) -> Known<Option<String>> {
        let wanted = url::normalize(url);
        let is_wanted = |own: &&String| url::normalize(own) == wanted;
        let named = self.rules.own_urls.iter().find(is_wanted);

        let remotes = self.remote_urls.get_or_init(|| match &checkout.git {
            Some(git) => git.remote_urls().map_err(|error| {
                Obstacle::Unsupported(format!(
                    "it is not known whether {wanted} is this repository: {error}"
                ))
            }),
            None => Ok(Vec::new()),
        });
        match remotes {
            Ok(remotes) => Ok(remotes.iter().find(is_wanted).or(named).cloned()),
            Err(obstacle) if named.is_none() => Err(obstacle.clone()),
            Err(_) => Ok(named.cloned()),
        }
    }

    fn of_this_repository(&self, checkout: &Tree, url: &str, revision: &str) -> Known<OtherTree> {
        let branches = self.branches.get_or_init(|| match &checkout.git {
            Some(git) => Branches::of(git, &self.heading).map_err(unsupported),
            None => Ok(Branches::default()),
        });
        let branches = branches.as_ref().map_err(Clone::clone)?;

        let mut commit = None;
        if let Some(git) = &checkout.git {
            commit = revision::pinned_in(git, revision).map_err(unsupported)?;
        }
        if commit.is_none() && branches.lead_to_the_change(revision) {
            self.is_change_followed.set(true);
            return Ok(None);
        }
        if commit.is_none() && branches.is_default(revision) {
            self.is_default_followed.set(true);
        }

        let tree = match commit.as_ref().or(branches.tip_of(revision)) {
            Some(commit) => self.exported(commit, || checkout.pinned_at(commit))?,
            None => self.missing_in_the_clone(checkout, url, revision)?,
        };
        Ok(Some(tree))
    }

    fn missing_in_the_clone(&self, checkout: &Tree, url: &str, revision: &str) -> Known<Arc<Tree>> {
        let explain = |obstacle: Obstacle| {
            obstacle.explained(|why| format!("this clone has no branch, tag or commit `{revision}` (fetch all history and tags), and {why}"))
        };

        // A folder that the user has made a remote is no host.
        let is_local = url.starts_with('/') || url.starts_with("file://");
        if !is_local {
            self.check_allowed(url).map_err(explain)?;
        }
        let fetched = self.fetch(url, revision).map_err(explain)?;
        self.exported(&fetched.commit, || {
            checkout.pinned_from(&fetched.git, &fetched.commit)
        })
    }

    fn of_another_repository(&self, url: &str, revision: &str) -> Known<Arc<Tree>> {
        let name = url::normalize(url);
        let fetched = self
            .check_allowed(url)
            .and_then(|()| self.fetch(url, revision));
        let fetched = fetched.map_err(|obstacle| {
            obstacle.explained(|why| {
                format!(
                    "{name} is another repository (if it is this one, pass --repo-url), and {why}"
                )
            })
        })?;

        let key = format!("{name} {}", fetched.commit);
        self.exported(&key, || Tree::foreign(&fetched.git, &fetched.commit, &name))
    }

    fn check_allowed(&self, url: &str) -> Known<()> {
        if url.starts_with("oci://") {
            return Err(Obstacle::Unsupported("it is an OCI artifact".into()));
        }
        url::check_allowed_for_git(url, &self.rules.allowed_hosts).map_err(Obstacle::Unsupported)
    }

    /// Each commit is exported once, however many sources name it.
    fn exported(&self, key: &str, export: impl FnOnce() -> Result<Tree>) -> Known<Arc<Tree>> {
        let mut exported = self.exported.borrow_mut();
        if let Some(tree) = exported.get(key) {
            return Ok(tree.clone());
        }
        let tree = Arc::new(export().map_err(unsupported)?);
        exported.insert(key.into(), tree.clone());
        Ok(tree)
    }

    fn fetch(&self, url: &str, revision: &str) -> Known<Fetched> {
        let remote = Remote {
            url,
            follows_redirects: self.rules.allowed_hosts.is_empty(),
            timeout: self.rules.timeout,
        };
        let missing = || {
            Obstacle::Missing(format!(
                "{} has no branch, tag or commit that is the revision `{revision}`",
                url::normalize(url)
            ))
        };

        // A whole hash needs no question, so it is found in the cache without the network.
        let mut hash = revision.to_owned();
        if !revision::is_hash(revision) || revision.len() < WHOLE_HASH {
            match revision::resolve(revision, &*self.refs_of(&remote)?) {
                Some(commit) => hash.clone_from(commit),
                None if revision::is_hash(revision) => {}
                None => return Err(missing()),
            }
        }
        Fetched::of(&remote, &hash)
            .map_err(not_fetched)?
            .ok_or_else(missing)
    }

    fn refs_of(&self, remote: &Remote<'_>) -> Known<Rc<Refs>> {
        let mut refs = self.refs.borrow_mut();
        let entry = refs.entry(remote.url.into());
        entry
            .or_insert_with(|| remote.refs().map(Rc::new).map_err(not_fetched))
            .clone()
    }
}

fn not_fetched(error: anyhow::Error) -> Obstacle {
    let message = format!("{error:#}");
    let first_line = message.lines().next().unwrap_or_default();
    Obstacle::Unsupported(format!("it cannot be fetched: {first_line}"))
}

fn unsupported(error: anyhow::Error) -> Obstacle {
    Obstacle::Unsupported(format!("{error:#}"))
}
