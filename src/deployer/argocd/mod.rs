//! An Argo CD sync.

pub mod application;
pub mod application_set;
pub mod declare;
pub mod hooks;
pub mod ignored;
pub mod options;
pub mod project;
pub mod template;
pub mod tracking;

use serde_json::Value;

use super::Conduct;
use super::{
    Advice, Deployer, Duplicates, Position, Removal, WriteContext,
    conduct::{is_definition, rank_by_kind},
};
use super::{Conflicts, Method, OnInvalid, Takeover, Timing, Write, helm::comma_list, kubectl};
use crate::model::{FieldPath, Finding, Object, Role, Rule};
pub use hooks::{phase, wave};
pub use options::option_findings;
pub use tracking::TRACKING_ID;

pub const MANAGER: &str = "argocd-controller";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

const CONDUCT: Conduct = Conduct {
    name: "argocd",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    waits_for_pods: true,
    can_prune: true,
    duplicates: Duplicates::OnlyLastSent("Argo CD sends only the last manifest of an object"),
    advice: Advice {
        server_side_switch: "the sync option ServerSideApply=true",
        recreate_switch: Some("argocd.argoproj.io/sync-options: Force=true,Replace=true"),
        ..Advice::KUBECTL
    },
};

impl Deployer for ArgoCd {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        let expects_kind = self.has(SKIP_DRY_RUN)
            || comma_list(&object, SYNC_OPTIONS).any(|option| option == SKIP_DRY_RUN);
        Write {
            expects_kind_by: expects_kind.then_some(SKIP_DRY_RUN),
            ..write(object, context, self)
        }
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, removal: Removal) -> bool {
        let has = |option| comma_list(object, SYNC_OPTIONS).any(|given| given == option);
        match removal {
            Removal::FromItsUnit => has("Prune=false"),
            Removal::WithItsUnit => has("Delete=false") || super::helm::is_kept(object),
        }
    }
}

const SKIP_DRY_RUN: &str = "SkipDryRunOnMissingResource=true";

fn position(object: &Value, _: usize) -> Position {
    // Argo CD pulls these forward to whatever needs them.
    if is_definition(object) {
        return Position::DEFINITIONS;
    }
    Position::in_wave(
        phase(object).unwrap_or(0),
        wave(object),
        rank_by_kind(object),
    )
}

fn write(mut object: Value, context: &WriteContext<'_>, app: &ArgoCd) -> Write {
    let live = context.live;
    let mut findings = options::resource_findings(&object);
    if context.role != Role::Implied {
        findings.extend(tracking::track(&mut object, live, app, context.destination));
    }
    if let (Some(live), Some(application), true) = (
        live,
        &app.application,
        app.has("RespectIgnoreDifferences=true"),
    ) {
        findings.extend(ignored::keep_live_values(
            &mut object,
            live,
            &application.ignored,
        ));
    }
    let mut write = by_options(object, live, app);
    write.findings.extend(findings);
    if let Some(application) = &app.application {
        if project::is_excluded(&write.object, application) {
            let finding = Finding::warning(
                Rule::NotSent,
                "this kind is in Argo CD's `resource.exclusions`, so it is never synced",
            );
            return write
                .stopped_by(finding.hint("remove the object, or the exclusion from argocd-cm"));
        }
        if let Some(finding) = project::denial(&write.object, application) {
            return write.stopped_by(finding);
        }
    }
    hooks::apply(write)
}

fn by_options(object: Value, live: Option<&Value>, app: &ArgoCd) -> Write {
    let has = |object: &Value, option: &str| {
        comma_list(object, SYNC_OPTIONS).any(|given| given == option)
    };
    let either_has =
        |option: &str| has(&object, option) || live.is_some_and(|live| has(live, option));
    let server_side = (app.has("ServerSideApply=true") || has(&object, "ServerSideApply=true"))
        && !has(&object, "ServerSideApply=false");
    let (replace, force) = (
        app.has("Replace=true") || either_has("Replace=true"),
        either_has("Force=true"),
    );
    let never_deleted = object.is_crd() || object.is("", "Namespace");
    // `kubectl auth reconcile` runs first, and recreates a binding that points at another role.
    let rebinds = object.group() == "rbac.authorization.k8s.io"
        && live.is_some_and(|live| {
            ["roleRef.kind", "roleRef.name"]
                .iter()
                .any(|field| live.at(field) != object.at(field))
        });
    let write = |method| Write::new(&CONDUCT, object.clone(), method, MANAGER);
    match (replace, server_side, force) {
        (true, ..) => Write {
            recreates: force && !never_deleted,
            ..write(Method::Replace)
        },
        (false, true, true) => write(Method::ServerSide(Conflicts::Force)).stopped_by(
            Finding::error(
                Rule::DeployerOption,
                "--force cannot be used with --server-side",
            )
            .hint("add Replace=true to delete and recreate the object, or remove Force=true")
            .field(FieldPath::annotation(SYNC_OPTIONS)),
        ),
        (false, true, false) => Write {
            takeover: migration(live, app),
            ..write(Method::ServerSide(Conflicts::Force))
        },
        (false, false, _) => Write {
            recreates: rebinds,
            on_invalid: if force {
                OnInvalid::Recreate
            } else {
                OnInvalid::Fail
            },
            ..write(Method::ClientSide)
        },
    }
}

fn migration(live: Option<&Value>, app: &ArgoCd) -> Option<Takeover> {
    // Argo CD does not read the second spelling, so in an Application it changes nothing.
    let off = app.has("ClientSideApplyMigration=false")
        || (app.application.is_none() && app.has(options::IGNORED_SPELLING));
    let manager = app
        .migrate_manager
        .as_deref()
        .unwrap_or(kubectl::CLIENT_SIDE_MANAGER);
    let own = Takeover::of(live, Timing::BeforeApply, |entry| {
        entry.text("manager") == manager && entry.text("operation") == "Update"
    });
    own.filter(|_| !off)
        .or_else(|| kubectl::migration_after_apply(live))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArgoCd {
    pub sync_options: Vec<String>,
    pub migrate_manager: Option<String>,
    /// Absent when the options come from the command line.
    pub application: Option<Box<Application>>,
}

impl ArgoCd {
    pub fn has(&self, option: &str) -> bool {
        self.sync_options.iter().any(|given| given == option)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Application {
    /// The name in tracking metadata.
    pub instance: String,
    pub tracking: Tracking,
    pub ignored: Vec<IgnoredFields>,
    /// The destination's server URL and name, either of which may be empty.
    pub destination: (String, String),
    pub project: Option<Value>,
    /// The entries of `resource.exclusions`.
    pub exclusions: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracking {
    pub annotation: bool,
    pub label: Option<String>,
    pub installation_id: Option<String>,
}

/// An entry of an Application's `ignoreDifferences`.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoredFields {
    pub group: String,
    pub kind: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
    pub managed_fields_managers: Vec<String>,
}
