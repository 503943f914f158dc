//! What came back for a request.

use kube::core::Status;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Answer {
    pub reply: Reply,
    /// The texts of the `Warning` headers.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Object(Value),
    Refused(Box<Status>),
    Failed(Fault),
}

/// The API server itself said nothing about the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Credentials(String),
    #[error("{0}")]
    Stopped(String),
}

impl Answer {
    pub fn object(&self) -> Option<&Value> {
        match &self.reply {
            Reply::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The object, or else why there is none.
    pub fn into_object(self) -> Result<Value, String> {
        match self.reply {
            Reply::Object(object) => Ok(object),
            Reply::Refused(status) => Err(status.message),
            Reply::Failed(fault) => Err(fault.to_string()),
        }
    }

    pub fn status(&self) -> Option<&Status> {
        match &self.reply {
            Reply::Refused(status) => Some(status),
            _ => None,
        }
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            warnings: Vec::new(),
        }
    }
}

/// Whether a message judges the object although its status code, often 500, would call for a retry.
pub fn is_about_the_object(message: &str) -> bool {
    const PHRASES: [&str; 7] = [
        "failed to create typed ",
        "failed to convert new object",
        "unable to convert unstructured",
        "request is too large",
        "cannot unmarshal",
        "unable to find api field",
        "does not contain declared merge key",
    ];
    match message.strip_prefix("admission webhook \"") {
        Some(rest) => rest.contains("\" denied"),
        // A webhook that answers nonsense makes the server use the same words.
        None => {
            !message.contains("failed calling webhook")
                && PHRASES.iter().any(|phrase| message.contains(phrase))
        }
    }
}
