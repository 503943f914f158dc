//! One unit in the graph: how it was reached, whether the change touches it, and how far it has
//! got.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::NodeId;
use crate::{
    deployer::{DECLARERS, UnitDraft},
    discover::{Loader, bare::BareUnit, walk::Naming},
    model::{ObjectKey, Provenance, Role},
    source::{Input, Source},
};

/// A draft, and what discovery has learnt about it.
pub struct Node {
    pub draft: UnitDraft,
    pub lineage: Lineage,
    pub progress: Progress,
    /// All of it is checked, since what declares or configures it has changed.
    pub is_wholly_changed: bool,
    /// The change touches one of its sources, or a folder that it watches.
    pub has_changed_input: bool,
    /// It must be rendered to find out what the repository deploys.
    pub may_declare: bool,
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
            is_wholly_changed: true,
            ..Self::new(draft, Lineage::Cluster, loader)
        }
    }

    /// `role` is that of the declaration, which is to be checked if the change touches it.
    pub fn declared(draft: UnitDraft, parent: NodeId, role: Role, loader: &Loader<'_>) -> Self {
        let mut node = Self::new(draft, Lineage::Declared { parent }, loader);
        node.is_wholly_changed |= role == Role::Check;
        node
    }

    fn new(draft: UnitDraft, lineage: Lineage, loader: &Loader<'_>) -> Self {
        let is_wholly_changed = loader.changed.is_none()
            || draft.consulted.is_changed
            || draft.settings.iter().any(|file| loader.is_changed(file));
        let mut node = Self {
            draft,
            lineage,
            progress: Progress::Waiting,
            is_wholly_changed,
            has_changed_input: false,
            may_declare: false,
            is_dropped: false,
        };
        node.has_changed_input = node.is_touched(loader);
        node.may_declare = node.is_plain_file() || node.has_mark_of_a_declarer();
        node
    }

    fn is_touched(&self, loader: &Loader<'_>) -> bool {
        let draft = &self.draft;
        let mut watched: Vec<&Path> = draft.watched.iter().map(PathBuf::as_path).collect();
        // Where it is not even known what would be read, any change nearby counts.
        if draft.sources.is_empty() {
            watched.extend(draft.folders.iter().map(PathBuf::as_path));
            watched.extend(self.bare_file());
        }

        let mut sources = draft.sources.iter();
        watched.iter().any(|path| loader.is_changed(path))
            || sources.any(|source| is_source_changed(&**source, loader))
    }

    fn has_mark_of_a_declarer(&self) -> bool {
        static MARKS: LazyLock<Regex> = LazyLock::new(|| {
            let marks: Vec<_> = DECLARERS
                .iter()
                .map(|declarer| declarer.file_pattern())
                .collect();
            Regex::new(&marks.join("|")).expect("valid patterns")
        });

        let mut inputs = self.draft.sources.iter().flat_map(|source| source.inputs());
        inputs.any(|Input { tree, path }| {
            // An input may be a folder, or absent.
            let bytes = tree.read_bytes(path).unwrap_or_default();
            MARKS.is_match(&bytes)
        })
    }

    pub fn parent(&self) -> Option<NodeId> {
        match self.lineage {
            Lineage::Declared { parent } => Some(parent),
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

    pub fn post_render_reads(&self) -> Vec<ObjectKey> {
        match &self.draft.post_render {
            Some(post_render) => post_render.reads(),
            None => Vec::new(),
        }
    }
}

pub fn is_source_changed(source: &dyn Source, loader: &Loader<'_>) -> bool {
    let Some(changed) = loader.changed else {
        return true;
    };
    let inputs = inputs_in_checkout(source);
    inputs.iter().any(|path| changed.touches(path))
}

/// What a source reads of the checkout. A pinned revision is no part of that.
pub fn inputs_in_checkout(source: &dyn Source) -> Vec<PathBuf> {
    let inputs = source.inputs().into_iter();
    inputs
        .filter(|input| !input.tree.is_pinned)
        .map(|input| input.tree.repository_path(input.path))
        .collect()
}
