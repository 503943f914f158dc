//! The clusters of a run, each connected to once, when it is first needed.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;
use tokio::{sync::OnceCell, task::JoinHandle};

use super::{Checks, SandboxTarget, Settings};
use crate::cluster::Capabilities;
use crate::cluster::LiveClusters;
use crate::model::ClusterRef;
use crate::model::{Failure, Lookup, Unread};
use crate::{
    cluster::{Access, Endpoint, Target},
    model::{Effect, Finding, Manifest, Object, ObjectKey, Rule},
    repo::tree::Tree,
    sandbox::{NotLoaded, Sandbox, Spec, minor_of},
    system::stop::Stop,
    yaml,
};

pub struct Cluster {
    pub target: Target,
    /// The target itself, under `--sandbox`.
    pub sandbox: Option<Sandbox>,
    /// The webhook configurations of `--cluster-state`, which never become active.
    pub inactive_webhooks: Vec<Value>,
    pub findings: Vec<Finding>,
}

type Connected<T> = Result<T, Box<Finding>>;
type Connection = OnceCell<Connected<Rc<Cluster>>>;

pub struct Clusters<'a> {
    settings: &'a Settings,
    stop: &'a Stop,
    /// The default cluster is dialled at once, so that its round trips overlap with reading the files.
    early: RefCell<Option<JoinHandle<Connected<Target>>>>,
    cells: RefCell<HashMap<ClusterRef, Rc<Connection>>>,
}

pub async fn connect(access: Access, context: Option<String>, stop: Stop) -> Connected<Target> {
    let endpoint = Endpoint::find(&access, context.as_deref()).await?;
    Target::connect(&endpoint, &access, &stop)
        .await
        .map_err(|reply| {
            connection_finding(
                &reply,
                &format!("cannot use {} at {}", endpoint.name, endpoint.server()),
            )
        })
}

pub fn connection_finding(failure: &Failure, what: &str) -> Box<Finding> {
    failure
        .finding()
        .with_effect(Effect::NoVerdict)
        .prefixed(what)
        .into()
}

pub fn sandbox_failed(error: &anyhow::Error) -> Finding {
    Finding::no_verdict(
        Rule::Usage,
        format!("the sandbox is not available: {error:#}"),
    )
    .hint("`kubevet sandbox install` fetches etcd and kube-apiserver")
}

pub fn version_mismatch(sandbox: &Sandbox, wanted: &str) -> Option<Finding> {
    (minor_of(&sandbox.version) != minor_of(wanted)).then(|| {
        Finding::warning(
            Rule::PartlyChecked,
            format!(
                "the sandbox runs Kubernetes {}, not {wanted}",
                sandbox.version
            ),
        )
        .hint(format!(
            "run `kubevet sandbox install --kube-version 1.{}`",
            minor_of(wanted).unwrap_or_default()
        ))
    })
}

impl<'a> Clusters<'a> {
    pub fn new(settings: &'a Settings, stop: &'a Stop) -> Self {
        let is_certain = settings.sandbox.is_none() && settings.load.clusters.is_empty();
        let early =
            is_certain.then(|| tokio::spawn(connect(settings.access.clone(), None, stop.clone())));
        Self {
            settings,
            stop,
            early: early.into(),
            cells: RefCell::default(),
        }
    }

    /// Gives one name to what is one cluster.
    pub async fn resolve(&self, cluster: &ClusterRef) -> ClusterRef {
        let is_default = match (cluster, &self.settings.sandbox) {
            // A state is one cluster's, and says nothing about a destination that is not mapped.
            (ClusterRef::Unmapped(_), Some(sandbox)) => sandbox.state.is_none(),
            (ClusterRef::Default, _) | (_, Some(_)) => true,
            (ClusterRef::Context(name), None) => Endpoint::find(&self.settings.access, None)
                .await
                .is_ok_and(|it| it.name == *name),
            (ClusterRef::Unmapped(server), None) => Endpoint::find(&self.settings.access, None)
                .await
                .is_ok_and(|it| it.server() == *server),
        };
        if is_default {
            ClusterRef::Default
        } else {
            cluster.clone()
        }
    }

    pub async fn get(&self, cluster: &ClusterRef) -> Connected<Rc<Cluster>> {
        let cluster = self.resolve(cluster).await;
        let cell = self
            .cells
            .borrow_mut()
            .entry(cluster.clone())
            .or_default()
            .clone();
        cell.get_or_init(async || self.open(cluster).await.map(Rc::new))
            .await
            .clone()
    }

    async fn open(&self, cluster: ClusterRef) -> Connected<Cluster> {
        let context = match (cluster, &self.settings.sandbox) {
            (ClusterRef::Unmapped(name), _) => {
                let finding = Finding::unchecked(
                    Rule::ClusterUnmapped,
                    format!("this is for the cluster {name}, which has no kubeconfig context"),
                );
                return Err(finding
                    .hint("map it under `clusters` in .kubevet.yaml, or check that cluster's folder alone")
                    .into());
            }
            (_, Some(sandbox)) => return self.open_sandbox(sandbox).await,
            (ClusterRef::Context(name), None) => Some(name),
            (ClusterRef::Default, None) => None,
        };
        let early = self.early.borrow_mut().take_if(|_| context.is_none());
        let target = match early {
            Some(early) => early
                .await
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?,
            None => connect(self.settings.access.clone(), context, self.stop.clone()).await?,
        };
        Ok(Cluster {
            target,
            sandbox: None,
            inactive_webhooks: Vec::new(),
            findings: Vec::new(),
        })
    }

    async fn open_sandbox(&self, wanted: &SandboxTarget) -> Connected<Cluster> {
        let Checks {
            kube_version,
            node_ports,
            ..
        } = &self.settings.checks;
        let state = wanted
            .state
            .as_deref()
            .map(read_state)
            .transpose()?
            .unwrap_or_default();
        let about = state
            .iter()
            .map(|it| &it.object)
            .find(|it| it.is("", "ConfigMap") && it.name() == crate::sandbox::ABOUT_SNAPSHOT);
        let recorded = |key: &str| {
            about
                .and_then(|it| it["data"].optional_text(key))
                .map(String::from)
        };
        let spec = Spec {
            version: kube_version.clone().or_else(|| recorded("version")),
            service_range: recorded("serviceRange"),
            node_ports: node_ports.clone(),
            mutating_policies: state
                .iter()
                .any(|it| it.object.kind() == "MutatingAdmissionPolicy"),
        };
        let failed = |error| Box::new(sandbox_failed(&error));
        let sandbox = Sandbox::start(&spec, self.stop).await.map_err(failed)?;
        let mut findings = Vec::from_iter(
            spec.version
                .and_then(|version| version_mismatch(&sandbox, &version)),
        );
        let (webhooks, rest): (Vec<_>, Vec<_>) = state
            .into_iter()
            .partition(|it| it.object.kind().ends_with("WebhookConfiguration"));
        let bare = &self.settings.load.bare;
        let manager = bare
            .field_manager
            .as_deref()
            .unwrap_or(bare.deployer.manager());
        sandbox.ensure_namespace("default").await;
        for NotLoaded { index, why } in sandbox
            .load(
                &rest.iter().map(|it| &it.object).collect::<Vec<_>>(),
                manager,
            )
            .await
            .map_err(failed)?
        {
            let finding = Finding::unchecked(
                Rule::Usage,
                format!(
                    "the sandbox lacks {} of --cluster-state: {why}",
                    ObjectKey::of(&rest[index].object)
                ),
            );
            let place = rest[index]
                .origin
                .as_ref()
                .map(|origin| yaml::locate(origin, None));
            findings.push(Finding {
                place,
                ..finding.hint("correct or remove that object")
            });
        }
        if self.settings.access.user.is_some() {
            sandbox.aggregate_roles().await.map_err(failed)?;
        }
        let target = Target::connect(&sandbox.endpoint, &self.settings.access, self.stop).await;
        let target =
            target.map_err(|reply| connection_finding(&reply, "cannot use the sandbox"))?;
        Ok(Cluster {
            target,
            sandbox: Some(sandbox),
            inactive_webhooks: webhooks.into_iter().map(|it| it.object).collect(),
            findings,
        })
    }
}

impl Drop for Clusters<'_> {
    fn drop(&mut self) {
        self.early.take().iter().for_each(JoinHandle::abort);
    }
}

fn read_state(path: &std::path::Path) -> Connected<Vec<Manifest>> {
    let root = crate::repo::git::Git::around(path)
        .map(|git| git.root)
        .unwrap_or_else(|| path.parent().unwrap_or(path).into());
    let contents = crate::discover::read_plain(
        &Tree::checkout(&root),
        path.strip_prefix(&root).unwrap_or(path),
    );
    match contents.findings.into_iter().next() {
        Some(finding) => Err(finding
            .with_effect(Effect::NoVerdict)
            .prefixed("in --cluster-state")
            .into()),
        None => Ok(contents.manifests),
    }
}

impl LiveClusters for Clusters<'_> {
    fn capabilities<'a>(
        &'a self,
        cluster: &'a ClusterRef,
    ) -> LocalBoxFuture<'a, Option<Capabilities>> {
        async move {
            let target = &self.get(cluster).await.ok()?.target;
            let names = target.kinds.all().flat_map(|it| {
                [
                    it.api_version(),
                    format!("{}/{}", it.api_version(), it.kind),
                ]
            });
            let api_versions = names
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect();
            Some(Capabilities {
                version: target.info.version.clone(),
                api_versions,
                default_namespace: target.default_namespace.clone(),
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
            let cluster = match self.get(cluster).await {
                Ok(cluster) => cluster,
                Err(finding) => {
                    return Lookup::Unknown(Unread {
                        read: format!("get {key}"),
                        failure: Failure::NotConnected(finding),
                    });
                }
            };
            match cluster.target.resource_of(&key.group, &key.kind) {
                Lookup::Found(resource) => {
                    cluster
                        .target
                        .read(resource, key.namespace.as_deref(), &key.name)
                        .await
                }
                Lookup::Absent => Lookup::Absent,
                Lookup::Unknown(unread) => Lookup::Unknown(unread),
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
            let cluster = self.get(cluster).await.map_err(|finding| Unread {
                read: format!("list {kind}"),
                failure: Failure::NotConnected(finding),
            })?;
            cluster.target.list_kind(group, kind, None).await
        }
        .boxed_local()
    }
}
