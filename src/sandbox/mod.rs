//! A throwaway etcd and kube-apiserver on loopback. It is the only thing that kubevet really writes
//! to.
//!
//! No controller runs in it. So after each write, kubevet does what admission depends on
//! (`controllers`), and before the next question it waits for that write to take effect (`settle`).

mod controllers;
mod findings;
mod flags;
pub mod install;
mod process;
mod programs;
mod seal;
mod settle;
mod state;

use std::{
    ops::RangeInclusive,
    sync::{Mutex, OnceLock},
};

use anyhow::{Result, bail};
use serde_json::Value;

pub use self::{
    findings::{broke_down, unavailable},
    programs::{Programs, minor_of},
    state::{NotLoaded, tidy},
};
use self::{process::ControlPlane, settle::Unsettled};
use crate::{
    cluster::{Endpoint, Reply, Response, Writer},
    model::{Failure, Object, Request},
    system::stop::Stop,
};

/// The ConfigMap in which a snapshot records the cluster's version and Service range.
pub const ABOUT_SNAPSHOT: &str = "kubevet-snapshot";

/// What the sandbox must have in common with the cluster that it stands for.
pub struct Spec {
    pub version: Option<String>,
    pub service_range: Option<String>,
    pub node_ports: RangeInclusive<u64>,
    pub mutating_policies: bool,
    /// The index of releases, if programs that are missing may be fetched.
    pub install_from: Option<String>,
}

/// A running sandbox. Dropping it stops its programs and removes its files.
pub struct Sandbox {
    pub endpoint: Endpoint,
    pub version: String,
    writer: Writer,
    unsettled: Mutex<Unsettled>,
    /// The first of kubevet's own steps that failed. A quota or a policy may be without effect from
    /// then on, so the sandbox gives no more answers.
    breakdown: OnceLock<Failure>,
    _control_plane: ControlPlane,
}

impl Spec {
    async fn programs(&self) -> Result<Programs> {
        let wanted = self.version.as_deref();
        let found = Programs::find(wanted).await;
        let fits = found
            .as_ref()
            .is_ok_and(|programs| programs.distance_to(wanted) == 0);
        let (Some(index), false) = (&self.install_from, fits) else {
            return found;
        };

        match install::install(index, wanted).await {
            Ok(_folder) => Programs::find(wanted).await,
            // Programs of another version still answer, with a warning.
            Err(error) => found.or(Err(error)),
        }
    }
}

impl Sandbox {
    pub async fn start(spec: &Spec, stop: &Stop) -> Result<Self> {
        let programs = spec.programs().await?;
        let mut plane = ControlPlane::spawn(&programs, spec)?;

        let certificate = plane.certificate.clone();
        let endpoint = Endpoint::loopback(plane.port, certificate.clone(), &plane.token);
        let writer = Writer::for_sandbox(plane.port, certificate, &plane.token, stop).await?;
        match stop.unless_stopped(plane.wait_until_ready(&writer)).await {
            Ok(ready) => ready?,
            Err(reason) => bail!(reason),
        }

        Ok(Self {
            endpoint,
            version: programs.version,
            writer,
            unsettled: Mutex::default(),
            breakdown: OnceLock::new(),
            _control_plane: plane,
        })
    }

    pub async fn dry_run(&self, request: &Request) -> Response {
        let response = self.writer.dry_run(request).await;
        self.unless_broken(response)
    }

    /// A real write, followed by what the missing controllers would do about it.
    pub async fn deploy(&self, request: &Request) -> Response {
        self.deploy_with_usage(request, &Value::Null).await
    }

    /// `used` is what a ResourceQuota starts with.
    async fn deploy_with_usage(&self, request: &Request, used: &Value) -> Response {
        let Some(request) = seal::storable(request) else {
            return self.dry_run(request).await;
        };

        let response = self.writer.write(&request).await;
        if let Some(stored) = response.object()
            && let Err(failure) = self.follow_up(&request, stored, used).await
        {
            self.break_down(failure);
        }
        self.unless_broken(response)
    }

    async fn follow_up(
        &self,
        request: &Request,
        stored: &Value,
        used: &Value,
    ) -> Result<(), Failure> {
        if stored.is("", "Namespace") {
            self.create_default_account(stored.name()).await?;
        }

        if stored.is("", "ResourceQuota") {
            let status = controllers::quota_status(stored, used);
            let enforced = stored_object(self.writer.write_status(&status).await)?;
            return self.note_stored(request, &enforced).await;
        }
        self.note_stored(request, stored).await
    }

    /// A refusal is no failure: the account is there already, or the real controller would be
    /// refused too.
    async fn create_default_account(&self, namespace: &str) -> Result<(), Failure> {
        let request = controllers::default_account(namespace);
        match self.writer.write(&request).await.reply {
            Reply::Object(_) | Reply::Status(_) => Ok(()),
            Reply::Failed(failure) => Err(failure),
        }
    }

    fn break_down(&self, failure: Failure) {
        self.breakdown.get_or_init(|| failure);
    }

    fn unless_broken(&self, response: Response) -> Response {
        match self.breakdown.get() {
            Some(failure) => Response {
                reply: Reply::Failed(failure.clone()),
                warnings: Vec::new(),
            },
            None => response,
        }
    }

    fn ensure_unbroken(&self) -> Result<()> {
        match self.breakdown.get() {
            Some(failure) => Err(failure.clone().into()),
            None => Ok(()),
        }
    }
}

/// For a write of kubevet's own, whose refusal says nothing about the change.
fn stored_object(response: Response) -> Result<Value, Failure> {
    match response.reply {
        Reply::Object(object) => Ok(object),
        Reply::Status(status) => Err(Failure::ServerError {
            code: status.code,
            message: status.message,
        }),
        Reply::Failed(failure) => Err(failure),
    }
}
