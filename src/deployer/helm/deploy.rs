//! What one install or upgrade sends for each object, and when.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    ApplyMethod, CrdPolicy, HelmFlags, HelmUser,
    hooks::{self, Operation},
    is_kept,
    marks::{self, ReleaseName},
};
use crate::{
    deployer::{
        Advice, Conduct, Conflicts, Deployer, Duplicates, Method, Ownership, PatchBase, Position,
        Removal, Takeover, Timing, UnknownFields, Write, WriteContext,
        conduct::{Phase, Stage},
    },
    k8s::managed_fields,
    model::{Effect, FieldPath, Finding, Object, ObjectKey, Role, Rule, secret::Placeholders},
    source::helm::HelmVersion,
};

const CONDUCT: Conduct = Conduct {
    name: "helm",
    position: hooks::position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between,
    can_prune: true,
    duplicates: Duplicates::BothApplied,
    advice: Advice {
        server_side_switch: "Helm 4 with --server-side=true",
        on_order: "as a hook that runs earlier, or outside this release; Helm goes by kind, and \
                   tries nothing twice",
        ..Advice::KUBECTL
    },
};

// These differ only in what becomes of two manifests of one object.
const CREATING: Conduct = Conduct {
    duplicates: Duplicates::Fail("so it already exists when Helm creates it a second time"),
    ..CONDUCT
};
const POST_RENDERING: Conduct = Conduct {
    duplicates: Duplicates::Fail("which fails Flux's post-rendering"),
    ..CONDUCT
};
const TAKING_TURNS: Conduct = Conduct {
    duplicates: Duplicates::TakeTurns,
    ..CONDUCT
};

/// One install or upgrade of one release. Its unit has the manifests in the order of their sending.
#[derive(Debug, Default)]
pub struct HelmDeploy {
    pub(super) release: ReleaseName,
    pub(super) user: HelmUser,
    pub(super) version: HelmVersion,
    pub(super) operation: Operation,
    pub(super) flags: HelmFlags,
    pub(super) method: ApplyMethod,
    pub(super) creates_namespace: bool,
    pub(super) last_manifest: LastManifest,
    /// The fields that Helm has set client-side become those of its apply.
    pub(super) migrates: bool,
    /// The kinds and names of what it sends from `crds/`.
    pub(super) definitions: HashSet<(String, String)>,
    pub(super) placeholders: Placeholders,
}

/// The objects of the revision that is upgraded.
#[derive(Debug)]
pub(super) enum LastManifest {
    Known(HashMap<ObjectKey, Value>),
    Unknown,
}

impl Default for LastManifest {
    fn default() -> Self {
        Self::Known(HashMap::new())
    }
}

impl Deployer for HelmDeploy {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        let live = context.live;
        self.placeholders.swap_back(&mut object, live);

        match context.role {
            Role::Record => Write::new(&CONDUCT, object, Method::Create, self.manager()),
            Role::Implied => {
                object.set_label("name", self.release.namespace.as_str());
                self.creation(object, Conflicts::Refuse)
            }
            _ if self.is_definition(&object) => self.of_definition(object, live),
            _ if hooks::is_hook(&object) => self.of_hook(object),
            Role::Check | Role::Context => self.of_manifest(object, live),
        }
    }

    fn manager(&self) -> &'static str {
        self.user.field_manager()
    }

    /// Each object is a stage of its own, since nothing is tried again.
    fn position(&self, object: &Value, index: usize) -> Option<Position> {
        if self.is_definition(object) {
            return Some(Position::DEFINITIONS);
        }
        let phase = self.operation.phase_of(object).unwrap_or(Phase::After);
        Some(Position::in_wave(phase as i8, index as i64, 0))
    }

    fn outlasts(&self, object: &Value, later: &Value) -> bool {
        let is_short_lived = hooks::is_hook(object) && hooks::is_short_lived(object);
        !is_short_lived || self.runs_in_phase_of(object, later)
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        is_kept(object) || hooks::is_hook(object)
    }

    fn on_refused_deletion(&self) -> Option<Effect> {
        Some(match self.version {
            HelmVersion::Three => Effect::Warning,
            HelmVersion::Four => Effect::Rejects,
        })
    }
}

impl HelmDeploy {
    fn is_definition(&self, object: &Value) -> bool {
        !self.definitions.is_empty()
            && self
                .definitions
                .contains(&(object.kind().into(), object.name().into()))
    }

    fn runs_in_phase_of(&self, hook: &Value, other: &Value) -> bool {
        let phase = self.operation.phase_of(other);
        phase.is_some_and(|phase| self.operation.runs_in(hook, phase))
    }

    fn conflicts(&self) -> Conflicts {
        if self.flags.force_conflicts {
            Conflicts::Force
        } else {
            Conflicts::Refuse
        }
    }

    /// What Helm calls creating. Server-side, that is an apply like any other.
    fn creation(&self, object: Value, conflicts: Conflicts) -> Write {
        match self.method {
            ApplyMethod::ClientSide => Write::new(&CONDUCT, object, Method::Create, self.manager()),
            ApplyMethod::ServerSide => {
                let method = Method::ServerSide(conflicts);
                let mut write = Write::new(&CONDUCT, object, method, self.manager());
                write.unknown_fields = UnknownFields::Strict;
                write.requiring_a_name()
            }
        }
    }

    fn replacement(&self, object: Value) -> Write {
        let mut write = Write::new(&CONDUCT, object, Method::Replace, self.manager());
        if self.version == HelmVersion::Four {
            write.unknown_fields = UnknownFields::Strict;
        }
        write
    }

    fn of_definition(&self, object: Value, live: Option<&Value>) -> Write {
        match (self.method, live, self.flags.crds) {
            (ApplyMethod::ServerSide, ..) | (_, None, _) => self.creation(object, self.conflicts()),
            (_, Some(_), CrdPolicy::Replace) => self.replacement(object),
            (_, Some(_), _) => {
                let write = self.creation(object, self.conflicts());
                write.skipped("it exists, so Helm leaves it as it is")
            }
        }
    }

    fn of_hook(&self, object: Value) -> Write {
        let phase = self.operation.phase_of(&object);
        if self.flags.no_hooks || phase.is_none() {
            let why = match phase {
                Some(_) => "hooks are turned off".into(),
                None => format!(
                    "this Helm hook does not run on an {}",
                    self.operation.name()
                ),
            };
            return Write::new(&TAKING_TURNS, object, Method::Create, self.manager()).skipped(&why);
        }

        let mut write = self.creation(object, Conflicts::Refuse);
        write.recreates = hooks::is_recreated(&write.object);
        if hooks::is_short_lived(&write.object) || (write.recreates && phase == Some(Phase::After))
        {
            write.conduct = &TAKING_TURNS;
        }
        if write.object.is("batch", "Job") || write.object.is("", "Pod") {
            write.await_health();
        }

        let is_deleted = write.recreates || hooks::is_short_lived(&write.object);
        if is_deleted && write.stop.is_none() && write.object.name().is_empty() {
            let message = "Helm deletes this hook by its name, and it has only `generateName`";
            let finding = Finding::error(Rule::MissingField, message).hint("give it a name");
            return write.stopped_by(finding.field(FieldPath::of("metadata.generateName")));
        }
        write
    }

    fn of_manifest(&self, mut object: Value, live: Option<&Value>) -> Write {
        self.release.mark(&mut object);

        let mut write = match live {
            Some(live) => self.update(object, live),
            None => self.first_creation(object),
        };
        write.needs_its_kind_from_the_start = true;
        if self.user == HelmUser::Controller {
            write.conduct = &POST_RENDERING;
        }
        if self.flags.wait {
            write.await_health();
        }
        self.claim(write, live)
    }

    fn first_creation(&self, object: Value) -> Write {
        let mut write = self.creation(object, self.conflicts());
        if self.method == ApplyMethod::ServerSide {
            return write;
        }
        write.conduct = &CREATING;

        let is_install = self.operation == Operation::Install;
        let is_own_namespace =
            write.object.is("", "Namespace") && write.object.name() == self.release.namespace;
        if is_install && is_own_namespace && self.creates_namespace {
            let message = "--create-namespace makes this namespace first, so it already exists";
            let hint = "take the Namespace out of the chart";
            return write.stopped_by(Finding::error(Rule::Refused, message).hint(hint));
        }
        // Otherwise Helm looks for the object first.
        if is_install && self.version == HelmVersion::Four {
            return write;
        }
        write.requiring_a_name()
    }

    fn update(&self, object: Value, live: &Value) -> Write {
        if self.method == ApplyMethod::ServerSide {
            let mut write = self.creation(object, self.conflicts());
            if self.migrates {
                write.takeover = Takeover::of(Some(live), Timing::BeforeApply, |entry| {
                    entry.text("manager") == self.manager() && entry.text("operation") == "Update"
                });
            }
            return write;
        }
        if self.flags.force_replace {
            return self.replacement(object);
        }

        let mut write = Write::new(&CONDUCT, object, Method::Patch, self.manager());
        write.patch_base = Some(PatchBase {
            original: self.original_of(&write.object, live),
            undoes_custom_drift: self.operation == Operation::Install && self.flags.take_ownership,
        });
        write
    }

    /// Helm takes an object that it adopts to have been as the chart has it.
    fn original_of(&self, object: &Value, live: &Value) -> Value {
        match &self.last_manifest {
            LastManifest::Known(objects) => objects
                .get(&ObjectKey::of(object))
                .unwrap_or(object)
                .clone(),
            LastManifest::Unknown => {
                let entry = marks::entries_of(live, self.user, "Update").next();
                let owned = entry.map(|entry| managed_fields::owned_part(&entry["fieldsV1"], live));
                owned.unwrap_or_else(|| object.clone())
            }
        }
    }

    /// Helm minds the marks only of an object that is new to the release.
    fn claim(&self, mut write: Write, live: Option<&Value>) -> Write {
        let other_owner = live
            .and_then(ReleaseName::marked_on)
            .filter(|owner| *owner != self.release);
        let was_in_release = match (&self.last_manifest, live) {
            (LastManifest::Known(objects), _) => objects
                .get(&ObjectKey::of(&write.object))
                .is_some_and(|last| last.api_version() == write.object.api_version()),
            (LastManifest::Unknown, Some(live)) => other_owner.is_none() && self.has_written(live),
            (LastManifest::Unknown, None) => false,
        };
        // Flux takes objects over unasked, so that is worth a warning.
        let is_meant = self.flags.take_ownership && self.user != HelmUser::Controller;
        if was_in_release || is_meant {
            return write;
        }

        let is_exclusive = !self.flags.take_ownership;
        if is_exclusive
            && other_owner.is_none()
            && let Some(refusal) = live.and_then(|live| self.release.refusal_to_adopt(live))
        {
            return write.stopped_by(refusal);
        }
        write.ownership = Some(Ownership {
            kind: "Helm release",
            other_owner: other_owner.map(|owner| owner.to_string()),
            is_exclusive,
            takeover_switch: is_exclusive.then_some("--take-ownership"),
        });
        write
    }

    fn has_written(&self, live: &Value) -> bool {
        let mut operations = ["Apply", "Update"].into_iter();
        operations.any(|operation| {
            marks::entries_of(live, self.user, operation)
                .next()
                .is_some()
        })
    }
}

/// Helm waits for each hook. For the manifest it waits only as a whole, and after its deletions.
fn has_gate_between(one: Stage, other: Stage) -> bool {
    let is_main = |stage| matches!(stage, Stage::Wave { phase, .. } if phase == Phase::Main as i8);
    one < other && !(is_main(one) && is_main(other))
}
