//! Real writes. A `Writer` is made from a port on loopback and a token, never from a kubeconfig.

use super::Response;
use super::call::{Call, Expected};
use super::{Access, Endpoint, connection::Connection, discovery, paths};
use crate::model::Failure;
use crate::{
    model::{Kinds, Object, Request, Resource},
    system::stop::Stop,
};

pub struct Writer(Connection);

impl Writer {
    pub async fn for_sandbox(
        port: u16,
        certificate: Vec<u8>,
        token: &str,
        stop: &Stop,
    ) -> Result<Self, Failure> {
        let access = Access {
            kubeconfig: None,
            context: None,
            user: None,
            groups: Vec::new(),
            request_timeout: std::time::Duration::from_secs(30),
            connect_timeout: None,
            concurrency: 16,
            qps: None,
        };
        Connection::open(&Endpoint::loopback(port, certificate, token), &access, stop)
            .await
            .map(Self)
    }

    pub async fn write(&self, request: &Request) -> Response {
        self.0.response(&paths::write(request, "", "")).await
    }

    pub async fn write_status(&self, request: &Request) -> Response {
        self.0.response(&paths::write(request, "/status", "")).await
    }

    pub async fn dry_run(&self, request: &Request) -> Response {
        self.0.response(&paths::dry_run(request)).await
    }

    pub async fn kinds(&self) -> Result<Kinds, Failure> {
        discovery::discover(&self.0).await
    }

    pub async fn is_ready(&self) -> bool {
        self.0.is_ready().await
    }

    pub async fn list(&self, resource: &Resource) -> Response {
        self.0
            .response(&Call::get(
                paths::collection(resource, None),
                Expected::List,
            ))
            .await
    }

    /// Returns once the watch cache, which feeds admission, has the stored object.
    pub async fn await_cache(
        &self,
        request: &Request,
        stored: &serde_json::Value,
    ) -> Result<(), Failure> {
        let path = paths::object(
            &request.resource,
            request.namespace.as_deref(),
            stored.name(),
        );
        let version = stored.text("metadata.resourceVersion");
        self.0
            .bytes(&Call::get(
                format!("{path}?resourceVersion={version}"),
                Expected::object(&request.resource.kind),
            ))
            .await?;
        Ok(())
    }
}
