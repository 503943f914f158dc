//! `--deployer auto`: goes by what manages the live object, then by the manifest's annotations.

use serde_json::Value;

use super::{
    Advice, Conduct, Conflicts, Deployer, Duplicates, Method, Position, UnknownFields, Write,
    WriteContext,
    argocd::{self, ArgoCd},
    conduct::{Stage, is_definition, no_gates},
    flux::{self, Flux},
    helm,
    kubectl::{self, Kubectl},
    spinnaker::{self, Spinnaker},
};
use crate::model::Object;

pub const MANAGER: &str = "kubevet";

const CONDUCT: Conduct = Conduct {
    name: "kubevet",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between: no_gates,
    can_prune: true,
    duplicates: Duplicates::LastWins,
    advice: Advice {
        on_conflict: "pass --deployer to see what yours does",
        ..Advice::KUBECTL
    },
};

/// Stands for an unknown deployer, and guesses it for each object.
#[derive(Debug)]
pub struct Auto;

impl Deployer for Auto {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        let guess = context.live.and_then(guess_from_live);
        let Some(guess) = guess.or_else(|| guess_from_manifest(&object)) else {
            return last_resort(object);
        };

        let mut write = guess.deployer.write(object, context);
        write.reason = Some(guess.reason);
        write
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }
}

fn position(object: &Value, index: usize) -> Position {
    if is_definition(object) {
        return Position::DEFINITIONS;
    }
    let mut position = helm::position(object, index);
    if let Stage::Wave { wave, .. } = &mut position.stage {
        *wave = argocd::wave(object);
    }
    position
}

struct Guess {
    deployer: Box<dyn Deployer>,
    reason: String,
}

impl Guess {
    fn new(deployer: impl Deployer + 'static, reason: &str) -> Self {
        Self {
            deployer: Box::new(deployer),
            reason: reason.into(),
        }
    }

    fn by_manager(deployer: impl Deployer + 'static) -> Self {
        let reason = format!("{} manages the live object", deployer.manager());
        Self::new(deployer, &reason)
    }
}

/// A GitOps controller outranks kubectl, which may only have been used once by hand.
fn guess_from_live(live: &Value) -> Option<Guess> {
    by_controller(live)
        .or_else(|| by_marks(live))
        .or_else(|| by_kubectl(live))
}

fn by_controller(live: &Value) -> Option<Guess> {
    if has_written(live, argocd::MANAGER, "Apply") {
        Some(Guess::by_manager(ArgoCd {
            sync_options: vec!["ServerSideApply=true".into()],
            ..ArgoCd::default()
        }))
    } else if has_written(live, flux::MANAGER, "Apply") {
        Some(Guess::by_manager(Flux::default()))
    } else if has_written(live, argocd::MANAGER, "Update") {
        Some(Guess::by_manager(ArgoCd::default()))
    } else {
        None
    }
}

fn by_marks(live: &Value) -> Option<Guess> {
    if live.annotation(argocd::TRACKING_ID).is_some() {
        let reason = "the live object has Argo CD's tracking annotation";
        Some(Guess::new(ArgoCd::default(), reason))
    } else if live.label(flux::NAME_LABEL).is_some() {
        let reason = "the live object has Flux's labels";
        Some(Guess::new(Flux::default(), reason))
    } else if live.label(spinnaker::MANAGED_BY) == Some("spinnaker") {
        let reason = "the live object has Spinnaker's label";
        Some(Guess::new(Spinnaker, reason))
    } else {
        None
    }
}

fn by_kubectl(live: &Value) -> Option<Guess> {
    if has_written(live, kubectl::SERVER_SIDE_MANAGER, "Apply") {
        Some(Guess::by_manager(Kubectl {
            server_side: true,
            force_conflicts: false,
        }))
    } else if has_written(live, kubectl::CLIENT_SIDE_MANAGER, "Update") {
        Some(Guess::by_manager(Kubectl::default()))
    } else {
        None
    }
}

fn has_written(live: &Value, manager: &str, operation: &str) -> bool {
    live.list("metadata.managedFields").iter().any(|entry| {
        entry.text("manager") == manager
            && entry.text("operation") == operation
            && entry.text("subresource").is_empty()
    })
}

fn guess_from_manifest(object: &Value) -> Option<Guess> {
    if object["sops"].is_object() {
        let reason = "the manifest is encrypted with SOPS";
        return Some(Guess::new(Flux::default(), reason));
    }
    let mut annotations = object.entries("metadata.annotations");
    annotations.find_map(|(key, _)| by_annotation(key))
}

fn by_annotation(key: &str) -> Option<Guess> {
    let reason = format!("the manifest has the annotation {key}");
    if key.starts_with(argocd::PREFIX) {
        Some(Guess::new(ArgoCd::default(), &reason))
    } else if key.starts_with(flux::PREFIX) {
        Some(Guess::new(Flux::default(), &reason))
    } else if key.starts_with(spinnaker::PREFIX) {
        Some(Guess::new(Spinnaker, &reason))
    } else {
        None
    }
}

fn last_resort(object: Value) -> Write {
    let mut write = Write {
        unknown_fields: UnknownFields::Strict,
        reason: Some("no known deployer manages the object".into()),
        ..Write::new(&CONDUCT, object, Method::Create, MANAGER)
    };
    // With only `generateName`, it can be created but not applied.
    if write.object.name().is_empty() {
        return write;
    }
    write.method = Method::ServerSide(Conflicts::Warn);
    helm::following_hooks(write)
}
