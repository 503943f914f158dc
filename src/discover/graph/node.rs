//! One unit in the graph: how it was reached, whether the change touches it, and how far it has
//! got.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;

use super::{Holds, NodeId, preview::Preview, render::has_failure};
use crate::{
    deployer::{DECLARERS, UnitDraft},
    discover::{Loader, Options, bare::BareUnit, walk::Naming},
    model::{ObjectKey, Provenance},
    source::Input,
};

/// A draft, and what discovery has learnt about it.
pub struct Node {
    pub draft: UnitDraft,
    pub lineage: Lineage,
    pub preview: Preview,
    pub progress: Progress,
    /// Its declaration could not be followed, so it may read any file.
    pub has_unknown_inputs: bool,
    /// It may differ from the merge base, and so is rendered.
    pub is_touched: bool,
    /// All of it is judged.
    pub is_selected: bool,
    /// Otherwise, the indices of the manifests that are judged since the change governs them.
    pub governed: BTreeSet<usize>,
    /// Something else deploys the same files, or nothing does.
    pub is_dropped: bool,
}

/// How a node was reached.
pub enum Lineage {
    Bare {
        file: Option<PathBuf>,
        naming: Naming,
    },
    /// It is no unit, but the parent of the declarations that were read from the cluster.
    Cluster,
    Declared {
        parent: NodeId,
        /// The object that the parent deploys. It may declare several units.
        by: Rc<Value>,
    },
}

/// How far a node's rendering has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Waiting,
    Rendered,
    Failed,
}

impl Node {
    pub fn bare(unit: BareUnit, loader: &Loader<'_>) -> Self {
        let BareUnit {
            draft,
            file,
            naming,
        } = unit;
        Self::new(draft, Lineage::Bare { file, naming }, loader)
    }

    pub fn cluster(draft: UnitDraft, loader: &Loader<'_>) -> Self {
        Self {
            is_touched: true,
            ..Self::new(draft, Lineage::Cluster, loader)
        }
    }

    pub fn declared(draft: UnitDraft, parent: NodeId, by: Rc<Value>, loader: &Loader<'_>) -> Self {
        let mut declarers = DECLARERS.iter();
        let is_leaf =
            declarers.any(|declarer| declarer.kind().matches(&by) && declarer.is_leaf(&by));
        Self {
            has_unknown_inputs: has_failure(&draft.findings) && !is_leaf,
            ..Self::new(draft, Lineage::Declared { parent, by }, loader)
        }
    }

    fn new(draft: UnitDraft, lineage: Lineage, loader: &Loader<'_>) -> Self {
        let mut node = Self {
            preview: Preview::of(&draft),
            draft,
            lineage,
            progress: Progress::Waiting,
            has_unknown_inputs: false,
            is_touched: false,
            is_selected: false,
            governed: BTreeSet::new(),
            is_dropped: false,
        };
        let is_of_no_concern =
            node.is_left_out(loader.options) && !node.is_plain_file() && !node.may_declare();
        node.is_touched =
            !is_of_no_concern && (loader.changed.is_none() || node.has_changed_input(loader));
        node
    }

    /// Whether its own objects are not to be checked.
    pub fn is_left_out(&self, options: &Options) -> bool {
        let is_listed = matches!(self.draft.unit.id.provenance, Provenance::Listed(..));
        options.is_declared_only && !is_listed && matches!(self.lineage, Lineage::Bare { .. })
    }

    pub fn has_changed_input(&self, loader: &Loader<'_>) -> bool {
        let draft = &self.draft;
        let mut watched: Vec<&Path> = draft.watched_paths().map(PathBuf::as_path).collect();
        // Where it is not even known what would be read, any change nearby counts.
        if draft.sources.is_empty() {
            watched.extend(draft.folders.iter().map(PathBuf::as_path));
            watched.extend(self.bare_file());
        }

        let inputs = inputs_in_checkout(draft);
        watched.extend(inputs.iter().map(PathBuf::as_path));
        watched.iter().any(|path| loader.is_changed(path))
    }

    /// It must be rendered to find out which files the repository deploys.
    pub fn may_declare(&self) -> bool {
        self.preview.holds >= Holds::Declarations
    }

    pub fn parent(&self) -> Option<NodeId> {
        match self.lineage {
            Lineage::Declared { parent, .. } => Some(parent),
            Lineage::Bare { .. } | Lineage::Cluster => None,
        }
    }

    /// The file that makes it a bare unit.
    pub fn bare_file(&self) -> Option<&Path> {
        match &self.lineage {
            Lineage::Bare { file, .. } => file.as_deref(),
            Lineage::Cluster | Lineage::Declared { .. } => None,
        }
    }

    pub fn is_named(&self) -> bool {
        matches!(self.lineage, Lineage::Bare { naming, .. } if naming == Naming::Named)
    }

    pub fn is_plain_file(&self) -> bool {
        matches!(self.lineage, Lineage::Bare { .. })
            && self.draft.unit.id.provenance == Provenance::LooseFiles
    }

    pub fn is_bare_folder(&self) -> bool {
        matches!(
            self.draft.unit.id.provenance,
            Provenance::Folder(_) | Provenance::Listed(..)
        )
    }

    /// What says how the unit is deployed. One that only carries a finding has no spec of its own.
    pub fn declaration(&self) -> Option<&Value> {
        match &self.lineage {
            Lineage::Declared { by, .. } => Some(self.draft.spec.as_ref().unwrap_or(&by["spec"])),
            Lineage::Bare { .. } | Lineage::Cluster => None,
        }
    }

    /// The objects that it looks up, before or after it is rendered.
    pub fn referents(&self) -> Vec<ObjectKey> {
        let mut keys = self.post_render_reads();
        keys.extend(self.draft.consulted.asked.iter().cloned());
        keys
    }

    pub fn post_render_reads(&self) -> Vec<ObjectKey> {
        match &self.draft.post_render {
            Some(post_render) => post_render.reads(),
            None => Vec::new(),
        }
    }
}

/// What a unit's sources read, at whichever revision.
pub fn inputs_of(draft: &UnitDraft) -> Vec<PathBuf> {
    paths_of(draft.inputs())
}

/// A pinned revision is no part of the checkout.
pub fn inputs_in_checkout(draft: &UnitDraft) -> Vec<PathBuf> {
    paths_of(draft.inputs().filter(|input| !input.tree.is_pinned))
}

pub fn paths_of<'a>(inputs: impl IntoIterator<Item = Input<'a>>) -> Vec<PathBuf> {
    let inputs = inputs.into_iter();
    inputs
        .map(|input| input.tree.repository_path(input.path))
        .collect()
}
