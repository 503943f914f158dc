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
    /// Such a chart, as one of its entries in the configuration has it.
    Listed(PathBuf, usize),
    /// An object of the repository or the cluster declares it. Moving that object's file leaves the
    /// unit the same.
    Declared { by: ObjectKey, twin: Option<Twin> },
}

/// Tells apart declarations that have one key and differ, as those of two overlays do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Twin {
    /// The file, chart or kustomization that leads to the declaration. Unlike a count of all the
    /// twins, it stays the same when another one comes or goes.
    pub found_through: PathBuf,
    /// Counts those that one file leads to.
    pub index: usize,
}

impl UnitId {
    pub fn declared(cluster: ClusterRef, by: ObjectKey) -> Self {
        let provenance = Provenance::Declared { by, twin: None };
        Self {
            cluster,
            provenance,
        }
    }

    /// What a unit shares with its twins. It stays the same when the first twin comes, or the last goes.
    pub fn without_twin(&self) -> Self {
        match self.declaration() {
            Some(by) => Self::declared(self.cluster.clone(), by.clone()),
            None => self.clone(),
        }
    }

    /// The object that declares the unit.
    pub fn declaration(&self) -> Option<&ObjectKey> {
        match &self.provenance {
            Provenance::Declared { by, .. } => Some(by),
            Provenance::LooseFiles | Provenance::Folder(_) | Provenance::Listed(..) => None,
        }
    }
}
