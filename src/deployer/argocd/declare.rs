//! From an Application to the draft of its unit.

use std::sync::Arc;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use super::{
    GROUP,
    application::{Application, Destination},
    options::{SYNC_OPTIONS, option_findings},
    project::AppProject,
    settings::ArgoCdConfig,
    source::RepoServer,
    sync::{ApplicationRules, ArgoCd},
    tracking::Tracking,
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::{
        Unit,
        declare::{
            Consulted, DeclareContext, Declarer, LiveDeclarations, ObjectKind, Referent, UnitDraft,
            typed,
        },
        implied_namespace,
    },
    model::{FieldPath, Manifest, Object, ObjectKey, Origin, UnitId},
};

pub(super) const REFERRED_KINDS: &[ObjectKind] = &[ObjectKind::CONFIG_MAP, PROJECT];
pub(super) const FILE_PATTERN: &str = r#"kind"?: *["']?(Application|AppProject)|argocd-cm"#;

const APPLICATION: ObjectKind = ObjectKind::new(GROUP, "Application");
const PROJECT: ObjectKind = ObjectKind::new(GROUP, "AppProject");
const USUAL_NAMESPACE: &str = "argocd";
const MIGRATION_MANAGER: &str = "argocd.argoproj.io/client-side-apply-migration-manager";

/// Each Application is one unit.
pub struct Applications;

impl Declarer for Applications {
    fn kind(&self) -> ObjectKind {
        APPLICATION
    }

    fn refers_to(&self) -> &'static [ObjectKind] {
        REFERRED_KINDS
    }

    fn reads(&self) -> &'static [DeclarationRead] {
        const READS: &[DeclarationRead] = &[
            DeclarationRead::anywhere("argoproj.io", "appprojects"),
            DeclarationRead {
                name: Some("argocd-cm"),
                ..DeclarationRead::anywhere("", "configmaps")
            },
        ];
        READS
    }

    fn file_pattern(&self) -> &'static str {
        FILE_PATTERN
    }

    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        let written = WrittenApplication {
            object: &manifest.object,
            origin: manifest.origin.as_ref(),
            field: FieldPath::default(),
        };
        async move { vec![declare(&written, context).await] }.boxed_local()
    }

    fn stands_alone(&self, object: &Value) -> bool {
        Application::read(object).is_ok()
    }

    fn in_cluster(&self) -> Option<LiveDeclarations> {
        Some(LiveDeclarations {
            resource: "applications",
            repositories: repository_urls,
        })
    }
}

/// An Application that has not been read yet, and where its author wrote it.
pub(super) struct WrittenApplication<'a> {
    pub object: &'a Value,
    pub origin: Option<&'a Origin>,
    /// Where in `origin` its fields are: at the top, or in an ApplicationSet's template.
    pub field: FieldPath,
}

pub(super) async fn declare(
    written: &WrittenApplication<'_>,
    context: &DeclareContext<'_>,
) -> UnitDraft {
    let mut draft = UnitDraft::new(identify(written, context));
    draft.spec = Some(spec_of(written.object));
    let application = match Application::read(written.object) {
        Ok(application) => application,
        Err(malformed) => {
            draft.report(malformed.below(&written.field).finding());
            return draft;
        }
    };

    let config = find_config(&application, context, &mut draft.consulted).await;
    let config = config.as_ref();
    let project = find_project(&application, config, context, &mut draft.consulted).await;
    let deployer = deployer_of(&application, config, project);
    configure_unit(&mut draft.unit, &application, deployer);

    for finding in option_findings(&application.spec.sync_policy.sync_options) {
        draft.report(finding.field(FieldPath::of("spec.syncPolicy.syncOptions")));
    }

    let repo_server = RepoServer {
        application: &application,
        config,
        context,
    };
    for source in application.sources() {
        if let Err(obstacle) = repo_server.add_source(source, &mut draft) {
            draft.obstruct(obstacle);
        }
    }
    draft
}

/// All that bears on its syncs, which one annotation does too.
fn spec_of(application: &Value) -> Value {
    let mut spec = application["spec"].clone();
    if let Some(manager) = application.annotation(MIGRATION_MANAGER) {
        spec.set(&[MIGRATION_MANAGER], manager);
    }
    spec
}

/// A malformed Application must keep its identity, or it would look deleted.
fn identify(written: &WrittenApplication<'_>, context: &DeclareContext<'_>) -> Unit {
    let object = written.object;
    let cluster = match typed::read::<Destination>(object.at("spec.destination")) {
        Ok(destination) if destination.names_a_cluster() => {
            context.cluster_at(&destination.server, &destination.name)
        }
        Ok(_) | Err(_) => context.home.clone(),
    };
    let key = ObjectKey::new(GROUP, APPLICATION.kind, object.namespace(), object.name());
    Unit {
        id: UnitId::declared(cluster, key),
        label: object.name().into(),
        field_manager: context.field_manager.map(Into::into),
        declared_at: written.origin.cloned(),
        ..Unit::default()
    }
}

/// An Application is in Argo CD's namespace, unless Argo CD watches others too.
async fn find_config(
    application: &Application,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Option<ArgoCdConfig> {
    let own_namespace = application.metadata.namespace.as_deref();
    let mut namespaces = vec![own_namespace.unwrap_or(USUAL_NAMESPACE), USUAL_NAMESPACE];
    namespaces.dedup();

    let consequence = "Argo CD's default settings were assumed";
    for namespace in namespaces {
        let key = ObjectKey::new("", "ConfigMap", Some(namespace), "argocd-cm");
        consulted.optional.insert(key.clone());
        if let Referent::Found(config) = context.find(&key, consequence, consulted).await {
            return Some(config);
        }
    }
    None
}

async fn find_project(
    application: &Application,
    config: Option<&ArgoCdConfig>,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Option<AppProject> {
    let namespace = config
        .and_then(ArgoCdConfig::namespace)
        .or(application.metadata.namespace.as_deref())
        .unwrap_or(USUAL_NAMESPACE);
    let name = application.spec.project.as_deref().unwrap_or("default");
    let key = ObjectKey::new(GROUP, PROJECT.kind, Some(namespace), name);

    let consequence = "what the project permits was not checked";
    match context.find(&key, consequence, consulted).await {
        Referent::Found(project) => Some(project),
        Referent::Absent | Referent::Unknown => None,
    }
}

fn deployer_of(
    application: &Application,
    config: Option<&ArgoCdConfig>,
    project: Option<AppProject>,
) -> ArgoCd {
    let spec = &application.spec;
    let rules = ApplicationRules {
        tracking: Tracking::new(application, config),
        ignored: spec.ignore_differences.clone(),
        destination: spec.destination.clone(),
        project,
        exclusions: config.map_or_else(Vec::new, |config| config.data.exclusions.clone()),
        health_scripts: config.map(ArgoCdConfig::health_scripts).unwrap_or_default(),
    };
    let migrate_manager = application.metadata.annotations.get(MIGRATION_MANAGER);
    ArgoCd {
        sync_options: spec.sync_policy.sync_options.clone(),
        migrate_manager: migrate_manager.map(|manager| manager.to_string()),
        application: Some(rules.into()),
    }
}

fn configure_unit(unit: &mut Unit, application: &Application, deployer: ArgoCd) {
    let namespace = &application.spec.destination.namespace;
    unit.namespace = Some(namespace.clone());
    unit.create_namespace = deployer.has("CreateNamespace=true");
    unit.deployer = Arc::new(deployer);
    unit.prunes = application.spec.sync_policy.automated.prunes();
    unit.cascades = application.cascades();

    if unit.create_namespace && !namespace.is_empty() {
        let origin = unit.declared_at.clone();
        unit.manifests.push(created_namespace(application, origin));
    }
}

/// With managed metadata, the Namespace is applied even if it exists.
fn created_namespace(application: &Application, mut origin: Option<Origin>) -> Manifest {
    if let Some(origin) = &mut origin {
        origin.prefix = origin.prefix.key("spec").key("destination");
    }
    let mut namespace = implied_namespace(&application.spec.destination.namespace, origin);

    if let Some(metadata) = &application.spec.sync_policy.managed_namespace_metadata {
        let object = &mut namespace.object;
        for (key, value) in metadata {
            object.set(&["metadata", key], value.clone());
        }
        object.set_annotation(SYNC_OPTIONS, "ServerSideApply=true");
    }
    namespace
}

/// From the raw object, so that whose it is shows even if it is malformed.
fn repository_urls(application: &Value) -> Vec<&str> {
    let mut sources: Vec<_> = application.list("spec.sources").iter().collect();
    if sources.is_empty() {
        sources.push(application.at("spec.source"));
        sources.push(application.at("spec.sourceHydrator.drySource"));
    }
    sources
        .into_iter()
        .filter_map(|source| source.optional_text("repoURL"))
        .collect()
}
