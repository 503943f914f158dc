//! GitHub and GitLab: what their CI environments say, and the one comment on a request.

mod api;
mod comment;
mod github;
mod gitlab;

use serde_json::Value;

use crate::{repo::git::Git, report::Page};
pub use comment::post;

/// GitHub's limit. It holds everywhere, so that every run prints the text that would be posted.
const MAX_COMMENT_BYTES: usize = 65_000;

pub enum Platform {
    /// With the event's payload.
    GitHub(Value),
    GitLab,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// All zeros stands for "no such commit".
pub fn is_commit(id: &str) -> bool {
    id.chars().any(|digit| digit != '0')
}

impl Platform {
    pub fn detect() -> Option<Self> {
        if variable("GITLAB_CI")
            .or_else(|| variable("CI_API_V4_URL"))
            .is_some()
        {
            return Some(Self::GitLab);
        }
        variable("GITHUB_ACTIONS").or_else(|| variable("GITHUB_REPOSITORY"))?;
        let event = variable("GITHUB_EVENT_PATH")
            .and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok());
        Some(Self::GitHub(event.unwrap_or_default()))
    }

    pub fn token_variable(&self) -> &'static str {
        match self {
            Self::GitHub(_) => "GITHUB_TOKEN",
            Self::GitLab => "GITLAB_TOKEN",
        }
    }

    pub fn has_token(&self) -> bool {
        variable(self.token_variable()).is_some()
    }

    pub fn lacks_the_request(&self, git: &Git) -> bool {
        matches!(self, Self::GitHub(event) if github::lacks_the_request(event, git))
    }

    /// What `--changed-since auto` compares with.
    pub fn base(&self, git: &Git) -> Option<String> {
        match self {
            Self::GitHub(event) => github::base(event, git),
            Self::GitLab => gitlab::base(git),
        }
    }
}

pub fn page(platform: Option<&Platform>, key: &str) -> Page {
    let (commit, files_url) = match platform {
        Some(Platform::GitHub(event)) => github::commit_and_files_url(event),
        Some(Platform::GitLab) => gitlab::commit_and_files_url(),
        None => (None, None),
    };
    Page {
        key: key.into(),
        files_url,
        commit,
        max_bytes: MAX_COMMENT_BYTES,
    }
}

pub fn in_github_actions() -> bool {
    variable("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Appends to the file that one of the runner's variables names, if it is set.
pub fn append_for_runner(name: &str, text: &str) -> std::io::Result<()> {
    use std::io::Write;
    variable(name).map_or(Ok(()), |path| {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)?
            .write_all(text.as_bytes())
    })
}
