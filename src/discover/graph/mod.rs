//! Follows declarations from the bare units down to the leaves, and renders only what is needed on
//! the way.
//!
//! `render` and `follow` take turns, as `schedule` says: rendering a unit turns up declarations, and
//! following those turns up units. With a change there is one graph for each revision: `touch` says
//! which units may differ between them, `select` which really do, and `widen` what else that bears on.

mod coverage;
mod declaring_files;
mod dependencies;
mod finish;
mod follow;
mod no_effect;
mod node;
mod nodes;
mod preview;
mod ready;
mod render;
mod schedule;
mod select;
mod strays;
mod suspended;
mod touch;
mod twins;
mod widen;

use std::path::PathBuf;

use tokio::sync::mpsc::Sender;

use self::{
    follow::PendingDeclaration,
    node::{Node, Progress},
    nodes::{NodeId, Nodes},
    preview::Holds,
};
use super::{Loaded, Loader, Start, bare};
use crate::{
    deployer::{Catalog, DeclareContext, Unit},
    model::{Finding, Origin, secret::Secrets},
    source::RenderContext,
};

/// The units of one repository at one revision, as far as they are known.
pub struct Discovery<'a> {
    loader: Loader<'a>,
    nodes: Nodes,
    catalog: Catalog,
    pending: Vec<PendingDeclaration>,
    /// Those that belong to no unit.
    findings: Vec<Finding>,
    files_passed_over: usize,
    /// Those of them that hold manifests, and lie in a source's folder without being part of it.
    unlisted: Vec<PathBuf>,
    /// Those in the sources of a failed rendering.
    secrets: Secrets,
    knows_all_units: bool,
    ready: Option<&'a Sender<Unit>>,
}

impl<'a> Discovery<'a> {
    /// Finds the bare units. `label` is that of the plain files.
    pub async fn start(loader: Loader<'a>, starts: &[Start], label: &str) -> Self {
        let found = bare::find(&loader, starts, label);
        let mut nodes = Nodes::default();
        for unit in found.units {
            nodes.add(Node::bare(unit, &loader));
        }

        let mut discovery = Self {
            loader,
            nodes,
            catalog: Catalog::default(),
            pending: Vec::new(),
            findings: found.findings,
            files_passed_over: found.passed_over,
            unlisted: found.unlisted,
            secrets: Secrets::default(),
            knows_all_units: false,
            ready: None,
        };
        discovery.follow_declaring_files(found.declaring).await;
        if discovery.loader.options.apps_from_cluster {
            discovery.add_live_declarations().await;
        }
        discovery
    }

    /// `ready` gets a copy of units that will be checked, while others still render. Of two
    /// revisions the merge base announces them, since that is rendered last.
    pub fn announcing_to(self, ready: Option<&'a Sender<Unit>>) -> Self {
        Self { ready, ..self }
    }

    /// Whether the paths hold anything but plain files that declare nothing.
    pub fn has_structure(&self) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|(_, node)| !node.is_plain_file() || node.preview.holds != Holds::Nothing)
    }

    /// Every unit whose inputs have changed is selected.
    pub async fn load(mut self) -> Loaded {
        self.find_units(None).await;
        self.render_touched(None).await;

        self.select_touched();
        self.report_endless_waits().await;
        self.report_suspensions(None).await;
        self.finish()
    }

    /// Selects the units that differ from those of `base`, and renders at both revisions only what
    /// it takes to tell. Returns the head's units, and the base's.
    pub async fn load_against(mut self, mut base: Discovery<'_>) -> (Loaded, Loaded) {
        base.find_units(None).await;
        self.find_units(Some(&base)).await;

        // What one side renders can show that a further unit differs.
        self.render_touched(Some(&base)).await;
        while base.render_touched(Some(&self)).await {
            self.render_touched(Some(&base)).await;
        }

        base.ready = None;
        self.select_what_differs(&base);
        base.select_touched();
        self.widen(&mut base).await;

        self.report_strays(&base);
        self.report_files_without_effect(&base);
        self.report_endless_waits().await;
        self.report_suspensions(Some(&base)).await;
        (self.finish(), base.finish())
    }

    /// The nodes that nothing else stands for.
    fn units(&self) -> impl Iterator<Item = &Node> {
        let nodes = self.nodes.iter().map(|(_, node)| node);
        nodes.filter(|node| !node.is_dropped)
    }

    /// `holder` is the node that deploys the declaration.
    fn context<'c>(
        &'c self,
        holder: NodeId,
        declared_at: Option<&'c Origin>,
    ) -> DeclareContext<'c> {
        let options = self.loader.options;
        let home = &self.nodes[holder].draft.unit.id.cluster;
        DeclareContext {
            home,
            holder: self.nodes.as_holder(holder),
            declared_at,
            tree: &self.loader.tree,
            git_sources: self.loader.git_sources,
            mappings: &options.clusters,
            setup: &options.setup,
            field_manager: options.bare.field_manager.as_deref(),
            catalog: &self.catalog,
            clusters: self.loader.clusters,
            rendering: RenderContext {
                cluster: home,
                namespace: None,
                declared_at,
                clusters: self.loader.clusters,
                allowed_hosts: &options.allowed_hosts,
                lookup_scope: options.lookup_scope,
                timeout: options.render_timeout,
                cache: None,
                stop: self.loader.stop,
            },
        }
    }
}
