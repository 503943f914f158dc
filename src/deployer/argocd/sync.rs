//! What a sync sends for one object.

use serde_json::Value;

use super::{
    MANAGER,
    application::Destination,
    hooks,
    ignored::{self, IgnoredFields},
    options::{self, SYNC_OPTIONS, has_option},
    project::AppProject,
    pruning,
    settings::{Exclusion, HealthScripts},
    tracking::{self, Tracking},
};
use crate::{
    deployer::{
        Advice, Conduct, Conflicts, Deployer, Duplicates, Method, OnInvalid, Ownership, Position,
        Removal, Takeover, Timing, Write, WriteContext,
        conduct::{Phase, is_definition, rank_by_kind},
        kubectl,
    },
    model::{FieldPath, Finding, Object, Role, Rule},
};

const SKIP_DRY_RUN: &str = "SkipDryRunOnMissingResource=true";

const CONDUCT: Conduct = Conduct {
    name: "argocd",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between: |one, other| one < other,
    can_prune: true,
    duplicates: Duplicates::OnlyLastSent("Argo CD sends only the last manifest of an object"),
    advice: Advice {
        server_side_switch: "the sync option ServerSideApply=true",
        recreate_switch: Some("argocd.argoproj.io/sync-options: Force=true,Replace=true"),
        ..Advice::KUBECTL
    },
};

/// A sync, with the options of an Application or of the command line.
#[derive(Debug, Default)]
pub struct ArgoCd {
    pub sync_options: Vec<String>,
    pub migrate_manager: Option<String>,
    /// Absent when the options come from the command line.
    pub application: Option<Box<ApplicationRules>>,
}

/// What an Application, its project and argocd-cm add to a sync.
#[derive(Debug)]
pub struct ApplicationRules {
    pub(super) tracking: Tracking,
    pub(super) ignored: Vec<IgnoredFields>,
    pub(super) destination: Destination,
    pub(super) project: Option<AppProject>,
    pub(super) exclusions: Vec<Exclusion>,
    pub(super) health_scripts: HealthScripts,
}

impl Deployer for ArgoCd {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        let mut findings = options::resource_findings(&object);
        let mut ownership = None;
        if context.role != Role::Implied {
            ownership = self.track(&mut object, context);
        }
        findings.extend(self.keep_ignored_fields(&mut object, context.live));

        let mut write = self.choose_method(object, context.live);
        write.ownership = ownership;
        write.findings.extend(findings);
        if self.has(SKIP_DRY_RUN) || has_option(&write.object, SKIP_DRY_RUN) {
            write.expects_kind_by = Some(SKIP_DRY_RUN);
        }

        if self.uses_built_in_health(&write.object) {
            write.await_health();
        }

        match self.objection(&write.object) {
            Some(objection) => write.stopped_by(objection),
            None => hooks::following_hooks(write),
        }
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, removal: Removal) -> bool {
        pruning::spares(self, object, removal)
    }

    fn prune_positions(&self, objects: &[&Value]) -> Vec<Position> {
        pruning::positions(self, objects)
    }
}

impl ArgoCd {
    pub fn has(&self, option: &str) -> bool {
        self.sync_options.iter().any(|given| given == option)
    }

    /// Marks the object as the Application's.
    fn track(&self, object: &mut Value, context: &WriteContext<'_>) -> Option<Ownership> {
        let tracking = match &self.application {
            Some(rules) if !object.is_crd() => &rules.tracking,
            _ => {
                tracking::keep_live_mark(object, context.live);
                return None;
            }
        };
        tracking.mark(object, context.destination);

        let other_owner = context.live.and_then(|live| tracking.other_owner(live));
        Some(Ownership {
            other_owner: other_owner.map(Into::into),
            is_exclusive: self.has("FailOnSharedResource=true"),
        })
    }

    fn keep_ignored_fields(&self, object: &mut Value, live: Option<&Value>) -> Vec<Finding> {
        match (&self.application, live) {
            (Some(rules), Some(live)) if self.has("RespectIgnoreDifferences=true") => {
                ignored::keep_live_values(object, live, &rules.ignored)
            }
            _ => Vec::new(),
        }
    }

    /// `Replace` beats `ServerSideApply`, and without either the apply is client-side.
    fn choose_method(&self, object: Value, live: Option<&Value>) -> Write {
        let replaces = self.has("Replace=true") || either_has(&object, live, "Replace=true");
        let forces = either_has(&object, live, "Force=true");
        let mut write = Write::new(&CONDUCT, object, Method::ClientSide, MANAGER);

        if replaces {
            write.method = Method::Replace;
            // A CRD or Namespace is never deleted, since all that it holds would go with it.
            write.recreates = forces && !is_definition(&write.object);
        } else if self.applies_server_side(&write.object) {
            write.method = Method::ServerSide(Conflicts::Force);
            if forces {
                return write.stopped_by(forced_server_side_apply());
            }
            write.takeover = self.migration(live);
        } else {
            write.recreates = live.is_some_and(|live| changes_role(&write.object, live));
            if forces {
                write.on_invalid = OnInvalid::Recreate;
            }
        }
        write
    }

    fn applies_server_side(&self, object: &Value) -> bool {
        let is_on = self.has("ServerSideApply=true") || has_option(object, "ServerSideApply=true");
        is_on && !has_option(object, "ServerSideApply=false")
    }

    /// Argo CD's own migration from client-side apply, or else that of kubectl, which it embeds.
    fn migration(&self, live: Option<&Value>) -> Option<Takeover> {
        if self.migrates() {
            let manager = self.migrate_manager.as_deref();
            let manager = manager.unwrap_or(kubectl::CLIENT_SIDE_MANAGER);
            let takeover = Takeover::of(live, Timing::BeforeApply, |entry| {
                entry.text("manager") == manager && entry.text("operation") == "Update"
            });
            if takeover.is_some() {
                return takeover;
            }
        }
        kubectl::takeover_after_apply(live)
    }

    fn migrates(&self) -> bool {
        // Argo CD does not read this spelling, so in an Application it changes nothing.
        let is_off_by_flag = self.application.is_none() && self.has(options::IGNORED_SPELLING);
        !is_off_by_flag && !self.has("ClientSideApplyMigration=false")
    }

    /// What a script in argocd-cm makes of an object is not known.
    fn uses_built_in_health(&self, object: &Value) -> bool {
        let rules = self.application.as_ref();
        rules.is_none_or(|rules| !rules.health_scripts.cover(object))
    }

    /// Why argocd-cm or the project keeps the object from being sent.
    fn objection(&self, object: &Value) -> Option<Finding> {
        let rules = self.application.as_ref()?;
        let mut exclusions = rules.exclusions.iter();
        if exclusions.any(|exclusion| exclusion.covers(object, &rules.destination)) {
            let message = "this kind is in Argo CD's `resource.exclusions`, so it is never synced";
            let hint = "remove the object, or the exclusion from argocd-cm";
            return Some(Finding::warning(Rule::NotSent, message).hint(hint));
        }
        rules.project.as_ref()?.denial(object, &rules.destination)
    }
}

fn position(object: &Value, _: usize) -> Position {
    // Argo CD pulls these forward to whatever needs them.
    if is_definition(object) {
        return Position::DEFINITIONS;
    }
    let phase = hooks::phase(object).unwrap_or(Phase::Main);
    Position::in_wave(phase as i8, hooks::wave(object), rank_by_kind(object))
}

fn either_has(object: &Value, live: Option<&Value>, option: &str) -> bool {
    has_option(object, option) || live.is_some_and(|live| has_option(live, option))
}

/// `kubectl auth reconcile` runs first, and recreates a binding that points at another role.
fn changes_role(object: &Value, live: &Value) -> bool {
    let differs = |field| live.at(field) != object.at(field);
    object.group() == "rbac.authorization.k8s.io"
        && (differs("roleRef.kind") || differs("roleRef.name"))
}

fn forced_server_side_apply() -> Finding {
    let message = "--force cannot be used with --server-side";
    Finding::error(Rule::DeployerOption, message)
        .hint("add Replace=true to delete and recreate the object, or remove Force=true")
        .field(FieldPath::annotation(SYNC_OPTIONS))
}
