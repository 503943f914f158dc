//! One HTTP call to an API server, and how to know that the API server itself answered it.

use http::Method;
use serde::{Deserialize, de::IgnoredAny};

const JSON: &str = "application/json";

/// An HTTP request as a value.
pub struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    pub expects: Expected,
}

/// What a successful answer must be. A gateway in front of the cluster may answer 200 with
/// anything, such as a request to sign in, and that is no evidence.
pub enum Expected {
    Object {
        kind: String,
    },
    /// Only an object's metadata, or all of it where a gateway has dropped the `Accept` header.
    Metadata {
        kind: String,
    },
    /// The object, or for most kinds only a status.
    Deleted {
        kind: String,
    },
    List,
    Discovery,
    Version,
    OpenApi,
}

/// The keys by which the API server's documents are known.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    #[serde(default)]
    kind: String,
    metadata: Option<IgnoredAny>,
    items: Option<IgnoredAny>,
    git_version: Option<IgnoredAny>,
    paths: Option<IgnoredAny>,
}

impl Call {
    pub fn get(path: impl Into<String>, expects: Expected) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
            expects,
        }
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }
}

impl Expected {
    pub fn object(kind: &str) -> Self {
        Self::Object { kind: kind.into() }
    }

    pub fn is_met_by(&self, body: &[u8]) -> bool {
        let Ok(envelope) = serde_json::from_slice::<Envelope>(body) else {
            return false;
        };
        let has_metadata = envelope.metadata.is_some();

        match self {
            Self::Object { kind } => has_metadata && envelope.kind == *kind,
            Self::Metadata { kind } => {
                has_metadata && (envelope.kind == "PartialObjectMetadata" || envelope.kind == *kind)
            }
            Self::Deleted { kind } => {
                has_metadata && (envelope.kind == "Status" || envelope.kind == *kind)
            }
            // A CRD picks the kind of its list.
            Self::List => {
                has_metadata && (envelope.kind.ends_with("List") || envelope.items.is_some())
            }
            Self::Discovery => envelope.kind.starts_with("API"),
            Self::Version => envelope.git_version.is_some(),
            Self::OpenApi => envelope.paths.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_gateways_json_is_no_answer(
        #[values(
            Expected::object("Pod"),
            Expected::Metadata { kind: "Pod".into() },
            Expected::List,
            Expected::Discovery,
            Expected::Version,
            Expected::OpenApi
        )]
        expected: Expected,
    ) {
        assert!(!expected.is_met_by(br#"{"message": "please sign in"}"#));
        assert!(!expected.is_met_by(br#"{"kind": "Status", "metadata": {}, "status": "Success"}"#));
    }

    #[test]
    fn only_the_kind_that_was_sent_is_an_accepted_write() {
        let pod = br#"{"kind": "Pod", "metadata": {"name": "web"}}"#;

        assert!(Expected::object("Pod").is_met_by(pod));
        assert!(!Expected::object("Service").is_met_by(pod));
    }
}
