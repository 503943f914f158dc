//! Which units are rendered, and in which order.

use std::collections::BTreeSet;

use super::{Discovery, Holds, Node, NodeId, Progress, coverage};

/// One turn of discovery.
enum Turn {
    Render(BTreeSet<NodeId>),
    Follow,
    Done,
}

impl Discovery<'_> {
    /// Finds out what the repository deploys. That must be known in full before any bare chart or
    /// overlay is rendered for nothing. `other` is the graph of the other revision.
    pub(super) async fn find_units(&mut self, other: Option<&Discovery<'_>>) {
        self.render_all(other, |_, node| {
            let may_matter = node.preview.holds == Holds::Leaves || node.draft.may_configure_others;
            node.is_plain_file() || node.may_declare() || (may_matter && node.is_touched)
        })
        .await;

        let undeployed = coverage::drop_covered(&mut self.nodes);
        self.files_passed_over += undeployed.count;
        self.unlisted.extend(undeployed.unlisted);
        self.knows_all_units = true;
    }

    /// Returns whether there was anything to render.
    pub(super) async fn render_touched(&mut self, other: Option<&Discovery<'_>>) -> bool {
        self.render_all(other, |_, node| node.is_touched || node.may_declare())
            .await
    }

    /// Renders the wanted units and follows what they declare, until no wanted unit is left.
    pub(super) async fn render_all(
        &mut self,
        other: Option<&Discovery<'_>>,
        is_wanted: impl Fn(NodeId, &Node) -> bool,
    ) -> bool {
        let mut has_rendered = false;
        loop {
            if let Some(other) = other {
                self.touch_what_may_differ(other);
            }
            match self.next_turn(self.waiting(&is_wanted)) {
                Turn::Render(batch) => {
                    self.render_batch(self.with_dependencies(batch), other)
                        .await;
                    has_rendered = true;
                }
                Turn::Follow => self.follow_pending().await,
                Turn::Done => return has_rendered,
            }
        }
    }

    fn next_turn(&self, mut wanted: BTreeSet<NodeId>) -> Turn {
        let doubles = coverage::take_likely_doubles(&self.nodes, &mut wanted);

        // A bare folder waits for the declarations, since one of those may deploy it.
        let (mut folders, others): (BTreeSet<_>, BTreeSet<_>) =
            wanted.into_iter().partition(|id| {
                let node = &self.nodes[*id];
                node.is_bare_folder() && node.preview.holds != Holds::Settings
            });
        if !others.is_empty() {
            return Turn::Render(others);
        }
        if self.pending.iter().any(|pending| !pending.goes_last()) {
            return Turn::Follow;
        }
        if !doubles.is_empty() {
            return Turn::Render(doubles);
        }

        coverage::retain_undeclared(&self.nodes, &mut folders);
        folders.extend(self.holders_of_what_is_sought());
        if !folders.is_empty() {
            Turn::Render(folders)
        } else if !self.pending.is_empty() {
            Turn::Follow
        } else {
            Turn::Done
        }
    }

    /// The units that seem to hold an object which a pending declaration names, and no other has.
    fn holders_of_what_is_sought(&self) -> BTreeSet<NodeId> {
        let mut sought = BTreeSet::new();
        for pending in &self.pending {
            sought.extend(pending.references());
        }
        sought.retain(|name| !self.catalog.has_any_named(name));

        let mut holders = self.waiting(|_, node| !node.preview.names.is_disjoint(&sought));
        coverage::retain_undeclared(&self.nodes, &mut holders);
        holders
    }

    fn waiting(&self, is_wanted: impl Fn(NodeId, &Node) -> bool) -> BTreeSet<NodeId> {
        let mut waiting = BTreeSet::new();
        for (id, node) in self.nodes.iter() {
            if node.progress == Progress::Waiting && !node.is_dropped && is_wanted(id, node) {
                waiting.insert(id);
            }
        }
        waiting
    }

    /// What a unit depends on is its context, and may hold its variables.
    fn with_dependencies(&self, mut batch: BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        for id in self.nodes.dependencies_of_all(batch.iter().copied()) {
            if self.nodes[id].progress == Progress::Waiting {
                batch.insert(id);
            }
        }
        batch
    }
}
