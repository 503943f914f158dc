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

use super::{
    Conflicts, Intent, Method, OnInvalid, Takeover, Timing, Tool, helm::comma_list, kubectl,
    unit::ArgoCd,
};
use crate::{
    model::{FieldPath, Finding, Object, Role, Rule},
    timeline::change::Item,
};
pub use hooks::{phase, wave};
pub use options::option_findings;
pub use tracking::TRACKING_ID;

pub const MANAGER: &str = "argocd-controller";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

pub fn intent(mut object: Value, live: Option<&Value>, app: &ArgoCd, item: &Item<'_>) -> Intent {
    let mut findings = options::resource_findings(&object);
    if item.manifest.role != Role::Implied {
        findings.extend(tracking::track(
            &mut object,
            live,
            app,
            item.unit.namespace.as_deref(),
        ));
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
    let mut intent = by_options(object, live, app);
    intent.findings.extend(findings);
    if let Some(application) = &app.application {
        if project::is_excluded(&intent.object, application) {
            let finding = Finding::warning(
                Rule::NotSent,
                "this kind is in Argo CD's `resource.exclusions`, so it is never synced",
            );
            return intent
                .stopped_by(finding.hint("remove the object, or the exclusion from argocd-cm"));
        }
        if let Some(finding) = project::denial(&intent.object, application) {
            return intent.stopped_by(finding);
        }
    }
    hooks::apply(intent)
}

fn by_options(object: Value, live: Option<&Value>, app: &ArgoCd) -> Intent {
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
    let intent = |method| Intent::new(Tool::ArgoCd, object.clone(), method, MANAGER);
    match (replace, server_side, force) {
        (true, ..) => Intent {
            recreates: force && !never_deleted,
            ..intent(Method::Replace)
        },
        (false, true, true) => intent(Method::Nothing).stopped_by(
            Finding::error(
                Rule::DeployerOption,
                "--force cannot be used with --server-side",
            )
            .hint("add Replace=true to delete and recreate the object, or remove Force=true")
            .field(FieldPath::annotation(SYNC_OPTIONS)),
        ),
        (false, true, false) => Intent {
            takeover: migration(live, app),
            ..intent(Method::ServerSide(Conflicts::Force))
        },
        (false, false, _) => Intent {
            recreates: rebinds,
            on_invalid: if force {
                OnInvalid::Recreate
            } else {
                OnInvalid::Fail
            },
            ..intent(Method::ClientSide)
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
