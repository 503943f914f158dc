//! Which units are rendered, and in which order.

use std::collections::BTreeSet;

use super::{Discovery, Node, NodeId, Progress, coverage};

impl Discovery<'_> {
    /// Finds out what the repository deploys. That must be known in full before any bare chart or
    /// overlay is rendered for nothing. `other` is the graph of the other revision.
    pub(super) async fn find_units(&mut self, other: Option<&Discovery<'_>>) {
        self.render_all(other, |node| {
            node.is_plain_file()
                || node.may_declare
                || (node.draft.may_configure_others && node.is_touched)
        })
        .await;
        self.files_passed_over += coverage::drop_covered(&mut self.nodes);
    }

    /// Returns whether there was anything to render.
    pub(super) async fn render_touched(&mut self, other: Option<&Discovery<'_>>) -> bool {
        self.render_all(other, |node| node.is_touched).await
    }

    /// Renders the wanted units and follows what they declare, until no wanted unit is left.
    async fn render_all(
        &mut self,
        other: Option<&Discovery<'_>>,
        is_wanted: impl Fn(&Node) -> bool,
    ) -> bool {
        let mut has_rendered = false;
        loop {
            if let Some(other) = other {
                self.touch_what_may_differ(other);
            }

            let batch = self.waiting(&is_wanted);
            if !batch.is_empty() {
                self.render_batch(self.with_dependencies(batch)).await;
                has_rendered = true;
            } else if !self.pending.is_empty() {
                self.follow_pending().await;
            } else {
                return has_rendered;
            }
        }
    }

    fn waiting(&self, is_wanted: impl Fn(&Node) -> bool) -> BTreeSet<NodeId> {
        let mut waiting = BTreeSet::new();
        for (id, node) in self.nodes.iter() {
            if node.progress == Progress::Waiting && !node.is_dropped && is_wanted(node) {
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
