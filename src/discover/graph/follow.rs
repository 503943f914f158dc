//! Hands declarations to their declarers, and adds the units that come back.

use std::{mem, rc::Rc};

use serde_json::Value;

use super::{Discovery, Node, NodeId, preview::references_of};
use crate::{
    deployer::{DECLARERS, Declarer, LiveDeclarations, UnitDraft},
    model::{ClusterRef, Effect, Finding, Manifest, Object, Rule, Unread},
    source::not_rendered,
};

/// No real app-of-apps is deeper, and a chart that invents a new child at each level ends here.
const MAX_DEPTH: usize = 12;

/// Of one repository. ApplicationSets that generate each other multiply.
const MAX_UNITS: usize = 50_000;

/// An object that declares units, and is yet to be followed.
pub struct PendingDeclaration {
    declarer: &'static dyn Declarer,
    manifest: Manifest,
    /// The node that deploys it.
    parent: NodeId,
}

impl PendingDeclaration {
    pub fn among(manifests: &[Manifest], parent: NodeId) -> Vec<Self> {
        let mut pending = Vec::new();
        for manifest in manifests {
            for &declarer in DECLARERS {
                if declarer.kind().matches(&manifest.object) {
                    pending.push(Self {
                        declarer,
                        manifest: manifest.clone(),
                        parent,
                    });
                }
            }
        }
        pending
    }

    pub fn goes_last(&self) -> bool {
        self.declarer.goes_last()
    }

    /// The names of what it may refer to.
    pub fn references(&self) -> Vec<String> {
        references_of(&self.manifest.object)
    }
}

impl Discovery<'_> {
    pub(super) async fn follow_pending(&mut self) {
        let (last, first): (Vec<_>, Vec<_>) = mem::take(&mut self.pending)
            .into_iter()
            .partition(PendingDeclaration::goes_last);

        let due = if first.is_empty() {
            last
        } else {
            self.pending = last;
            first
        };
        for declaration in due {
            self.follow(declaration).await;
        }
    }

    async fn follow(&mut self, mut pending: PendingDeclaration) {
        if self.nodes.count() >= MAX_UNITS {
            let finding = too_many_units(&pending.manifest);
            self.nodes[pending.parent].draft.report(finding);
            return;
        }

        let manifest = &mut pending.manifest;
        let parent = &self.nodes[pending.parent].draft.unit;
        if manifest.object.namespace().is_none()
            && let Some(namespace) = parent.default_namespace()
        {
            manifest.object.set(&["metadata", "namespace"], namespace);
        }

        let context = self.context(pending.parent, manifest.origin.as_ref());
        let drafts = pending.declarer.declare(manifest, &context).await;

        let by = Rc::new(pending.manifest.object);
        for draft in drafts {
            if self.admits(&draft, pending.parent) {
                let node = Node::declared(draft, pending.parent, by.clone(), &self.loader);
                self.nodes.add(node);
            }
        }
    }

    /// Whether the draft is new below its root. A cycle, or too deep a chain, is reported.
    fn admits(&mut self, draft: &UnitDraft, parent: NodeId) -> bool {
        // Without a spec it only carries a finding.
        if draft.spec.is_none() {
            return true;
        }
        let mut same = self.nodes.declared_as(&draft.unit.id).to_vec();
        same.retain(|id| self.nodes[*id].draft.spec == draft.spec);
        // One that manages itself is common, and no mistake.
        if same.contains(&parent) {
            return false;
        }

        let ancestors: Vec<_> = self.nodes.ancestors(parent).collect();
        let label = &draft.unit.label;
        if ancestors.iter().any(|ancestor| same.contains(ancestor)) {
            self.nodes[parent].draft.report(cycle(label));
            return false;
        }
        if ancestors.len() >= MAX_DEPTH {
            let why = format!("`{label}` is nested more than {MAX_DEPTH} deep");
            self.nodes[parent].draft.report(not_rendered(why));
            return false;
        }

        let root = self.nodes.root_of(parent);
        same.retain(|id| self.nodes.root_of(*id) == root);
        !same
            .iter()
            .any(|id| draft.says_the_same_as(&self.nodes[*id].draft))
    }

    /// For `--apps-from-cluster`.
    pub(super) async fn add_live_declarations(&mut self) {
        let holder = Node::cluster(UnitDraft::default(), &self.loader);
        let holder = self.nodes.add(holder);

        for declarer in DECLARERS {
            let Some(live) = declarer.in_cluster() else {
                continue;
            };
            let kind = declarer.kind();
            let clusters = self.loader.clusters;
            match clusters
                .list(&ClusterRef::Default, kind.group, kind.kind)
                .await
            {
                Ok(objects) => {
                    let own = self.of_this_repository(objects, &live);
                    self.pending.extend(PendingDeclaration::among(&own, holder));
                }
                Err(unread) => {
                    let findings = &mut self.nodes[holder].draft.findings;
                    findings.push(not_listed(&unread, &live));
                }
            }
        }
    }

    /// Those of other repositories are not this one's to check.
    fn of_this_repository(&self, objects: Vec<Value>, live: &LiveDeclarations) -> Vec<Manifest> {
        let mut own = Vec::new();
        for object in objects {
            let urls = (live.repositories)(&object);
            if urls
                .iter()
                .any(|url| self.loader.git_sources.is_own(&self.loader.tree, url))
            {
                own.push(Manifest::new(object, None));
            }
        }
        own
    }
}

fn too_many_units(declaration: &Manifest) -> Finding {
    let name = declaration.object.name();
    let message = format!("`{name}` is not checked, since there are {MAX_UNITS} units already");
    Finding::unchecked(Rule::InputLimit, message).hint("check the repository in parts, by path")
}

fn cycle(label: &str) -> Finding {
    let message = format!("it deploys `{label}`, which deploys it in turn");
    Finding::warning(Rule::DeployerOption, message).hint("break the cycle")
}

/// This read supports no check, but says what there is to check. So a missing right leaves the run
/// without a verdict too.
fn not_listed(unread: &Unread, live: &LiveDeclarations) -> Finding {
    let finding = unread.finding("what they deploy was not checked");
    if finding.effect != Effect::Warning {
        return finding;
    }
    let resource = live.resource;
    let hint = format!("grant `list` on {resource}, or drop --apps-from-cluster");
    finding.with_effect(Effect::NoVerdict).hint(hint)
}
