//! What tells units and clusters apart.

use std::path::PathBuf;

use super::ObjectKey;

/// The cluster that a unit is deployed to, as the repository names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ClusterRef {
    /// The cluster of `--context`, or else the current context.
    #[default]
    Default,
    Context(String),
    /// A destination that the configuration does not map. It is never checked against another
    /// cluster.
    Unmapped(String),
}

/// The identity of a unit, the same at the head and at the merge base. Reports show a unit's label,
/// which two units may share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitId {
    pub cluster: ClusterRef,
    pub provenance: Provenance,
}

/// What makes a unit one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Provenance {
    /// The plain files that nothing declares.
    #[default]
    LooseFiles,
    /// A chart or kustomization that nothing declares.
    Folder(PathBuf),
    /// An object of the repository or the cluster declares it.
    Declared {
        by: ObjectKey,
        /// Counts declarations that have one key and differ, as those of two overlays do.
        variant: usize,
    },
}

impl UnitId {
    pub fn declared(cluster: ClusterRef, by: ObjectKey) -> Self {
        let provenance = Provenance::Declared { by, variant: 0 };
        Self {
            cluster,
            provenance,
        }
    }
}
