//! Sends one call with a timeout and a bounded retry, and gives up on a server that is gone.

use std::{
    io::Read,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use http::{HeaderMap, Method, header};
use kube::{Client, Config, client::Body, core::Status};
use serde::de::{DeserializeOwned, IgnoredAny};
use tower::BoxError;

use super::{Access, Endpoint, credentials, throttle::Throttle, transport};
use crate::{
    model::{Answer, Fault, Reply, is_about_the_object},
    system::stop::Stop,
};

const ATTEMPTS: u32 = 5;
/// Each of these has taken a whole timeout, the request's or a webhook's.
const SLOW_ATTEMPTS: u32 = 2;
const THROTTLED_ATTEMPTS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const USER_AGENT: &str = concat!("kubevet/", env!("CARGO_PKG_VERSION"));

pub struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

/// An answer from the API server itself: a JSON document, or a refusal.
pub struct Response {
    warnings: Vec<String>,
    body: Result<Vec<u8>, Box<Status>>,
}

pub struct Connection {
    config: Config,
    /// With a count of its renewals, so that many failures at once renew it once.
    client: tokio::sync::Mutex<(Client, u32)>,
    throttle: Throttle,
    timeout: Duration,
    stop: Stop,
    /// Set when the server or the credentials are gone for good, so that the remaining calls fail at once.
    gone: OnceLock<Fault>,
    /// Admission faults that outlasted their retries. Other calls that meet one do not try again.
    lasting: Mutex<Vec<String>>,
}

enum Attempt {
    Final(Response),
    Unauthorized,
    Throttled(Response, Duration),
    /// Worth another try. The result stands if there is none left.
    Failed {
        result: Result<Response, Fault>,
        slow: bool,
    },
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        let json = "application/json";
        Self {
            method: Method::GET,
            path: path.into(),
            accept: json,
            content_type: json,
            body: Vec::new(),
        }
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, access: &Access, stop: &Stop) -> Result<Self, Fault> {
        let mut config = endpoint.config.clone();
        if access.user.is_some() {
            config.auth_info.impersonate.clone_from(&access.user);
            config.auth_info.impersonate_groups = Some(access.groups.clone());
        }
        let client = stop
            .unless_stopped(sign_in(&config))
            .await
            .map_err(Fault::Stopped)??;
        Ok(Self {
            config,
            client: (client, 0).into(),
            throttle: Throttle::new(access.concurrency, access.qps),
            timeout: access.request_timeout,
            stop: stop.clone(),
            gone: OnceLock::new(),
            lasting: Mutex::default(),
        })
    }

    pub async fn bytes(&self, call: &Call) -> Result<Vec<u8>, Reply> {
        self.send(call)
            .await
            .map_err(Reply::Failed)?
            .body
            .map_err(Reply::Refused)
    }

    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Reply> {
        serde_json::from_slice(&self.bytes(call).await?).map_err(unreadable)
    }

    pub async fn answer(&self, call: &Call) -> Answer {
        let Response { warnings, body } = match self.send(call).await {
            Ok(response) => response,
            Err(fault) => return Reply::Failed(fault).into(),
        };
        let reply = match body {
            Ok(bytes) => serde_json::from_slice(&bytes).map_or_else(unreadable, Reply::Object),
            Err(status) => Reply::Refused(status),
        };
        Answer { reply, warnings }
    }

    /// One try: a server that is starting fails this many times, and is not gone.
    pub async fn is_ready(&self) -> bool {
        let (client, call) = (self.client.lock().await.0.clone(), Call::get("/readyz"));
        matches!(
            tokio::time::timeout(self.timeout, exchange(&client, &call, &self.config)).await,
            Ok(Ok((200, ..)))
        )
    }

    async fn send(&self, call: &Call) -> Result<Response, Fault> {
        self.stop
            .unless_stopped(self.send_with_retries(call))
            .await
            .map_err(Fault::Stopped)?
    }

    async fn send_with_retries(&self, call: &Call) -> Result<Response, Fault> {
        let (mut failures, mut slow_failures, mut throttled, mut unauthorized) = (0, 0, 0, 0);
        loop {
            let slot = self.throttle.enter().await;
            if let Some(fault) = self.gone.get() {
                return Err(fault.clone());
            }
            let (client, renewals) = self.client.lock().await.clone();
            let attempt = self.attempt(&client, call).await;
            self.throttle
                .leave(slot, matches!(attempt, Attempt::Throttled(..)));
            match attempt {
                Attempt::Final(response) => return Ok(response),
                Attempt::Throttled(response, _) if throttled == THROTTLED_ATTEMPTS => {
                    return Ok(response);
                }
                Attempt::Throttled(_, pause) => {
                    throttled += 1;
                    tokio::time::sleep(pause).await;
                }
                Attempt::Unauthorized if unauthorized == 2 => {
                    return Err(self.give_up(Fault::Credentials(
                        "the server refuses the credentials (401)".into(),
                    )));
                }
                Attempt::Unauthorized => {
                    unauthorized += 1;
                    self.renew(renewals).await?;
                }
                Attempt::Failed { result, slow } => {
                    (failures, slow_failures) = (failures + 1, slow_failures + u32::from(slow));
                    let exhausted = failures == ATTEMPTS || slow_failures == SLOW_ATTEMPTS;
                    if exhausted || self.is_lasting(&result) {
                        return self.last_word(result).await;
                    }
                    if slow && result.is_err() {
                        // A stalled HTTP/2 connection would stall the next attempt too.
                        self.renew(renewals).await?;
                    }
                    tokio::time::sleep(FIRST_PAUSE * 2u32.pow(failures - 1)).await;
                }
            }
        }
    }

    async fn attempt(&self, client: &Client, call: &Call) -> Attempt {
        let failed = |why: String, slow| Attempt::Failed {
            result: Err(Fault::Unreachable(why)),
            slow,
        };
        let attempt =
            match tokio::time::timeout(self.timeout, exchange(client, call, &self.config)).await {
                Ok(Ok((code, headers, body))) => {
                    tracing::debug!(code, "{} {}", call.method, call.path);
                    return classify(code, &headers, body);
                }
                Ok(Err(error)) => failed(root_cause(&*error), false),
                Err(_) => failed(
                    format!(
                        "no answer within {}",
                        humantime::format_duration(self.timeout)
                    ),
                    true,
                ),
            };
        tracing::debug!("{} {} got no answer", call.method, call.path);
        attempt
    }

    fn is_lasting(&self, result: &Result<Response, Fault>) -> bool {
        failing_webhook(result)
            .is_some_and(|name| self.lasting.lock().is_ok_and(|names| names.contains(&name)))
    }

    /// Tells one failing call from a server that is gone.
    async fn last_word(&self, result: Result<Response, Fault>) -> Result<Response, Fault> {
        if let (Some(webhook), Ok(mut names)) = (failing_webhook(&result), self.lasting.lock()) {
            names.push(webhook);
        }
        let Err(fault) = result else { return result };
        let client = self.client.lock().await.0.clone();
        match self.attempt(&client, &Call::get("/version")).await {
            Attempt::Failed { .. } => Err(self.give_up(fault)),
            _ => Err(fault),
        }
    }

    async fn renew(&self, renewals: u32) -> Result<(), Fault> {
        let mut current = self.client.lock().await;
        if current.1 == renewals {
            current.1 += 1;
            current.0 = sign_in(&self.config)
                .await
                .map_err(|fault| self.give_up(fault))?;
        }
        Ok(())
    }

    fn give_up(&self, fault: Fault) -> Fault {
        self.gone.get_or_init(|| fault).clone()
    }
}

async fn sign_in(config: &Config) -> Result<Client, Fault> {
    let auth_info = credentials::resolve(config.auth_info.clone())
        .await
        .map_err(Fault::Credentials)?;
    let mut config = config.clone();
    config.auth_info = auth_info;
    transport::client(config)
        .map_err(|error| Fault::Credentials(format!("the kubeconfig is unusable: {error}")))
}

async fn exchange(
    client: &Client,
    call: &Call,
    config: &Config,
) -> Result<(u16, HeaderMap, Vec<u8>), BoxError> {
    let request = http::Request::builder()
        .method(&call.method)
        .uri(&call.path)
        .header(header::ACCEPT, call.accept)
        .header(
            header::ACCEPT_ENCODING,
            if config.disable_compression {
                "identity"
            } else {
                "gzip"
            },
        )
        .header(header::CONTENT_TYPE, call.content_type)
        .header(header::USER_AGENT, USER_AGENT)
        .body(Body::from(call.body.clone()))?;
    let (head, body) = client.send(request).await?.into_parts();
    let mut body = Vec::from(body.collect_bytes().await?);
    if head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding == "gzip")
    {
        let packed = std::mem::take(&mut body);
        flate2::read::GzDecoder::new(packed.as_slice()).read_to_end(&mut body)?;
    }
    Ok((head.status.as_u16(), head.headers, body))
}

fn classify(code: u16, headers: &HeaderMap, body: Vec<u8>) -> Attempt {
    let warnings = headers
        .get_all(header::WARNING)
        .iter()
        .map(|value| warning_text(value.as_bytes()))
        .collect();
    if (200..300).contains(&code)
        && body.trim_ascii_start().starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(&body).is_ok()
    {
        return Attempt::Final(Response {
            warnings,
            body: Ok(body),
        });
    }
    let status = serde_json::from_slice::<Status>(&body)
        .ok()
        .filter(|status| status.status.is_some());
    let message = status
        .as_ref()
        .map(|status| status.message.clone())
        .unwrap_or_default();
    let refusal = |status: Option<Status>| {
        let plain = || Status {
            message: format!("HTTP {code}"),
            ..Status::default()
        };
        Response {
            warnings,
            body: Err(Box::new(Status {
                code,
                ..status.unwrap_or_else(plain)
            })),
        }
    };
    match (code, &status) {
        // A webhook picks its own status code.
        _ if is_about_the_object(&message) => Attempt::Final(refusal(status)),
        (401, _) => Attempt::Unauthorized,
        (429, _) => {
            let seconds = headers
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            Attempt::Throttled(
                refusal(status),
                Duration::from_secs(seconds.unwrap_or(1)).min(LONGEST_PAUSE),
            )
        }
        (500.., Some(_)) => Attempt::Failed {
            result: Ok(refusal(status)),
            slow: code == 504 || message.contains("deadline exceeded"),
        },
        // A policy that has just been created cannot read its parameters yet.
        (_, Some(_)) if message.contains("not yet synced") => Attempt::Failed {
            result: Ok(refusal(status)),
            slow: false,
        },
        (_, Some(_)) => Attempt::Final(refusal(status)),
        (404, None) if body.starts_with(b"404 page not found") => Attempt::Final(refusal(None)),
        // An error page of a proxy says nothing about the object, whatever its code.
        (_, None) => {
            let fault = Fault::Unreachable(format!(
                "got HTTP {code} with a body that is not the Kubernetes API's"
            ));
            Attempt::Failed {
                result: Err(fault),
                slow: false,
            }
        }
    }
}

fn failing_webhook(result: &Result<Response, Fault>) -> Option<String> {
    let status = result.as_ref().ok()?.body.as_ref().err()?;
    Some(
        status
            .message
            .split_once("failed calling webhook \"")?
            .1
            .split('"')
            .next()?
            .into(),
    )
}

/// From `299 - "text"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header.splitn(3, ' ').nth(2).unwrap_or(&header);
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into())
}

fn unreadable(error: serde_json::Error) -> Reply {
    Reply::Failed(Fault::Unreachable(format!(
        "the answer is not what the Kubernetes API sends ({:?})",
        error.classify()
    )))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
