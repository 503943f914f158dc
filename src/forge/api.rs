//! One call to either platform, and what its failure calls for.

use std::{
    error::Error,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, Method, StatusCode};
use octocrab::Octocrab;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(20);
/// What GitHub asks for when a rate limit does not say how long it holds.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// The time of a reset is given in whole seconds.
const RESET_MARGIN: Duration = Duration::from_secs(1);

/// A platform's REST API, with the token for it.
pub enum ForgeApi {
    GitHub(Box<Octocrab>),
    GitLab(GitLabClient),
}

/// GitLab needs so little that it takes no library of its own.
pub struct GitLabClient {
    client: reqwest::Client,
    url: String,
    token: String,
}

/// What a successful call returned.
pub struct ForgeResponse<T> {
    pub body: T,
    pub has_next_page: bool,
}

/// How a call failed, which decides whether it is made again.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The call may have taken effect all the same.
    #[error("{0}")]
    Transient(String),
    #[error("the rate limit holds for {} s more", .0.as_secs())]
    RateLimited(Duration),
    #[error("{message}")]
    Refused { status: u16, message: String },
    /// It could not even be made.
    #[error("{0}")]
    Impossible(String),
}

/// An answer of either platform, not yet interpreted.
struct ForgeExchange {
    status: StatusCode,
    headers: HeaderMap,
    text: String,
}

#[derive(Deserialize)]
struct ForgeComplaint {
    message: String,
}

impl ForgeApi {
    pub fn github(url: &str, token: &str) -> Result<Self, CallError> {
        let octocrab = Octocrab::builder()
            .base_uri(url)
            .map_err(impossible)?
            .personal_token(token)
            .build_with_reqwest(http_client()?)
            .map_err(impossible)?;
        Ok(Self::GitHub(Box::new(octocrab)))
    }

    pub fn gitlab(url: &str, token: &str) -> Result<Self, CallError> {
        Ok(Self::GitLab(GitLabClient {
            client: http_client()?,
            url: url.trim_end_matches('/').into(),
            token: token.into(),
        }))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<ForgeResponse<T>, CallError> {
        self.call(Method::GET, path, None).await?.interpret()
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T, CallError> {
        let response = self.call(method, path, Some(body)).await?.interpret()?;
        Ok(response.body)
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<ForgeExchange, CallError> {
        match self {
            Self::GitHub(octocrab) => call_github(octocrab, method, path, body).await,
            Self::GitLab(gitlab) => call_gitlab(gitlab, method, path, body).await,
        }
    }
}

fn http_client() -> Result<reqwest::Client, CallError> {
    reqwest::Client::builder()
        .timeout(TIMEOUT)
        // A redirect would carry GitLab's token header to wherever it leads.
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("kubevet/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(impossible)
}

async fn call_github(
    octocrab: &Octocrab,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<ForgeExchange, CallError> {
    let request = http::Request::builder().method(method).uri(path);
    let request = octocrab.build_request(request, body).map_err(impossible)?;

    let response = octocrab.execute(request).await.map_err(transient)?;
    Ok(ForgeExchange {
        status: response.status(),
        headers: response.headers().clone(),
        text: octocrab.body_to_string(response).await.map_err(transient)?,
    })
}

async fn call_gitlab(
    gitlab: &GitLabClient,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<ForgeExchange, CallError> {
    let mut request = gitlab
        .client
        .request(method, format!("{}{path}", gitlab.url))
        .header("PRIVATE-TOKEN", &gitlab.token);
    if let Some(body) = body {
        request = request.json(body);
    }

    let response = request.send().await.map_err(transient)?;
    Ok(ForgeExchange {
        status: response.status(),
        headers: response.headers().clone(),
        text: response.text().await.map_err(transient)?,
    })
}

fn impossible(error: impl Error) -> CallError {
    CallError::Impossible(error.to_string())
}

/// Keeps the innermost cause, such as "connection refused". The outer ones only wrap it.
fn transient(error: impl Error) -> CallError {
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    CallError::Transient(cause.to_string())
}

impl ForgeExchange {
    fn interpret<T: DeserializeOwned>(&self) -> Result<ForgeResponse<T>, CallError> {
        if !self.status.is_success() {
            return Err(self.error());
        }

        match serde_json::from_str(&self.text) {
            Ok(body) => Ok(ForgeResponse {
                body,
                has_next_page: self.has_next_page(),
            }),
            Err(error) if error.is_data() => Err(CallError::Transient(
                "the answer is not of the expected form".into(),
            )),
            Err(_) => Err(CallError::Transient("the answer is not JSON".into())),
        }
    }

    fn has_next_page(&self) -> bool {
        let links = self.header("link").unwrap_or_default();
        links.contains("rel=\"next\"") || self.header("x-next-page").is_some()
    }

    fn error(&self) -> CallError {
        let status = self.status.as_u16();
        let message = match serde_json::from_str::<ForgeComplaint>(&self.text) {
            Ok(complaint) => format!("HTTP {status} {}", complaint.message.trim_end()),
            Err(_) => format!("HTTP {status}"),
        };

        if self.is_rate_limit(&message) {
            CallError::RateLimited(self.time_to_wait())
        } else if self.status.is_server_error() {
            CallError::Transient(message)
        } else {
            CallError::Refused { status, message }
        }
    }

    /// GitHub answers 403 both for a missing right and for a rate limit.
    fn is_rate_limit(&self, message: &str) -> bool {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN => {
                self.is_allowance_used_up()
                    || self.header("retry-after").is_some()
                    || message.contains("rate limit")
            }
            _ => false,
        }
    }

    fn is_allowance_used_up(&self) -> bool {
        self.header("x-ratelimit-remaining") == Some("0")
    }

    fn time_to_wait(&self) -> Duration {
        if let Some(wait) = self.seconds_in("retry-after") {
            return wait;
        }
        if self.is_allowance_used_up()
            && let Some(reset) = self.seconds_in("x-ratelimit-reset")
        {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            return reset.saturating_sub(now) + RESET_MARGIN;
        }
        DEFAULT_WAIT
    }

    fn seconds_in(&self, header: &str) -> Option<Duration> {
        let seconds = self.header(header)?.parse().ok()?;
        Some(Duration::from_secs(seconds))
    }

    /// GitLab sends an empty header where it has nothing to say.
    fn header(&self, name: &str) -> Option<&str> {
        let value = self.headers.get(name)?.to_str().ok();
        value.filter(|value| !value.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn forbidden(message: &str) -> ForgeExchange {
        ForgeExchange {
            status: StatusCode::FORBIDDEN,
            headers: HeaderMap::new(),
            text: json!({"message": message}).to_string(),
        }
    }

    #[test]
    fn a_missing_right_is_no_rate_limit() {
        let error = forbidden("Resource not accessible").error();
        assert!(matches!(error, CallError::Refused { status: 403, .. }));
    }

    #[test]
    fn a_rate_limit_without_headers_is_known_by_its_words() {
        let error = forbidden("You have exceeded a secondary rate limit").error();
        assert_eq!(error, CallError::RateLimited(DEFAULT_WAIT));
    }
}
