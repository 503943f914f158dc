//! The comments of one request, and how kubevet's own is found and written.

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    api::{CallError, ForgeApi},
    github::GitHubUser,
    gitlab::GitLabUser,
};
use crate::report::marker;

const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 200;

/// The comments of one pull or merge request.
pub struct Thread {
    pub api: ForgeApi,
    /// Where comments are listed and posted.
    pub path: String,
    /// Where a comment is edited, with its id after it.
    pub edit_path: String,
    pub edit_method: Method,
    pub author: Author,
}

/// Whom the token posts as.
pub enum Author {
    GitHub { login: String },
    GitLab { id: u64 },
}

/// A comment on GitHub, or a note on GitLab.
#[derive(Deserialize)]
struct PostedComment {
    id: u64,
    body: Option<String>,
    user: Option<GitHubUser>,
    author: Option<GitLabUser>,
}

impl Thread {
    /// Edits the comment that has this key, or posts the first.
    pub async fn update(&self, key: &str, text: &str) -> Result<(), CallError> {
        if let Some(id) = self.find_own(key).await? {
            let path = format!("{}/{id}", self.edit_path);
            match self.write(self.edit_method.clone(), &path, text).await {
                // It was deleted since it was listed.
                Err(CallError::Refused { status: 404, .. }) => {}
                result => return result,
            }
        }
        self.write(Method::POST, &self.path, text).await
    }

    async fn write(&self, method: Method, path: &str, text: &str) -> Result<(), CallError> {
        let IgnoredAny = self.api.send(method, path, &json!({"body": text})).await?;
        Ok(())
    }

    async fn find_own(&self, key: &str) -> Result<Option<u64>, CallError> {
        let marker = marker(key);

        for page in 1..=MAX_PAGES {
            let path = format!("{}?per_page={PAGE_SIZE}&page={page}", self.path);
            let response = self.api.get::<Vec<PostedComment>>(&path).await?;

            for comment in &response.body {
                // Anyone can paste the marker, so the author must be right too.
                if comment.starts_with(&marker) && comment.is_by(&self.author) {
                    return Ok(Some(comment.id));
                }
            }
            if !response.has_next_page {
                return Ok(None);
            }
        }

        Err(CallError::Impossible(
            "the request has too many comments to search".into(),
        ))
    }
}

impl PostedComment {
    fn starts_with(&self, marker: &str) -> bool {
        let body = self.body.as_deref();
        body.is_some_and(|body| body.starts_with(marker))
    }

    fn is_by(&self, author: &Author) -> bool {
        match author {
            Author::GitHub { login } => self.user.as_ref().map(|user| &user.login) == Some(login),
            Author::GitLab { id } => self.author.as_ref().map(|user| &user.id) == Some(id),
        }
    }
}
