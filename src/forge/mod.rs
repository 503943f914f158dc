//! GitHub and GitLab: what their CI environments say, and the one comment on a request.
//!
//! A "request" here is a pull request or a merge request.

mod actions;
mod api;
mod comment;
mod event;
mod github;
mod gitlab;
mod thread;

use self::event::GitHubEvent;
pub use self::{
    actions::{in_github_actions, tell_runner},
    comment::post,
};
use crate::{
    repo::{Git, Heading},
    report::CommentPage,
};

/// GitHub's limit. It holds everywhere, so that every run prints the text that would be posted.
const MAX_COMMENT_BYTES: usize = 65_000;

/// The CI system in which kubevet runs.
pub enum Platform {
    GitHub(Box<GitHubEvent>),
    GitLab,
}

impl Platform {
    pub fn detect() -> Option<Self> {
        if is_set("GITLAB_CI") || is_set("CI_API_V4_URL") {
            return Some(Self::GitLab);
        }
        if is_set("GITHUB_ACTIONS") || is_set("GITHUB_REPOSITORY") {
            return Some(Self::GitHub(Box::new(GitHubEvent::of_this_run())));
        }
        None
    }

    pub fn token_variable(&self) -> &'static str {
        match self {
            Self::GitHub(_) => "GITHUB_TOKEN",
            Self::GitLab => "GITLAB_TOKEN",
        }
    }

    pub fn has_token(&self) -> bool {
        is_set(self.token_variable())
    }

    /// Whether the run is for a request whose commits are not checked out.
    pub fn lacks_the_request(&self, git: &Git) -> bool {
        match self {
            Self::GitHub(event) => github::lacks_the_request(event, git),
            Self::GitLab => false,
        }
    }

    /// What `--changed-since auto` compares with.
    pub fn base(&self, git: &Git) -> Option<String> {
        match self {
            Self::GitHub(event) => github::base(event, git),
            Self::GitLab => gitlab::base(git),
        }
    }

    /// The branches that the run is about.
    pub fn heading(&self) -> Heading {
        match self {
            Self::GitHub(event) => github::heading(event),
            Self::GitLab => gitlab::heading(),
        }
    }

    /// The commit as its author knows it.
    fn commit(&self) -> Option<String> {
        match self {
            Self::GitHub(event) => github::commit(event),
            Self::GitLab => gitlab::commit(),
        }
    }

    fn files_url(&self) -> Option<String> {
        let commit = self.commit()?;
        match self {
            Self::GitHub(_) => github::files_url(&commit),
            Self::GitLab => gitlab::files_url(&commit),
        }
    }
}

pub fn comment_page(platform: Option<&Platform>, key: &str) -> CommentPage {
    CommentPage {
        key: key.into(),
        files_url: platform.and_then(Platform::files_url),
        commit: platform.and_then(Platform::commit),
        max_bytes: MAX_COMMENT_BYTES,
    }
}

/// git and both platforms write all zeros for "no such commit".
pub fn is_commit(id: &str) -> bool {
    id.chars().any(|digit| digit != '0')
}

/// An empty variable counts as unset, since that is how CI passes an omitted input.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some()
}
