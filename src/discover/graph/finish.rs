//! From the finished graph to its units and findings.

use std::{collections::HashSet, mem, ptr, sync::Arc};

use super::{Discovery, Node, NodeId, Progress, node::Lineage, twins};
use crate::{
    deployer::{Overrides, Precedence, Predecessors, Requirement, Unit},
    discover::Loaded,
    model::{Effect, Finding, ObjectKey, Role, UnitId},
};

/// A node's edges, by the identities of units.
struct Relatives {
    parent: Option<UnitId>,
    predecessors: Predecessors,
}

impl Discovery<'_> {
    pub(super) fn finish(mut self) -> Loaded {
        twins::settle(&mut self.nodes);
        self.hand_requirements_to_parents();

        let mut findings = mem::take(&mut self.findings);
        // Of a unit that is left out, only a failure to declare others is news.
        self.unselect_what_is_left_out(|node| !node.may_declare());
        findings.extend(self.findings_of_units());
        self.unselect_what_is_left_out(|_| true);
        let mut loaded = Loaded {
            findings,
            files_passed_over: self.files_passed_over,
            unknown_units: self.unknown_units(),
            secrets: mem::take(&mut self.secrets),
            ..Loaded::default()
        };

        let precedence = Arc::new(self.nodes.precedence());
        let relatives: Vec<_> = self
            .nodes
            .ids()
            .map(|id| self.relatives_of(id, &precedence))
            .collect();
        let mut units = Vec::new();
        for (node, relatives) in self.nodes.into_vec().into_iter().zip(relatives) {
            if is_unit(&node) {
                units.push(into_unit(node, relatives));
            }
        }
        loaded.add_units(units);
        loaded
    }

    fn unselect_what_is_left_out(&mut self, condition: fn(&Node) -> bool) {
        for id in self.nodes.ids() {
            let node = &mut self.nodes[id];
            if node.is_left_out(self.loader.options) && condition(node) {
                node.is_selected = false;
                node.governed.clear();
            }
        }
    }

    /// What a declaration names is in its parent's cluster, which need not be its unit's.
    fn hand_requirements_to_parents(&mut self) {
        for id in self.nodes.ids() {
            let node = &self.nodes[id];
            let Lineage::Declared { parent, by } = &node.lineage else {
                continue;
            };

            let mut requirements = Vec::new();
            for target in node.draft.required() {
                requirements.push(Requirement {
                    by: ObjectKey::of(by),
                    at: node.draft.unit.declared_at.clone(),
                    target: target.clone(),
                });
            }
            let parent = *parent;
            self.nodes[parent]
                .draft
                .unit
                .requirements
                .extend(requirements);
        }
    }

    /// Only those of selected units are this change's concern.
    fn findings_of_units(&self) -> Vec<Finding> {
        let selected: Vec<_> = self.units().filter(|node| node.is_selected).collect();

        let mut findings = Vec::new();
        for node in &selected {
            findings.extend_from_slice(&node.draft.findings);
            findings.extend_from_slice(&node.draft.remarks);
            findings.extend(self.standing_objections(node));
        }
        findings.extend(self.failed_references(&selected));
        findings.extend(self.failed_connections(&selected));
        findings
    }

    fn standing_objections(&self, node: &Node) -> Vec<Finding> {
        let home = self.nodes.home_of(node);
        let mut findings = Vec::new();
        for objection in &node.draft.objections {
            let finding = objection.finding.clone();
            match &objection.unless_defined {
                Some(key) if self.catalog.digests(home, key).next().is_some() => {}
                Some(_) if self.changes_what_is_unknown(node) => {
                    findings.push(finding.with_effect(Effect::Unchecked));
                }
                _ => findings.push(finding),
            }
        }
        findings
    }

    /// Whether another unit of the change could not be rendered, and so may hold any object.
    fn changes_what_is_unknown(&self, besides: &Node) -> bool {
        let others = self
            .units()
            .filter(|node| node.is_selected && !ptr::eq(*node, besides));
        let mut findings = others.flat_map(|node| &node.draft.findings);
        findings.any(|finding| finding.effect == Effect::Unchecked)
    }

    /// One for each object, however many units refer to it.
    fn failed_references(&self, selected: &[&Node]) -> Vec<Finding> {
        let mut reported = HashSet::new();
        let mut findings = Vec::new();
        for node in selected {
            for (key, finding) in &node.draft.consulted.failures {
                if reported.insert((self.nodes.home_of(node), key)) {
                    findings.push(finding.clone());
                }
            }
        }
        findings
    }

    /// That a cluster cannot be used is reported with its objects. These are for the clusters that
    /// have none to check, but hold the declaration of a unit that has.
    fn failed_connections(&self, selected: &[&Node]) -> Vec<Finding> {
        let mut checked = selected.to_vec();
        checked.retain(|node| has_objects_to_check(&node.draft.unit));
        let mut reported: HashSet<_> = checked
            .iter()
            .map(|node| &node.draft.unit.id.cluster)
            .collect();

        let mut findings = Vec::new();
        for node in checked {
            if let Some(finding) = &node.draft.consulted.not_connected
                && reported.insert(self.nodes.home_of(node))
            {
                findings.push(finding.clone());
            }
        }
        findings
    }

    fn unknown_units(&self) -> Vec<UnitId> {
        let mut unknown = Vec::new();
        for (_, node) in self.nodes.iter() {
            // A plain file that was broken before the change says nothing about the others.
            let is_old_news = node.is_plain_file() && !node.is_selected;
            if node.progress != Progress::Rendered && !node.is_dropped && !is_old_news {
                unknown.push(node.draft.unit.id.clone());
            }
        }
        unknown
    }

    fn relatives_of(&self, id: NodeId, precedence: &Arc<Precedence>) -> Relatives {
        let id_of = |id: NodeId| self.nodes[id].draft.unit.id.clone();
        Relatives {
            parent: self.nodes[id].parent().map(id_of),
            predecessors: Predecessors::of(precedence, id.position()),
        }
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

fn into_unit(node: Node, relatives: Relatives) -> Unit {
    let mut unit = node.draft.unit;
    if node.is_selected || !node.governed.is_empty() {
        let files = node
            .draft
            .sources
            .iter()
            .flat_map(|source| source.overrides());
        unit.overrides = Overrides::new(unit.declared_at.clone(), files.collect());
    }
    unit.parent = relatives.parent;
    unit.predecessors = relatives.predecessors;
    if let Lineage::Declared { by, .. } = &node.lineage {
        unit.declared_by = Some(ObjectKey::of(by));
        unit.is_opaque = node.progress != Progress::Rendered;
    }

    if !node.is_selected {
        unit.leftovers.clear();
    }
    // With nothing else to check, the Namespace that the deployer creates needs no check either.
    if !node.is_selected || !has_objects_to_check(&unit) {
        for (index, manifest) in unit.manifests.iter_mut().enumerate() {
            if !node.governed.contains(&index) {
                manifest.role = Role::Context;
            }
        }
    }
    unit
}

fn has_objects_to_check(unit: &Unit) -> bool {
    let mut manifests = unit.manifests.iter();
    manifests.any(|manifest| manifest.role == Role::Check)
}
