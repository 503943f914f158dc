//! From an Application to the draft of its unit.

use std::sync::Arc;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use super::{
    GROUP,
    application::{Application, DEFAULT_PROJECT, Destination},
    cluster,
    installation::{Installation, READS, REFERRED_KINDS},
    options::{SYNC_OPTIONS, option_findings},
    project::AppProject,
    settings::ArgoCdConfig,
    source::RepoServer,
    sync::{ApplicationRules, ArgoCd},
    tracking::Tracking,
    validate::{Validation, project_missing},
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::{
        Unit,
        annotations::comma_list,
        declare::{
            Consulted, DeclareContext, Declarer, LiveDeclarations, ObjectKind, Referent, UnitDraft,
            typed,
        },
        implied_namespace,
    },
    model::{FieldPath, Finding, Manifest, Object, ObjectKey, Origin, UnitId},
};

pub(super) const FILE_PATTERN: &str =
    r#"kind"?: *["']?(Application|AppProject)|argocd-cm|argocd\.argoproj\.io/secret-type"#;

const APPLICATION: ObjectKind = ObjectKind::new(GROUP, "Application");
const MIGRATION_MANAGER: &str = "argocd.argoproj.io/client-side-apply-migration-manager";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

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
        async move {
            let mut consulted = Consulted::default();
            let installation = Installation::serving(written.object, context, &mut consulted).await;
            vec![declare(&written, &installation, consulted, context).await]
        }
        .boxed_local()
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

impl WrittenApplication<'_> {
    /// For a finding whose field is the Application's.
    fn place(&self, mut finding: Finding) -> Finding {
        finding.field = finding.field.map(|field| self.field.join(&field.0));
        finding
    }
}

/// `consulted` is what was looked up to find the installation.
pub(super) async fn declare(
    written: &WrittenApplication<'_>,
    installation: &Installation<'_>,
    consulted: Consulted,
    context: &DeclareContext<'_>,
) -> UnitDraft {
    let mut draft = UnitDraft::new(identify(written, installation, context));
    draft.consulted = consulted;
    draft.spec = Some(spec_of(written.object));

    let application = match Application::read(written.object) {
        Ok(application) => application,
        Err(malformed) => {
            draft.report(malformed.below(&written.field).finding());
            return draft;
        }
    };
    let project = find_project(&application, written, installation, context, &mut draft).await;

    let destination = cluster::resolve(&application.spec.destination, &installation.clusters);
    let validation = Validation {
        application: &application,
        destination: &destination,
        installation,
    };
    for finding in validation.findings(project.as_ref()) {
        draft.object(written.place(finding), None);
    }
    for finding in option_findings(&application.spec.sync_policy.sync_options) {
        draft.report(written.place(finding.field(FieldPath::of("spec.syncPolicy.syncOptions"))));
    }

    let deployer = deployer_of(&validation, written.object, project);
    configure_unit(&mut draft.unit, &application, deployer);

    let repo_server = RepoServer {
        application: &application,
        installation,
        context,
    };
    for source in application.sources() {
        if let Err(obstacle) = repo_server.add_source(source, &mut draft).await {
            draft.obstruct(obstacle);
        }
    }
    draft
}

/// All that bears on its syncs, which two annotations do too.
fn spec_of(application: &Value) -> Value {
    let mut spec = application["spec"].clone();
    for key in [MIGRATION_MANAGER, COMPARE_OPTIONS] {
        if let Some(value) = application.annotation(key) {
            spec.set(&[key], value);
        }
    }
    spec
}

/// A malformed Application must keep its identity, or it would look deleted.
fn identify(
    written: &WrittenApplication<'_>,
    installation: &Installation<'_>,
    context: &DeclareContext<'_>,
) -> Unit {
    let object = written.object;
    let cluster = match typed::read::<Destination>(object.at("spec.destination")) {
        Ok(destination) if destination.names_a_cluster() => {
            let destination = cluster::resolve(&destination, &installation.clusters);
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

async fn find_project(
    application: &Application,
    written: &WrittenApplication<'_>,
    installation: &Installation<'_>,
    context: &DeclareContext<'_>,
    draft: &mut UnitDraft,
) -> Option<AppProject> {
    let name = application.project();
    match installation
        .project(name, context, &mut draft.consulted)
        .await
    {
        Referent::Found(project) => return Some(project),
        Referent::Unknown => {}
        // A cluster without Argo CD lacks every project, which says nothing about this one.
        Referent::Absent if installation.config.is_none() || context.clusters.are_blank() => {}
        Referent::Absent if name == DEFAULT_PROJECT => {}
        Referent::Absent => {
            let key = installation.key_of_project(name);
            draft.object(written.place(project_missing(name)), Some(key));
        }
    }
    None
}

fn deployer_of(validated: &Validation<'_>, object: &Value, project: Option<AppProject>) -> ArgoCd {
    let Validation {
        application,
        destination,
        installation,
    } = *validated;
    let config = installation.config.as_ref();
    let policy = &application.spec.sync_policy;

    let mut ignored = application.spec.ignore_differences.clone();
    ignored.extend(config.map(ArgoCdConfig::ignored_fields).unwrap_or_default());
    let rules = ApplicationRules {
        tracking: Tracking::new(application, installation),
        ignored,
        destination: destination.clone(),
        project,
        filter: config.map(ArgoCdConfig::kind_filter).unwrap_or_default(),
        health_scripts: config.map(ArgoCdConfig::health_scripts).unwrap_or_default(),
        is_automated: policy.automated().is_some(),
        allows_empty: policy
            .automated()
            .is_some_and(|automated| automated.allow_empty),
        has_server_side_diff: comma_list(object, COMPARE_OPTIONS)
            .any(|option| option == "ServerSideDiff=true"),
    };
    ArgoCd {
        sync_options: policy.sync_options.clone(),
        migrate_manager: object.annotation(MIGRATION_MANAGER).map(Into::into),
        version: installation.version,
        application: Some(rules.into()),
    }
}

fn configure_unit(unit: &mut Unit, application: &Application, deployer: ArgoCd) {
    let namespace = &application.spec.destination.namespace;
    unit.namespace = Some(namespace.clone());
    unit.create_namespace = deployer.has("CreateNamespace=true");
    unit.deployer = Arc::new(deployer);
    unit.prunes = application
        .spec
        .sync_policy
        .automated()
        .is_some_and(|automated| automated.prune);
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
