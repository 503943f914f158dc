//! From a release and its standing to what the next revision deploys.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use super::{
    ApplyMethod, CrdPolicy, HelmDeploy, HelmUser, Release,
    crds::{self, Definitions},
    deploy::LastManifest,
    history::{self, Standing},
    hooks::{self, Operation},
    marks::ReleaseName,
    obstacles,
    revision::Storage,
    values,
};
use crate::{
    cluster::LiveCluster,
    deployer::{Plan, Planner, Unit, conduct::Phase},
    model::{
        Effect, Finding, Kinds, Manifest, Object, ObjectKey, Resource, Role, Rule,
        secret::{Placeholders, Secrets},
    },
    source::{
        RenderContext, Source,
        helm::{Brought, HelmVersion, Situation, in_doubt},
    },
};

/// One release in its cluster.
struct Planning<'a> {
    release: &'a Release,
    context: &'a RenderContext<'a>,
    cluster: LiveCluster,
    /// What the units before it deploy.
    brought: Vec<Brought<'a>>,
    name: ReleaseName,
    storage: Storage,
}

impl Planner for Release {
    fn plan<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
        earlier: &'a [&'a Unit],
    ) -> LocalBoxFuture<'a, Plan> {
        async move {
            // A cluster that is out of reach is reported with the objects.
            match context.clusters.connected(context.cluster).await {
                Some(cluster) => Planning::new(self, context, cluster, earlier).plan().await,
                None => self.only_rendered(context).await,
            }
        }
        .boxed_local()
    }
}

impl Release {
    async fn only_rendered(&self, context: &RenderContext<'_>) -> Plan {
        let rendered = self.chart.render(context).await;
        Plan::of(rendered.map_or_else(|finding| (*finding).into(), |rendered| rendered.contents))
    }
}

impl<'a> Planning<'a> {
    fn new(
        release: &'a Release,
        context: &'a RenderContext<'a>,
        cluster: LiveCluster,
        earlier: &'a [&'a Unit],
    ) -> Self {
        let namespace = context
            .namespace
            .unwrap_or(&cluster.target.default_namespace);
        let name = ReleaseName {
            namespace: namespace.into(),
            name: release.chart.release.clone(),
        };

        let options = &release.options;
        let stored_in = options.storage_namespace.as_deref().unwrap_or(namespace);
        Self {
            storage: Storage::new(options.user, &name.name, stored_in),
            release,
            context,
            cluster,
            brought: earlier.iter().flat_map(|unit| brought_by(unit)).collect(),
            name,
        }
    }

    async fn plan(&self) -> Plan {
        let why_unknown = match history::read(&self.cluster.target, &self.storage).await {
            Ok(standing) if standing.kept > 0 || !self.cluster.is_sandbox => {
                return self.plan_from(&standing).await;
            }
            Ok(_) => history::absent_from_the_sandbox(),
            Err(finding) => *finding,
        };

        let (mut plan, operation) = self.plan_by_marks().await;
        let is_outage = why_unknown.effect < Effect::Warning;
        let may_have_a_revision =
            !self.cluster.is_sandbox && self.release.options.user != HelmUser::CommandIfReleased;
        if operation == Operation::Upgrade || may_have_a_revision || is_outage {
            plan.remarks.push(why_unknown);
        }
        plan
    }

    /// A chart that has none of the usual kinds shows its own only once it is rendered.
    async fn plan_by_marks(&self) -> (Plan, Operation) {
        let target = &self.cluster.target;
        let usual_kinds = history::usual_kinds();
        if let Some(standing) = history::guess(target, &self.name, &usual_kinds).await {
            return (self.plan_from(&standing).await, Operation::Upgrade);
        }

        let install = self.plan_from(&Standing::default()).await;
        let mut own_kinds = kinds_among(&install.contents.manifests, &target.kinds);
        own_kinds.retain(|kind| !usual_kinds.contains(kind));
        match history::guess(target, &self.name, &own_kinds).await {
            Some(standing) => (self.plan_from(&standing).await, Operation::Upgrade),
            None => (install, Operation::Install),
        }
    }

    async fn plan_from(&self, standing: &Standing) -> Plan {
        let previous = standing.previous.as_ref();
        let is_released = previous.is_some_and(|previous| !previous.is_of_the_controller);
        if self.release.options.user == HelmUser::CommandIfReleased && !is_released {
            return self.release.only_rendered(self.context).await;
        }

        let mut plan = Plan::default();
        let reuse = self.release.options.upgrade.values;
        if let Some(stored) = standing.stored()
            && reuse.carries_over_to(&self.release.chart)
        {
            plan.secrets.learn_all(&stored.config);
        }

        if let Err(finding) = self.fill(&mut plan, standing).await {
            let finding = self.explained(*finding, standing);
            plan.contents.findings.push(finding);
        }
        plan
    }

    /// What is found before an error stays in the plan.
    async fn fill(&self, plan: &mut Plan, standing: &Standing) -> Result<(), Box<Finding>> {
        let served = &self.cluster.target.kinds;
        let staged = self.release.chart.stage(self.context).await?;
        let mut deploy = self.deploy_from(standing, staged.helm_version().await?);

        let crds = staged.crds().await?;
        if deploy.flags.crds != CrdPolicy::Skip {
            plan.contents.findings = crds.findings;
        }
        let definitions = Definitions::sort_out(crds.manifests, &deploy, served);
        if self.misses_new_crds(standing) {
            let missed = definitions.never_created(served);
            plan.contents.findings.extend(missed);
        }

        let brought = self.brought_with(&definitions);
        let new_kinds = crds::new_kinds(brought.iter().map(|one| one.object), served);
        let last_manifest = self.last_manifest(standing);
        self.report(plan, obstacles::of_the_state(standing, &deploy));
        self.report(plan, obstacles::of_the_flags(&deploy));
        self.report(
            plan,
            obstacles::of_the_last_manifest(&last_manifest, served, &new_kinds),
        );

        let situation = self.situation(&deploy, standing, &brought, new_kinds);
        let dry_run = staged.upgrade(situation).await?;
        // A post-renderer may need its slot.
        drop(staged);
        self.report(plan, obstacles::of_the_size(dry_run.excessive_size));
        self.report(plan, on_placeholders(&dry_run.placeholders));
        deploy.placeholders = dry_run.placeholders;
        plan.contents.findings.extend(dry_run.contents.findings);

        let post_rendering = &self.release.options.post_rendering;
        let rendered = dry_run.contents.manifests;
        let mut manifests = post_rendering.apply(rendered, self.context).await?;
        put_in_order(&mut manifests, deploy.operation);
        definitions.explain_to(&mut manifests);
        if !deploy.flags.take_ownership {
            definitions.refuse_copies_among(&mut manifests, served);
        }

        for mut crd in definitions.sent {
            post_rendering.add_origin(&mut crd.object);
            deploy
                .definitions
                .insert((crd.object.kind().into(), crd.object.name().into()));
            plan.contents.manifests.push(crd);
        }
        plan.contents.manifests.extend(self.record(standing));
        plan.leftovers = self.leftovers(&last_manifest, &manifests);
        plan.contents.manifests.extend(manifests);

        if standing.stored().is_some() {
            deploy.last_manifest = LastManifest::Known(self.by_key(last_manifest));
        }
        plan.deployer = Some(Arc::new(deploy));
        Ok(())
    }

    /// Whether what is new in `crds/` is surely meant to be created, and is not. The values that
    /// carry over may switch its subchart off.
    fn misses_new_crds(&self, standing: &Standing) -> bool {
        let options = &self.release.options;
        let has_earlier_values = standing.stored().is_some_and(|stored| {
            stored.config.entries("").next().is_some()
                && options.upgrade.values.carries_over_to(&self.release.chart)
        });
        standing.operation() == Operation::Upgrade
            && options.user != HelmUser::Controller
            && options.install.crds != CrdPolicy::Skip
            && !has_earlier_values
    }

    /// All that is deployed before the templates are rendered.
    fn brought_with<'b>(&'b self, definitions: &'b Definitions) -> Vec<Brought<'b>> {
        let own = definitions.sent.iter().map(|manifest| Brought {
            object: &manifest.object,
            namespace: Some(&self.name.namespace),
        });
        own.chain(self.brought.iter().copied()).collect()
    }

    /// As far as it is known before anything is rendered.
    fn deploy_from(&self, standing: &Standing, on_path: HelmVersion) -> HelmDeploy {
        let options = &self.release.options;
        let version = match options.user {
            HelmUser::Command | HelmUser::CommandIfReleased => on_path,
            HelmUser::Controller => HelmVersion::Four,
        };
        let (flags, automatic, last_manifest) = match &standing.previous {
            Some(previous) => (options.upgrade, previous.last_method, LastManifest::Unknown),
            None => (
                options.install,
                ApplyMethod::ServerSide,
                LastManifest::default(),
            ),
        };
        let method = match version {
            HelmVersion::Three => ApplyMethod::ClientSide,
            HelmVersion::Four => flags.method.unwrap_or(automatic),
        };

        let stored = standing.stored();
        HelmDeploy {
            release: self.name.clone(),
            user: options.user,
            version,
            operation: standing.operation(),
            flags,
            method,
            creates_namespace: self.release.creates_namespace,
            last_manifest,
            has_full_history: (1..=standing.kept).contains(&options.max_history),
            migrates: stored.is_none_or(|stored| stored.apply_method == ApplyMethod::ClientSide),
            ..HelmDeploy::default()
        }
    }

    fn situation<'b>(
        &'b self,
        deploy: &HelmDeploy,
        standing: &Standing,
        brought: &'b [Brought<'b>],
        new_kinds: Vec<Resource>,
    ) -> Situation<'b> {
        let chart = &self.release.chart;
        let mut situation = Situation {
            cluster: &self.cluster,
            namespace: &self.name.namespace,
            new_kinds,
            brought,
            last_revision: values::bare_revision(&self.name, standing),
            flags: Vec::new(),
            placeholders: chart.placeholders.clone(),
        };

        if let Some(revision) = &mut situation.last_revision
            && deploy.flags.values.carries_over_to(chart)
            && let Some(stored) = standing.stored()
        {
            let hidden = self.release.options.hidden_values;
            values::add_earlier_values(revision, stored, hidden, &mut situation.placeholders);
            situation.flags.extend(deploy.flags.values.flag());
        }
        if deploy.flags.skip_schema_validation {
            situation.flags.push("--skip-schema-validation");
        }
        situation
    }

    /// A rendering that has failed may quote the earlier values, or may only have lacked them.
    fn explained(&self, mut finding: Finding, standing: &Standing) -> Finding {
        let reuse = self.release.options.upgrade.values;
        if standing.previous.is_none() || !reuse.carries_over_to(&self.release.chart) {
            return finding;
        }
        let Some(stored) = standing.stored() else {
            let doubt = "it may render with the values of its last revision, which are not known; \
                         give the values that the deploy gives";
            return in_doubt(finding, doubt);
        };

        let mut earlier = Secrets::default();
        values::texts_among(&stored.config, &mut earlier);
        if earlier.occur_in(&finding.message) {
            finding.message = earlier.mask_strictly(&finding.message);
        }
        finding
    }

    fn report(&self, plan: &mut Plan, finding: Option<Finding>) {
        let placed = finding.map(|finding| self.release.chart.placed(finding));
        plan.contents.findings.extend(placed);
    }

    fn record(&self, standing: &Standing) -> Option<Manifest> {
        let record = self
            .storage
            .record(standing.last.saturating_add(1), standing.operation())?;
        Some(Manifest {
            role: Role::Record,
            is_never_deleted: true,
            ..Manifest::new(record, self.release.chart.origin(self.context.declared_at))
        })
    }

    fn last_manifest(&self, standing: &Standing) -> Vec<Manifest> {
        let Some(stored) = standing.stored() else {
            return Vec::new();
        };
        let text = stored.manifest.clone();
        self.release
            .chart
            .objects_in(text, self.context.declared_at)
            .manifests
    }

    /// The objects of the last revision that the next one lacks.
    fn leftovers(&self, last: &[Manifest], next: &[Manifest]) -> Vec<Manifest> {
        let kept: HashSet<_> = next
            .iter()
            .filter(|manifest| !manifest.is_never_deleted)
            .map(|manifest| self.key_of(&manifest.object))
            .collect();
        let mut leftovers = last.to_vec();
        leftovers.retain(|manifest| !kept.contains(&self.key_of(&manifest.object)));
        leftovers
    }

    fn by_key(&self, manifests: Vec<Manifest>) -> HashMap<ObjectKey, Value> {
        let objects = manifests.into_iter().map(|manifest| manifest.object);
        objects
            .map(|object| (self.key_of(&object), object))
            .collect()
    }

    /// With the namespace that the object has in the cluster.
    fn key_of(&self, object: &Value) -> ObjectKey {
        let resource = self
            .cluster
            .target
            .kinds
            .preferred(object.group(), object.kind());
        let mut key = ObjectKey::of(object);
        if resource.is_some_and(|resource| !resource.namespaced) {
            key.namespace = None;
        } else {
            key.namespace
                .get_or_insert_with(|| self.name.namespace.clone());
        }
        key
    }
}

fn brought_by(unit: &Unit) -> impl Iterator<Item = Brought<'_>> {
    unit.manifests
        .iter()
        .map(|Manifest { object, .. }| Brought {
            object,
            namespace: object.namespace().or(unit.default_namespace()),
        })
}

fn on_placeholders(placeholders: &Placeholders) -> Option<Finding> {
    let message = "it was rendered with placeholders for secret values, \
                   so what its templates make of the real ones is not known";
    (!placeholders.is_empty()).then(|| Finding::note(Rule::Assumed, message))
}

/// Helm has sorted by kind already. The hooks of other events come last.
fn put_in_order(manifests: &mut [Manifest], operation: Operation) {
    // An object that has become a hook is deleted, unless the hook runs after that.
    for manifest in manifests.iter_mut() {
        let object = &manifest.object;
        if hooks::is_hook(object) && !operation.runs_in(object, Phase::After) {
            manifest.is_never_deleted = true;
        }
    }

    manifests.sort_by_cached_key(|Manifest { object, .. }| {
        let phase = operation.phase_of(object).unwrap_or(Phase::OnFailure);
        (
            phase,
            hooks::is_hook(object).then(|| hooks::turn_of(object)),
        )
    });
}

fn kinds_among(manifests: &[Manifest], served: &Kinds) -> Vec<Resource> {
    let of_the_chart = manifests
        .iter()
        .filter(|manifest| !manifest.is_never_deleted);
    let kinds: BTreeSet<_> = of_the_chart
        .filter_map(|manifest| served.of(&manifest.object))
        .collect();
    kinds.into_iter().cloned().collect()
}
