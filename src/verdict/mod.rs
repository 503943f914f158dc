//! From answers and the whole change to verdicts and findings, or to a follow-up request. Small rules, one per file.

pub mod addresses;
pub mod alterations;
pub mod claims;
pub mod client;
pub mod crd;
pub mod duplicates;
mod explain;
pub mod follow_up;
mod judgement;
mod limits;
pub mod needs;
pub mod ownership;
pub mod pods;
pub mod quota;
pub mod references;
pub mod rehearsal;
pub mod route;
pub mod size;
pub mod stand_in;
pub mod warnings;

use crate::{
    model::{ClusterFacts, Kinds},
    timeline::change::Change,
};
pub use judgement::{Judgement, Probe, Trial};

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
