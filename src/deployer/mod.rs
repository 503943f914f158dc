//! What a deployer sends. Each deployer is a pure function from an object and its live state to an `Intent`, and
//! `request` turns that into the write itself.

pub mod argocd;
pub mod auto;
pub mod clusters;
pub mod declaration;
pub mod flux;
pub mod helm;
pub mod intent;
pub mod kubectl;
pub mod request;
pub mod spinnaker;
pub mod takeover;
pub mod unit;

use serde_json::Value;

use self::unit::Deployer;
use crate::{k8s::managed_fields::MANAGER_ANNOTATION, model::Object, timeline::change::Item};
pub use argocd::option_findings as argocd_option_findings;
pub use intent::{Conflicts, Intent, Method, OnInvalid, Takeover, Timing, Tool, UnknownFields};
pub use request::{
    as_create, body_for_create, needs_schema, request, spare_name, transition, without_generated,
};
pub use takeover::predict;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn intent(item: &Item<'_>, live: Option<&Value>) -> Intent {
    let object = item.object_in_place();
    let (deployer, reason) = match &item.unit.deployer {
        Deployer::Auto => auto::choose(&object, live),
        given => (given.clone(), None),
    };
    let manager = object
        .annotation(MANAGER_ANNOTATION)
        .map(Into::into)
        .or_else(|| item.unit.field_manager.clone());
    let mut intent = match &deployer {
        Deployer::Auto => auto::last_resort(object),
        Deployer::Kubectl {
            server_side,
            force_conflicts,
        } => kubectl::intent(object, live, *server_side, *force_conflicts),
        Deployer::ArgoCd(options) => argocd::intent(object, live, options, item),
        Deployer::Flux(options) => flux::intent(object, live, options),
        Deployer::HelmRelease => helm::intent(object),
        Deployer::Spinnaker => spinnaker::intent(object, live),
    };
    intent.reason = reason;
    intent.manager = manager.unwrap_or(intent.manager);
    intent
}

/// The manager of a deployer's ordinary writes.
pub fn usual_manager(deployer: &Deployer) -> &'static str {
    match deployer {
        Deployer::Auto => auto::MANAGER,
        Deployer::Kubectl {
            server_side: true, ..
        } => kubectl::SERVER_SIDE_MANAGER,
        Deployer::Kubectl { .. } | Deployer::Spinnaker => kubectl::CLIENT_SIDE_MANAGER,
        Deployer::ArgoCd(_) => argocd::MANAGER,
        Deployer::Flux(_) => flux::MANAGER,
        Deployer::HelmRelease => helm::MANAGER,
    }
}

#[cfg(test)]
mod tests;
