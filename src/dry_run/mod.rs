//! From answers and the whole change to verdicts and findings, or to a follow-up request. Small rules, one per file.

pub mod canary;
pub mod client;
pub mod crd;
pub mod demands;
pub mod explain;
pub mod follow_up;
pub mod probe;
pub mod rehearsal;
pub mod review;
pub mod route;
pub mod runner;
pub mod server;
pub mod stand_in;
pub mod takeover;
pub mod warnings;

use crate::cluster::ClusterFacts;
use crate::{model::Kinds, timeline::change::Change};
pub use review::{Judgement, Probe, Trial};

/// All that the rules may go by.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub change: &'a Change<'a>,
    pub facts: &'a ClusterFacts,
    pub kinds: &'a Kinds,
    /// The target is an empty sandbox, so what it lacks says nothing about the real cluster.
    pub blank: bool,
}

#[cfg(test)]
mod tests;
