//! From a release and its standing to what the next revision deploys.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use super::{
    ApplyMethod, HelmDeploy, HelmUser, Release,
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
    model::{Effect, Finding, Kinds, Manifest, Object, ObjectKey, Resource, Role, secret::Secrets},
    source::{
        RenderContext, Source,
        helm::{Brought, DryRun, HelmVersion, Situation, StagedChart, in_doubt},
    },
    yaml::Contents,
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
            let finding = self.explained(*finding, standing, &plan.secrets);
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
        let definitions = Definitions::sort_out(crds.manifests, &deploy, served);
        let sent = definitions.sent.iter().map(|manifest| &manifest.object);
        let brought = self.brought.iter().map(|brought| brought.object);
        let new_kinds = crds::new_kinds(sent.chain(brought), served);
        let last_manifest = self.last_manifest(standing);

        plan.contents.findings = crds.findings;
        plan.contents
            .findings
            .extend(definitions.never_created(&deploy, served));
        self.report(plan, obstacles::of_the_state(standing, &deploy));
        self.report(plan, obstacles::of_the_flags(&deploy));
        self.report(
            plan,
            obstacles::of_the_last_manifest(&last_manifest, served, &new_kinds),
        );

        let dry_run = self.dry_run(staged, &deploy, standing, new_kinds).await?;
        self.report(plan, obstacles::of_the_size(&dry_run.revision.text));
        deploy.placeholders = dry_run.placeholders;

        let Contents {
            manifests,
            findings,
        } = dry_run.contents;
        plan.contents.findings.extend(findings);
        let post_rendering = &self.release.options.post_rendering;
        let mut manifests = post_rendering.apply(manifests, self.context).await?;
        sort_as_sent(&mut manifests, deploy.operation);
        definitions.explain_to(&mut manifests);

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
            migrates: stored.is_none_or(|stored| stored.apply_method == ApplyMethod::ClientSide),
            ..HelmDeploy::default()
        }
    }

    /// It takes the staged chart, whose slot a post-renderer may need next.
    async fn dry_run(
        &self,
        staged: StagedChart<'_>,
        deploy: &HelmDeploy,
        standing: &Standing,
        new_kinds: Vec<Resource>,
    ) -> Result<DryRun, Box<Finding>> {
        let chart = &self.release.chart;
        let mut situation = Situation {
            cluster: &self.cluster,
            namespace: &self.name.namespace,
            new_kinds,
            brought: &self.brought,
            last_revision: values::bare_revision(&self.name, standing),
            flags: Vec::new(),
            placeholders: chart.placeholders.clone(),
        };

        if let Some(revision) = &mut situation.last_revision
            && deploy.flags.values.carries_over_to(chart)
            && let Some(stored) = standing.stored()
        {
            values::add_earlier_values(revision, stored, &mut situation.placeholders);
            situation.flags.extend(deploy.flags.values.flag());
        }
        if deploy.flags.skip_schema_validation {
            situation.flags.push("--skip-schema-validation");
        }
        staged.upgrade(situation).await
    }

    /// A rendering that has failed may quote the earlier values, or may only have lacked them.
    fn explained(&self, mut finding: Finding, standing: &Standing, earlier: &Secrets) -> Finding {
        let reuse = self.release.options.upgrade.values;
        if standing.previous.is_none() || !reuse.carries_over_to(&self.release.chart) {
            return finding;
        }
        if standing.stored().is_none() {
            let doubt = "it may render with the values of its last revision, which are not known; \
                         give the values that the deploy gives";
            return in_doubt(finding, doubt);
        }
        if earlier.occur_in(&finding.message) {
            finding.message = earlier.mask_strictly(&finding.message);
        }
        finding
    }

    fn report(&self, plan: &mut Plan, finding: Option<Finding>) {
        let placed = finding.map(|finding| self.release.chart.placed(finding));
        plan.contents.findings.extend(placed);
    }

    /// With a full history Helm first deletes the oldest revision, so the new one takes no room.
    fn record(&self, standing: &Standing) -> Option<Manifest> {
        if (1..=standing.kept).contains(&self.release.options.max_history) {
            return None;
        }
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

/// Helm has sorted by kind already. The hooks of other events come last.
fn sort_as_sent(manifests: &mut [Manifest], operation: Operation) {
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
