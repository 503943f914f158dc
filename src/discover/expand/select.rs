//! Which of the units that turned up are real. The walk finds a chart, and also the Application that deploys it; only
//! the Application says how.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use super::Node;
use crate::discover::job::Recipe;

/// Returns how many files lie in a source's folder without being deployed by it.
pub(super) fn drop_covered(nodes: &mut [Node]) -> usize {
    // Per root, the files that the units below it read.
    let mut reads = BTreeMap::<usize, HashSet<PathBuf>>::new();
    for node in nodes.iter().filter(|node| node.parent.is_some()) {
        reads
            .entry(node.root)
            .or_default()
            .extend(node.job.recipes.iter().flat_map(Recipe::inputs));
    }
    let is_read = |root: usize, files: &HashSet<PathBuf>| {
        nodes[root]
            .job
            .found_as
            .as_ref()
            .is_some_and(|file| files.contains(file))
    };
    let mut roots: Vec<_> = reads.keys().copied().collect();
    // The outermost go first, so that in a cycle the one that reaches the most stays.
    roots.sort_by_cached_key(|root| {
        (
            reads
                .iter()
                .any(|(other, files)| other != root && is_read(*root, files)),
            usize::MAX - reads[root].len(),
        )
    });
    let (mut deployed, mut covered) = (HashSet::new(), HashSet::new());
    for root in roots {
        match is_read(root, &deployed) {
            true => _ = covered.insert(root),
            false => deployed.extend(reads[&root].iter().cloned()),
        }
    }
    let declared = nodes.iter().filter(|node| !covered.contains(&node.root));
    let folders: HashSet<_> = declared
        .flat_map(|node| node.job.folders.clone())
        .filter(|folder| folder.parent().is_some())
        .collect();
    let mut undeployed = 0;
    for node in nodes {
        let found_as = node.job.found_as.as_ref();
        node.dropped =
            covered.contains(&node.root) || found_as.is_some_and(|file| deployed.contains(file));
        let in_a_source =
            found_as.is_some_and(|file| file.ancestors().any(|folder| folders.contains(folder)));
        if in_a_source && !node.dropped && !node.job.is_named && !reads.contains_key(&node.root) {
            node.dropped = true;
            undeployed += 1;
        }
    }
    undeployed
}

/// The same declaration may be reached twice. Of one in the repository and its live twin, the repository's counts.
pub(super) fn drop_repeated(nodes: &mut [Node]) {
    let mut order: Vec<_> = (0..nodes.len())
        .filter(|index| nodes[*index].parent.is_some() && !nodes[*index].dropped)
        .collect();
    order.sort_by_key(|index| nodes[*index].job.unit.declared_at.is_none());
    let mut seen = BTreeMap::<_, Vec<usize>>::new();
    for index in order {
        let unit = &nodes[index].job.unit;
        let twins = seen.entry(unit.id.clone()).or_default();
        let same_spec = |twin: &usize| {
            !nodes[index].declaration.is_null()
                && nodes[*twin].declaration["spec"] == nodes[index].declaration["spec"]
        };
        if twins.iter().any(same_spec) || (!twins.is_empty() && unit.declared_at.is_none()) {
            nodes[index].dropped = true;
            continue;
        }
        twins.push(index);
        if twins.len() > 1 {
            nodes[index].job.unit.label += &format!(" ({})", twins.len());
            if let crate::model::Provenance::Declared { variant, .. } =
                &mut nodes[index].job.unit.id.provenance
            {
                *variant = twins.len() - 1;
            }
        }
    }
}

/// The nodes that are deployed before this one: its parents, what it names in `dependsOn`, and their HelmReleases.
pub(super) fn dependencies(nodes: &[Node], index: usize) -> BTreeSet<usize> {
    let (mut found, mut open) = (BTreeSet::new(), vec![index]);
    while let Some(current) = open.pop() {
        let unit = &nodes[current].job.unit;
        let mut next = Vec::from_iter(nodes[current].parent);
        if !unit.depends_on.is_empty() {
            let is_named =
                |node: &Node| !node.dropped && unit.depends_on.contains(&node.job.unit.id);
            let is_their_release = |node: &Node| {
                node.job.unit.deployer.conduct().name == "helm"
                    && node.parent.is_some_and(|it| is_named(&nodes[it]))
            };
            next.extend(
                (0..nodes.len())
                    .filter(|it| is_named(&nodes[*it]) || is_their_release(&nodes[*it])),
            );
        }
        open.extend(
            next.into_iter()
                .filter(|it| *it != index && found.insert(*it)),
        );
    }
    found
}
