//! A unit that waits for one which does not exist, or for itself, is never deployed.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{Discovery, Node, NodeId};
use crate::{
    deployer::Dependency,
    model::{ClusterRef, Effect, Failure, Finding, Lookup, ObjectKey, Rule, Unread},
};

/// Of one cycle.
const MOST_UNITS_SHOWN: usize = 6;

/// The declared nodes, by the object that declares each.
struct Declared<'a> {
    discovery: &'a Discovery<'a>,
    by_key: HashMap<&'a ObjectKey, Vec<NodeId>>,
}

impl Discovery<'_> {
    pub(super) async fn report_endless_waits(&mut self) {
        let declared = Declared::of(self);
        let in_or_behind_a_cycle = declared.in_or_behind_a_cycle();

        let mut findings = Vec::new();
        for (id, node) in self.nodes.iter().filter(|(_, node)| !node.is_dropped) {
            for dependency in &node.draft.waits_for {
                let home = self.nodes.home_of(node);
                let finding = match declared.find(home, &dependency.key) {
                    Some(awaited) if in_or_behind_a_cycle.contains(&awaited) => {
                        declared.cycle_through(id, dependency)
                    }
                    Some(_) => None,
                    None => self.if_not_live(node, dependency).await,
                };
                if let Some(finding) = finding {
                    findings.push(node.draft.placed(finding.field(dependency.field.clone())));
                }
            }
        }
        self.findings.extend(findings);
    }

    /// It may come from another repository.
    async fn if_not_live(&self, node: &Node, dependency: &Dependency) -> Option<Finding> {
        let clusters = self.loader.clusters;
        if !node.is_selected || clusters.are_blank() {
            return None;
        }

        let key = &dependency.key;
        match clusters.read(self.nodes.home_of(node), key.clone()).await {
            Lookup::Found(_) => None,
            Lookup::Absent if self.has_unread_sources() => {
                let why = "which is not in the cluster, nor in a source that could be read";
                Some(endless(key, why).with_effect(Effect::Warning))
            }
            Lookup::Absent => {
                let why = "which is neither in the cluster nor in what was checked";
                Some(endless(key, why))
            }
            // The unit's objects say so already.
            Lookup::Unknown(Unread {
                failure: Failure::NotConnected(_),
                ..
            }) => None,
            Lookup::Unknown(unread) => Some(unread.finding("its dependencies were not checked")),
        }
    }
}

impl<'a> Declared<'a> {
    fn of(discovery: &'a Discovery<'a>) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for (id, node) in discovery.nodes.iter().filter(|(_, node)| !node.is_dropped) {
            if let Some(key) = node.draft.unit.id.declaration() {
                by_key.entry(key).or_default().push(id);
            }
        }
        Self { discovery, by_key }
    }

    /// A folder that no cluster is mapped to may be deployed to any.
    fn find(&self, home: &ClusterRef, key: &ObjectKey) -> Option<NodeId> {
        let nodes = &self.discovery.nodes;
        let home_of = |id: &NodeId| nodes.home_of(&nodes[*id]);

        let namesakes = self.by_key.get(key)?.iter().copied();
        let mut unmapped = namesakes.clone();
        namesakes
            .clone()
            .find(|id| home_of(id) == home)
            .or_else(|| unmapped.find(|id| [home, home_of(id)].contains(&&ClusterRef::Default)))
    }

    /// What is left when each node that waits for no other is taken away, again and again.
    fn in_or_behind_a_cycle(&self) -> HashSet<NodeId> {
        let nodes = &self.discovery.nodes;
        let mut waiters_of = HashMap::<_, Vec<_>>::new();
        let mut open_waits = HashMap::<_, usize>::new();
        for (id, node) in nodes.iter() {
            for dependency in &node.draft.waits_for {
                if let Some(awaited) = self.find(nodes.home_of(node), &dependency.key) {
                    waiters_of.entry(awaited).or_default().push(id);
                    *open_waits.entry(id).or_default() += 1;
                }
            }
        }

        let mut free = Vec::from_iter(nodes.ids().filter(|id| !open_waits.contains_key(id)));
        while let Some(id) = free.pop() {
            for waiter in waiters_of.remove(&id).unwrap_or_default() {
                let waits = open_waits.entry(waiter).or_default();
                *waits -= 1;
                if *waits == 0 {
                    open_waits.remove(&waiter);
                    free.push(waiter);
                }
            }
        }
        open_waits.into_keys().collect()
    }

    /// Searches breadth first, so that the shortest cycle is the one to be named.
    fn cycle_through(&self, start: NodeId, first: &Dependency) -> Option<Finding> {
        let nodes = &self.discovery.nodes;
        if !nodes[start].is_selected {
            return None;
        }

        let mut came_from = HashMap::new();
        let mut open = VecDeque::from([(start, first)]);
        while let Some((waiter, dependency)) = open.pop_front() {
            let Some(awaited) = self.find(nodes.home_of(&nodes[waiter]), &dependency.key) else {
                continue;
            };
            if came_from.contains_key(&awaited) {
                continue;
            }
            came_from.insert(awaited, waiter);
            if awaited == start {
                return Some(self.cycle(start, &came_from));
            }
            open.extend(
                nodes[awaited]
                    .draft
                    .waits_for
                    .iter()
                    .map(|next| (awaited, next)),
            );
        }
        None
    }

    fn cycle(&self, start: NodeId, came_from: &HashMap<NodeId, NodeId>) -> Finding {
        let label_of = |id: NodeId| format!("`{}`", self.discovery.nodes[id].draft.unit.label);

        let mut members = vec![came_from[&start]];
        while let Some(&last) = members.last()
            && last != start
        {
            members.push(came_from[&last]);
        }

        let shown = members.iter().rev().take(MOST_UNITS_SHOWN);
        let mut labels: Vec<_> = shown.copied().map(label_of).collect();
        if members.len() > MOST_UNITS_SHOWN {
            labels.push(format!("… ({} more)", members.len() - MOST_UNITS_SHOWN));
        }
        labels.push(label_of(start));

        let message = format!(
            "it is never applied, since its dependencies form a cycle: {}",
            labels.join(" waits for ")
        );
        Finding::error(Rule::ApplyOrder, message).hint("remove one of these dependencies")
    }
}

fn endless(key: &ObjectKey, why: &str) -> Finding {
    let message = format!("it is never applied, since it waits for {key}, {why}");
    Finding::error(Rule::DependencyMissing, message)
        .hint("correct the name or the namespace, or remove the dependency")
}
