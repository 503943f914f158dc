//! Whether what is applied then works: its Pods start, find a node, and get their traffic.
//!
//! These checks look at the cluster after the deploy. They come after the dry runs, which show what
//! really changes, so that nothing is read or said of what stays as it is.

mod after;
mod claims;
mod endpoints;
mod held;
mod host_ports;
mod images;
mod kubelet;
mod makers;
mod nodes;
mod own_webhook;
mod pods_per_node;
mod references;
mod shared_claim;
mod started;
mod surge;
mod targets;

pub use self::{after::ClusterAfter, images::new_images};
use super::Findings;
use crate::cluster::Reads;

const CHECKS: &[&dyn RolloutCheck] = &[
    &claims::UnboundClaims,
    &endpoints::Endpoints,
    &held::HeldUpdates,
    &host_ports::TakenHostPorts,
    &images::Images,
    &kubelet::Kubelet,
    &nodes::RoomOnNodes,
    &own_webhook::OwnWebhook,
    &pods_per_node::PodsPerNode,
    &references::References,
    &shared_claim::SharedClaim,
    &surge::Surge,
    &targets::Targets,
];

/// One rule about what becomes of the deploy.
trait RolloutCheck {
    /// Says what `run` will look up. This is called again with the results in, for reads that
    /// depend on those.
    fn needs(&self, _after: &ClusterAfter<'_>, _reads: &mut Reads) {}

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings);
}

pub fn needs(after: &ClusterAfter<'_>, reads: &mut Reads) {
    for check in CHECKS {
        check.needs(after, reads);
    }
}

pub fn run_all(after: &ClusterAfter<'_>, findings: &mut Findings) {
    for check in CHECKS {
        check.run(after, findings);
    }
}

/// What a check says of a sample in which the server accepts every object as it is.
#[cfg(test)]
fn findings_of(
    check: &dyn RolloutCheck,
    sample: &crate::timeline::sample::Sample,
) -> Vec<crate::model::Finding> {
    super::findings_by(sample, |context, findings| {
        check.run(&ClusterAfter::new(context), findings);
    })
}
