//! Keeps one comment up to date. Every attempt starts by looking for it, so one that was created by a call that
//! seemed to fail is edited, and never posted twice.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{
    Platform,
    api::{Api, Failure},
    github, gitlab, variable,
};
use crate::{model::Object, report::marker};

const ATTEMPTS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(90);
const MAX_PAGES: usize = 200;

/// The comments of one pull or merge request.
pub struct Thread {
    pub api: Api,
    pub path: String,
    /// With the comment's id after it.
    pub edit_path: String,
    pub edit_method: Method,
    /// Anyone can paste the marker, so a comment is ours only if this field of it has this value.
    pub author: (&'static str, Value),
}

/// The error says why there is no comment, and the remedy.
pub async fn post(
    platform: Option<&Platform>,
    request: Option<u64>,
    key: &str,
    text: &str,
) -> Result<(), String> {
    let platform = platform
        .ok_or("this is neither GitHub Actions nor GitLab CI; set GITHUB_REPOSITORY or CI_API_V4_URL, and pass --pr")?;
    let name = platform.token_variable();
    let token = variable(name).ok_or_else(|| {
        format!(
            "{name} is not set; pass it to this step, which a fork's request may not be able to"
        )
    })?;
    let mut attempt = 0;
    loop {
        attempt += 1;
        let thread = match platform {
            Platform::GitHub(event) => github::thread(event, request, &token).await,
            Platform::GitLab => gitlab::thread(request, &token).await,
        };
        let result = match thread {
            Ok(None) => {
                return Err(
                    "this run belongs to no open pull or merge request; pass --pr to name one"
                        .into(),
                );
            }
            Ok(Some(thread)) => thread.update(key, text).await,
            Err(failure) => Err(failure),
        };
        let pause = match result {
            Ok(()) => return Ok(()),
            Err(Failure::Passing(_)) if attempt < ATTEMPTS => Duration::from_millis(250 << attempt),
            Err(Failure::RateLimited(wait)) if attempt < ATTEMPTS && wait <= LONGEST_WAIT => wait,
            Err(failure) => return Err(remedy(platform, failure)),
        };
        tokio::time::sleep(pause).await;
    }
}

fn remedy(platform: &Platform, failure: Failure) -> String {
    match (failure, platform) {
        (Failure::Passing(why), _) => format!("{why}; run the job again"),
        (Failure::RateLimited(wait), _) => {
            format!(
                "the rate limit holds for {} s more; run the job again then",
                wait.as_secs()
            )
        }
        (Failure::Refused(401 | 403 | 404, why), Platform::GitHub(_)) => {
            format!(
                "{why}; the token needs `pull-requests: write`, and a fork's is read-only, \
                 so there the step summary has the report"
            )
        }
        (Failure::Refused(401 | 403 | 404, why), Platform::GitLab) => {
            format!(
                "{why}; GITLAB_TOKEN must be an access token with the `api` scope, \
                 since the job token cannot write notes"
            )
        }
        (Failure::Refused(_, why), _) => {
            format!("{why}; check that the request is open and not locked")
        }
    }
}

impl Thread {
    async fn update(&self, key: &str, text: &str) -> Result<(), Failure> {
        let body = json!({"body": text});
        if let Some(comment) = self.find(key).await? {
            match self
                .api
                .call(
                    self.edit_method.clone(),
                    &format!("{}/{}", self.edit_path, comment["id"]),
                    Some(&body),
                )
                .await
            {
                // It was deleted since it was listed.
                Err(Failure::Refused(404, _)) => {}
                result => return result.map(drop),
            }
        }
        self.api
            .call(Method::POST, &self.path, Some(&body))
            .await
            .map(drop)
    }

    async fn find(&self, key: &str) -> Result<Option<Value>, Failure> {
        let is_ours = |comment: &&Value| {
            comment.text("body").starts_with(&marker(key))
                && *comment.at(self.author.0) == self.author.1
        };
        for page in 1..=MAX_PAGES {
            let reply = self
                .api
                .call(
                    Method::GET,
                    &format!("{}?per_page=100&page={page}", self.path),
                    None,
                )
                .await?;
            match reply.body.list("").iter().find(is_ours) {
                None if reply.has_next_page => {}
                found => return Ok(found.cloned()),
            }
        }
        Err(Failure::Refused(
            0,
            "the request has too many comments to search".into(),
        ))
    }
}
