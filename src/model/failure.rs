//! The ways in which a request can fail without saying anything about its object.

use super::{Finding, Rule};

/// Why nothing was learned from a request. Each text is the server's or the network's own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    NoAccess(String),
    #[error("{message}")]
    WebhookDown { webhook: String, message: String },
    #[error("{message}")]
    WebhookRefusesDryRun { webhook: String, message: String },
    #[error("the server answered {code}: {message}")]
    ServerError { code: u16, message: String },
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Credentials(String),
    /// The way to the cluster is set up wrongly, so that trying again cannot help.
    #[error("{message}")]
    SetUp { message: String, hint: &'static str },
    /// A signal or `--timeout` ended the run.
    #[error("{0}")]
    Stopped(String),
    /// No part of the run asked for this read, which is a fault of kubevet.
    #[error("kubevet has not read that")]
    NotAsked,
    /// There is no connection to send the request on, for the reason that the finding gives.
    #[error("{}", .0.message)]
    NotConnected(Box<Finding>),
}

impl Failure {
    pub fn set_up(message: impl Into<String>, hint: &'static str) -> Self {
        let message = message.into();
        Self::SetUp { message, hint }
    }

    pub fn is_missing_right(&self) -> bool {
        matches!(self, Self::NoAccess(_))
    }

    /// Leaves whatever the request was about unchecked.
    pub fn finding(&self) -> Finding {
        let (rule, hint) = match self {
            Self::NoAccess(_) => (
                Rule::NoAccess,
                "a dry run needs the rights of the real write; `kubevet rbac` prints a safe set, \
                 and `kubevet doctor` shows what is missing"
                    .into(),
            ),
            Self::WebhookDown { webhook, .. } => (
                Rule::WebhookUnavailable,
                format!("bring {webhook} back and run again; until then the deploy fails too"),
            ),
            Self::WebhookRefusesDryRun { webhook, .. } => (
                Rule::WebhookUnavailable,
                format!("{webhook} must declare `sideEffects: None` or `NoneOnDryRun`"),
            ),
            Self::ServerError { .. } => (
                Rule::ClusterUnreachable,
                "run again; if it lasts, look at the API server's health".into(),
            ),
            Self::Unreachable(_) => (
                Rule::ClusterUnreachable,
                "check the network and the server's address, then run again".into(),
            ),
            Self::Credentials(_) => (
                Rule::CredentialsRejected,
                "the token or the client certificate may have expired; \
                 sign in again and try `kubectl auth whoami`"
                    .into(),
            ),
            Self::SetUp { hint, .. } => (Rule::ConnectionUnusable, (*hint).into()),
            Self::Stopped(_) => (
                Rule::Incomplete,
                "run again, with a longer --timeout if that was the cause".into(),
            ),
            Self::NotAsked => (Rule::PartlyChecked, "report this as a bug".into()),
            Self::NotConnected(finding) => return (**finding).clone(),
        };
        Finding::unchecked(rule, self.to_string()).hint(hint)
    }
}
