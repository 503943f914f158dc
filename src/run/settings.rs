//! The options of a check, after flags, variables and `.kubevet.yaml` have been weighed.

use std::{ops::RangeInclusive, path::PathBuf};

use crate::{
    cluster::Access,
    model::{Finding, Gates, Manifest},
    report::waivers::Waiver,
};

pub struct Settings {
    pub access: Access,
    /// Takes the place of every cluster.
    pub sandbox: Option<SandboxTarget>,
    pub load: crate::discover::Options,
    pub checks: Checks,
    pub gates: Gates,
    pub waivers: Vec<Waiver>,
    /// What is amiss with the options, short of stopping the run.
    pub findings: Vec<Finding>,
}

#[derive(Clone)]
pub struct SandboxTarget {
    pub state: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Checks {
    pub pod_probes: bool,
    pub diff: bool,
    pub rehearse: bool,
    pub stand_in: Option<String>,
    pub kube_version: Option<String>,
    pub node_ports: RangeInclusive<u64>,
    pub max_object_bytes: usize,
    pub canaries: Vec<Manifest>,
    pub progress: bool,
}
