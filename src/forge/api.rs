//! One call to either platform, and what its failure calls for.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method};
use octocrab::Octocrab;
use serde_json::Value;

use crate::model::Object;

const TIMEOUT: Duration = Duration::from_secs(20);

pub enum Api {
    GitHub(Box<Octocrab>),
    GitLab {
        client: reqwest::Client,
        base: String,
        token: String,
    },
}

pub struct Reply {
    pub body: Value,
    pub has_next_page: bool,
}

#[derive(Debug)]
pub enum Failure {
    /// The call may have taken effect all the same.
    Passing(String),
    RateLimited(Duration),
    Refused(u16, String),
}

fn client() -> Result<reqwest::Client, Failure> {
    // A redirect would carry GitLab's token header to wherever it leads.
    let builder = reqwest::Client::builder()
        .timeout(TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    builder
        .user_agent(concat!("kubevet/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(unusable)
}

fn unusable(error: impl ToString) -> Failure {
    Failure::Refused(0, error.to_string())
}

fn passing(error: impl std::error::Error) -> Failure {
    let cause = std::iter::successors(error.source(), |error| error.source()).last();
    Failure::Passing(cause.map_or_else(|| error.to_string(), ToString::to_string))
}

impl Api {
    pub fn github(base: &str, token: &str) -> Result<Self, Failure> {
        let builder = Octocrab::builder()
            .base_uri(base)
            .map_err(unusable)?
            .personal_token(token);
        builder
            .build_with_reqwest(client()?)
            .map(|octocrab| Self::GitHub(octocrab.into()))
            .map_err(unusable)
    }

    pub fn gitlab(base: &str, token: &str) -> Result<Self, Failure> {
        Ok(Self::GitLab {
            client: client()?,
            base: base.trim_end_matches('/').into(),
            token: token.into(),
        })
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Failure> {
        let (status, headers, text) = match self {
            Self::GitHub(octocrab) => {
                let request = octocrab
                    .build_request(http::Request::builder().method(method).uri(path), body)
                    .map_err(unusable)?;
                let response = octocrab.execute(request).await.map_err(passing)?;
                (
                    response.status(),
                    response.headers().clone(),
                    octocrab.body_to_string(response).await.map_err(passing)?,
                )
            }
            Self::GitLab {
                client,
                base,
                token,
            } => {
                let request = client
                    .request(method, format!("{base}{path}"))
                    .header("PRIVATE-TOKEN", token);
                let response = body
                    .into_iter()
                    .fold(request, reqwest::RequestBuilder::json)
                    .send()
                    .await
                    .map_err(passing)?;
                (
                    response.status(),
                    response.headers().clone(),
                    response.text().await.map_err(passing)?,
                )
            }
        };
        classify(
            status.as_u16(),
            &headers,
            serde_json::from_str(&text).unwrap_or_default(),
        )
    }
}

fn classify(status: u16, headers: &HeaderMap, body: Value) -> Result<Reply, Failure> {
    let header = |name: &str| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let seconds = |name: &str| header(name).parse().ok().map(Duration::from_secs);
    let is_used_up = header("x-ratelimit-remaining") == "0";
    let message = format!("HTTP {status} {}", body.text("message"))
        .trim()
        .to_owned();
    match status {
        200..300 if body.is_null() => Err(Failure::Passing("the answer is not JSON".into())),
        200..300 => Ok(Reply {
            has_next_page: header("link").contains("rel=\"next\"")
                || !header("x-next-page").is_empty(),
            body,
        }),
        403 | 429
            if status == 429
                || is_used_up
                || !header("retry-after").is_empty()
                || message.contains("rate limit") =>
        {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let until_reset = seconds("x-ratelimit-reset")
                .filter(|_| is_used_up)
                .map(|reset| reset.saturating_sub(now) + Duration::from_secs(1));
            Err(Failure::RateLimited(
                seconds("retry-after")
                    .or(until_reset)
                    .unwrap_or(Duration::from_secs(60)),
            ))
        }
        500.. => Err(Failure::Passing(message)),
        _ => Err(Failure::Refused(status, message)),
    }
}
