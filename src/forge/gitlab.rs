//! What a GitLab CI job knows about its merge request.

use http::Method;
use serde::Deserialize;

use super::{
    api::{CallError, ForgeApi},
    is_commit,
    thread::{Author, Thread},
    variable,
};
use crate::repo::{Git, Heading};

/// A person, or the bot behind an access token.
#[derive(Deserialize)]
pub struct GitLabUser {
    pub id: u64,
}

pub fn commit() -> Option<String> {
    // The first is set only where the second is a merge commit that nobody wrote.
    variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA").or_else(|| variable("CI_COMMIT_SHA"))
}

pub fn files_url(commit: &str) -> Option<String> {
    let project = variable("CI_PROJECT_URL")?;
    Some(format!("{project}/-/blob/{commit}"))
}

pub fn base(git: &Git) -> Option<String> {
    let of_request = commit_in("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        .or_else(|| commit_in("CI_MERGE_REQUEST_DIFF_BASE_SHA"));
    if of_request.is_some() {
        return of_request;
    }

    // A push to a branch is judged with the pushes before it.
    let is_topic_branch = variable("CI_COMMIT_BRANCH") != variable("CI_DEFAULT_BRANCH");
    if is_topic_branch
        && let Some(branch) = default_branch()
        && git.commit(&branch).is_some()
    {
        return Some(branch);
    }

    commit_in("CI_COMMIT_BEFORE_SHA").or_else(default_branch)
}

pub fn heading() -> Heading {
    Heading {
        merged_into: variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
        pushed_to: variable("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
            .or_else(|| variable("CI_COMMIT_BRANCH")),
        default_branch: variable("CI_DEFAULT_BRANCH"),
        since: None,
    }
}

fn commit_in(name: &str) -> Option<String> {
    variable(name).filter(|id| is_commit(id))
}

fn default_branch() -> Option<String> {
    Some(format!("origin/{}", variable("CI_DEFAULT_BRANCH")?))
}

/// The notes of merge request `number`, or else of the one that this job belongs to.
pub async fn thread(number: Option<u64>, token: &str) -> Result<Option<Thread>, CallError> {
    let Some(url) = variable("CI_API_V4_URL") else {
        return Ok(None);
    };
    let Some(path) = notes_path(number) else {
        return Ok(None);
    };

    let api = ForgeApi::gitlab(&url, token)?;
    let user: GitLabUser = api.get("/user").await?.body;
    Ok(Some(Thread {
        api,
        edit_path: path.clone(),
        path,
        edit_method: Method::PUT,
        author: Author::GitLab { id: user.id },
    }))
}

fn notes_path(number: Option<u64>) -> Option<String> {
    // In a fork's pipeline, `CI_PROJECT_ID` is the fork, which has no such request.
    let project = variable("CI_MERGE_REQUEST_PROJECT_ID").or_else(|| variable("CI_PROJECT_ID"))?;
    let number = match number {
        Some(number) => number,
        None => variable("CI_MERGE_REQUEST_IID")
            .or_else(request_of_the_branch)?
            .parse()
            .ok()?,
    };
    Some(format!("/projects/{project}/merge_requests/{number}/notes"))
}

/// A branch's pipeline knows its requests as `group/project!7,other/fork!3`.
fn request_of_the_branch() -> Option<String> {
    let own = format!("{}!", variable("CI_PROJECT_PATH")?);
    let requests = variable("CI_OPEN_MERGE_REQUESTS")?;
    requests
        .split(',')
        .find_map(|request| request.strip_prefix(&own))
        .map(Into::into)
}
