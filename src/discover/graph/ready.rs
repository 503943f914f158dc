//! Passes on a copy of each unit that is sure to be checked, as soon as it is rendered, so that its
//! cluster can be asked while others still render.

use std::collections::HashSet;

use super::{
    Discovery, NodeId, Progress,
    render::{Rendering, has_failure},
};
use crate::{
    deployer::{Consulted, Unit},
    source::Rendered,
};

impl Discovery<'_> {
    /// With a `head`, this graph is the merge base's, and shows which of the head's units differ.
    pub(super) async fn announce(
        &self,
        id: NodeId,
        rendering: &Rendering,
        head: Option<&Discovery<'_>>,
    ) {
        // Until all units are known, a bare one may turn out to be deployed to another cluster.
        if !self.knows_all_units || self.nodes[id].is_left_out(self.loader.options) {
            return;
        }
        // A live declaration may turn out to repeat one of the repository.
        if self.nodes.stems_from_a_cluster(id) {
            return;
        }
        // Whatever finds no room is asked about with the rest.
        let Some(Ok(room)) = self.ready.map(|ready| ready.try_reserve()) else {
            return;
        };
        let Some(own) = self.copy_of_unit(id, rendering).await else {
            return;
        };

        let Some(head) = head else {
            return room.send(own);
        };
        if let Some(node) = self.counterpart(id, head)
            && node.progress == Progress::Rendered
            && node.is_touched
            && !node.is_dropped
            && has_other_objects(&node.draft.unit, &own)
        {
            room.send(node.draft.unit.clone());
        }
    }

    /// `None` if a part of it is missing.
    async fn copy_of_unit(&self, id: NodeId, rendering: &Rendering) -> Option<Unit> {
        let mut unit = self.nodes[id].draft.unit.clone();
        let mut outputs = match rendering {
            Rendering::Plain(outputs) => outputs.clone(),
            Rendering::Planned(plan) => {
                unit.deployer = plan.deployer.clone().unwrap_or(unit.deployer);
                vec![Rendered::from(plan.contents.clone())]
            }
        };

        let obstacles = self
            .post_render(id, &mut outputs, &mut Consulted::default())
            .await;
        for Rendered { contents, .. } in outputs {
            if has_failure(&contents.findings) {
                return None;
            }
            unit.manifests.extend(contents.manifests);
        }
        obstacles.is_empty().then_some(unit)
    }
}

fn has_other_objects(unit: &Unit, before: &Unit) -> bool {
    let old: HashSet<_> = before
        .manifests
        .iter()
        .map(|manifest| &manifest.object)
        .collect();
    let mut manifests = unit.manifests.iter();
    manifests.any(|manifest| !old.contains(&manifest.object))
}
