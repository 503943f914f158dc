//! Follows declarations from what the walk found down to the leaves, and renders only what is needed on the way.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use futures_util::future::join_all;
use serde_json::Value;

use super::{
    Loaded, Loader,
    job::{Job, Recipe},
    known::Known,
};
use crate::deployer::Unit;
use crate::model::UnitId;
use crate::source::Rendered;
use crate::{
    deployer::{
        argocd::{application, application_set},
        declaration::Declaration,
        flux::declare::Declared,
    },
    model::{Effect, Finding, Manifest, Object, Role, Rule},
};

mod select;

/// No real app-of-apps is deeper, and a chart that invents a new child at each level ends here.
const MAX_DEPTH: usize = 12;

struct Node {
    job: Job,
    /// The node, found by the walk, that this one descends from.
    root: usize,
    parent: Option<usize>,
    /// The object that declares it.
    declaration: Value,
    /// Everything in it is checked, since what declares it has changed.
    forced: bool,
    state: State,
    /// Something else deploys the same files, or nothing does.
    dropped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Rendered,
    Failed,
}

struct Graph<'a> {
    loader: &'a Loader<'a>,
    nodes: Vec<Node>,
    known: Known,
    /// Declarations that are yet to be followed, each with its node.
    pending: Vec<(usize, Declaration, Manifest)>,
    secrets: Vec<Value>,
}

pub async fn expand(loader: &Loader<'_>, roots: Vec<Job>) -> Loaded {
    let mut graph = Graph {
        loader,
        nodes: Vec::new(),
        known: Known::default(),
        pending: Vec::new(),
        secrets: Vec::new(),
    };
    for job in roots {
        graph.add(job, None, Value::Null, false);
    }
    if loader.options.apps_from_cluster {
        graph.add_live_applications().await;
    }
    // Which unit deploys which files must be known in full before any bare chart or overlay is rendered for nothing.
    // A Flux Kustomization may also make the ConfigMap that another unit takes its values from.
    let may_configure = |graph: &Graph<'_>, node: &Node| {
        node.job.unit.deployer.conduct().name == "flux"
            && node.parent.is_some()
            && graph.is_selected(node)
    };
    graph
        .grow(|graph, node| {
            may_configure(graph, node) || node.job.recipes.iter().any(Recipe::may_declare)
        })
        .await;
    let files_passed_over = select::drop_covered(&mut graph.nodes);
    graph.grow(Graph::is_selected).await;
    select::drop_repeated(&mut graph.nodes);
    Loaded {
        files_passed_over,
        ..graph.finish()
    }
}

impl Graph<'_> {
    fn add(&mut self, job: Job, parent: Option<usize>, declaration: Value, changed: bool) {
        let root = parent.map_or(self.nodes.len(), |parent| self.nodes[parent].root);
        let forced = changed
            || self.loader.changed.is_none()
            || job.settings.iter().any(|file| self.loader.is_changed(file));
        self.nodes.push(Node {
            job,
            root,
            parent,
            declaration,
            forced,
            state: State::Waiting,
            dropped: false,
        });
    }

    /// Those of other repositories are not this one's to check.
    async fn add_live_applications(&mut self) {
        let mut job = Job::default();
        match self
            .loader
            .clusters
            .list(&Default::default(), "argoproj.io", "Application")
            .await
        {
            Ok(applications) => {
                let is_ours = |source: &&Value| {
                    self.loader
                        .tree
                        .for_source(source.text("repoURL"), "", &self.loader.options.repo_urls)
                        .is_ok()
                };
                let ours = applications
                    .into_iter()
                    .filter(|app| application::sources(app).iter().any(is_ours));
                let index = self.nodes.len();
                self.pending.extend(ours.map(|app| {
                    (
                        index,
                        Declaration::Application,
                        Manifest {
                            role: Role::Context,
                            ..Manifest::new(app, None)
                        },
                    )
                }));
            }
            Err(why) => job.findings.push(
                Finding::no_verdict(Rule::NoAccess, format!("cannot list Applications: {why}"))
                    .hint("grant `list` on applications, or drop --apps-from-cluster"),
            ),
        }
        self.add(job, None, Value::Null, true);
    }

    fn is_touched(&self, recipe: &Recipe) -> bool {
        recipe
            .inputs()
            .iter()
            .any(|input| self.loader.is_changed(input))
    }

    /// A directory source is also rendered when a file has left it, so that the deletion shows.
    fn is_selected(&self, node: &Node) -> bool {
        let (job, is_changed) = (&node.job, |path: &PathBuf| self.loader.is_changed(path));
        let lists_its_folder = job
            .recipes
            .iter()
            .all(|recipe| matches!(recipe, Recipe::Directory(..)));
        let variables = node
            .declaration
            .list("spec.postBuild.substituteFrom")
            .iter();
        self.known.take_changed();
        variables.for_each(|it| {
            _ = self
                .known
                .in_repository(&job.unit.id.cluster, it.kind(), None, it.text("name"))
        });
        node.forced
            || self.known.take_changed()
            || job.recipes.iter().any(|recipe| self.is_touched(recipe))
            || (lists_its_folder && job.folders.iter().chain(&job.found_as).any(is_changed))
    }

    async fn grow(&mut self, wanted: impl Fn(&Self, &Node) -> bool) {
        let mut unwanted = HashSet::new();
        loop {
            let waiting = (0..self.nodes.len()).filter(|index| {
                self.nodes[*index].state == State::Waiting && !self.nodes[*index].dropped
            });
            let (mut batch, rest): (BTreeSet<_>, BTreeSet<_>) = waiting
                .filter(|it| !unwanted.contains(it))
                .partition(|it| wanted(self, &self.nodes[*it]));
            unwanted.extend(rest);
            // What a unit depends on is its context, and may hold its variables.
            let needed = batch
                .iter()
                .flat_map(|index| select::dependencies(&self.nodes, *index));
            batch.extend(
                needed
                    .filter(|it| self.nodes[*it].state == State::Waiting)
                    .collect::<Vec<_>>(),
            );
            if batch.is_empty() && self.pending.is_empty() {
                return;
            }
            if batch.is_empty() {
                self.follow_pending().await;
            } else {
                self.render(batch).await;
                // A ConfigMap that has just turned up may select another unit.
                unwanted.retain(|index: &usize| {
                    self.nodes[*index]
                        .declaration
                        .at("spec.postBuild")
                        .is_null()
                });
            }
        }
    }

    async fn render(&mut self, batch: BTreeSet<usize>) {
        let outputs = join_all(batch.iter().map(|index| {
            let node = &self.nodes[*index];
            join_all(
                node.job
                    .recipes
                    .iter()
                    .map(|recipe| Box::pin(recipe.render(self.loader, &node.job.unit))),
            )
        }))
        .await;
        let mut done: Vec<_> = batch.into_iter().zip(outputs).collect();
        let takes_variables = |index: usize| {
            !self.nodes[index]
                .declaration
                .list("spec.postBuild.substituteFrom")
                .is_empty()
        };
        done.sort_by_cached_key(|(index, _)| {
            (
                takes_variables(*index),
                select::dependencies(&self.nodes, *index).len(),
            )
        });
        for (index, outputs) in done {
            self.take_in(index, outputs).await;
        }
    }

    async fn take_in(&mut self, index: usize, mut outputs: Vec<Rendered>) {
        let node = &self.nodes[index];
        let mut forced = node.forced;
        if let (Some(Declaration::Kustomization), [Recipe::Kustomize(build)], [output]) = (
            Declaration::of(&node.declaration),
            &node.job.recipes[..],
            &mut outputs[..],
        ) {
            self.known.take_changed();
            let variables = Declared {
                loader: self.loader,
                known: &self.known,
                object: &node.declaration,
                cluster: &node.job.unit.id.cluster,
            }
            .variables()
            .await;
            forced |= self.known.take_changed();
            match variables {
                Ok(variables) => crate::deployer::flux::declare::post_build(
                    &node.declaration,
                    &variables,
                    build,
                    output,
                ),
                Err(obstacle) => {
                    output.contents.manifests.clear();
                    self.nodes[index].job.obstructed(obstacle);
                }
            }
        }
        let checked: Vec<_> = self.nodes[index]
            .job
            .recipes
            .iter()
            .map(|recipe| forced || self.is_touched(recipe))
            .collect();
        let node = &mut self.nodes[index];
        let mut failed = node
            .job
            .findings
            .iter()
            .any(|finding| finding.effect < Effect::Warning);
        let (mut manifests, mut findings) = (Vec::new(), Vec::new());
        for ((recipe, output), checked) in node.job.recipes.iter_mut().zip(outputs).zip(&checked) {
            let mut contents = if let Recipe::Plain(_, contents) = recipe {
                std::mem::take(contents)
            } else {
                output.contents
            };
            if contents
                .findings
                .iter()
                .any(|finding| finding.effect < Effect::Warning)
            {
                failed = true;
                self.secrets.extend(recipe.secrets());
            }
            contents
                .manifests
                .iter_mut()
                .filter(|_| !checked)
                .for_each(|manifest| manifest.role = Role::Context);
            manifests.append(&mut contents.manifests);
            findings.extend(contents.findings.into_iter().filter(|_| *checked));
        }
        findings
            .into_iter()
            .for_each(|finding| node.job.report(finding));
        node.forced = forced;
        node.state = if failed {
            State::Failed
        } else {
            State::Rendered
        };
        self.known.learn(&node.job.unit, &manifests);
        self.pending.extend(
            manifests
                .iter()
                .filter_map(|it| Some((index, Declaration::of(&it.object)?, it.clone()))),
        );
        node.job.unit.manifests.append(&mut manifests);
    }

    /// HelmReleases wait until last, by when their sources and values have turned up.
    async fn follow_pending(&mut self) {
        let (releases, others): (Vec<_>, Vec<_>) = std::mem::take(&mut self.pending)
            .into_iter()
            .partition(|(_, kind, _)| *kind == Declaration::HelmRelease);
        let (now, later) = if others.is_empty() {
            (releases, others)
        } else {
            (others, releases)
        };
        self.pending = later;
        for (parent, kind, mut manifest) in now {
            let unit = &self.nodes[parent].job.unit;
            if let (None, Some(namespace)) = (
                manifest.object.namespace(),
                unit.namespace.clone().filter(|it| !it.is_empty()),
            ) {
                manifest.object.set(&["metadata", "namespace"], namespace);
            }
            let (object, origin, cluster) = (
                &manifest.object,
                manifest.origin.as_ref(),
                unit.id.cluster.clone(),
            );
            let applications = match kind {
                Declaration::ApplicationSet => {
                    application_set::expand(object, self.loader, &self.loader.options.clusters)
                }
                _ => vec![Ok((object.clone(), Vec::new()))],
            };
            for application in applications {
                self.known.take_changed();
                let declared = Declared {
                    loader: self.loader,
                    known: &self.known,
                    object,
                    cluster: &cluster,
                };
                let (job, declaration) = match (kind, application) {
                    (Declaration::Kustomization, _) => {
                        (declared.kustomization(origin).await, object.clone())
                    }
                    (Declaration::HelmRelease, _) => {
                        (declared.release(origin).await, object.clone())
                    }
                    (_, Ok((app, files))) => {
                        let mut job = crate::deployer::argocd::declare::declare(
                            self.loader,
                            &self.known,
                            &app,
                            origin,
                            &cluster,
                        )
                        .await;
                        job.settings.extend(files);
                        (job, app)
                    }
                    (_, Err(obstacle)) => {
                        let mut job = Job {
                            unit: Unit {
                                id: UnitId::declared(
                                    cluster.clone(),
                                    crate::model::ObjectKey::of(object),
                                ),
                                label: object.name().into(),
                                declared_at: origin.cloned(),
                                ..Unit::default()
                            },
                            ..Job::default()
                        };
                        job.obstructed(obstacle);
                        (job, Value::Null)
                    }
                };
                let changed = manifest.role == Role::Check || self.known.take_changed();
                self.add_child(parent, job, declaration, changed);
            }
        }
    }

    fn add_child(&mut self, parent: usize, job: Job, declaration: Value, changed: bool) {
        let is_same = |node: &Node| {
            node.job.unit.id.cluster == job.unit.id.cluster
                && ["kind", "metadata.namespace", "metadata.name", "spec"]
                    .iter()
                    .all(|it| node.declaration.at(it) == declaration.at(it))
        };
        let ancestors: Vec<_> =
            std::iter::successors(Some(parent), |index| self.nodes[*index].parent).collect();
        let root = self.nodes[parent].root;
        match ancestors
            .iter()
            .position(|index| is_same(&self.nodes[*index]))
        {
            // It only carries the finding of a generator that failed.
            _ if declaration.is_null() => self.add(job, Some(parent), declaration, changed),
            // One that manages itself is common, and no mistake.
            Some(0) => {}
            None if ancestors.len() < MAX_DEPTH => {
                if !self.nodes[root..]
                    .iter()
                    .any(|node| node.root == root && is_same(node))
                {
                    self.add(job, Some(parent), declaration, changed);
                }
            }
            found => {
                let finding = match found {
                    Some(_) => Finding::warning(
                        Rule::DeployerOption,
                        format!("it deploys `{}`, which deploys it in turn", job.unit.label),
                    )
                    .hint("break the cycle"),
                    None => crate::source::not_rendered(format!(
                        "`{}` is nested more than {MAX_DEPTH} deep",
                        job.unit.label
                    )),
                };
                self.nodes[parent].job.report(finding);
            }
        }
    }

    fn finish(mut self) -> Loaded {
        let mut loaded = Loaded {
            secrets: std::mem::take(&mut self.secrets),
            ..Loaded::default()
        };
        let names = |index| {
            select::dependencies(&self.nodes, index)
                .into_iter()
                .map(|it| self.nodes[it].job.unit.id.clone())
                .collect()
        };
        let facts: Vec<(Vec<UnitId>, bool)> = self
            .nodes
            .iter()
            .enumerate()
            .map(|(index, node)| (names(index), self.is_selected(node)))
            .collect();
        for (node, (depends_on, selected)) in self.nodes.into_iter().zip(facts) {
            let Node {
                job:
                    Job {
                        mut unit,
                        findings,
                        recipes,
                        ..
                    },
                state,
                dropped,
                parent,
                ..
            } = node;
            let is_plain = matches!(recipes[..], [Recipe::Plain(..)]);
            loaded.has_structure |= !is_plain;
            if dropped {
                continue;
            }
            loaded
                .findings
                .extend(findings.into_iter().filter(|_| selected));
            if state != State::Rendered && (selected || !is_plain) {
                loaded.unknown_units.push(unit.id.clone());
            }
            unit.is_opaque = state != State::Rendered && unit.deployer.conduct().name == "helm";
            let has_checked = unit
                .manifests
                .iter()
                .any(|manifest| manifest.role == Role::Check);
            unit.manifests
                .iter_mut()
                .filter(|_| !has_checked)
                .for_each(|manifest| manifest.role = Role::Context);
            if parent.is_some() || state != State::Waiting {
                loaded.add_unit(Unit { depends_on, ..unit });
            }
        }
        loaded
    }
}
