//! Renders units, and takes in what they turn out to hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use futures_util::future::join_all;

use super::{Discovery, NodeId, Progress, follow::PendingDeclaration};
use crate::{
    deployer::{Consulted, Plan, Unit},
    model::{Effect, Finding, Manifest},
    repo::Obstacle,
    source::{RenderCache, RenderContext, Rendered},
    yaml::Contents,
};

/// What a unit's sources give.
pub(super) enum Rendering {
    /// One output for each.
    Plain(Vec<Rendered>),
    Planned(Box<Plan>),
}

impl Discovery<'_> {
    pub(super) async fn render_batch(
        &mut self,
        batch: BTreeSet<NodeId>,
        other: Option<&Discovery<'_>>,
    ) {
        let precedence = self.nodes.precedence();
        let positions: BTreeSet<_> = batch.iter().map(|id| id.position()).collect();
        let depths = precedence.depths(|_| true);
        let depths_in_batch = precedence.depths(|position| positions.contains(&position));

        // A plan goes by the units before it, so it waits for those of this batch.
        let mut rounds = BTreeMap::<_, BTreeSet<_>>::new();
        for id in batch {
            let mut round = 0;
            if self.nodes[id].draft.planner.is_some() {
                round = depths_in_batch[id.position()];
            }
            rounds.entry(round).or_default().insert(id);
        }

        for round in rounds.into_values() {
            let renderings = join_all(round.iter().map(|id| self.render(*id, other))).await;
            self.take_in_all(round.into_iter().zip(renderings).collect(), &depths)
                .await;
        }
    }

    async fn render(&self, id: NodeId, other: Option<&Discovery<'_>>) -> Rendering {
        let rendering = self.render_sources(id).await;
        if self.nodes[id].is_touched {
            self.announce(id, &rendering, other).await;
        }
        rendering
    }

    async fn take_in_all(&mut self, mut rendered: Vec<(NodeId, Rendering)>, depths: &[usize]) {
        // A unit that reads objects comes after those that may hold them.
        rendered.sort_by_cached_key(|(id, _)| {
            let reads_objects = !self.nodes[*id].post_render_reads().is_empty();
            (reads_objects, depths[id.position()])
        });

        for (id, rendering) in rendered {
            let mut outputs = match rendering {
                Rendering::Plain(outputs) => outputs,
                Rendering::Planned(plan) => vec![self.adopt(id, *plan)],
            };
            let mut consulted = mem::take(&mut self.nodes[id].draft.consulted);
            for obstacle in self.post_render(id, &mut outputs, &mut consulted).await {
                self.nodes[id].draft.obstruct(obstacle);
            }
            self.nodes[id].draft.consulted = consulted;
            let manifests = self.take_in(id, outputs);

            let holder = self.nodes.as_holder(id);
            let unit = &mut self.nodes[id].draft.unit;
            self.catalog.learn(unit, holder, &manifests);
            self.pending
                .extend(PendingDeclaration::among(&manifests, id));
            unit.manifests.extend(manifests);
        }
    }

    async fn render_sources(&self, id: NodeId) -> Rendering {
        let draft = &self.nodes[id].draft;
        tracing::debug!("rendering `{}`", draft.unit.label);
        let context = RenderContext {
            cluster: &draft.unit.id.cluster,
            namespace: draft.unit.namespace.as_deref(),
            declared_at: draft.unit.declared_at.as_ref(),
            clusters: self.loader.clusters,
            allowed_hosts: &self.loader.options.allowed_hosts,
            lookup_scope: self.loader.options.lookup_scope,
            timeout: self.loader.options.render_timeout,
            cache: self.cache_for(id),
            stop: self.loader.stop,
        };

        if let Some(planner) = &draft.planner {
            let earlier = self.earlier_units(id);
            return Rendering::Planned(planner.plan(&context, &earlier).await.into());
        }

        let results = join_all(draft.sources.iter().map(|source| source.render(&context))).await;
        let outputs = results
            .into_iter()
            .map(|result| result.unwrap_or_else(|finding| Contents::from(*finding).into()));
        Rendering::Plain(outputs.collect())
    }

    /// A cache may be shared with those who have no access to the cluster.
    fn cache_for(&self, id: NodeId) -> Option<&RenderCache> {
        let mut lineage = self.nodes.ancestors(id).map(|id| &self.nodes[id]);
        let has_live_values = lineage.any(|node| node.draft.consulted.has_live_values);
        if has_live_values || self.nodes.stems_from_a_cluster(id) {
            return None;
        }
        self.loader.options.render_cache.as_ref()
    }

    /// Those that are deployed to its cluster before it.
    fn earlier_units(&self, id: NodeId) -> Vec<&Unit> {
        let dependencies = self.nodes.dependencies_of(id).into_iter();
        let mut units: Vec<_> = dependencies
            .map(|other| &self.nodes[other].draft.unit)
            .collect();
        units.retain(|unit| unit.id.cluster == self.nodes[id].draft.unit.id.cluster);
        units
    }

    /// Has the unit deployed as planned, and returns what it holds.
    fn adopt(&mut self, id: NodeId, plan: Plan) -> Rendered {
        self.secrets.extend(plan.secrets);

        let draft = &mut self.nodes[id].draft;
        if let Some(deployer) = plan.deployer {
            draft.unit.deployer = deployer;
            draft.unit.prunes = true;
        }
        draft.unit.leftovers = plan.leftovers;
        draft.remarks.extend(plan.remarks);
        plan.contents.into()
    }

    /// An output that meets an obstacle is left without manifests.
    pub(super) async fn post_render(
        &self,
        id: NodeId,
        outputs: &mut [Rendered],
        consulted: &mut Consulted,
    ) -> Vec<Obstacle> {
        let node = &self.nodes[id];
        let Some(post_render) = &node.draft.post_render else {
            return Vec::new();
        };
        let declared_at = node.draft.unit.declared_at.as_ref();
        let context = self.context(node.parent().unwrap_or(id), declared_at);

        let mut obstacles = Vec::new();
        for output in outputs {
            if let Err(obstacle) = post_render.apply(output, &context, consulted).await {
                output.contents.manifests.clear();
                obstacles.push(obstacle);
            }
        }
        obstacles
    }

    /// Returns the unit's manifests, and keeps its findings.
    fn take_in(&mut self, id: NodeId, outputs: Vec<Rendered>) -> Vec<Manifest> {
        let node = &mut self.nodes[id];
        let mut has_failed = has_failure(&node.draft.findings);
        let mut all = Contents::default();

        for (source, Rendered { mut contents, .. }) in node.draft.sources.iter().zip(outputs) {
            if has_failure(&contents.findings) {
                has_failed = true;
                self.secrets.extend(source.conceal(&mut contents.findings));
            }
            all.extend(contents);
        }

        for finding in all.findings {
            node.draft.report(finding);
        }
        node.progress = if has_failed {
            Progress::Failed
        } else {
            Progress::Rendered
        };
        all.manifests
    }
}

/// Whether manifests may be missing.
pub fn has_failure(findings: &[Finding]) -> bool {
    let mut effects = findings.iter().map(|finding| finding.effect);
    effects.any(|effect| effect < Effect::Warning)
}
