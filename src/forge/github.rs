//! What a GitHub Actions run knows about its pull request.

use http::Method;
use serde_json::{Value, json};

use super::{
    api::{Api, Failure},
    comment::Thread,
    is_commit, variable,
};
use crate::{model::Object, repo::git::Git};

/// On a pull request, `GITHUB_SHA` is a merge commit that nobody wrote.
fn commit(event: &Value) -> Option<String> {
    event
        .optional_text("pull_request.head.sha")
        .map(Into::into)
        .or_else(|| variable("GITHUB_SHA"))
}

pub fn commit_and_files_url(event: &Value) -> (Option<String>, Option<String>) {
    let server = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
    (
        commit(event),
        commit(event)
            .zip(variable("GITHUB_REPOSITORY"))
            .map(|(commit, repository)| format!("{server}/{repository}/blob/{commit}")),
    )
}

pub fn base(event: &Value, git: &Git) -> Option<String> {
    // The first parent of the merge commit is the base's tip, and a clone two commits deep has it.
    let merged = event
        .optional_text("pull_request.head.sha")
        .filter(|head| git.commit("HEAD^2").as_deref() == Some(head));
    let named = ["pull_request.base.sha", "merge_group.base_sha", "before"]
        .iter()
        .find_map(|path| event.optional_text(path).filter(|id| is_commit(id)));
    let branch = || {
        variable("GITHUB_BASE_REF")
            .or_else(|| {
                event
                    .optional_text("repository.default_branch")
                    .map(Into::into)
            })
            .map(|name| format!("origin/{name}"))
    };
    // A push to a branch is judged with the pushes before it, and after a forced one the commit before is gone.
    let is_topic = event
        .text("ref")
        .strip_prefix("refs/heads/")
        .is_some_and(|name| name != event.text("repository.default_branch"));
    let named = named.filter(|_| {
        !(event.is_true("forced")
            || is_topic && branch().is_some_and(|it| git.commit(&it).is_some()))
    });
    merged
        .map(|_| "HEAD^1".into())
        .or(named.map(Into::into))
        .or_else(branch)
}

/// On `pull_request_target`, the default checkout is the base, and has nothing of the request.
pub fn lacks_the_request(event: &Value, git: &Git) -> bool {
    let is_checked_out = |head: &str| {
        git.commit(head).is_some_and(|head| {
            git.text(&["merge-base", "--is-ancestor", &head, "HEAD"])
                .is_ok()
        })
    };
    variable("GITHUB_EVENT_NAME").is_some_and(|name| name == "pull_request_target")
        && !is_checked_out(event.text("pull_request.head.sha"))
}

fn number_in_event(event: &Value) -> Option<u64> {
    let digits_after = |text: &str, prefix: &str| {
        text.rsplit_once(prefix)?
            .1
            .split(['/', '-'])
            .next()?
            .parse()
            .ok()
    };
    (event.at("pull_request.number").as_u64())
        .or_else(|| event.at("workflow_run.pull_requests")[0]["number"].as_u64())
        .or_else(|| digits_after(event.text("merge_group.head_ref"), "/pr-"))
        .or_else(|| digits_after(&variable("GITHUB_REF")?, "refs/pull/"))
}

pub async fn thread(
    event: &Value,
    number: Option<u64>,
    token: &str,
) -> Result<Option<Thread>, Failure> {
    let base = variable("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".into());
    let (api, Some(repository)) = (Api::github(&base, token)?, variable("GITHUB_REPOSITORY"))
    else {
        return Ok(None);
    };
    let number = match (number.or_else(|| number_in_event(event)), commit(event)) {
        (None, Some(commit)) => {
            let pulls = api
                .call(
                    Method::GET,
                    &format!("/repos/{repository}/commits/{commit}/pulls"),
                    None,
                )
                .await?
                .body;
            pulls
                .list("")
                .iter()
                .find(|pull| pull.text("state") == "open")
                .and_then(|pull| pull["number"].as_u64())
        }
        (number, _) => number,
    };
    let Some(number) = number else {
        return Ok(None);
    };
    Ok(Some(Thread {
        path: format!("/repos/{repository}/issues/{number}/comments"),
        edit_path: format!("/repos/{repository}/issues/comments"),
        edit_method: Method::PATCH,
        author: ("user.login", login(&api, &base, token).await?.into()),
        api,
    }))
}

/// `/user` answers only for a person's token. For an app's, GraphQL gives the name, at times without its suffix.
async fn login(api: &Api, base: &str, token: &str) -> Result<String, Failure> {
    match api.call(Method::GET, "/user", None).await {
        Err(Failure::Refused(403 | 404, _)) => {}
        result => return result.map(|reply| reply.body.text("login").into()),
    }
    let url = variable("GITHUB_GRAPHQL_URL")
        .unwrap_or_else(|| base.trim_end_matches('/').trim_end_matches("/v3").into());
    let graphql = Api::github(url.trim_end_matches("/graphql"), token)?;
    let viewer = match graphql
        .call(
            Method::POST,
            "/graphql",
            Some(&json!({"query": "query { viewer { login } }"})),
        )
        .await
    {
        Err(Failure::Refused(..)) => Value::Null,
        result => result?.body,
    };
    Ok(format!(
        "{}[bot]",
        viewer
            .optional_text("data.viewer.login")
            .unwrap_or("github-actions")
            .trim_end_matches("[bot]")
    ))
}
