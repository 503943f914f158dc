//! What a GitLab CI job knows about its merge request.

use http::Method;

use super::{
    api::{Api, Failure},
    comment::Thread,
    is_commit, variable,
};
use crate::repo::git::Git;

pub fn commit_and_files_url() -> (Option<String>, Option<String>) {
    // The first is set only where the second is a merge commit that nobody wrote.
    let commit =
        variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA").or_else(|| variable("CI_COMMIT_SHA"));
    (
        commit.clone(),
        variable("CI_PROJECT_URL")
            .zip(commit)
            .map(|(project, commit)| format!("{project}/-/blob/{commit}")),
    )
}

pub fn base(git: &Git) -> Option<String> {
    let commit = |name: &str| variable(name).filter(|id| is_commit(id));
    let default_branch = || Some(format!("origin/{}", variable("CI_DEFAULT_BRANCH")?));
    // A push to a branch is judged with the pushes before it.
    let is_topic = variable("CI_COMMIT_BRANCH") != variable("CI_DEFAULT_BRANCH");
    commit("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        .or_else(|| commit("CI_MERGE_REQUEST_DIFF_BASE_SHA"))
        .or_else(|| default_branch().filter(|branch| is_topic && git.commit(branch).is_some()))
        .or_else(|| commit("CI_COMMIT_BEFORE_SHA"))
        .or_else(default_branch)
}

pub async fn thread(number: Option<u64>, token: &str) -> Result<Option<Thread>, Failure> {
    // In a fork's pipeline, `CI_PROJECT_ID` is the fork, which has no such request.
    let project = variable("CI_MERGE_REQUEST_PROJECT_ID").or_else(|| variable("CI_PROJECT_ID"));
    let number = number.or_else(|| variable("CI_MERGE_REQUEST_IID")?.parse().ok());
    let (Some(base), Some(project), Some(number)) = (variable("CI_API_V4_URL"), project, number)
    else {
        return Ok(None);
    };
    let (api, path) = (
        Api::gitlab(&base, token)?,
        format!("/projects/{project}/merge_requests/{number}/notes"),
    );
    let user = api.call(Method::GET, "/user", None).await?.body;
    Ok(Some(Thread {
        api,
        edit_path: path.clone(),
        path,
        edit_method: Method::PUT,
        author: ("author.id", user["id"].clone()),
    }))
}
