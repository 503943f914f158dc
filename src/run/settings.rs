//! The options of a check, after flags, variables and `.kubevet.yaml` have been weighed.

use std::path::PathBuf;

use crate::{
    cluster::Access,
    discover,
    dry_run::ReviewOptions,
    model::{ExitRules, Finding},
    report::waivers::Waiver,
};

/// All that a run is told.
pub struct Settings {
    pub access: Access,
    /// Takes the place of every cluster.
    pub sandbox: Option<SandboxTarget>,
    pub load: discover::Options,
    pub review: ReviewOptions,
    pub exit_rules: ExitRules,
    pub waivers: Vec<Waiver>,
    /// False if the merge base has its charts rendered with other values than it is given here.
    pub tells_old_failures: bool,
    /// What is amiss with the options, short of stopping the run.
    pub findings: Vec<Finding>,
}

/// The sandbox of `--sandbox`.
#[derive(Clone)]
pub struct SandboxTarget {
    /// The objects that it starts with.
    pub state: Option<PathBuf>,
}
