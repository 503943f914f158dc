//! From the finished graph to its units and findings.

use std::{collections::HashSet, mem};

use super::{Discovery, Node, NodeId, Progress, node::Lineage, twins};
use crate::{
    deployer::Unit,
    discover::Loaded,
    model::{Finding, Role, UnitId},
};

impl Discovery<'_> {
    pub fn finish(mut self) -> Loaded {
        twins::settle(&mut self.nodes);

        let mut loaded = Loaded {
            findings: self.take_findings(),
            unknown_units: self.unknown_units(),
            secrets: mem::take(&mut self.secrets),
            has_structure: self.nodes.iter().any(|(_, node)| !node.is_plain_file()),
            ..Loaded::default()
        };

        let dependencies: Vec<_> = self.nodes.ids().map(|id| self.depends_on(id)).collect();
        let mut units = Vec::new();
        for (node, depends_on) in self.nodes.into_vec().into_iter().zip(dependencies) {
            if is_unit(&node) {
                units.push(into_unit(node, depends_on));
            }
        }
        loaded.add_units(units);
        loaded
    }

    /// Only those of selected units are this change's concern.
    fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut failed_objects = HashSet::new();
        let mut of_failures = Vec::new();

        for id in self.nodes.ids() {
            if self.nodes[id].is_dropped || !self.is_selected(&self.nodes[id]) {
                continue;
            }
            let draft = &mut self.nodes[id].draft;
            findings.append(&mut draft.findings);
            for failure in draft.consulted.failures.drain(..) {
                // A cluster that cannot be used gives one finding for all of its objects.
                let is_new = failed_objects.insert((failure.cluster, failure.key))
                    && !of_failures.contains(&failure.finding);
                if is_new {
                    of_failures.push(failure.finding);
                }
            }
        }

        findings.append(&mut of_failures);
        findings
    }

    fn unknown_units(&self) -> Vec<UnitId> {
        let mut unknown = Vec::new();
        for (_, node) in self.nodes.iter() {
            // A plain file that was broken before the change says nothing about the others.
            let is_old_news = node.is_plain_file() && !self.is_selected(node);
            if node.progress != Progress::Rendered && !node.is_dropped && !is_old_news {
                unknown.push(node.draft.unit.id.clone());
            }
        }
        unknown
    }

    fn depends_on(&self, id: NodeId) -> Vec<UnitId> {
        let dependencies = self.nodes.dependencies_of(id).into_iter();
        dependencies
            .map(|dependency| self.nodes[dependency].draft.unit.id.clone())
            .collect()
    }
}

/// A declared unit exists even if it was not rendered, whereas a bare one is only a guess.
fn is_unit(node: &Node) -> bool {
    match node.lineage {
        _ if node.is_dropped => false,
        Lineage::Declared { .. } => true,
        Lineage::Bare { .. } => node.progress != Progress::Waiting,
        Lineage::Cluster => false,
    }
}

fn into_unit(node: Node, depends_on: Vec<UnitId>) -> Unit {
    let mut unit = node.draft.unit;
    unit.depends_on = depends_on;
    if node.progress == Progress::Rendered {
        unit.is_opaque = false;
    }

    // With nothing else to check, the Namespace that the deployer creates needs no check either.
    let mut roles = unit.manifests.iter().map(|manifest| manifest.role);
    if !roles.any(|role| role == Role::Check) {
        for manifest in &mut unit.manifests {
            manifest.role = Role::Context;
        }
    }
    unit
}
