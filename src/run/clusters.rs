//! The clusters of a run, each connected to once, when it is first needed.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;
use tokio::{sync::OnceCell, task::JoinHandle};

use super::{Settings, stand_alone::StandAlone};
use crate::{
    cluster::{Access, Capabilities, Endpoint, Facts, LiveCluster, LiveClusters, Target},
    deployer::Unit,
    model::{ClusterRef, Effect, Failure, Finding, Lookup, ObjectKey, Role, Rule, Unread},
    sandbox::broke_down,
    system::stop::Stop,
    timeline::{Ground, Timeline, delta::Loss},
};

/// The error is why the cluster cannot be asked.
pub type Connected<T> = Result<T, Box<Finding>>;

/// A cluster that can be asked.
pub struct Cluster {
    pub target: Rc<Target>,
    /// What was read of it while units were still rendering.
    pub early_facts: RefCell<Facts>,
    /// Under `--sandbox`, what the target really is.
    stand_alone: Option<Rc<StandAlone>>,
}

/// The connections of a run.
pub struct Clusters<'a> {
    settings: &'a Settings,
    stop: &'a Stop,
    /// The default cluster is dialled at once, so that its round trips overlap with reading the
    /// files.
    early: RefCell<Option<JoinHandle<Connected<Target>>>>,
    connections: RefCell<HashMap<ClusterRef, Rc<LazyCluster>>>,
    /// Where the default context leads, if there is one.
    default_endpoint: OnceCell<Option<Endpoint>>,
    is_offline: bool,
}

type LazyCluster = OnceCell<Connected<Rc<Cluster>>>;

/// Without a context, to the default one.
pub async fn connect(access: Access, context: Option<String>, stop: Stop) -> Connected<Target> {
    let endpoint = Endpoint::find(&access, context.as_deref())?;
    let what = format!("{} at {}", endpoint.name, endpoint.server());
    Target::connect(&endpoint, &access, &stop)
        .await
        .map_err(|failure| cannot_use(&what, &failure))
}

pub(super) fn cannot_use(what: &str, failure: &Failure) -> Box<Finding> {
    let finding = failure.finding().with_effect(Effect::NoVerdict);
    Box::new(finding.prefixed(&format!("cannot use {what}")))
}

impl Cluster {
    fn new(target: Target, stand_alone: Option<Rc<StandAlone>>) -> Self {
        Self {
            target: target.into(),
            early_facts: RefCell::default(),
            stand_alone,
        }
    }

    /// It takes over what was read early.
    pub fn timeline_of<'a>(&'a self, units: &'a [Unit], losses: &'a [Loss]) -> Timeline<'a> {
        let (target, sandbox) = (&self.target, self.stand_alone.as_ref());
        let ground = sandbox.map_or(Ground::Cluster, |sandbox| sandbox.ground);
        let mut timeline = Timeline::new(
            units.iter().collect(),
            losses,
            &target.kinds,
            &target.default_namespace,
            ground,
        );
        timeline.facts = self.early_facts.take();
        timeline
    }

    pub fn inactive_webhooks(&self) -> &[Value] {
        self.stand_alone
            .as_ref()
            .map_or(&[], |sandbox| &sandbox.inactive_webhooks)
    }

    /// Returns what is to be said of the cluster itself. A real one needs no preparing.
    pub async fn prepare_for(&self, timeline: &Timeline<'_>) -> Vec<Finding> {
        match &self.stand_alone {
            Some(sandbox) => sandbox.prepare_for(timeline).await,
            None => Vec::new(),
        }
    }
}

impl<'a> Clusters<'a> {
    pub fn new(settings: &'a Settings, stop: &'a Stop) -> Self {
        let mut clusters = Self::offline(settings, stop);
        clusters.is_offline = false;
        if settings.sandbox.is_none() && settings.load.clusters.is_empty() {
            let dialling = connect(settings.access.clone(), None, stop.clone());
            clusters.early.replace(Some(tokio::spawn(dialling)));
        }
        clusters
    }

    /// For a look at the repository alone. No cluster is asked.
    pub fn offline(settings: &'a Settings, stop: &'a Stop) -> Self {
        Self {
            settings,
            stop,
            early: RefCell::default(),
            connections: RefCell::default(),
            default_endpoint: OnceCell::new(),
            is_offline: true,
        }
    }

    /// Gives one name to what is one cluster. Units that get the same name are deployed together,
    /// and can meet each other's needs.
    pub(super) async fn resolve(&self, cluster: &ClusterRef) -> ClusterRef {
        let state = self.settings.sandbox.as_ref().map(|sandbox| &sandbox.state);
        let is_default = match (cluster, state) {
            // An empty sandbox takes for granted whatever a cluster could lack.
            (ClusterRef::Default, _) | (_, Some(None)) => true,
            (ClusterRef::Context(name), None) => self.is_default_context(name).await,
            (ClusterRef::Context(name), Some(Some(_))) => {
                self.is_mapped_as_local(name) || self.is_default_context(name).await
            }
            (ClusterRef::Unmapped(server), None) => {
                let endpoint = self.default_endpoint().await;
                endpoint.is_some_and(|endpoint| endpoint.server() == *server)
            }
            // A state says nothing about a destination that is not mapped.
            (ClusterRef::Unmapped(_), Some(Some(_))) => false,
        };
        if is_default {
            ClusterRef::Default
        } else {
            cluster.clone()
        }
    }

    pub(super) async fn get(&self, cluster: &ClusterRef) -> Connected<Rc<Cluster>> {
        let context = match self.resolve(cluster).await {
            ClusterRef::Unmapped(name) => return Err(unmapped(&name)),
            // Dry runs leave a sandbox as it is, so one can answer for each cluster in turn.
            ClusterRef::Context(_) if self.settings.sandbox.is_some() => None,
            ClusterRef::Context(name) => Some(name),
            ClusterRef::Default => None,
        };

        let key = context
            .clone()
            .map_or(ClusterRef::Default, ClusterRef::Context);
        let connection = self
            .connections
            .borrow_mut()
            .entry(key)
            .or_default()
            .clone();
        connection
            .get_or_init(async || self.open(context).await.map(Rc::new))
            .await
            .clone()
    }

    /// Gives the sandbox of `--sandbox` what the merge base deploys. A real cluster has that already.
    pub(super) async fn deploy_in_the_sandbox(
        &self,
        base: &[Unit],
        head: &[Unit],
    ) -> Connected<()> {
        if self.settings.sandbox.is_none() {
            return Ok(());
        }
        let mut units = Vec::new();
        for unit in base {
            if !matches!(
                self.resolve(&unit.id.cluster).await,
                ClusterRef::Unmapped(_)
            ) {
                units.push(unit);
            }
        }
        let mut manifests = units
            .iter()
            .copied()
            .chain(head)
            .flat_map(|unit| &unit.manifests);
        if units.is_empty() || !manifests.any(|manifest| manifest.role == Role::Check) {
            return Ok(());
        }

        // A sandbox that does not start is reported with the objects.
        let Ok(cluster) = self.get(&ClusterRef::Default).await else {
            return Ok(());
        };
        let (target, Some(sandbox)) = (&cluster.target, &cluster.stand_alone) else {
            return Ok(());
        };
        let timeline = Timeline::new(
            units,
            &[],
            &target.kinds,
            &target.default_namespace,
            sandbox.ground,
        );
        let adds_kinds = sandbox
            .deploy(&timeline, head)
            .await
            .map_err(|error| broke_down(&error))?;

        if adds_kinds {
            let target = sandbox.connect(&self.settings.access, self.stop).await?;
            let reconnected = Cluster::new(target, Some(sandbox.clone()));
            let connection = OnceCell::from(Ok(Rc::new(reconnected)));
            self.connections
                .borrow_mut()
                .insert(ClusterRef::Default, connection.into());
        }
        Ok(())
    }

    async fn open(&self, context: Option<String>) -> Connected<Cluster> {
        if self.is_offline {
            return Err(Finding::no_verdict(Rule::NoCluster, "no cluster is asked").into());
        }
        if let Some(wanted) = &self.settings.sandbox {
            let sandbox = StandAlone::start(wanted, self.settings, self.stop).await?;
            let target = sandbox.connect(&self.settings.access, self.stop).await?;
            return Ok(Cluster::new(target, Some(sandbox.into())));
        }

        let early = if context.is_none() {
            self.early.take()
        } else {
            None
        };
        let target = match early {
            Some(task) => task
                .await
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?,
            None => connect(self.settings.access.clone(), context, self.stop.clone()).await?,
        };
        Ok(Cluster::new(target, None))
    }

    /// A default context that is unusable is reported by whatever is deployed to it.
    async fn default_endpoint(&self) -> Option<&Endpoint> {
        let find = async || Endpoint::find(&self.settings.access, None).ok();
        self.default_endpoint.get_or_init(find).await.as_ref()
    }

    async fn is_default_context(&self, name: &str) -> bool {
        match &self.settings.access.context {
            Some(chosen) => chosen == name,
            None => self
                .default_endpoint()
                .await
                .is_some_and(|endpoint| endpoint.name == name),
        }
    }

    fn is_mapped_as_local(&self, context: &str) -> bool {
        let mut mappings = self.settings.load.clusters.iter();
        mappings.any(|mapping| mapping.context == context && mapping.is_local())
    }

    async fn get_to_read(&self, cluster: &ClusterRef, kind: &str) -> Result<Rc<Cluster>, Unread> {
        self.get(cluster).await.map_err(|finding| Unread {
            read: format!("read {kind}"),
            failure: Failure::NotConnected(finding),
        })
    }

    async fn read_object(
        &self,
        cluster: &ClusterRef,
        key: &ObjectKey,
    ) -> Result<Option<Value>, Unread> {
        let target = &self.get_to_read(cluster, &key.kind).await?.target;
        let Some(resource) = target.resource_of(&key.group, &key.kind).known()? else {
            return Ok(None);
        };
        target
            .read(resource, key.namespace.as_deref(), &key.name)
            .await
            .known()
    }
}

impl Drop for Clusters<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.early.take() {
            task.abort();
        }
    }
}

impl LiveClusters for Clusters<'_> {
    fn are_blank(&self) -> bool {
        let sandbox = self.settings.sandbox.as_ref();
        self.is_offline || sandbox.is_some_and(|sandbox| sandbox.state.is_none())
    }

    fn capabilities<'a>(
        &'a self,
        cluster: &'a ClusterRef,
    ) -> LocalBoxFuture<'a, Option<Capabilities>> {
        async move { Some(capabilities_of(&self.get(cluster).await.ok()?.target)) }.boxed_local()
    }

    fn connected<'a>(&'a self, cluster: &'a ClusterRef) -> LocalBoxFuture<'a, Option<LiveCluster>> {
        async move {
            let cluster = self.get(cluster).await.ok()?;
            Some(LiveCluster {
                target: cluster.target.clone(),
                is_sandbox: cluster.stand_alone.is_some(),
            })
        }
        .boxed_local()
    }

    fn read<'a>(
        &'a self,
        cluster: &'a ClusterRef,
        key: ObjectKey,
    ) -> LocalBoxFuture<'a, Lookup<Value>> {
        async move {
            match self.read_object(cluster, &key).await {
                Ok(Some(object)) => Lookup::Found(object),
                Ok(None) => Lookup::Absent,
                Err(unread) => Lookup::Unknown(unread),
            }
        }
        .boxed_local()
    }

    fn list<'a>(
        &'a self,
        cluster: &'a ClusterRef,
        group: &'a str,
        kind: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<Value>, Unread>> {
        async move {
            let cluster = self.get_to_read(cluster, kind).await?;
            cluster.target.list_kind(group, kind, None).await
        }
        .boxed_local()
    }
}

fn capabilities_of(target: &Target) -> Capabilities {
    let mut api_versions = BTreeSet::new();
    for resource in target.kinds.all() {
        api_versions.insert(resource.api_version());
        api_versions.insert(format!("{}/{}", resource.api_version(), resource.kind));
    }
    Capabilities {
        version: target.info.version.clone(),
        api_versions: Vec::from_iter(api_versions),
        default_namespace: target.default_namespace.clone(),
    }
}

fn unmapped(name: &str) -> Box<Finding> {
    let message = format!("this is for the cluster {name}, which has no kubeconfig context");
    let hint = "map it under `clusters` in .kubevet.yaml, or check that cluster's folder alone";
    Box::new(Finding::unchecked(Rule::ClusterUnmapped, message).hint(hint))
}
