//! From the options and the configuration file to the settings of a run.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{
    config::Config,
    options::{DeployerName, Options, Shared, port_range},
};
use crate::deployer::Unit;
use crate::deployer::argocd::ArgoCd;
use crate::deployer::flux::Flux;
use crate::deployer::{Deployer, auto::Auto, kubectl::Kubectl, spinnaker::Spinnaker};
use crate::{
    model::{Gates, Manifest},
    repo::tree::Tree,
    run::{Checks, SandboxTarget, Settings},
    yaml,
};
use std::sync::Arc;

/// etcd's own default.
const MAX_OBJECT_BYTES: usize = 1536 << 10;

pub fn settings(
    options: &Options,
    config: Config,
    tree: &Tree,
    progress: bool,
) -> Result<Settings> {
    let mut given = options.shared.clone();
    for path in given.values.iter_mut().chain(&mut given.canary) {
        *path = canonical(path)?;
    }
    let shared = given.or(config.shared);
    for pattern in &shared.exclude {
        ignore::gitignore::GitignoreBuilder::new("")
            .add_line(None, pattern)
            .context("--exclude takes a pattern as in .gitignore")?;
    }
    let is_on = |switch: Option<bool>| switch == Some(true);
    let mut access = options.connection.access();
    access.context = access.context.or(config.context);
    let range = shared.node_port_range.as_deref().unwrap_or("30000-32767");
    let (defaults, state) = (
        Gates::default(),
        options
            .cluster_state
            .as_deref()
            .map(canonical)
            .transpose()?,
    );
    Ok(Settings {
        access,
        sandbox: (options.sandbox || options.cluster_state.is_some()).then_some(SandboxTarget {
            state: state.clone(),
        }),
        checks: Checks {
            pod_probes: !is_on(shared.no_pod_probes),
            diff: is_on(shared.diff),
            rehearse: is_on(shared.rehearse),
            stand_in: shared.stand_in_namespace.clone(),
            kube_version: options.kube_version.clone(),
            node_ports: port_range(range).with_context(|| {
                format!("--node-port-range is `{range}`, and must be like 30000-32767")
            })?,
            max_object_bytes: shared.max_object_bytes.unwrap_or(MAX_OBJECT_BYTES),
            canaries: shared
                .canary
                .as_deref()
                .map(|path| canaries(path, tree))
                .transpose()?
                .unwrap_or_default(),
            progress,
        },
        gates: Gates {
            fallback: shared.on_fallback.unwrap_or(defaults.fallback),
            unchecked: shared.on_unchecked.unwrap_or(defaults.unchecked),
            warning: shared.on_warning.unwrap_or(defaults.warning),
            existing: shared.on_existing.unwrap_or(defaults.existing),
        },
        waivers: config.waivers,
        findings: crate::deployer::argocd::option_findings(&shared.sync_options),
        load: crate::discover::Options {
            bare: Unit {
                deployer: shared.deployer()?,
                create_namespace: is_on(shared.create_namespace)
                    || shared
                        .sync_options
                        .iter()
                        .any(|it| it == "CreateNamespace=true"),
                namespace: shared.namespace.filter(|name| !name.is_empty()),
                field_manager: shared.field_manager,
                ..Unit::default()
            },
            excludes: shared.exclude,
            not_deployed: state.into_iter().chain(shared.canary).collect(),
            values: shared.values,
            sets: options.sets.clone(),
            release_name: shared.release_name,
            repo_urls: shared.repo_urls,
            allowed_hosts: options.allow_remote.clone(),
            apps_from_cluster: is_on(shared.apps_from_cluster),
            clusters: config.clusters,
            render_timeout: options.render_timeout,
        },
    })
}

pub fn canonical(path: &Path) -> Result<std::path::PathBuf> {
    path.canonicalize()
        .with_context(|| format!("cannot read {}", path.display()))
}

fn canaries(path: &Path, tree: &Tree) -> Result<Vec<Manifest>> {
    let file = match tree.holding(path) {
        Some(inside) => tree.read(&inside),
        None => {
            crate::discover::read_stream(std::fs::File::open(path), &path.display().to_string())
        }
    };
    let contents = file.map_or_else(
        |finding| (*finding).into(),
        |file| yaml::read_manifests(&file, yaml::Dialect::Kubectl),
    );
    let why = contents
        .findings
        .first()
        .map_or("it holds no object", |finding| &finding.message);
    ensure!(
        contents.findings.is_empty() && !contents.manifests.is_empty(),
        "the canary {} is unusable: {why}",
        path.display()
    );
    Ok(contents.manifests)
}

impl Shared {
    /// The deployer that the options name or imply.
    pub fn named_deployer(&self) -> Option<DeployerName> {
        let implied = match (self.has_argocd_options(), self.has_kubectl_options()) {
            (true, _) => Some(DeployerName::Argocd),
            (false, true) => Some(DeployerName::Kubectl),
            (false, false) => None,
        };
        self.deployer
            .filter(|name| *name != DeployerName::Auto)
            .or(implied)
    }

    fn has_argocd_options(&self) -> bool {
        !self.sync_options.is_empty() || self.migrate_manager.is_some()
    }

    fn has_kubectl_options(&self) -> bool {
        self.server_side == Some(true) || self.force_conflicts == Some(true)
    }

    /// An option that the deployer does not have is refused, and never silently dropped.
    fn deployer(&self) -> Result<Arc<dyn Deployer>> {
        let (name, server_side, force_conflicts) = (
            self.named_deployer(),
            self.server_side == Some(true),
            self.force_conflicts == Some(true),
        );
        if let Some(option) = self
            .sync_options
            .iter()
            .find(|option| !option.contains('='))
        {
            bail!("--sync-option is `{option}`, and must be like ServerSideApply=true");
        }
        ensure!(
            !self.has_argocd_options() || name == Some(DeployerName::Argocd),
            "--sync-option and --migrate-manager go only with --deployer argocd"
        );
        ensure!(
            !self.has_kubectl_options() || name == Some(DeployerName::Kubectl),
            "--server-side and --force-conflicts go only with --deployer kubectl; \
             for Argo CD, use --sync-option ServerSideApply=true"
        );
        ensure!(
            server_side || !force_conflicts,
            "--force-conflicts needs --server-side, as in kubectl"
        );
        Ok(match name.unwrap_or(DeployerName::Auto) {
            DeployerName::Auto => Arc::new(Auto),
            DeployerName::Kubectl => Arc::new(Kubectl {
                server_side,
                force_conflicts,
            }),
            DeployerName::Argocd => Arc::new(ArgoCd {
                sync_options: self.sync_options.clone(),
                migrate_manager: self.migrate_manager.clone(),
                application: None,
            }),
            DeployerName::Flux => Arc::new(Flux::default()),
            DeployerName::Spinnaker => Arc::new(Spinnaker),
        })
    }
}
