//! What a sync sends for one object.

use serde_json::Value;

use super::{
    ArgoCdVersion, MANAGER,
    application::Destination,
    filter::KindFilter,
    hooks,
    ignored::{self, IgnoredFields},
    options::{self, SYNC_OPTIONS, has_option},
    project::AppProject,
    pruning,
    settings::HealthScripts,
    tracking::{self, Tracking},
};
use crate::{
    deployer::{
        Advice, Comparison, Conduct, Conflicts, Deployer, Differ, Duplicates, Method, OnInvalid,
        Ownership, Position, Removal, Sending, Takeover, Timing, Write, WriteContext,
        conduct::{Phase, is_definition, rank_by_kind},
        kubectl,
    },
    model::{FieldPath, Finding, Manifest, Object, Role, Rule},
};

const RESPECT_IGNORED: &str = "RespectIgnoreDifferences=true";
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
    pub version: ArgoCdVersion,
    /// Absent when the options come from the command line.
    pub application: Option<Box<ApplicationRules>>,
}

/// What an Application, its project and argocd-cm add to a sync.
#[derive(Debug)]
pub struct ApplicationRules {
    pub(super) tracking: Tracking,
    pub(super) ignored: Vec<IgnoredFields>,
    /// With its name and its server, as far as they are known.
    pub(super) destination: Destination,
    pub(super) project: Option<AppProject>,
    pub(super) filter: KindFilter,
    pub(super) health_scripts: HealthScripts,
    pub(super) is_automated: bool,
    pub(super) allows_empty: bool,
    pub(super) has_server_side_diff: bool,
}

impl Deployer for ArgoCd {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        let mut findings = options::resource_findings(&object);
        let mut ownership = None;
        if context.role != Role::Implied {
            findings.extend(self.unmarkable(&object));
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

        if context.role != Role::Implied && !hooks::is_hook(&write.object) {
            write.comparison = self.comparison(&write.object);
            if self.has("ApplyOutOfSyncOnly=true") {
                write.sending = Sending::IfDifferent;
                write.compared_as = self.without_ignored_differences(&write.object, context.live);
            }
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

    fn refusal_to_prune(&self, remaining: &[Manifest]) -> Option<Finding> {
        pruning::refusal(self, remaining)
    }

    fn prune_positions(&self, objects: &[&Value]) -> Vec<Position> {
        pruning::positions(self, objects)
    }
}

impl ArgoCd {
    pub fn has(&self, option: &str) -> bool {
        self.sync_options.iter().any(|given| given == option)
    }

    fn unmarkable(&self, object: &Value) -> Option<Finding> {
        if object.is_crd() {
            return None;
        }
        self.application.as_ref()?.tracking.unreadable_entry(object)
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
            kind: "Application",
            other_owner: other_owner.map(Into::into),
            is_exclusive: self.has("FailOnSharedResource=true"),
            takeover_switch: None,
        })
    }

    fn keep_ignored_fields(&self, object: &mut Value, live: Option<&Value>) -> Vec<Finding> {
        match (&self.application, live) {
            (Some(rules), Some(live)) if self.has(RESPECT_IGNORED) => {
                ignored::keep_live_values(object, live, &rules.ignored)
            }
            _ => Vec::new(),
        }
    }

    /// An expression that kubevet cannot run leaves its difference, so the object counts as sent.
    fn without_ignored_differences(&self, object: &Value, live: Option<&Value>) -> Option<Value> {
        let (rules, live) = (self.application.as_ref()?, live?);
        // Under that option the object has the live values already.
        if rules.ignored.is_empty() || self.has(RESPECT_IGNORED) {
            return None;
        }

        let mut compared = object.clone();
        ignored::keep_live_values(&mut compared, live, &rules.ignored);
        Some(compared)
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
            return write;
        }

        write.recreates = live.is_some_and(|live| changes_role(&write.object, live));
        if self.applies_server_side(&write.object) {
            write.method = Method::ServerSide(Conflicts::Force);
            if forces {
                return write.stopped_by(forced_server_side_apply());
            }
            write.takeover = self.migration(live);
        } else if forces {
            write.on_invalid = OnInvalid::Recreate;
        }
        write
    }

    /// The usual comparison, of two plain objects, cannot fail. A sync by hand gets through where
    /// one does, since it goes by the last that succeeded.
    fn comparison(&self, object: &Value) -> Option<Comparison> {
        let rules = self.application.as_ref()?;
        let differ = if rules.has_server_side_diff {
            Differ::Server
        } else if self.applies_server_side(object) {
            Differ::Schema
        } else {
            return None;
        };
        Some(Comparison {
            differ,
            is_required: rules.is_automated,
        })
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
        self.version.migrates_from_client_side_apply()
            && !is_off_by_flag
            && !self.has("ClientSideApplyMigration=false")
    }

    /// What a script in argocd-cm makes of an object is not known.
    fn uses_built_in_health(&self, object: &Value) -> bool {
        let rules = self.application.as_ref();
        rules.is_none_or(|rules| !rules.health_scripts.cover(object))
    }

    /// Why argocd-cm or the project keeps the object from being sent.
    fn objection(&self, object: &Value) -> Option<Finding> {
        let rules = self.application.as_ref()?;
        if let Some(warning) = rules.filter.hides(object, &rules.destination.server) {
            return Some(warning);
        }
        // A hook that no sync runs is never held against the project.
        hooks::phase(object)?;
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
