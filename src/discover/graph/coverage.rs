//! Which bare units are real. The walk finds a chart, and also the object that declares it; only
//! that object says how the chart is deployed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use super::{
    Node, NodeId, Nodes,
    node::{inputs_in_checkout, paths_of},
};
use crate::discover::{bare::without_bystanders, walk::is_repository_root};

/// For each root that declares anything, the files that the units below it read, at any revision.
type FilesByRoot = BTreeMap<NodeId, HashSet<PathBuf>>;

/// The bare units that lie in a source's folder without being deployed by it.
#[derive(Default)]
pub struct Undeployed {
    pub count: usize,
    /// The plain files among them that the source does not leave out on purpose.
    pub unlisted: Vec<PathBuf>,
}

/// Drops the bare units that a declared one deploys, or passes over.
pub fn drop_covered(nodes: &mut Nodes) -> Undeployed {
    let files_by_root = files_by_root(nodes);
    drop_deployed(nodes, &files_by_root);
    drop_undeployed(nodes, &files_by_root)
}

/// A root that is itself deployed goes with all below it: those units are reached again, the way
/// that they are really deployed.
fn drop_deployed(nodes: &mut Nodes, files_by_root: &FilesByRoot) {
    let covered_roots = covered_roots(nodes, files_by_root);
    let mut deployed = HashSet::new();
    for (root, files) in files_by_root {
        if !covered_roots.contains(root) {
            deployed.extend(files.iter().cloned());
        }
    }

    for id in nodes.ids() {
        let is_below_covered = covered_roots.contains(&nodes.root_of(id));
        nodes[id].is_dropped = is_below_covered || is_among(&nodes[id], &deployed);
    }
}

/// The roots that others deploy. Of those that deploy each other, one stays.
fn covered_roots(nodes: &Nodes, files_by_root: &FilesByRoot) -> HashSet<NodeId> {
    let mut deployed = HashSet::new();
    let mut covered_roots = HashSet::new();
    for root in outermost_first(nodes, files_by_root) {
        if is_among(&nodes[root], &deployed) {
            covered_roots.insert(root);
        } else {
            deployed.extend(files_by_root[&root].iter().cloned());
        }
    }
    covered_roots
}

/// Takes out the declared units whose root another one deploys, and which so are likely to be
/// reached a second time. Returns those of them that would stay if nothing more turned up.
pub fn take_likely_doubles(nodes: &Nodes, ids: &mut BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let mut declared = ids.clone();
    declared.retain(|id| nodes[*id].parent().is_some());
    if declared.is_empty() {
        return declared;
    }

    let mut files_by_root = files_by_root(nodes);
    files_by_root.retain(|root, _| !nodes[*root].is_dropped);
    let deployed = deployed_roots(nodes, &files_by_root);
    let covered = covered_roots(nodes, &files_by_root);

    declared.retain(|id| deployed.contains(&nodes.root_of(*id)));
    ids.retain(|id| !declared.contains(id));
    declared.retain(|id| !covered.contains(&nodes.root_of(*id)));
    declared
}

fn drop_undeployed(nodes: &mut Nodes, files_by_root: &FilesByRoot) -> Undeployed {
    let sources = SourceFolders::of(nodes);

    let mut undeployed = Undeployed::default();
    for id in nodes.ids() {
        let node = &mut nodes[id];
        let stands_alone = node.is_named() || files_by_root.contains_key(&id);
        if node.is_dropped || stands_alone {
            continue;
        }

        let is_excluded = is_among(node, &sources.excluded);
        if is_excluded || is_inside(node, &sources.all) {
            node.is_dropped = true;
            undeployed.count += 1;
        }
        if !is_excluded && node.is_plain_file() && is_inside(node, &sources.read) {
            undeployed
                .unlisted
                .extend(node.bare_file().map(PathBuf::from));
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
            files.extend(without_bystanders(paths_of(source.inputs())));
        }
    }
    files_by_root
}

/// First those that no other root deploys. In a cycle, the one that reaches the most is first.
fn outermost_first(nodes: &Nodes, files_by_root: &FilesByRoot) -> Vec<NodeId> {
    let deployed = deployed_roots(nodes, files_by_root);
    let mut roots: Vec<_> = files_by_root.keys().copied().collect();
    roots.sort_by_key(|root| (deployed.contains(root), Reverse(files_by_root[root].len())));
    roots
}

/// Those whose file a unit below another root reads.
fn deployed_roots(nodes: &Nodes, files_by_root: &FilesByRoot) -> HashSet<NodeId> {
    let mut readers = HashMap::<_, Vec<NodeId>>::new();
    for (root, files) in files_by_root {
        for file in files {
            readers.entry(file.as_path()).or_default().push(*root);
        }
    }

    let mut deployed = HashSet::new();
    for root in files_by_root.keys() {
        let readers = nodes[*root].bare_file().and_then(|file| readers.get(file));
        if readers.into_iter().flatten().any(|reader| reader != root) {
            deployed.insert(*root);
        }
    }
    deployed
}

/// Where the declared sources are. The repository's root is left out, or it would hide everything.
#[derive(Default)]
struct SourceFolders {
    all: HashSet<PathBuf>,
    /// Those that are known to be read as the checkout has them.
    read: HashSet<PathBuf>,
    /// The files that a source leaves out on purpose.
    excluded: HashSet<PathBuf>,
}

impl SourceFolders {
    fn of(nodes: &Nodes) -> Self {
        let mut sources = Self::default();
        for (_, node) in nodes.iter().filter(|(_, node)| !node.is_dropped) {
            let draft = &node.draft;
            let folders = draft
                .folders
                .iter()
                .filter(|folder| !is_repository_root(folder));
            sources.all.extend(folders.clone().cloned());
            if !node.has_unknown_inputs && !inputs_in_checkout(draft).is_empty() {
                sources.read.extend(folders.cloned());
            }
            sources.excluded.extend(draft.excluded.iter().cloned());
        }
        sources
    }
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
