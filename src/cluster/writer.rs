//! Real writes. A `Writer` is made from a port on loopback and a token, never from a kubeconfig.

use std::time::Duration;

use serde_json::Value;

use super::{
    Access, Endpoint, Response,
    call::{Call, Expected},
    connection::Connection,
    discovery, paths,
};
use crate::{
    model::{Failure, Kinds, Object, Request, Resource},
    system::stop::Stop,
};

/// The user's limits are for their cluster. A sandbox has these.
const SANDBOX_ACCESS: Access = Access {
    kubeconfig: None,
    context: None,
    user: None,
    groups: Vec::new(),
    request_timeout: Duration::from_secs(30),
    connect_timeout: None,
    concurrency: 16,
    qps: None,
};

/// A connection to a sandbox, and the only kind that can store an object.
pub struct Writer {
    connection: Connection,
}

impl Writer {
    pub async fn for_sandbox(
        port: u16,
        certificate: Vec<u8>,
        token: &str,
        stop: &Stop,
    ) -> Result<Self, Failure> {
        let endpoint = Endpoint::loopback(port, certificate, token);
        let connection = Connection::open(&endpoint, &SANDBOX_ACCESS, stop).await?;
        Ok(Self { connection })
    }

    pub async fn write(&self, request: &Request) -> Response {
        self.connection.response(&paths::store(request)).await
    }

    pub async fn write_status(&self, request: &Request) -> Response {
        let call = paths::store_status(request);
        self.connection.response(&call).await
    }

    pub async fn dry_run(&self, request: &Request) -> Response {
        self.connection.response(&paths::dry_run(request)).await
    }

    pub async fn kinds(&self) -> Result<Kinds, Failure> {
        discovery::discover(&self.connection).await
    }

    pub async fn is_ready(&self) -> bool {
        self.connection.is_ready().await
    }

    /// The objects of a kind, in all namespaces.
    pub async fn list(&self, resource: &Resource) -> Response {
        let call = Call::get(paths::collection(resource, None), Expected::List);
        self.connection.response(&call).await
    }

    /// Returns once the watch cache, which feeds admission, has the stored object.
    pub async fn await_cache(&self, request: &Request, stored: &Value) -> Result<(), Failure> {
        let namespace = request.namespace.as_deref();
        let path = paths::object(&request.resource, namespace, stored.name());
        let version = stored.text("metadata.resourceVersion");

        // The cache answers a read at a version, and holds it back until it has come that far.
        let call = Call::get(
            format!("{path}?resourceVersion={version}"),
            Expected::object(&request.resource.kind),
        );
        self.connection.bytes(&call).await?;
        Ok(())
    }
}
