//! Argo CD: the units that its Applications declare, and what a sync sends for them.

mod application;
mod application_set;
mod cluster;
mod declare;
mod filter;
mod hooks;
mod ignored;
mod installation;
mod jq;
mod options;
mod patterns;
mod project;
mod pruning;
mod settings;
mod snapshot;
mod source;
mod sync;
mod tracking;
mod validate;
mod version;
mod windows;

pub(super) use self::{
    application_set::ApplicationSets, declare::Applications, hooks::wave, tracking::TRACKING_ID,
};
pub use self::{
    jq::run_as_jq, options::option_findings, snapshot::read_for_a_snapshot, source::Plugins,
    sync::ArgoCd, version::ArgoCdVersion,
};

pub(super) const MANAGER: &str = "argocd-controller";
/// Of its annotations.
pub(super) const PREFIX: &str = "argocd.argoproj.io/";

const GROUP: &str = "argoproj.io";
