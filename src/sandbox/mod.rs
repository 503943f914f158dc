//! A throwaway etcd and kube-apiserver on loopback. It is the only thing that kubevet really writes to.

mod controllers;
pub mod install;
mod process;
mod programs;
mod seal;
mod settle;
mod state;

use std::{ops::RangeInclusive, sync::Mutex};

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::cluster::Response;
use crate::{
    cluster::{Endpoint, Writer},
    model::{Object, Request},
    system::stop::Stop,
};
pub use programs::{Programs, minor_of};
pub use state::tidy;

/// The ConfigMap in which a snapshot records the cluster's version and Service range.
pub const ABOUT_SNAPSHOT: &str = "kubevet-snapshot";

pub struct Spec {
    pub version: Option<String>,
    pub service_range: Option<String>,
    pub node_ports: RangeInclusive<u64>,
    pub mutating_policies: bool,
}

pub struct Sandbox {
    writer: Writer,
    pub endpoint: Endpoint,
    pub version: String,
    unsettled: Mutex<settle::Unsettled>,
    _processes: process::ControlPlane,
}

impl Sandbox {
    pub async fn start(spec: &Spec, stop: &Stop) -> Result<Self> {
        let programs = Programs::find(spec.version.as_deref()).await?;
        let mut processes = process::ControlPlane::spawn(&programs, spec)?;
        let (port, certificate, token) = (
            processes.port,
            processes.certificate.clone(),
            processes.token.clone(),
        );
        let writer = Writer::for_sandbox(port, certificate.clone(), &token, stop).await?;
        stop.unless_stopped(processes.ready(&writer))
            .await
            .map_err(|reason| anyhow!(reason))??;
        let endpoint = Endpoint::loopback(port, certificate, &token);
        Ok(Self {
            writer,
            endpoint,
            version: programs.version,
            unsettled: Mutex::default(),
            _processes: processes,
        })
    }

    pub async fn dry_run(&self, request: &Request) -> Response {
        self.writer.dry_run(request).await
    }

    /// A real write, followed by what the missing controllers would do about it.
    pub async fn deploy(&self, request: &Request) -> Response {
        self.deploy_with_usage(request, &Value::Null).await
    }

    async fn deploy_with_usage(&self, request: &Request, used: &Value) -> Response {
        let Some(request) = seal::storable(request) else {
            return self.dry_run(request).await;
        };
        let answer = self.writer.write(&request).await;
        if let Some(stored) = answer.object() {
            if stored.is("", "Namespace") {
                self.writer
                    .write(&controllers::default_account(stored))
                    .await;
            }
            let status = stored
                .is("", "ResourceQuota")
                .then(|| controllers::quota_status(stored, used));
            let updated = futures_util::future::OptionFuture::from(
                status.as_ref().map(|it| self.writer.write_status(it)),
            )
            .await;
            self.note_stored(
                &request,
                updated
                    .as_ref()
                    .and_then(Response::object)
                    .unwrap_or(stored),
            )
            .await;
        }
        answer
    }
}
