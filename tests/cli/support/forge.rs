//! Stand-ins for GitHub and GitLab. They page, rate-limit and refuse long comments as the real ones do.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use super::{
    Project, Value,
    http::{self, Request, json_response},
    json,
};

pub const HEAD: &str = "1234567890abcdef1234567890abcdef12345678";

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    GitHub,
    GitLab,
}

#[derive(Clone, Copy)]
pub enum Mishap {
    ReadOnly,
    RateLimit,
    /// The write is stored, but the answer is a 502.
    LostAnswer,
    DeletedMeanwhile,
}

#[derive(Default)]
pub struct State {
    /// Whether each is kubevet's, and its body.
    pub comments: Vec<(bool, String)>,
    /// What befalls the next writes.
    pub mishaps: VecDeque<Mishap>,
}

#[derive(Clone)]
pub struct Forge(Arc<Mutex<State>>);

impl Forge {
    /// Gives the project the environment of a job for request 7.
    pub fn start(platform: Platform, project: &mut Project) -> Self {
        let forge = Self(Arc::default());
        let served = forge.clone();
        let url = http::serve(move |request| served.answer(platform, &request));
        if platform == Platform::GitHub {
            project
                .set("GITHUB_ACTIONS", "true")
                .set("GITHUB_REPOSITORY", "team/shop")
                .set("GITHUB_TOKEN", "secret")
                .set("GITHUB_SHA", "f".repeat(40));
            project
                .set("GITHUB_API_URL", format!("{url}/api/v3"))
                .set("GITHUB_SERVER_URL", &url);
            set_event(
                project,
                &json!({"pull_request": {"number": 7, "head": {"sha": HEAD}}}),
            );
        } else {
            project
                .set("GITLAB_CI", "true")
                .set("CI_API_V4_URL", format!("{url}/api/v4"))
                .set("GITLAB_TOKEN", "secret")
                .set("CI_COMMIT_SHA", HEAD);
            project
                .set("CI_PROJECT_ID", 99)
                .set("CI_MERGE_REQUEST_PROJECT_ID", 5)
                .set("CI_MERGE_REQUEST_IID", 7)
                .set("CI_PROJECT_URL", format!("{url}/team/shop"));
        }
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn own_comments(&self) -> Vec<String> {
        self.state()
            .comments
            .iter()
            .filter(|(own, _)| *own)
            .map(|(_, body)| body.clone())
            .collect()
    }

    fn answer(&self, platform: Platform, request: &Request) -> Vec<u8> {
        let refusal = |status, headers: &str, message: &str| {
            json_response(status, headers, &json!({"message": message}))
        };
        let (path, query) = request
            .target
            .split_once('?')
            .unwrap_or((&request.target, ""));
        let (token, list, edit, edit_method, limit) = match platform {
            Platform::GitHub => (
                request.header("authorization"),
                "/api/v3/repos/team/shop/issues/7/comments",
                "/api/v3/repos/team/shop/issues/comments/",
                "PATCH",
                65_536,
            ),
            Platform::GitLab => (
                request.header("private-token"),
                "/api/v4/projects/5/merge_requests/7/notes",
                "/api/v4/projects/5/merge_requests/7/notes/",
                "PUT",
                1_000_000,
            ),
        };
        let edited: Option<usize> = path
            .strip_prefix(edit)
            .filter(|_| request.method == edit_method)
            .and_then(|id| id.parse().ok());
        match (request.method.as_str(), path) {
            _ if !token.ends_with("secret") => return refusal(401, "", "Bad credentials"),
            ("GET", "/api/v3/user") => {
                return refusal(403, "", "Resource not accessible by integration");
            }
            ("POST", "/api/graphql") => {
                return json_response(200, "", &json!({"data": {"viewer": {"login": "checker"}}}));
            }
            ("GET", "/api/v4/user") => return json_response(200, "", &json!({"id": 1})),
            ("GET", _) if path.ends_with("/pulls") => {
                return json_response(
                    200,
                    "",
                    &json!([{"number": 3, "state": "closed"}, {"number": 7, "state": "open"}]),
                );
            }
            ("GET", _) if path == list => return self.page(platform, query),
            ("POST", _) if path == list => {}
            _ if edited.is_some() => {}
            _ => return refusal(404, "", "Not Found"),
        }
        let (body, mut state) = (
            request.json()["body"].as_str().unwrap().to_owned(),
            self.state(),
        );
        let mishap = state.mishaps.pop_front();
        match (mishap, edited) {
            _ if body.len() > limit => {
                return refusal(422, "", "Body is too long (maximum is 65536 characters)");
            }
            (Some(Mishap::ReadOnly), _) => {
                return refusal(403, "", "Resource not accessible by integration");
            }
            (Some(Mishap::RateLimit), _) => {
                return refusal(
                    if platform == Platform::GitHub {
                        403
                    } else {
                        429
                    },
                    "retry-after: 1\r\n",
                    "slow down",
                );
            }
            (Some(Mishap::DeletedMeanwhile), Some(id)) => {
                state.comments.remove(id);
                return refusal(404, "", "Not Found");
            }
            (_, Some(id)) => state.comments[id].1 = body,
            (_, None) => state.comments.push((true, body)),
        }
        if matches!(mishap, Some(Mishap::LostAnswer)) {
            http::response(502, "", "<html>")
        } else {
            json_response(201, "", &json!({"id": 0}))
        }
    }

    fn page(&self, platform: Platform, query: &str) -> Vec<u8> {
        let number = |name: &str| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok())
        };
        let (size, page, state) = (
            number("per_page=").unwrap_or(20).min(100),
            number("page=").unwrap_or(1),
            self.state(),
        );
        let comments = state.comments.iter().enumerate().skip((page - 1) * size).take(size).map(|(id, (own, body))| {
            json!({"id": id, "body": body, "user": {"login": if *own { "checker[bot]" } else { "checker" }}, "author": {"id": if *own { 1 } else { 2 }}})
        });
        let next = match (page * size < state.comments.len(), platform) {
            (false, _) => String::new(),
            (true, Platform::GitHub) => format!("link: <?page={}>; rel=\"next\"\r\n", page + 1),
            (true, Platform::GitLab) => format!("x-next-page: {}\r\n", page + 1),
        };
        json_response(200, &next, &comments.collect())
    }
}

pub fn set_event(project: &mut Project, event: &Value) {
    let path = project.outside.join("event.json");
    std::fs::write(&path, event.to_string()).unwrap();
    project.set("GITHUB_EVENT_PATH", path.display());
}
