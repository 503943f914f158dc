//! From the options and the configuration file to the settings of a run.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use ignore::gitignore::GitignoreBuilder;

use super::{
    config::Config,
    options::{CheckOptions, SharedOptions, is_on, parse},
    output::shows_progress,
    paths::{canonical, read_given_file},
};
use crate::{
    deployer::{
        Setup, Unit, argocd,
        clusters::Mapping,
        helm::HiddenValues,
        helmfile::{AllowedVariables, HelmfileSetup},
    },
    discover::{self, ChartOptions, ListedRelease},
    dry_run::ReviewOptions,
    model::{ExitRules, Manifest},
    repo::Tree,
    report::Detail,
    run::{SandboxTarget, Settings},
    source::{RenderCache, helm::LookupScope},
    system::files,
    yaml::{self, Contents, Dialect},
};

pub fn settings(
    options: &CheckOptions,
    config: Config,
    tree: &Tree,
    detail: Detail,
) -> Result<Settings> {
    let shared = options.shared.over(config.shared)?;
    check_patterns(&shared.exclude)?;

    let mut access = options.connection.access();
    if access.context.is_none() {
        access.context = config.context;
    }

    let state = options
        .cluster_state
        .as_deref()
        .map(canonical)
        .transpose()?;
    let mut review = review_options(options, &shared, tree, detail)?;
    review.no_diff_in = config.withheld.diff_in;

    let mut findings = config.withheld.findings;
    findings.extend(argocd::option_findings(&shared.sync_options));

    let setup = Setup {
        argocd_version: shared.argocd_version()?,
        plugins: config.plugins,
        helmfile: helmfile_setup(options, &shared, access.context.clone()),
    };
    let mut charts = chart_options(options, &shared, config.charts)?;
    if let Some(helm) = &mut charts.helm
        && !config.withheld.earlier_values
        && options.helm.helm_lookup != LookupScope::None
    {
        helm.hidden_values = HiddenValues::Credentials;
    }
    let load = discovery(
        options,
        shared.clone(),
        config.clusters,
        setup,
        state.clone(),
    )?;
    Ok(Settings {
        access,
        sandbox: sandbox(options, state.clone()),
        review,
        exit_rules: exit_rules(&shared),
        waivers: config.waivers,
        tells_old_failures: !config.withheld.old_failures,
        findings,
        load: discover::Options {
            render_cache: render_cache(options, &charts),
            charts,
            ..load
        },
    })
}

fn check_patterns(excludes: &[String]) -> Result<()> {
    for pattern in excludes {
        GitignoreBuilder::new("")
            .add_line(None, pattern)
            .context("--exclude takes a pattern as in .gitignore")?;
    }
    Ok(())
}

fn sandbox(options: &CheckOptions, state: Option<PathBuf>) -> Option<SandboxTarget> {
    if options.sandbox || state.is_some() {
        return Some(SandboxTarget { state });
    }
    None
}

fn review_options(
    options: &CheckOptions,
    shared: &SharedOptions,
    tree: &Tree,
    detail: Detail,
) -> Result<ReviewOptions> {
    let defaults = ReviewOptions::default();
    let node_ports = match &shared.node_port_range {
        Some(range) => parse::port_range(range).with_context(|| {
            format!("--node-port-range is `{range}`, and must be like 30000-32767")
        })?,
        None => defaults.node_ports,
    };
    let canaries = match &shared.canary {
        Some(path) => read_canaries(path, tree)?,
        None => Vec::new(),
    };

    Ok(ReviewOptions {
        pod_probes: !is_on(shared.no_pod_probes),
        rollout_checks: !is_on(shared.no_rollout_checks),
        verify_images: options.verify_images,
        diff: is_on(shared.diff),
        no_diff_in: Vec::new(),
        diff_ignore: match &shared.diff_ignore[..] {
            [] => defaults.diff_ignore,
            keys => keys.into(),
        },
        rehearse: is_on(shared.rehearse),
        stand_in: shared.stand_in_namespace.clone(),
        kube_version: options.kube_version.clone(),
        install_sandbox_from: options.install_sandbox.then(|| options.index_url.clone()),
        node_ports,
        max_object_bytes: shared.max_object_bytes.unwrap_or(defaults.max_object_bytes),
        canaries,
        falls_back_without_rights: false,
        progress: shows_progress(detail),
    })
}

fn read_canaries(path: &Path, tree: &Tree) -> Result<Vec<Manifest>> {
    let file = match tree.holding(path) {
        Some(inside) => tree.read(&inside),
        None => read_given_file(path),
    };
    let contents = match file {
        Ok(file) => yaml::read_manifests(&file, Dialect::Kubectl),
        Err(finding) => Contents::from(*finding),
    };

    let path = path.display();
    if let Some(finding) = contents.findings.first() {
        bail!("the canary {path} is unusable: {}", finding.message);
    }
    if contents.manifests.is_empty() {
        bail!("the canary {path} is unusable: it holds no object");
    }
    Ok(contents.manifests)
}

fn exit_rules(shared: &SharedOptions) -> ExitRules {
    let defaults = ExitRules::default();
    ExitRules {
        fallback: shared.on_fallback.unwrap_or(defaults.fallback),
        unchecked: shared.on_unchecked.unwrap_or(defaults.unchecked),
        warning: shared.on_warning.unwrap_or(defaults.warning),
        deletion: shared.on_deletion.unwrap_or(defaults.deletion),
        existing: shared.on_existing.unwrap_or(defaults.existing),
        ..defaults
    }
}

fn discovery(
    options: &CheckOptions,
    shared: SharedOptions,
    clusters: Vec<Mapping>,
    setup: Setup,
    cluster_state: Option<PathBuf>,
) -> Result<discover::Options> {
    Ok(discover::Options {
        bare: undeclared_unit(&shared)?,
        setup,
        is_declared_only: is_on(shared.declared_only),
        excludes: shared.exclude,
        not_deployed: cluster_state.into_iter().chain(shared.canary).collect(),
        charts: ChartOptions::default(),
        lookup_scope: options.helm.helm_lookup,
        repo_urls: shared.repo_urls,
        allowed_hosts: options.allow_remote.clone(),
        apps_from_cluster: is_on(shared.apps_from_cluster),
        clusters,
        render_timeout: options.render_timeout,
        render_cache: None,
    })
}

fn render_cache(options: &CheckOptions, charts: &ChartOptions) -> Option<RenderCache> {
    // A job passes its own secrets in these ways, and any object may end up with one.
    let has_private_values = !charts.values.is_empty()
        || !charts.files.is_empty()
        || !charts.flags.is_empty()
        || !options.helmfile_variables.is_empty();
    if options.no_render_cache || has_private_values {
        return None;
    }
    Some(RenderCache::new(files::cache_dir()?.join("renders")))
}

fn chart_options(
    options: &CheckOptions,
    shared: &SharedOptions,
    listed: Vec<ListedRelease>,
) -> Result<ChartOptions> {
    Ok(ChartOptions {
        release_name: shared.release_name.clone(),
        values: shared.values.clone(),
        flags: options.helm.assignments(),
        files: options.helm.files()?,
        listed,
        helm: shared.release_options(),
    })
}

fn helmfile_setup(
    options: &CheckOptions,
    shared: &SharedOptions,
    context: Option<String>,
) -> HelmfileSetup {
    let mut variables = AllowedVariables::default();
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if options.helmfile_variables.contains(&name) {
            variables.given.insert(name, value.to_string_lossy().into());
        } else if !value.is_empty() {
            variables.withheld.insert(name);
        }
    }

    let mut environments = shared.helmfile_environments.clone();
    if environments.is_empty() {
        environments.extend(env::var("HELMFILE_ENVIRONMENT"));
    }
    environments.retain(|name| !name.is_empty());
    HelmfileSetup {
        environments,
        variables,
        context,
        namespace: shared.namespace.clone().filter(|name| !name.is_empty()),
    }
}

/// How that is deployed which no Application or Kustomization declares.
fn undeclared_unit(shared: &SharedOptions) -> Result<Unit> {
    let sync_creates_namespace = shared
        .sync_options
        .iter()
        .any(|option| option == "CreateNamespace=true");

    Ok(Unit {
        deployer: shared.build_deployer()?,
        create_namespace: is_on(shared.create_namespace) || sync_creates_namespace,
        namespace: shared.namespace.clone().filter(|name| !name.is_empty()),
        field_manager: shared.field_manager.clone(),
        ..Unit::default()
    })
}
