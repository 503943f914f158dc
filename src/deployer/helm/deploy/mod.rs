//! What one install or upgrade sends for each object, and when.

mod hook;
mod manifest;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    ApplyMethod, CrdPolicy, HelmFlags, HelmUser,
    hooks::{self, Operation},
    is_kept,
    marks::ReleaseName,
    templated,
};
use crate::{
    deployer::{
        Advice, Conduct, Conflicts, Deployer, Duplicates, Method, Position, Removal, UnknownFields,
        Write, WriteContext,
        conduct::{Phase, Stage},
    },
    model::{Effect, Object, ObjectKey, Role, secret::Placeholders},
    source::helm::HelmVersion,
};

const CONDUCT: Conduct = Conduct {
    name: "helm",
    position: templated::position,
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

/// For what is out of the way of any other object of its name.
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
    /// Helm deletes the oldest revision before it stores the next.
    pub(super) has_full_history: bool,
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
        let swapped = self.placeholders.swap_back(&mut object, live);

        let mut write = match context.role {
            Role::Record => Write {
                takes_no_room: self.has_full_history,
                ..Write::new(&CONDUCT, object, Method::Create, self.manager())
            },
            Role::Implied => {
                object.set_label("name", self.release.namespace.as_str());
                self.creation(object, Conflicts::Refuse)
            }
            _ if self.is_definition(&object) => Write {
                conduct: &TAKING_TURNS,
                ..self.of_definition(object, live)
            },
            _ if hooks::is_hook(&object) => self.of_hook(object),
            Role::Check | Role::Context => self.of_manifest(object, live),
        };
        write.swapped = swapped;
        if self.user == HelmUser::CommandIfReleased {
            write.reason = Some(format!("the release {} exists", self.release));
        }
        write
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
}

/// Helm waits for each hook. For the manifest it waits only as a whole, and after its deletions.
fn has_gate_between(one: Stage, other: Stage) -> bool {
    let is_main = |stage| matches!(stage, Stage::Wave { phase, .. } if phase == Phase::Main as i8);
    one < other && !(is_main(one) && is_main(other))
}
