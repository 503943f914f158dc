//! What a GitHub Actions run knows about its pull request.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::{
    api::{CallError, ForgeApi},
    event::{GitHubEvent, number_after},
    thread::{Author, Thread},
    variable,
};
use crate::repo::{Git, Heading};

/// The app behind a workflow's own token.
const DEFAULT_APP: &str = "github-actions";

/// On a pull request, `GITHUB_SHA` is a merge commit that nobody wrote.
pub fn commit(event: &GitHubEvent) -> Option<String> {
    match event.pull_request_head() {
        Some(head) => Some(head.into()),
        None => variable("GITHUB_SHA"),
    }
}

pub fn files_url(commit: &str) -> Option<String> {
    let server = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
    let repository = variable("GITHUB_REPOSITORY")?;
    Some(format!("{server}/{repository}/blob/{commit}"))
}

pub fn base(event: &GitHubEvent, git: &Git) -> Option<String> {
    // The merge commit's first parent is the base's tip, and a clone two commits deep has it.
    if let Some(head) = event.pull_request_head()
        && git.commit("HEAD^2").as_deref() == Some(head)
    {
        return Some("HEAD^1".into());
    }

    // After a forced push, the commit before it is gone.
    if event.is_forced_push() {
        return base_branch(event);
    }

    // A push to a branch is judged with the pushes before it.
    if event.is_push_to_topic_branch()
        && let Some(branch) = base_branch(event)
        && git.commit(&branch).is_some()
    {
        return Some(branch);
    }

    match event.base_commit() {
        Some(commit) => Some(commit.into()),
        None => base_branch(event),
    }
}

pub fn heading(event: &GitHubEvent) -> Heading {
    Heading {
        merged_into: variable("GITHUB_BASE_REF").or(event.merge_group_branch().map(Into::into)),
        pushed_to: variable("GITHUB_HEAD_REF").or(event.pushed_branch().map(Into::into)),
        default_branch: event.default_branch().map(Into::into),
        since: None,
    }
}

fn base_branch(event: &GitHubEvent) -> Option<String> {
    let of_request = variable("GITHUB_BASE_REF");
    let name = of_request.as_deref().or(event.default_branch())?;
    Some(format!("origin/{name}"))
}

/// On `pull_request_target`, the default checkout is the base, and has nothing of the request.
pub fn lacks_the_request(event: &GitHubEvent, git: &Git) -> bool {
    if variable("GITHUB_EVENT_NAME").as_deref() != Some("pull_request_target") {
        return false;
    }
    let Some(head) = event.pull_request_head().and_then(|id| git.commit(id)) else {
        return true;
    };

    let is_checked_out = git.text(&["merge-base", "--is-ancestor", &head, "HEAD"]);
    is_checked_out.is_err()
}

/// The comments of pull request `number`, or else of the one that this run belongs to.
pub async fn thread(
    event: &GitHubEvent,
    number: Option<u64>,
    token: &str,
) -> Result<Option<Thread>, CallError> {
    let url = variable("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".into());
    let api = ForgeApi::github(&url, token)?;
    let Some(repository) = variable("GITHUB_REPOSITORY") else {
        return Ok(None);
    };

    let mut number = number.or_else(|| number_of_this_run(event));
    if number.is_none()
        && let Some(commit) = commit(event)
    {
        number = open_request_with(&commit, &repository, &api).await?;
    }
    let Some(number) = number else {
        return Ok(None);
    };

    let login = own_login(&api, &url, token).await?;
    Ok(Some(Thread {
        api,
        path: format!("/repos/{repository}/issues/{number}/comments"),
        edit_path: format!("/repos/{repository}/issues/comments"),
        edit_method: Method::PATCH,
        author: Author::GitHub { login },
    }))
}

fn number_of_this_run(event: &GitHubEvent) -> Option<u64> {
    if let Some(number) = event.pull_request_number() {
        return Some(number);
    }
    number_after("refs/pull/", &variable("GITHUB_REF")?)
}

#[derive(Deserialize)]
struct ListedPullRequest {
    number: u64,
    state: String,
}

async fn open_request_with(
    commit: &str,
    repository: &str,
    api: &ForgeApi,
) -> Result<Option<u64>, CallError> {
    let path = format!("/repos/{repository}/commits/{commit}/pulls");
    let requests: Vec<ListedPullRequest> = api.get(&path).await?.body;

    let open = requests.iter().find(|request| request.state == "open");
    Ok(open.map(|request| request.number))
}

/// A person or an app.
#[derive(Deserialize)]
pub struct GitHubUser {
    pub login: String,
}

/// `/user` answers only for a person's token.
async fn own_login(api: &ForgeApi, api_url: &str, token: &str) -> Result<String, CallError> {
    match api.get::<GitHubUser>("/user").await {
        Ok(response) => Ok(response.body.login),
        Err(CallError::Refused {
            status: 403 | 404, ..
        }) => app_login(api_url, token).await,
        Err(error) => Err(error),
    }
}

#[derive(Deserialize)]
struct ViewerResponse {
    data: Option<ViewerData>,
}

#[derive(Deserialize)]
struct ViewerData {
    viewer: Option<GitHubUser>,
}

/// For an app's token, GraphQL gives the name, at times without its suffix.
async fn app_login(api_url: &str, token: &str) -> Result<String, CallError> {
    let graphql = ForgeApi::github(&graphql_root(api_url), token)?;
    let query = json!({"query": "query { viewer { login } }"});
    let response = graphql.send::<ViewerResponse>(Method::POST, "/graphql", &query);

    let viewer = match response.await {
        Ok(response) => response.data.and_then(|data| data.viewer),
        Err(CallError::Refused { .. }) => None,
        Err(error) => return Err(error),
    };
    let name = match &viewer {
        Some(viewer) => viewer.login.trim_end_matches("[bot]"),
        None => DEFAULT_APP,
    };
    Ok(format!("{name}[bot]"))
}

/// GitHub Enterprise serves REST under `/api/v3`, and GraphQL at `/api/graphql`.
fn graphql_root(api_url: &str) -> String {
    match variable("GITHUB_GRAPHQL_URL") {
        Some(url) => url.trim_end_matches("/graphql").into(),
        None => api_url.trim_end_matches('/').trim_end_matches("/v3").into(),
    }
}
