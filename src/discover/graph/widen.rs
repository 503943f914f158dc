//! Widens the selection to what the change governs in units that it leaves alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{Discovery, Node, NodeId, Progress};
use crate::{
    discover::influence::{BeforeAndAfter, Influence, may_govern},
    model::{ClusterRef, Finding, Manifest, Object, ObjectKey, Role, Rule, list_some},
};

const MOST_UNITS_SHOWN: usize = 5;

/// Each with the cluster in which it holds.
type Influences = Vec<(ClusterRef, Influence)>;

impl Discovery<'_> {
    pub(super) async fn widen(&mut self, base: &mut Discovery<'_>) {
        let influences = self.influences(base);
        if influences.is_empty() {
            return;
        }

        // A unit that is rendered for this may declare further ones.
        let mut looked_at = 0;
        let mut candidates = BTreeSet::new();
        while looked_at < self.nodes.count() {
            let new = self.nodes.iter().skip(looked_at);
            let reached = new.filter(|(_, node)| may_be_reached(node, &influences));
            candidates.extend(reached.map(|(id, _)| id));
            looked_at = self.nodes.count();
            self.render_all(None, |id, _| candidates.contains(&id))
                .await;
        }
        self.findings.extend(self.not_looked_into(&candidates));

        // At the merge base too, to tell which of their failures are old.
        let mut counterparts = BTreeSet::new();
        let selecting = by_namespace(&influences);
        for id in candidates {
            self.nodes[id].governed = governed_in(&self.nodes[id], &selecting);
            if !self.nodes[id].governed.is_empty() {
                counterparts.extend(self.counterpart_id(id, base));
            }
        }
        base.render_all(None, |id, _| counterparts.contains(&id))
            .await;
    }

    fn influences(&self, base: &Discovery<'_>) -> Influences {
        let before = base.governors();
        let after = self.governors();
        let policy_named = |name: &str| {
            let mut objects = self.units().flat_map(objects_of);
            objects.find(|object| {
                object.kind() == "ValidatingAdmissionPolicy" && object.name() == name
            })
        };

        let mut influences = Vec::new();
        for place in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (cluster, key) = place;
            let (before, after) = (before.get(place), after.get(place));
            // A Namespace that its deployer created stays when that unit goes.
            if after.is_none() && before.is_some_and(|manifest| manifest.role == Role::Implied) {
                continue;
            }
            let versions = BeforeAndAfter {
                before: before.map(|manifest| &manifest.object),
                after: after.map(|manifest| &manifest.object),
                namespace: key.namespace.as_deref(),
            };
            if let Some(influence) = Influence::of(&versions, policy_named) {
                influences.push(((*cluster).clone(), influence));
            }
        }
        influences
    }

    /// The objects of the touched units that may govern others.
    fn governors(&self) -> BTreeMap<(&ClusterRef, ObjectKey), &Manifest> {
        let mut governors = BTreeMap::new();
        for node in self.units().filter(|node| node.is_touched) {
            let unit = &node.draft.unit;
            for manifest in &unit.manifests {
                if may_govern(&manifest.object) {
                    let key = unit.likely_key_of(&manifest.object);
                    governors.insert((&unit.id.cluster, key), manifest);
                }
            }
        }
        governors
    }

    fn not_looked_into(&self, candidates: &BTreeSet<NodeId>) -> Option<Finding> {
        let mut labels = Vec::new();
        for node in candidates.iter().map(|id| &self.nodes[*id]) {
            if node.progress == Progress::Failed && !node.is_plain_file() {
                labels.push(format!("`{}`", node.draft.unit.label));
            }
        }
        if labels.is_empty() {
            return None;
        }

        let message = format!(
            "the change may bear on {}, which could not be rendered",
            list_some(&labels, MOST_UNITS_SHOWN)
        );
        let hint = "a run without --changed-since says why";
        Some(Finding::warning(Rule::PartlyChecked, message).hint(hint))
    }
}

fn objects_of(node: &Node) -> impl Iterator<Item = &Value> {
    let manifests = node.draft.unit.manifests.iter();
    manifests.map(|manifest| &manifest.object)
}

fn may_be_reached(node: &Node, influences: &Influences) -> bool {
    if node.is_dropped || node.is_selected {
        return false;
    }
    // Looking at its objects costs nothing.
    if node.progress == Progress::Rendered {
        return true;
    }

    let text = text_of(node);
    let mut influences = influences_on(node, influences);
    influences.any(|influence| influence.clues().iter().all(|clue| text.contains(clue)))
}

fn influences_on<'a>(
    node: &'a Node,
    influences: &'a Influences,
) -> impl Iterator<Item = &'a Influence> {
    let own = influences
        .iter()
        .filter(|(cluster, _)| *cluster == node.draft.unit.id.cluster);
    own.map(|(_, influence)| influence)
}

/// All that is written of a unit: its destination, its declaration and its files.
fn text_of(node: &Node) -> String {
    let mut text = node.draft.unit.namespace.clone().unwrap_or_default();
    text.extend(node.declaration().map(Value::to_string));
    for input in node.draft.inputs() {
        // An input may be a folder, or absent.
        let bytes = input.tree.read_bytes(input.path).unwrap_or_default();
        text.push_str(&String::from_utf8_lossy(&bytes));
    }
    text
}

/// The influences that can select an object. Under `None` are those that are not for one namespace.
type Selecting<'a> = HashMap<(&'a ClusterRef, Option<&'a str>), Vec<&'a Influence>>;

fn by_namespace(influences: &Influences) -> Selecting<'_> {
    let mut selecting = Selecting::new();
    for (cluster, influence) in influences {
        let namespace = match influence {
            Influence::Users { .. } => continue,
            Influence::Namespace(name) => name.as_deref(),
            Influence::Versions { .. } | Influence::Admission(_) | Influence::Kinds(_) => None,
        };
        selecting
            .entry((cluster, namespace))
            .or_default()
            .push(influence);
    }
    selecting
}

fn governed_in(node: &Node, selecting: &Selecting<'_>) -> BTreeSet<usize> {
    let unit = &node.draft.unit;

    let mut governed = BTreeSet::new();
    for (index, manifest) in unit.manifests.iter().enumerate() {
        let namespace = unit.likely_key_of(&manifest.object).namespace;
        let places =
            [None, namespace.as_deref()].map(|name| selecting.get(&(&unit.id.cluster, name)));
        let mut influences = places.into_iter().flatten().flatten();
        if manifest.role == Role::Check
            && influences.any(|influence| influence.selects(&manifest.object, namespace.as_deref()))
        {
            governed.insert(index);
        }
    }
    governed
}
