//! Stand-ins for GitHub and GitLab. They page, rate-limit and refuse long comments as the real
//! ones do.

use std::{
    collections::VecDeque,
    fs,
    sync::{Arc, Mutex, MutexGuard},
};

use super::{
    Project, Value,
    http::{self, Request, json_response},
    json,
};

/// The commit that the job checks.
pub const HEAD: &str = "1234567890abcdef1234567890abcdef12345678";

const DEFAULT_PAGE_SIZE: usize = 20;
const LARGEST_PAGE_SIZE: usize = 100;
const OWN_USER_ID: u32 = 1;
const OTHER_USER_ID: u32 = 2;

/// Which forge is imitated.
#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    GitHub,
    GitLab,
}

/// What can go wrong with one write.
#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    ReadOnly,
    RateLimit,
    /// The write is stored, but the answer is a 502.
    LostAnswer,
    DeletedMeanwhile,
}

/// What the forge holds. A test may read and change it between runs.
#[derive(Default)]
pub struct State {
    /// Whether each is kubevet's, and its body. Its position is its id.
    pub comments: Vec<(bool, String)>,
    /// What befalls the next writes.
    pub mishaps: VecDeque<Mishap>,
}

/// A running stand-in with one open request, number 7.
#[derive(Clone)]
pub struct Forge {
    platform: Platform,
    state: Arc<Mutex<State>>,
}

/// Where the two APIs differ.
struct Dialect {
    token_header: &'static str,
    comments_path: &'static str,
    /// The id follows.
    comment_path: &'static str,
    edit_method: &'static str,
    longest_body: usize,
    rate_limit_status: u16,
}

const GITHUB: Dialect = Dialect {
    token_header: "authorization",
    comments_path: "/api/v3/repos/team/shop/issues/7/comments",
    comment_path: "/api/v3/repos/team/shop/issues/comments/",
    edit_method: "PATCH",
    longest_body: 65_536,
    rate_limit_status: 403,
};

const GITLAB: Dialect = Dialect {
    token_header: "private-token",
    comments_path: "/api/v4/projects/5/merge_requests/7/notes",
    comment_path: "/api/v4/projects/5/merge_requests/7/notes/",
    edit_method: "PUT",
    longest_body: 1_000_000,
    rate_limit_status: 429,
};

impl Forge {
    /// Gives the project the environment of a job for that request.
    pub fn start(platform: Platform, project: &mut Project) -> Self {
        let forge = Self {
            platform,
            state: Arc::default(),
        };
        let served = forge.clone();
        let url = http::serve(move |request| served.answer(&request));

        match platform {
            Platform::GitHub => become_github_job(project, &url),
            Platform::GitLab => become_gitlab_job(project, &url),
        }
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn own_comments(&self) -> Vec<String> {
        self.state()
            .comments
            .iter()
            .filter(|(is_own, _)| *is_own)
            .map(|(_, body)| body.clone())
            .collect()
    }

    fn dialect(&self) -> &'static Dialect {
        match self.platform {
            Platform::GitHub => &GITHUB,
            Platform::GitLab => &GITLAB,
        }
    }

    fn answer(&self, request: &Request) -> Vec<u8> {
        let dialect = self.dialect();
        if !request.header(dialect.token_header).ends_with("secret") {
            return refusal(401, "Bad credentials");
        }

        if request.method == dialect.edit_method
            && let Some(id) = request.path().strip_prefix(dialect.comment_path)
            && let Ok(id) = id.parse()
        {
            return self.write(request, Some(id));
        }

        match (request.method.as_str(), request.path()) {
            // The token of a GitHub job belongs to no user.
            ("GET", "/api/v3/user") => refusal(403, "Resource not accessible by integration"),
            ("POST", "/api/graphql") => ok(&json!({"data": {"viewer": {"login": "checker"}}})),
            ("GET", "/api/v4/user") => ok(&json!({"id": OWN_USER_ID})),
            ("GET", path) if path.ends_with("/pulls") => ok(&json!([
                {"number": 3, "state": "closed"},
                {"number": 7, "state": "open"},
            ])),
            ("GET", path) if path == dialect.comments_path => self.page(request),
            ("POST", path) if path == dialect.comments_path => self.write(request, None),
            _ => refusal(404, "Not Found"),
        }
    }

    /// Edits the comment with this id, or adds one.
    fn write(&self, request: &Request, id: Option<usize>) -> Vec<u8> {
        let body = request.json()["body"].as_str().unwrap().to_owned();
        let mut state = self.state();
        let mishap = state.mishaps.pop_front();

        if body.len() > self.dialect().longest_body {
            return refusal(422, "Body is too long (maximum is 65536 characters)");
        }
        if mishap == Some(Mishap::ReadOnly) {
            return refusal(403, "Resource not accessible by integration");
        }
        if mishap == Some(Mishap::RateLimit) {
            let status = self.dialect().rate_limit_status;
            return json_response(
                status,
                "retry-after: 1\r\n",
                &json!({"message": "slow down"}),
            );
        }
        if mishap == Some(Mishap::DeletedMeanwhile)
            && let Some(id) = id
        {
            state.comments.remove(id);
            return refusal(404, "Not Found");
        }

        match id {
            Some(id) => state.comments[id].1 = body,
            None => state.comments.push((true, body)),
        }

        if mishap == Some(Mishap::LostAnswer) {
            return http::response(502, "", "<html>");
        }
        json_response(201, "", &json!({"id": 0}))
    }

    fn page(&self, request: &Request) -> Vec<u8> {
        let size = parameter(request, "per_page").unwrap_or(DEFAULT_PAGE_SIZE);
        let size = size.min(LARGEST_PAGE_SIZE);
        let number = parameter(request, "page").unwrap_or(1);
        let state = self.state();

        let mut page = Vec::new();
        let numbered = state.comments.iter().enumerate();
        for (id, (is_own, body)) in numbered.skip((number - 1) * size).take(size) {
            let login = if *is_own { "checker[bot]" } else { "checker" };
            let author = if *is_own { OWN_USER_ID } else { OTHER_USER_ID };
            page.push(json!({
                "id": id,
                "body": body,
                "user": {"login": login},
                "author": {"id": author},
            }));
        }

        if number * size >= state.comments.len() {
            return ok(&page.into());
        }
        let next = number + 1;
        let header = match self.platform {
            Platform::GitHub => format!("link: <?page={next}>; rel=\"next\"\r\n"),
            Platform::GitLab => format!("x-next-page: {next}\r\n"),
        };
        json_response(200, &header, &page.into())
    }
}

/// Replaces the event that started the GitHub job.
pub fn set_event(project: &mut Project, event: &Value) {
    let path = project.outside.join("event.json");
    fs::write(&path, event.to_string()).unwrap();
    project.set("GITHUB_EVENT_PATH", path.display());
}

fn become_github_job(project: &mut Project, url: &str) {
    project
        .set("GITHUB_ACTIONS", "true")
        .set("GITHUB_REPOSITORY", "team/shop")
        .set("GITHUB_TOKEN", "secret")
        // That of the merge commit, which no link may use.
        .set("GITHUB_SHA", "f".repeat(HEAD.len()))
        .set("GITHUB_API_URL", format!("{url}/api/v3"))
        .set("GITHUB_SERVER_URL", url);
    set_event(
        project,
        &json!({"pull_request": {"number": 7, "head": {"sha": HEAD}}}),
    );
}

fn become_gitlab_job(project: &mut Project, url: &str) {
    project
        .set("GITLAB_CI", "true")
        .set("CI_API_V4_URL", format!("{url}/api/v4"))
        .set("GITLAB_TOKEN", "secret")
        .set("CI_COMMIT_SHA", HEAD)
        // The job runs in a fork of the project that has the request.
        .set("CI_PROJECT_ID", 99)
        .set("CI_MERGE_REQUEST_PROJECT_ID", 5)
        .set("CI_MERGE_REQUEST_IID", 7)
        .set("CI_PROJECT_URL", format!("{url}/team/shop"));
}

fn parameter(request: &Request, name: &str) -> Option<usize> {
    let (_, query) = request.target.split_once('?')?;
    let prefix = format!("{name}=");
    let value = query
        .split('&')
        .find_map(|pair| pair.strip_prefix(&prefix))?;
    value.parse().ok()
}

fn ok(body: &Value) -> Vec<u8> {
    json_response(200, "", body)
}

fn refusal(status: u16, message: &str) -> Vec<u8> {
    json_response(status, "", &json!({"message": message}))
}
