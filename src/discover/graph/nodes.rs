//! The nodes of the graph, and its two kinds of edge: "declares" and "depends on".

use std::{
    collections::{BTreeSet, HashMap},
    iter,
    ops::{Index, IndexMut},
    path::{Path, PathBuf},
};

use super::{Node, node::Lineage};
use crate::{
    deployer::{Holder, Precedence},
    model::{ClusterRef, Provenance, UnitId},
};

/// Nodes are numbered in the order in which they turn up, which is also that of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(usize);

impl NodeId {
    pub fn of(holder: Holder) -> Self {
        Self(holder.unit)
    }

    /// Its position in a [`Precedence`].
    pub fn position(self) -> usize {
        self.0
    }
}

/// A forest, whose roots are the bare units.
#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    /// The bare ones, by the file that makes each one. That of a chart may make several.
    bare: HashMap<(PathBuf, Provenance), NodeId>,
    /// The declared ones, by the identity that `dependsOn` knows them by. Twins share that.
    declared: HashMap<UnitId, Vec<NodeId>>,
    /// The children that are awaited with their parent.
    awaited_children: HashMap<NodeId, Vec<NodeId>>,
}

impl Nodes {
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = NodeId(self.nodes.len());
        if let Some(parent) = node.parent() {
            let unit_id = node.draft.unit.id.clone();
            self.declared.entry(unit_id).or_default().push(id);
            if node.draft.is_awaited_with_parent {
                self.awaited_children.entry(parent).or_default().push(id);
            }
        }
        if let Some(file) = node.bare_file() {
            let provenance = node.draft.unit.id.provenance.clone();
            self.bare.insert((file.into(), provenance), id);
        }
        self.nodes.push(node);
        id
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.ids().zip(&self.nodes)
    }

    /// The same bare unit as `node`, which is of another revision.
    pub fn bare_like(&self, node: &Node) -> Option<NodeId> {
        let provenance = node.draft.unit.id.provenance.clone();
        self.bare
            .get(&(node.bare_file()?.into(), provenance))
            .copied()
    }

    pub fn declared_as(&self, unit_id: &UnitId) -> &[NodeId] {
        self.declared.get(unit_id).map_or(&[], Vec::as_slice)
    }

    /// The node itself, then the one that declares it, and so on.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        iter::successors(Some(id), |id| self[*id].parent())
    }

    /// Whether a declaration that was read from a cluster leads to it.
    pub fn stems_from_a_cluster(&self, id: NodeId) -> bool {
        matches!(self[self.root_of(id)].lineage, Lineage::Cluster)
    }

    pub fn root_of(&self, id: NodeId) -> NodeId {
        self.ancestors(id).last().unwrap_or(id)
    }

    /// The file, chart or kustomization that leads to the node.
    pub fn root_file_of(&self, id: NodeId) -> Option<&Path> {
        self[self.root_of(id)].bare_file()
    }

    pub fn as_holder(&self, id: NodeId) -> Holder {
        Holder {
            unit: id.0,
            root: self.root_of(id).0,
        }
    }

    /// The cluster that the node's declaration is deployed to.
    pub fn home_of<'a>(&'a self, node: &'a Node) -> &'a ClusterRef {
        let holder = node.parent().map_or(node, |parent| &self[parent]);
        &holder.draft.unit.id.cluster
    }

    /// For whoever asks about the dependencies of many nodes.
    pub fn precedence(&self) -> Precedence {
        let mut precedence = Precedence::default();
        for (id, node) in self.iter() {
            let direct = self.direct_dependencies_of(id).into_iter();
            precedence.add(&node.draft.unit.id, direct.map(NodeId::position).collect());
        }
        precedence
    }

    /// The nodes that are deployed before this one.
    pub fn dependencies_of(&self, id: NodeId) -> BTreeSet<NodeId> {
        let mut dependencies = self.dependencies_of_all([id]);
        dependencies.remove(&id);
        dependencies
    }

    pub fn dependencies_of_all(&self, ids: impl IntoIterator<Item = NodeId>) -> BTreeSet<NodeId> {
        let mut found = BTreeSet::new();
        let mut open = Vec::from_iter(ids);
        while let Some(id) = open.pop() {
            for dependency in self.direct_dependencies_of(id) {
                if found.insert(dependency) {
                    open.push(dependency);
                }
            }
        }
        found
    }

    /// Its parent, the units that it names, and all that is awaited with those.
    fn direct_dependencies_of(&self, id: NodeId) -> Vec<NodeId> {
        let node = &self[id];
        let mut direct = Vec::from_iter(node.parent());
        for unit_id in &node.draft.depends_on {
            for &named in self.declared_as(unit_id) {
                if !self[named].is_dropped {
                    self.add_with_awaited(named, &mut direct);
                }
            }
        }
        direct
    }

    fn add_with_awaited(&self, id: NodeId, ids: &mut Vec<NodeId>) {
        ids.push(id);
        for &child in self.awaited_children.get(&id).into_iter().flatten() {
            self.add_with_awaited(child, ids);
        }
    }

    pub fn into_vec(self) -> Vec<Node> {
        self.nodes
    }
}

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}
