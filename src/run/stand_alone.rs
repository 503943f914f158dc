//! A sandbox in place of every cluster, as under `--sandbox` and `--cluster-state`.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use futures_util::future::join_all;
use serde_json::Value;

use super::{
    SandboxTarget, Settings,
    base_as_live::DeployedBase,
    clusters::{Connected, cannot_use},
};
use crate::{
    cluster::{Access, Target},
    deployer::Unit,
    discover,
    model::{
        Effect, Finding, Manifest, Object, ObjectKey, Rule, bare_namespace,
        secret::without_values_of,
    },
    repo::{Git, Tree},
    report::mask,
    sandbox::{self, ABOUT_SNAPSHOT, NotLoaded, Sandbox, Spec},
    system::stop::Stop,
    timeline::{Ground, Step, Timeline},
    yaml,
};

/// A sandbox that is the target.
pub struct StandAlone {
    sandbox: Sandbox,
    pub ground: Ground,
    /// The webhook configurations of the state, which never become active.
    pub inactive_webhooks: Vec<Value>,
    in_the_state: HashSet<ObjectKey>,
    /// How it differs from what was asked for.
    findings: Vec<Finding>,
}

impl StandAlone {
    pub async fn start(
        wanted: &SandboxTarget,
        settings: &Settings,
        stop: &Stop,
    ) -> Connected<Self> {
        let (ground, state) = match &wanted.state {
            Some(path) => (Ground::State, read_state(path)?),
            None => (Ground::Blank, Vec::new()),
        };

        mask::learn_from(state.iter().map(|manifest| &manifest.object));

        let spec = spec_for(&state, settings);
        let sandbox = Sandbox::start(&spec, stop)
            .await
            .map_err(|error| sandbox::unavailable(&error))?;
        let mismatch = spec
            .version
            .and_then(|wanted| sandbox.version_mismatch(&wanted));

        let mut stand_alone = Self {
            sandbox,
            ground,
            inactive_webhooks: Vec::new(),
            in_the_state: state
                .iter()
                .map(|manifest| ObjectKey::of(&manifest.object))
                .collect(),
            findings: Vec::from_iter(mismatch),
        };
        stand_alone
            .load(state, settings)
            .await
            .map_err(|error| sandbox::broke_down(&error))?;
        Ok(stand_alone)
    }

    pub async fn connect(&self, access: &Access, stop: &Stop) -> Connected<Target> {
        let connected = Target::connect(&self.sandbox.endpoint, access, stop).await;
        connected.map_err(|failure| cannot_use("the sandbox", &failure))
    }

    /// Returns whether the sandbox serves further kinds now.
    pub async fn deploy(&self, base: &Timeline<'_>, head: &[Unit]) -> anyhow::Result<bool> {
        let deployed = DeployedBase::of(base, head, &self.in_the_state);
        for name in &deployed.other_namespaces {
            self.sandbox.ensure_namespace(name).await;
        }
        for (namespace, manager) in &deployed.namespaces {
            self.sandbox.load(&[namespace], manager).await?;
        }
        self.sandbox.replay(&deployed.requests).await?;
        Ok(deployed.adds_kinds())
    }

    /// In an empty sandbox every namespace is taken to exist. Returns what is to be said of the
    /// sandbox.
    pub async fn prepare_for(&self, timeline: &Timeline<'_>) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        if self.ground == Ground::State {
            return findings;
        }

        let names: BTreeSet<_> = timeline.steps.iter().filter_map(Step::namespace).collect();
        let created = join_all(
            names
                .into_iter()
                .map(|name| self.create_namespace(timeline, name)),
        )
        .await;
        if let Some(error) = created.into_iter().find_map(Result::err) {
            findings.push(sandbox::broke_down(&error));
        }
        findings
    }

    /// With the labels that the change gives it.
    async fn create_namespace(&self, timeline: &Timeline<'_>, name: &str) -> anyhow::Result<()> {
        let mut namespace = bare_namespace(name);
        let mut manager = "kubevet".to_owned();
        if let Some(step) = timeline.writing(&ObjectKey::of_namespace(name)).last() {
            namespace.set(
                &["metadata", "labels"],
                step.object().at("metadata.labels").clone(),
            );
            manager = step.write(None).manager;
        }

        // A Namespace that is refused here is refused again, and reported, when it is checked.
        self.sandbox.load(&[&namespace], &manager).await?;
        Ok(())
    }

    async fn load(&mut self, state: Vec<Manifest>, settings: &Settings) -> anyhow::Result<()> {
        let (webhooks, rest): (Vec<_>, Vec<_>) = state
            .into_iter()
            .partition(|manifest| manifest.object.kind().ends_with("WebhookConfiguration"));
        self.inactive_webhooks = webhooks
            .into_iter()
            .map(|manifest| manifest.object)
            .collect();

        // An object without field managers is taken to have come from the deployer.
        let bare = &settings.load.bare;
        let manager = bare
            .field_manager
            .as_deref()
            .unwrap_or(bare.deployer.manager());
        let objects: Vec<_> = rest.iter().map(|manifest| &manifest.object).collect();

        self.sandbox.ensure_namespace("default").await;
        for NotLoaded { index, why } in self.sandbox.load(&objects, manager).await? {
            self.findings.push(not_loaded(&rest[index], &why));
        }
        if settings.access.user.is_some() {
            self.sandbox.aggregate_roles().await?;
        }
        Ok(())
    }
}

/// A snapshot records its cluster's version and Service range.
fn spec_for(state: &[Manifest], settings: &Settings) -> Spec {
    let objects = || state.iter().map(|manifest| &manifest.object);
    let about =
        objects().find(|object| object.is("", "ConfigMap") && object.name() == ABOUT_SNAPSHOT);
    let recorded = |key| Some(about?["data"].optional_text(key)?.to_owned());

    Spec {
        version: settings
            .review
            .kube_version
            .clone()
            .or_else(|| recorded("version")),
        service_range: recorded("serviceRange"),
        node_ports: settings.review.node_ports.clone(),
        install_from: settings.review.install_sandbox_from.clone(),
        mutating_policies: objects().any(|object| object.kind() == "MutatingAdmissionPolicy"),
    }
}

fn read_state(path: &Path) -> Connected<Vec<Manifest>> {
    let root = match Git::around(path) {
        Some(git) => git.root,
        None => path.parent().unwrap_or(path).into(),
    };
    let inside = path.strip_prefix(&root).unwrap_or(path);
    let contents = discover::read_plain(&Tree::checkout(&root), inside);

    match contents.findings.into_iter().next() {
        Some(fault) => Err(Box::new(
            fault
                .with_effect(Effect::NoVerdict)
                .prefixed("in --cluster-state"),
        )),
        None => Ok(contents.manifests),
    }
}

fn not_loaded(manifest: &Manifest, why: &str) -> Finding {
    let key = ObjectKey::of(&manifest.object);
    let why = without_values_of(&manifest.object, why);
    let message = format!("the sandbox lacks {key} of --cluster-state: {why}");
    let place = manifest
        .origin
        .as_ref()
        .map(|origin| yaml::locate(origin, None));
    Finding {
        place,
        ..Finding::unchecked(Rule::Usage, message).hint("correct or remove that object")
    }
}
