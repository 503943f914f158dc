//! The cluster as Helm sees it: a server on loopback that lasts for one rendering, and answers only
//! for the cluster's version, its kinds and `lookup`.
//!
//! No request is passed on. Each is read into a [`HelmRequest`], and kubevet makes a read of its own.

mod discovery;
mod lookup;

use std::{cell::RefCell, convert::Infallible, io, net::Ipv4Addr};

use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{Method, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

pub use self::lookup::{LookupScope, Lookups};
use self::{discovery::DiscoveryDocuments, lookup::LookupCall};
use super::Situation;
use crate::system::files;

/// The server for one run of Helm.
pub struct HelmEndpoint<'a> {
    /// Its path cannot be guessed, since other users of the machine can reach its port.
    pub url: String,
    prefix: String,
    listener: TcpListener,
    situation: &'a Situation<'a>,
    scope: LookupScope,
    discovery: DiscoveryDocuments,
    lookups: RefCell<Lookups>,
}

/// All that Helm can ask.
#[derive(Debug, PartialEq)]
enum HelmRequest {
    Version,
    CoreVersions,
    Groups,
    Kinds { api_version: String },
    Lookup(LookupCall),
}

/// The error is the status of a request that gets no document.
type EndpointReply = Result<Value, StatusCode>;

impl<'a> HelmEndpoint<'a> {
    pub async fn open(situation: &'a Situation<'a>, scope: LookupScope) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let prefix = format!("/{}/", files::random_token()?);
        Ok(Self {
            url: format!("http://{}{prefix}", listener.local_addr()?),
            prefix,
            listener,
            situation,
            scope,
            discovery: DiscoveryDocuments::of(
                &situation.cluster.target.kinds,
                &situation.new_kinds,
            ),
            lookups: Lookups::with(situation.placeholders.clone()).into(),
        })
    }

    /// Ends only if it can take no more connections.
    pub async fn serve(&self) -> io::Error {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => connections.push(self.serve_connection(stream)),
                    Err(error) => return error,
                },
                Some(()) = connections.next() => {}
            }
        }
    }

    /// All that it tells Helm without a `lookup`.
    pub fn description(&self) -> String {
        json!([self.situation.cluster.target.version, self.discovery]).to_string()
    }

    pub fn into_lookups(self) -> Lookups {
        self.lookups.into_inner()
    }

    async fn serve_connection(&self, stream: TcpStream) {
        let service = service_fn(|request| self.respond(request));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.await {
            tracing::debug!("a connection of Helm's ended: {error}");
        }
    }

    async fn respond(
        &self,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<String>, Infallible> {
        let path = request.uri().path().strip_prefix(&self.prefix);
        let reply = match path.and_then(HelmRequest::of) {
            Some(known) if request.method() == Method::GET => self.reply_to(known).await,
            _ => Err(StatusCode::NOT_FOUND),
        };
        Ok(response_of(reply))
    }

    async fn reply_to(&self, request: HelmRequest) -> EndpointReply {
        match request {
            HelmRequest::Version => Ok(json!(self.situation.cluster.target.version)),
            HelmRequest::CoreVersions => Ok(DiscoveryDocuments::core_versions()),
            HelmRequest::Groups => Ok(self.discovery.groups()),
            HelmRequest::Kinds { api_version } => match self.discovery.kinds(&api_version) {
                Some(kinds) => Ok(kinds),
                None => self.reply_for_unserved(&api_version),
            },
            HelmRequest::Lookup(call) => self.look_up(&call).await,
        }
    }
}

impl HelmRequest {
    fn of(path: &str) -> Option<Self> {
        let decoded: Vec<_> = path
            .split('/')
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        let parts: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();

        let (api_version, rest) = match &parts[..] {
            ["version"] => return Some(Self::Version),
            ["api"] => return Some(Self::CoreVersions),
            ["apis"] => return Some(Self::Groups),
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            [] => return Some(Self::Kinds { api_version }),
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return None,
        };
        Some(Self::Lookup(LookupCall {
            api_version,
            plural: plural.into(),
            namespace: namespace.map(Into::into),
            name: name.map(Into::into),
        }))
    }
}

fn response_of(reply: EndpointReply) -> http::Response<String> {
    let (status, document) = match reply {
        Ok(document) => (StatusCode::OK, document),
        Err(status) => (status, status_of(status)),
    };

    let mut response = http::Response::new(document.to_string());
    *response.status_mut() = status;
    let json = header::HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

fn status_of(code: StatusCode) -> Value {
    let (reason, message) = match code {
        StatusCode::NOT_FOUND => (
            "NotFound",
            "the server could not find the requested resource",
        ),
        _ => ("Forbidden", "kubevet does not answer this"),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("api/v1/namespaces/shop", "v1 namespaces - shop")]
    #[case("api/v1/namespaces/shop/secrets", "v1 secrets shop -")]
    #[case("apis/apps/v1/deployments", "apps/v1 deployments - -")]
    #[case(
        "apis/apps/v1/namespaces/shop/deployments/a%3Ab",
        "apps/v1 deployments shop a:b"
    )]
    fn path_names_an_object_or_a_list(#[case] path: &str, #[case] expected: &str) {
        let Some(HelmRequest::Lookup(asked)) = HelmRequest::of(path) else {
            panic!("{path} is no lookup");
        };
        let [namespace, name] =
            [asked.namespace, asked.name].map(|part| part.unwrap_or("-".into()));

        assert_eq!(
            format!("{} {} {namespace} {name}", asked.api_version, asked.plural),
            expected
        );
    }

    #[rstest]
    fn nothing_else_can_be_asked(
        #[values(
            "api/v1/namespaces/shop/pods/web/log",
            "api/v1/nodes/a/proxy/x",
            "metrics",
            ""
        )]
        path: &str,
    ) {
        assert_eq!(HelmRequest::of(path), None);
    }
}
