//! Sends one call with a timeout and bounded retries, and gives up on a server that is gone.

use std::{collections::HashSet, io::Read, sync::OnceLock, time::Duration};

use http::{HeaderMap, StatusCode, header};
use kube::{Client, client::Body, core::Status};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tower::BoxError;

use super::{
    Access, Endpoint, Reply, Response,
    call::{Call, Expected},
    credentials,
    dialling::Dialling,
    retry::{Attempt, Next, Retries},
    throttle::Throttle,
    transport,
};
use crate::{
    k8s::wording,
    model::{Failure, Lookup, Unread},
    system::stop::Stop,
};

const USER_AGENT: &str = concat!("kubevet/", env!("CARGO_PKG_VERSION"));

/// A signed-in client of one API server.
pub struct Connection {
    dialling: Dialling,
    session: Mutex<Session>,
    throttle: Throttle,
    timeout: Duration,
    stop: Stop,
    /// Set when the server or the credentials are gone for good, so that the remaining calls fail
    /// at once.
    gone: OnceLock<Failure>,
    /// Webhooks whose outage has outlasted the retries. Other calls that meet one do not try again.
    dead_webhooks: Mutex<HashSet<String>>,
}

#[derive(Clone)]
struct Session {
    client: Client,
    /// Counts the renewals, so that many failures at once renew the client once.
    generation: u32,
}

/// What the API server itself said.
struct Said {
    body: Result<Vec<u8>, Box<Status>>,
    warnings: Vec<String>,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, access: &Access, stop: &Stop) -> Result<Self, Failure> {
        let mut dialling = endpoint.dialling.clone();
        if access.user.is_some() {
            let user = &mut dialling.config.auth_info;
            user.impersonate.clone_from(&access.user);
            user.impersonate_groups = Some(access.groups.clone());
        }

        let signed_in = stop.unless_stopped(sign_in(&dialling)).await;
        let client = signed_in.map_err(Failure::Stopped)??;
        Ok(Self {
            dialling,
            session: Mutex::new(Session {
                client,
                generation: 0,
            }),
            throttle: Throttle::new(access.concurrency, access.qps),
            timeout: access.request_timeout,
            stop: stop.clone(),
            gone: OnceLock::new(),
            dead_webhooks: Mutex::default(),
        })
    }

    /// A document that must be there.
    pub async fn bytes(&self, call: &Call) -> Result<Vec<u8>, Failure> {
        let said = self.send(call).await?;
        said.body
            .map_err(|status| wording::failure_of_read(&status))
    }

    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        parse(&self.bytes(call).await?)
    }

    /// A document that may be absent. `read` names the call in the words of RBAC.
    pub async fn lookup<T: DeserializeOwned>(
        &self,
        call: &Call,
        read: impl FnOnce() -> String,
    ) -> Lookup<T> {
        let result = match self.send(call).await.map(|said| said.body) {
            Ok(Ok(bytes)) => parse(&bytes),
            Ok(Err(status)) if status.code == StatusCode::NOT_FOUND => return Lookup::Absent,
            Ok(Err(status)) => Err(wording::failure_of_read(&status)),
            Err(failure) => Err(failure),
        };
        match result {
            Ok(found) => Lookup::Found(found),
            Err(failure) => Lookup::Unknown(Unread {
                read: read(),
                failure,
            }),
        }
    }

    pub async fn response(&self, call: &Call) -> Response {
        let Said { body, warnings } = match self.send(call).await {
            Ok(said) => said,
            Err(failure) => {
                return Response {
                    reply: Reply::Failed(failure),
                    warnings: Vec::new(),
                };
            }
        };
        let reply = match body {
            Ok(bytes) => parse(&bytes).map_or_else(Reply::Failed, Reply::Object),
            Err(status) => Reply::Status(status),
        };
        Response { reply, warnings }
    }

    /// One try: a server that is starting fails this many times, and is not gone.
    pub async fn is_ready(&self) -> bool {
        let client = self.session.lock().await.client.clone();
        let call = Call::get("/readyz", Expected::Version);
        match tokio::time::timeout(self.timeout, self.exchange(&client, &call)).await {
            Ok(Ok(response)) => response.status() == StatusCode::OK,
            Ok(Err(_)) | Err(_) => false,
        }
    }

    async fn send(&self, call: &Call) -> Result<Said, Failure> {
        let sent = self.stop.unless_stopped(self.send_with_retries(call)).await;
        sent.map_err(Failure::Stopped)?
    }

    async fn send_with_retries(&self, call: &Call) -> Result<Said, Failure> {
        let mut retries = Retries::default();
        loop {
            let slot = self.throttle.enter().await;
            if let Some(failure) = self.gone.get() {
                return Err(failure.clone());
            }
            let session = self.session.lock().await.clone();
            let (attempt, warnings) = self.attempt(&session.client, call).await;
            self.throttle.leave(slot, attempt.server_load());

            let next = if self.meets_dead_webhook(&attempt).await {
                Next::Finish
            } else {
                retries.after(&attempt)
            };
            let body = match next {
                Next::Finish => attempt.into_result()?,
                Next::GiveUp => self.give_up(attempt).await?,
                Next::Pause(pause) => {
                    tokio::time::sleep(pause).await;
                    continue;
                }
                Next::Reconnect(pause) => {
                    self.renew(&session).await?;
                    tokio::time::sleep(pause).await;
                    continue;
                }
            };
            return Ok(Said { body, warnings });
        }
    }

    /// Also gives the server's warnings.
    async fn attempt(&self, client: &Client, call: &Call) -> (Attempt, Vec<String>) {
        let unanswered = match tokio::time::timeout(self.timeout, self.exchange(client, call)).await
        {
            Ok(Ok(response)) => {
                let (head, body) = response.into_parts();
                tracing::debug!(code = head.status.as_u16(), "{} {}", call.method, call.path);
                let attempt = Attempt::of(head.status, &head.headers, body, &call.expects);
                return (attempt, warnings_in(&head.headers));
            }
            Ok(Err(error)) => match transport::failure_of(&*error, self.dialling.proxy.as_ref()) {
                Failure::Unreachable(why) => Attempt::Broken(why),
                lasting => Attempt::Barred(lasting),
            },
            Err(_) => Attempt::TimedOut(self.timeout),
        };
        tracing::debug!("{} {} got no answer", call.method, call.path);
        (unanswered, Vec::new())
    }

    async fn exchange(
        &self,
        client: &Client,
        call: &Call,
    ) -> Result<http::Response<Vec<u8>>, BoxError> {
        let encoding = if self.dialling.config.disable_compression {
            "identity"
        } else {
            "gzip"
        };
        let request = http::Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::ACCEPT_ENCODING, encoding)
            .header(header::CONTENT_TYPE, call.content_type)
            .header(header::USER_AGENT, USER_AGENT)
            .body(Body::from(call.body.clone()))?;

        let (head, body) = client.send(request).await?.into_parts();
        let mut body = Vec::from(body.collect_bytes().await?);

        let encoding = head.headers.get(header::CONTENT_ENCODING);
        if encoding.is_some_and(|encoding| encoding == "gzip") {
            let packed = std::mem::take(&mut body);
            flate2::read::GzDecoder::new(packed.as_slice()).read_to_end(&mut body)?;
        }
        Ok(http::Response::from_parts(head, body))
    }

    async fn meets_dead_webhook(&self, attempt: &Attempt) -> bool {
        match attempt.failing_webhook() {
            Some(webhook) => self.dead_webhooks.lock().await.contains(webhook),
            None => false,
        }
    }

    /// Remembers what would make other calls fail too, so that they need not find out one by one.
    async fn give_up(&self, attempt: Attempt) -> Result<Result<Vec<u8>, Box<Status>>, Failure> {
        if let Some(webhook) = attempt.failing_webhook() {
            self.dead_webhooks.lock().await.insert(webhook.into());
        }
        match attempt.into_result() {
            Err(failure @ (Failure::Credentials(_) | Failure::SetUp { .. })) => {
                Err(self.mark_gone(failure))
            }
            Err(failure) if !self.still_answers().await => Err(self.mark_gone(failure)),
            result => result,
        }
    }

    /// Tells one failing call from a server that is gone.
    async fn still_answers(&self) -> bool {
        let client = self.session.lock().await.client.clone();
        let (attempt, _) = self
            .attempt(&client, &Call::get("/version", Expected::Version))
            .await;
        match attempt {
            Attempt::Barred(_) | Attempt::Broken(_) | Attempt::TimedOut(_) => false,
            Attempt::Status(status) => status.code < 500,
            Attempt::Document(_) | Attempt::Throttled { .. } | Attempt::Unauthorized => true,
        }
    }

    async fn renew(&self, failed: &Session) -> Result<(), Failure> {
        let mut session = self.session.lock().await;
        if session.generation == failed.generation {
            session.generation += 1;
            let client = sign_in(&self.dialling).await;
            session.client = client.map_err(|failure| self.mark_gone(failure))?;
        }
        Ok(())
    }

    fn mark_gone(&self, failure: Failure) -> Failure {
        self.gone.get_or_init(|| failure).clone()
    }
}

async fn sign_in(dialling: &Dialling) -> Result<Client, Failure> {
    let mut config = dialling.config.clone();
    config.auth_info = credentials::resolve(config.auth_info).await?;
    transport::client(&config, dialling.proxy.as_ref())
}

/// The error gives only the kind of fault, since the parser's own words would quote the body.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(bytes).map_err(|error| {
        let fault = error.classify();
        Failure::Unreachable(format!(
            "the answer is not what the Kubernetes API sends ({fault:?})"
        ))
    })
}

/// Each header reads `299 - "text"`.
fn warnings_in(headers: &HeaderMap) -> Vec<String> {
    let mut warnings = Vec::new();
    for header in headers.get_all(header::WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let quoted = header.splitn(3, ' ').nth(2).unwrap_or(&header);
        warnings.push(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into()));
    }
    warnings
}
