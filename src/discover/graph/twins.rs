//! Declarations with one name. Those that say the same are one unit; the others, which two overlays
//! may make of one base, each get an identity and a label of their own.

use std::{collections::HashMap, path::PathBuf};

use super::{NodeId, Nodes};
use crate::{
    deployer::UnitDraft,
    model::{Provenance, Twin, UnitId},
};

pub fn settle(nodes: &mut Nodes) {
    let mut repeats = HashMap::new();
    let mut namesakes = HashMap::<_, Vec<NodeId>>::new();
    let mut kept = Vec::new();

    for id in declared_in_order(nodes) {
        let draft = &nodes[id].draft;
        let earlier = namesakes.entry(in_any_namespace(draft)).or_default();
        let original = earlier
            .iter()
            .find(|other| is_repeat(draft, &nodes[**other].draft));
        if let Some(&original) = original {
            repeats.insert(id, original);
        } else {
            earlier.push(id);
            kept.push(id);
        }
    }

    tell_apart(nodes, &kept);
    number_labels(nodes, &kept);
    for (repeat, original) in repeats {
        nodes[repeat].is_dropped = true;
        // Whatever depends on it depends on the original.
        nodes[repeat].draft.unit.id = nodes[original].draft.unit.id.clone();
    }
}

/// Of one in the repository and its live copy, the repository's comes first, and so counts.
fn declared_in_order(nodes: &Nodes) -> Vec<NodeId> {
    let mut declared: Vec<_> = nodes.ids().collect();
    declared.retain(|id| nodes[*id].parent().is_some() && !nodes[*id].is_dropped);
    declared.sort_by_key(|id| is_live(&nodes[*id].draft));
    declared
}

fn is_live(draft: &UnitDraft) -> bool {
    draft.unit.declared_at.is_none()
}

fn in_any_namespace(draft: &UnitDraft) -> UnitId {
    let mut id = draft.unit.id.clone();
    if let Provenance::Declared { by, .. } = &mut id.provenance {
        by.namespace = None;
    }
    id
}

/// A declaration without a namespace may be deployed to any.
fn is_repeat(draft: &UnitDraft, namesake: &UnitDraft) -> bool {
    if let (Some(own), Some(other)) = (namespace_of(draft), namespace_of(namesake))
        && own != other
    {
        return false;
    }
    is_live(draft) || draft.says_the_same_as(namesake)
}

fn namespace_of(draft: &UnitDraft) -> Option<&str> {
    draft.unit.id.declaration()?.namespace.as_deref()
}

fn tell_apart(nodes: &mut Nodes, kept: &[NodeId]) {
    let mut by_identity = HashMap::<_, Vec<NodeId>>::new();
    for &id in kept {
        let identity = nodes[id].draft.unit.id.clone();
        by_identity.entry(identity).or_default().push(id);
    }

    for twins in by_identity.into_values().filter(|twins| twins.len() > 1) {
        let mut counts = HashMap::<PathBuf, usize>::new();
        for id in twins {
            let root_file = nodes.root_file_of(id);
            let found_through = root_file.map(PathBuf::from).unwrap_or_default();
            let count = counts.entry(found_through.clone()).or_default();
            if let Provenance::Declared { twin, .. } = &mut nodes[id].draft.unit.id.provenance {
                *twin = Some(Twin {
                    found_through,
                    index: *count,
                });
            }
            *count += 1;
        }
    }
}

/// The second `shop` of a cluster is shown as `shop (2)`.
fn number_labels(nodes: &mut Nodes, kept: &[NodeId]) {
    let mut counts = HashMap::<_, usize>::new();
    for &id in kept {
        let unit = &mut nodes[id].draft.unit;
        let shown_as = (unit.id.cluster.clone(), unit.label.clone());
        let count = counts.entry(shown_as).or_default();
        *count += 1;
        if *count > 1 {
            unit.label = format!("{} ({count})", unit.label);
        }
    }
}
