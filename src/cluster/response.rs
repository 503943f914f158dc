//! What came back for a write.

use kube::core::Status;
use serde_json::Value;

use crate::{k8s::wording, model::Failure};

/// A reply, with the texts of its `Warning` headers.
#[derive(Clone, Debug)]
pub struct Response {
    pub reply: Reply,
    pub warnings: Vec<String>,
}

/// The body of a response. `k8s::wording` says what a status means.
#[derive(Clone, Debug)]
pub enum Reply {
    /// The object as it is stored, or for a dry run would be.
    Object(Value),
    Status(Box<Status>),
    Failed(Failure),
}

impl Response {
    pub fn object(&self) -> Option<&Value> {
        match &self.reply {
            Reply::Object(object) => Some(object),
            Reply::Status(_) | Reply::Failed(_) => None,
        }
    }

    pub fn status(&self) -> Option<&Status> {
        match &self.reply {
            Reply::Status(status) => Some(status),
            Reply::Object(_) | Reply::Failed(_) => None,
        }
    }

    /// Whether the server repeats words of kubevet's own, such as the message of a policy that it wrote.
    pub fn repeats(&self, words: &str) -> bool {
        wording::repeats(self.status(), &self.warnings, words)
    }

    /// The object, or else why there is none.
    pub fn into_object(self) -> Result<Value, String> {
        match self.reply {
            Reply::Object(object) => Ok(object),
            Reply::Status(status) => Err(status.message),
            Reply::Failed(failure) => Err(failure.to_string()),
        }
    }
}
