//! `--deployer auto`: goes by what manages the live object, then by the manifest's annotations.

use serde_json::Value;

use super::Conduct;
use super::{Advice, Deployer, Duplicates, Position, WriteContext, conduct::is_definition};
use super::{Conflicts, Method, UnknownFields, Write, argocd, flux, helm, kubectl, spinnaker};
use crate::deployer::argocd::ArgoCd;
use crate::deployer::flux::Flux;
use crate::model::Object;

pub const MANAGER: &str = "kubevet";

const CONDUCT: Conduct = Conduct {
    name: "kubevet",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    waits_for_pods: false,
    can_prune: true,
    duplicates: Duplicates::LastWins,
    advice: Advice {
        on_conflict: "pass --deployer to see what yours does",
        ..Advice::KUBECTL
    },
};

#[derive(Debug)]
pub struct Auto;

impl Deployer for Auto {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        let (mut write, reason) = match context
            .live
            .and_then(from_live)
            .or_else(|| from_annotations(&object))
        {
            Some((deployer, reason)) => (deployer.write(object, context), reason),
            None => (
                last_resort(object),
                "no known deployer manages the object".into(),
            ),
        };
        write.reason = Some(reason);
        write
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }
}

fn position(object: &Value, index: usize) -> Position {
    if is_definition(object) {
        Position::DEFINITIONS
    } else {
        helm::position(object, index)
    }
}

pub fn last_resort(object: Value) -> Write {
    let method = if object.name().is_empty() {
        Method::Create
    } else {
        Method::ServerSide(Conflicts::Warn)
    };
    let write = Write {
        unknown_fields: UnknownFields::Strict,
        ..Write::new(&CONDUCT, object, method, MANAGER)
    };
    if method == Method::Create {
        write
    } else {
        helm::with_hooks(write)
    }
}

fn from_live(live: &Value) -> Option<(Box<dyn Deployer>, String)> {
    let entries = || {
        live.list("metadata.managedFields")
            .iter()
            .filter(|entry| entry.text("subresource").is_empty())
    };
    let wrote = |manager: &str, operation: &str| {
        entries().any(|it| it.text("manager") == manager && it.text("operation") == operation)
    };
    let managed_by = |manager: &str| format!("{manager} manages the live object");
    let argocd = |options: &[&str]| {
        boxed(ArgoCd {
            sync_options: options.iter().map(|it| (*it).into()).collect(),
            ..ArgoCd::default()
        })
    };
    let kubectl = |server_side| {
        boxed(kubectl::Kubectl {
            server_side,
            force_conflicts: false,
        })
    };
    // A GitOps controller outranks kubectl, which may only have been used once by hand.
    Some(if wrote(argocd::MANAGER, "Apply") {
        (
            argocd(&["ServerSideApply=true"]),
            managed_by(argocd::MANAGER),
        )
    } else if wrote(flux::MANAGER, "Apply") {
        (boxed(Flux::default()), managed_by(flux::MANAGER))
    } else if wrote(argocd::MANAGER, "Update") {
        (argocd(&[]), managed_by(argocd::MANAGER))
    } else if live.annotation(argocd::TRACKING_ID).is_some() {
        (
            argocd(&[]),
            "the live object has Argo CD's tracking annotation".into(),
        )
    } else if live.label(&format!("{}name", flux::PREFIX)).is_some() {
        (
            boxed(Flux::default()),
            "the live object has Flux's labels".into(),
        )
    } else if live.label("app.kubernetes.io/managed-by") == Some("spinnaker") {
        (
            boxed(spinnaker::Spinnaker),
            "the live object has Spinnaker's label".into(),
        )
    } else if wrote(kubectl::SERVER_SIDE_MANAGER, "Apply") {
        (kubectl(true), managed_by(kubectl::SERVER_SIDE_MANAGER))
    } else if wrote(kubectl::CLIENT_SIDE_MANAGER, "Update") {
        (kubectl(false), managed_by(kubectl::CLIENT_SIDE_MANAGER))
    } else {
        return None;
    })
}

fn from_annotations(object: &Value) -> Option<(Box<dyn Deployer>, String)> {
    if object["sops"].is_object() {
        return Some((
            boxed(Flux::default()),
            "the manifest is encrypted with SOPS".into(),
        ));
    }
    object.entries("metadata.annotations").find_map(|(key, _)| {
        let deployer = match key {
            _ if key.starts_with("argocd.argoproj.io/") => boxed(ArgoCd::default()),
            _ if key.starts_with(flux::PREFIX) => boxed(Flux::default()),
            _ if key.starts_with(spinnaker::PREFIX) => boxed(spinnaker::Spinnaker),
            _ => return None,
        };
        Some((deployer, format!("the manifest has the annotation {key}")))
    })
}

fn boxed(deployer: impl Deployer + 'static) -> Box<dyn Deployer> {
    Box::new(deployer)
}
