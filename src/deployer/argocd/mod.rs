//! Argo CD: the units that its Applications declare, and what a sync sends for them.

mod application;
mod application_set;
mod declare;
mod hooks;
mod ignored;
mod options;
mod project;
mod pruning;
mod settings;
mod source;
mod sync;
mod tracking;

use crate::repo::glob::{self, Star};

pub(super) use self::{
    application_set::ApplicationSets, declare::Applications, hooks::wave, tracking::TRACKING_ID,
};
pub use self::{options::option_findings, sync::ArgoCd};

pub(super) const MANAGER: &str = "argocd-controller";
/// Of its annotations.
pub(super) const PREFIX: &str = "argocd.argoproj.io/";

const GROUP: &str = "argoproj.io";

/// As in Argo CD, `*` crosses every character.
fn glob_matches(pattern: &str, text: &str) -> bool {
    pattern == "*"
        || pattern == text
        || glob::compile(pattern, Star::CrossesSlashes).is_ok_and(|glob| glob.is_match(text))
}
