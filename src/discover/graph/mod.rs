//! Follows declarations from the bare units down to the leaves, and renders only what is needed on
//! the way.
//!
//! `render` and `follow` take turns: rendering a unit turns up declarations, and following those
//! turns up units.

mod coverage;
mod finish;
mod follow;
mod node;
mod nodes;
mod render;
mod twins;

use std::collections::BTreeSet;

use self::{
    follow::PendingDeclaration,
    node::{Node, Progress},
    nodes::{NodeId, Nodes},
};
use super::{Loader, bare::BareUnit};
use crate::{
    deployer::{Catalog, DeclareContext},
    model::{Origin, secret::Secrets},
};

/// The units of one repository, as far as they are known.
pub struct Discovery<'a> {
    loader: &'a Loader<'a>,
    nodes: Nodes,
    catalog: Catalog,
    pending: Vec<PendingDeclaration>,
    /// Those in the sources of a failed rendering.
    secrets: Secrets,
}

/// Which units to render.
#[derive(Clone, Copy)]
pub enum RenderGoal {
    /// Those that may declare units, or hold what declarations refer to.
    Declarations,
    /// Those that the change touches.
    Selected,
}

impl<'a> Discovery<'a> {
    pub fn new(loader: &'a Loader<'a>, bare_units: Vec<BareUnit>) -> Self {
        let mut nodes = Nodes::default();
        for unit in bare_units {
            nodes.add(Node::bare(unit, loader));
        }
        Self {
            loader,
            nodes,
            catalog: Catalog::default(),
            pending: Vec::new(),
            secrets: Secrets::default(),
        }
    }

    /// Renders the wanted units and follows what they declare, until no wanted unit is left.
    pub async fn render(&mut self, goal: RenderGoal) {
        loop {
            let batch = self.next_batch(goal);
            if !batch.is_empty() {
                self.render_batch(batch).await;
            } else if !self.pending.is_empty() {
                self.follow_pending().await;
            } else {
                return;
            }
        }
    }

    /// Drops the bare units that a declared one deploys. Returns how many files lie in a source's
    /// folder without being deployed by it.
    pub fn drop_covered(&mut self) -> usize {
        coverage::drop_covered(&mut self.nodes)
    }

    fn next_batch(&self, goal: RenderGoal) -> BTreeSet<NodeId> {
        let mut batch = BTreeSet::new();
        for (id, node) in self.nodes.iter() {
            if node.progress == Progress::Waiting && !node.is_dropped && self.wants(goal, node) {
                batch.insert(id);
            }
        }

        // What a unit depends on is its context, and may hold its variables.
        for id in self.nodes.dependencies_of_all(batch.iter().copied()) {
            if self.nodes[id].progress == Progress::Waiting {
                batch.insert(id);
            }
        }
        batch
    }

    fn wants(&self, goal: RenderGoal, node: &Node) -> bool {
        match goal {
            RenderGoal::Declarations => {
                node.may_declare || (node.draft.may_configure_others && self.is_selected(node))
            }
            RenderGoal::Selected => self.is_selected(node),
        }
    }

    /// This may become true later, when a ConfigMap that the unit reads turns up.
    fn is_selected(&self, node: &Node) -> bool {
        if node.is_wholly_changed || node.has_changed_input {
            return true;
        }
        let home = self.nodes.home_of(node);
        let reads = node.post_render_reads();
        reads.iter().any(|key| self.catalog.is_changed(home, key))
    }

    /// `holder` is the node that deploys the declaration.
    fn context<'c>(
        &'c self,
        holder: NodeId,
        declared_at: Option<&'c Origin>,
    ) -> DeclareContext<'c> {
        let options = self.loader.options;
        DeclareContext {
            home: &self.nodes[holder].draft.unit.id.cluster,
            holder: self.nodes.as_holder(holder),
            declared_at,
            tree: &self.loader.tree,
            repo_urls: &options.repo_urls,
            mappings: &options.clusters,
            field_manager: options.bare.field_manager.as_deref(),
            catalog: &self.catalog,
            clusters: self.loader.clusters,
        }
    }
}
