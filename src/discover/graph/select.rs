//! Which units are judged: those whose declaration or rendered objects differ from the merge base's.

use std::collections::HashSet;

use serde_json::Value;

use super::{Discovery, Node, NodeId, Progress};

impl Discovery<'_> {
    pub(super) fn select_touched(&mut self) {
        for id in self.nodes.ids() {
            self.nodes[id].is_selected = self.nodes[id].is_touched;
        }
    }

    pub(super) fn select_what_differs(&mut self, base: &Discovery<'_>) {
        if self.loader.changed.is_none() {
            return self.select_touched();
        }
        for id in self.nodes.ids() {
            self.nodes[id].is_selected = self.nodes[id].is_touched && self.differs(id, base);
        }
    }

    fn differs(&self, id: NodeId, base: &Discovery<'_>) -> bool {
        let node = &self.nodes[id];
        // Nothing says which plain files are applied together, so each changed one stands for itself.
        if node.is_plain_file() {
            return true;
        }
        let Some(before) = self.counterpart(id, base) else {
            return true;
        };

        // A project or a source bears on the sync itself, whereas a variable shows in the objects.
        let mut settings = node.referents();
        let variables = node.post_render_reads();
        settings.retain(|key| !variables.contains(key));

        node.declaration() != before.declaration()
            || self.finds_changed(self.nodes.home_of(node), &settings, base)
            || !renders_the_same(node, before)
    }
}

/// What has failed to render cannot be compared.
pub fn renders_the_same(one: &Node, other: &Node) -> bool {
    one.progress == Progress::Rendered
        && other.progress == Progress::Rendered
        && one.draft.unit.manifests.len() == other.draft.unit.manifests.len()
        && objects_of(one) == objects_of(other)
        && messages_of(one) == messages_of(other)
}

fn objects_of(node: &Node) -> HashSet<&Value> {
    let manifests = node.draft.unit.manifests.iter();
    manifests.map(|manifest| &manifest.object).collect()
}

/// A new file that the deployer skips leaves the objects as they are, and is still news.
fn messages_of(node: &Node) -> Vec<&str> {
    let manifests = node.draft.unit.manifests.iter();
    let of_manifests = manifests.flat_map(|manifest| &manifest.findings);
    let findings = node.draft.findings.iter().chain(of_manifests);
    findings.map(|finding| finding.message.as_str()).collect()
}
