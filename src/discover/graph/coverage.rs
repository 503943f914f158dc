//! Which bare units are real. The walk finds a chart, and also the object that declares it; only
//! that object says how the chart is deployed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use super::{Node, NodeId, Nodes, node::inputs_in_checkout};
use crate::discover::bare::without_bystanders;

/// For each root that declares anything, the files that the units below it read.
type FilesByRoot = BTreeMap<NodeId, HashSet<PathBuf>>;

/// Returns how many files lie in a source's folder without being deployed by it.
pub fn drop_covered(nodes: &mut Nodes) -> usize {
    let files_by_root = files_by_root(nodes);

    // A root that is itself deployed goes, with all below it: those units are reached again, the
    // way that they are really deployed.
    let mut deployed = HashSet::new();
    let mut covered_roots = HashSet::new();
    for root in outermost_first(nodes, &files_by_root) {
        if is_among(&nodes[root], &deployed) {
            covered_roots.insert(root);
        } else {
            deployed.extend(files_by_root[&root].iter().cloned());
        }
    }
    for id in nodes.ids() {
        let is_below_covered = covered_roots.contains(&nodes.root_of(id));
        nodes[id].is_dropped = is_below_covered || is_among(&nodes[id], &deployed);
    }

    let folders = source_folders(nodes);
    let mut undeployed = 0;
    for id in nodes.ids() {
        let node = &mut nodes[id];
        let stands_alone = node.is_named() || files_by_root.contains_key(&id);
        if !node.is_dropped && !stands_alone && is_inside(node, &folders) {
            node.is_dropped = true;
            undeployed += 1;
        }
    }
    undeployed
}

/// Leaves out the bare units that a declared one is known to deploy by now.
pub fn retain_undeclared(nodes: &Nodes, ids: &mut BTreeSet<NodeId>) {
    if ids.is_empty() {
        return;
    }
    let mut files_by_root = files_by_root(nodes);
    files_by_root.retain(|root, _| !nodes[*root].is_dropped);

    let deployed = files_by_root.into_values().flatten().collect();
    ids.retain(|id| !is_among(&nodes[*id], &deployed));
}

fn files_by_root(nodes: &Nodes) -> FilesByRoot {
    let mut files_by_root = FilesByRoot::new();
    for (id, node) in nodes.iter() {
        if node.parent().is_none() {
            continue;
        }
        let files = files_by_root.entry(nodes.root_of(id)).or_default();
        for source in &node.draft.sources {
            files.extend(without_bystanders(inputs_in_checkout(&**source)));
        }
    }
    files_by_root
}

/// First those that no other root deploys. In a cycle, the one that reaches the most is first.
fn outermost_first(nodes: &Nodes, files_by_root: &FilesByRoot) -> Vec<NodeId> {
    let mut readers = HashMap::<_, Vec<NodeId>>::new();
    for (root, files) in files_by_root {
        for file in files {
            readers.entry(file.as_path()).or_default().push(*root);
        }
    }

    let mut roots: Vec<_> = files_by_root.keys().copied().collect();
    roots.sort_by_cached_key(|root| {
        let readers = nodes[*root].bare_file().and_then(|file| readers.get(file));
        let is_deployed = readers.into_iter().flatten().any(|reader| reader != root);
        (is_deployed, Reverse(files_by_root[root].len()))
    });
    roots
}

/// The repository's root is left out, or it would hide everything.
fn source_folders(nodes: &Nodes) -> HashSet<PathBuf> {
    let mut folders = HashSet::new();
    for (_, node) in nodes.iter() {
        if !node.is_dropped {
            folders.extend(node.draft.folders.iter().cloned());
        }
    }
    folders.remove(&PathBuf::new());
    folders
}

fn is_among(node: &Node, files: &HashSet<PathBuf>) -> bool {
    node.bare_file().is_some_and(|file| files.contains(file))
}

fn is_inside(node: &Node, folders: &HashSet<PathBuf>) -> bool {
    let Some(file) = node.bare_file() else {
        return false;
    };
    file.ancestors().any(|folder| folders.contains(folder))
}
