//! Real writes. A `Writer` is made from a port on loopback and a token, never from a kubeconfig.

use super::{
    Access, Endpoint,
    connection::{Call, Connection},
    discovery, paths,
};
use crate::{
    model::{Answer, Fault, Kinds, Object, Reply, Request, Resource},
    system::stop::Stop,
};

pub struct Writer(Connection);

impl Writer {
    pub async fn for_sandbox(
        port: u16,
        certificate: Vec<u8>,
        token: &str,
        stop: &Stop,
    ) -> Result<Self, Fault> {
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

    pub async fn write(&self, request: &Request) -> Answer {
        self.0.answer(&paths::write(request, "", "")).await
    }

    pub async fn write_status(&self, request: &Request) -> Answer {
        self.0.answer(&paths::write(request, "/status", "")).await
    }

    pub async fn dry_run(&self, request: &Request) -> Answer {
        self.0.answer(&paths::dry_run(request)).await
    }

    pub async fn kinds(&self) -> Result<Kinds, Reply> {
        discovery::discover(&self.0).await
    }

    pub async fn is_ready(&self) -> bool {
        self.0.is_ready().await
    }

    pub async fn list(&self, resource: &Resource) -> Answer {
        self.0
            .answer(&Call::get(paths::collection(resource, None)))
            .await
    }

    /// Returns once the watch cache, which feeds admission, has the stored object.
    pub async fn await_cache(&self, request: &Request, stored: &serde_json::Value) {
        let path = paths::object(
            &request.resource,
            request.namespace.as_deref(),
            stored.name(),
        );
        let version = stored.text("metadata.resourceVersion");
        _ = self
            .0
            .bytes(&Call::get(format!("{path}?resourceVersion={version}")))
            .await;
    }
}
