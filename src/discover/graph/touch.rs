//! Which units may differ between two revisions, as far as that shows without rendering them. The
//! rules are the same from either side.

use super::{Discovery, Holds, Node, NodeId, Progress};
use crate::model::{ClusterRef, ObjectKey};

impl Discovery<'_> {
    /// A unit whose own files have changed is touched from the start. This adds the others.
    pub(super) fn touch_what_may_differ(&mut self, other: &Discovery<'_>) {
        for id in self.nodes.ids() {
            if !self.nodes[id].is_touched && self.may_differ(id, other) {
                self.nodes[id].is_touched = true;
            }
        }
    }

    fn may_differ(&self, id: NodeId, other: &Discovery<'_>) -> bool {
        let node = &self.nodes[id];
        if self.finds_changed(self.nodes.home_of(node), &node.referents(), other) {
            return true;
        }
        // Only once it is rendered can its leaves be looked at themselves.
        if node.preview.holds == Holds::Leaves
            && self.finds_changed(
                &node.draft.unit.id.cluster,
                &node.preview.referents(),
                other,
            )
        {
            return true;
        }

        match (self.counterpart(id, other), node.parent()) {
            // A file that is gone is an input only at the merge base.
            (Some(counterpart), _) => {
                counterpart.is_touched || counterpart.declaration() != node.declaration()
            }
            // It is missing from the other side for good, unless that has yet to render its parent.
            (None, Some(parent)) => {
                self.nodes[parent].is_touched || !self.is_waiting_in(parent, other)
            }
            (None, None) => false,
        }
    }

    /// The same unit at the other revision.
    pub(super) fn counterpart<'o>(&self, id: NodeId, other: &'o Discovery<'_>) -> Option<&'o Node> {
        Some(&other.nodes[self.counterpart_id(id, other)?])
    }

    pub(super) fn counterpart_id(&self, id: NodeId, other: &Discovery<'_>) -> Option<NodeId> {
        let node = &self.nodes[id];
        if node.parent().is_none() {
            return other.nodes.bare_like(node);
        }

        // Two overlays may each make their own unit of one declaration.
        let namesakes = other.nodes.declared_as(&node.draft.unit.id);
        let found_through = self.nodes.root_file_of(id);
        let best = namesakes.iter().min_by_key(|namesake| {
            let namesake_node = &other.nodes[**namesake];
            (
                other.nodes.root_file_of(**namesake) != found_through,
                namesake_node.is_dropped,
                namesake_node.declaration() != node.declaration(),
            )
        });
        best.copied()
    }

    /// Whether the change alters, adds or removes one of these objects.
    pub(super) fn finds_changed(
        &self,
        home: &ClusterRef,
        keys: &[ObjectKey],
        other: &Discovery<'_>,
    ) -> bool {
        keys.iter().any(|key| {
            self.has_own_version(home, key, other) || other.has_own_version(home, key, self)
        })
    }

    /// Whether a touched unit holds a version of the object that the other side is known to lack.
    fn has_own_version(&self, home: &ClusterRef, key: &ObjectKey, other: &Discovery<'_>) -> bool {
        self.catalog.digests(home, key).any(|(holder, digest)| {
            let holder = NodeId::of(holder);
            let mut others = other.catalog.digests(home, key);
            self.nodes[holder].is_touched
                && !self.is_waiting_in(holder, other)
                && others.all(|(_, theirs)| theirs != digest)
        })
    }

    fn is_waiting_in(&self, id: NodeId, other: &Discovery<'_>) -> bool {
        let counterpart = self.counterpart(id, other);
        counterpart.is_some_and(|node| node.progress == Progress::Waiting && !node.is_dropped)
    }
}
