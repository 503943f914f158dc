//! Decides, from what one attempt brought, whether to try a call again.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use kube::core::Status;

use super::{call::Expected, throttle::ServerLoad};
use crate::{
    k8s::wording::{self, Lifespan},
    model::Failure,
};

const MAX_FAILURES: u32 = 5;
/// Each of these has taken a whole timeout, the request's or a webhook's.
const MAX_TIMEOUTS: u32 = 2;
const MAX_THROTTLED: u32 = 30;
const MAX_RENEWALS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What one attempt brought.
pub enum Attempt {
    /// The document that the call expects.
    Document(Vec<u8>),
    /// The API server's own refusal or error.
    Status(Box<Status>),
    Throttled {
        status: Box<Status>,
        pause: Duration,
    },
    Unauthorized,
    /// A certificate or a proxy stands in the way, and will the next time too.
    Barred(Failure),
    /// No word from the API server: a broken connection, or a proxy's error page.
    Broken(String),
    TimedOut(Duration),
}

/// What to do after an attempt.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// The attempt is the result.
    Finish,
    /// The attempt is the result, since its fault has outlasted the retries.
    GiveUp,
    Pause(Duration),
    /// Get new credentials and a new connection, and then pause.
    Reconnect(Duration),
}

/// How many attempts of one call have gone wrong, and how.
#[derive(Default)]
pub struct Retries {
    failures: u32,
    timeouts: u32,
    throttled: u32,
    renewals: u32,
}

impl Attempt {
    pub fn of(code: StatusCode, headers: &HeaderMap, body: Vec<u8>, expected: &Expected) -> Self {
        if code.is_success() && expected.is_met_by(&body) {
            return Self::Document(body);
        }

        let own_status = status_in(&body, code);
        let is_from_the_server = own_status.is_some() || body.starts_with(b"404 page not found");
        let status = own_status.unwrap_or_else(|| bare_status(code));

        match code {
            // A webhook picks its own status code.
            _ if wording::judges_the_object(&status.message) => Self::Status(status),
            StatusCode::UNAUTHORIZED => Self::Unauthorized,
            StatusCode::TOO_MANY_REQUESTS => Self::Throttled {
                status,
                pause: retry_after(headers),
            },
            _ if is_from_the_server && !code.is_success() => Self::Status(status),
            _ => Self::Broken(format!(
                "got HTTP {} with a body that is not the Kubernetes API's",
                code.as_u16()
            )),
        }
    }

    /// The body, or the server's status, unless the server said nothing.
    pub fn into_result(self) -> Result<Result<Vec<u8>, Box<Status>>, Failure> {
        match self {
            Self::Document(body) => Ok(Ok(body)),
            Self::Status(status) | Self::Throttled { status, .. } => Ok(Err(status)),
            Self::Unauthorized => Err(Failure::Credentials(
                "the server refuses the credentials (401)".into(),
            )),
            Self::Barred(failure) => Err(failure),
            Self::Broken(why) => Err(Failure::Unreachable(why)),
            Self::TimedOut(limit) => Err(timed_out(limit)),
        }
    }

    pub fn server_load(&self) -> ServerLoad {
        match self {
            Self::Throttled { .. } => ServerLoad::Throttling,
            Self::Broken(_) | Self::TimedOut(_) => ServerLoad::Failing,
            Self::Status(status) if wording::lifespan(status) != Lifespan::Lasting => {
                ServerLoad::Failing
            }
            _ => ServerLoad::Answering,
        }
    }

    /// The webhook whose outage the server reports.
    pub fn failing_webhook(&self) -> Option<&str> {
        match self {
            Self::Status(status) => wording::failing_webhook(&status.message),
            _ => None,
        }
    }
}

impl Retries {
    pub fn after(&mut self, attempt: &Attempt) -> Next {
        match attempt {
            Attempt::Document(_) => Next::Finish,
            Attempt::Status(status) => match wording::lifespan(status) {
                Lifespan::Lasting => Next::Finish,
                Lifespan::Passing => self.after_failure(Next::Pause),
                Lifespan::TimedOut => self.after_timeout(Next::Pause),
            },
            Attempt::Throttled { .. } if self.throttled == MAX_THROTTLED => Next::Finish,
            Attempt::Throttled { pause, .. } => {
                self.throttled += 1;
                Next::Pause(*pause)
            }
            Attempt::Unauthorized if self.renewals == MAX_RENEWALS => Next::GiveUp,
            Attempt::Unauthorized => {
                self.renewals += 1;
                Next::Reconnect(Duration::ZERO)
            }
            Attempt::Barred(_) => Next::GiveUp,
            Attempt::Broken(_) => self.after_failure(Next::Pause),
            // A stalled HTTP/2 connection would stall the next attempt too.
            Attempt::TimedOut(_) => self.after_timeout(Next::Reconnect),
        }
    }

    fn after_timeout(&mut self, retry: fn(Duration) -> Next) -> Next {
        self.timeouts += 1;
        if self.timeouts == MAX_TIMEOUTS {
            return Next::GiveUp;
        }
        self.after_failure(retry)
    }

    fn after_failure(&mut self, retry: fn(Duration) -> Next) -> Next {
        self.failures += 1;
        if self.failures == MAX_FAILURES {
            return Next::GiveUp;
        }
        retry(FIRST_PAUSE * 2u32.pow(self.failures - 1))
    }
}

pub fn timed_out(limit: Duration) -> Failure {
    Failure::Unreachable(format!(
        "no answer within {}",
        humantime::format_duration(limit)
    ))
}

fn status_in(body: &[u8], code: StatusCode) -> Option<Box<Status>> {
    let mut status: Box<Status> = serde_json::from_slice(body).ok()?;
    // Every key is optional, so any JSON object parses.
    status.status.as_ref()?;
    status.code = code.as_u16();
    Some(status)
}

fn bare_status(code: StatusCode) -> Box<Status> {
    Box::new(Status {
        code: code.as_u16(),
        message: format!("HTTP {}", code.as_u16()),
        ..Status::default()
    })
}

fn retry_after(headers: &HeaderMap) -> Duration {
    let value = headers.get(header::RETRY_AFTER);
    let seconds = value.and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1)).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn answered(code: u16, body: &str) -> Attempt {
        let code = StatusCode::from_u16(code).unwrap();
        Attempt::of(
            code,
            &HeaderMap::new(),
            body.into(),
            &Expected::object("Pod"),
        )
    }

    fn status(code: u16, message: &str) -> Attempt {
        answered(
            code,
            &json!({"status": "Failure", "message": message}).to_string(),
        )
    }

    /// How often a call is sent when every attempt brings the same.
    fn attempts_with(attempt: &Attempt) -> usize {
        let mut retries = Retries::default();
        let mut attempts = 1;
        while !matches!(retries.after(attempt), Next::Finish | Next::GiveUp) {
            attempts += 1;
        }
        attempts
    }

    #[rstest]
    #[case::the_object(answered(201, r#"{"kind": "Pod", "metadata": {}}"#), 1)]
    #[case::an_invalid_value(status(422, "spec.replicas: Invalid value"), 1)]
    #[case::a_denial_with_code_500(status(500, r#"admission webhook "a" denied the request"#), 1)]
    #[case::a_denial_with_code_429(status(429, r#"admission webhook "a" denied the request"#), 1)]
    #[case::a_patch_out_of_order(
        status(500, "The order in patch list: doesn't match $setElementOrder"),
        1
    )]
    #[case::a_path_that_is_not_served(answered(404, "404 page not found\n"), 1)]
    #[case::a_new_leader(status(500, "etcdserver: leader changed"), 5)]
    #[case::a_sign_in_page(answered(200, r#"{"message": "please sign in"}"#), 5)]
    #[case::a_proxys_refusal(answered(403, "<html>Forbidden</html>"), 5)]
    #[case::a_slow_webhook(status(500, "context deadline exceeded"), 2)]
    #[case::silence(Attempt::TimedOut(Duration::from_secs(1)), 2)]
    #[case::an_untrusted_server(Attempt::Barred(Failure::set_up("untrusted", "")), 1)]
    #[case::an_expired_token(answered(401, ""), 3)]
    #[case::throttling(answered(429, ""), 31)]
    fn only_what_may_pass_is_tried_again(#[case] attempt: Attempt, #[case] attempts: usize) {
        assert_eq!(attempts_with(&attempt), attempts);
    }

    #[test]
    fn pauses_double() {
        let mut retries = Retries::default();
        let reset = Attempt::Broken("reset".into());

        assert_eq!(retries.after(&reset), Next::Pause(FIRST_PAUSE));
        assert_eq!(retries.after(&reset), Next::Pause(FIRST_PAUSE * 2));
    }

    #[test]
    fn a_stall_gets_a_new_connection() {
        let next = Retries::default().after(&Attempt::TimedOut(Duration::ZERO));

        assert_eq!(next, Next::Reconnect(FIRST_PAUSE));
    }
}
