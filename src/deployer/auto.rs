//! `--deployer auto`: goes by what manages the live object, then by the manifest's annotations.

use serde_json::Value;

use super::{
    Conflicts, Intent, Method, Tool, UnknownFields, argocd, flux, helm, kubectl, spinnaker,
    unit::{ArgoCd, Deployer, Flux},
};
use crate::model::Object;

pub const MANAGER: &str = "kubevet";

/// `Auto` again means the last resort.
pub fn choose(object: &Value, live: Option<&Value>) -> (Deployer, Option<String>) {
    let (deployer, reason) = live
        .and_then(from_live)
        .or_else(|| from_annotations(object))
        .unzip();
    (
        deployer.unwrap_or_default(),
        Some(reason.unwrap_or_else(|| "no known deployer manages the object".into())),
    )
}

pub fn last_resort(object: Value) -> Intent {
    let method = if object.name().is_empty() {
        Method::Create
    } else {
        Method::ServerSide(Conflicts::Warn)
    };
    let intent = Intent {
        unknown_fields: UnknownFields::Strict,
        ..Intent::new(Tool::Unknown, object, method, MANAGER)
    };
    if method == Method::Create {
        intent
    } else {
        helm::with_hooks(intent)
    }
}

fn from_live(live: &Value) -> Option<(Deployer, String)> {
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
        Deployer::ArgoCd(ArgoCd {
            sync_options: options.iter().map(|it| (*it).into()).collect(),
            ..ArgoCd::default()
        })
    };
    let kubectl = |server_side| Deployer::Kubectl {
        server_side,
        force_conflicts: false,
    };
    // A GitOps controller outranks kubectl, which may only have been used once by hand.
    Some(if wrote(argocd::MANAGER, "Apply") {
        (
            argocd(&["ServerSideApply=true"]),
            managed_by(argocd::MANAGER),
        )
    } else if wrote(flux::MANAGER, "Apply") {
        (Deployer::Flux(Flux::default()), managed_by(flux::MANAGER))
    } else if wrote(argocd::MANAGER, "Update") {
        (argocd(&[]), managed_by(argocd::MANAGER))
    } else if live.annotation(argocd::TRACKING_ID).is_some() {
        (
            argocd(&[]),
            "the live object has Argo CD's tracking annotation".into(),
        )
    } else if live.label(&format!("{}name", flux::PREFIX)).is_some() {
        (
            Deployer::Flux(Flux::default()),
            "the live object has Flux's labels".into(),
        )
    } else if live.label("app.kubernetes.io/managed-by") == Some("spinnaker") {
        (
            Deployer::Spinnaker,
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

fn from_annotations(object: &Value) -> Option<(Deployer, String)> {
    if object["sops"].is_object() {
        return Some((
            Deployer::Flux(Flux::default()),
            "the manifest is encrypted with SOPS".into(),
        ));
    }
    object.entries("metadata.annotations").find_map(|(key, _)| {
        let deployer = match key {
            _ if key.starts_with("argocd.argoproj.io/") => Deployer::ArgoCd(ArgoCd::default()),
            _ if key.starts_with(flux::PREFIX) => Deployer::Flux(Flux::default()),
            _ if key.starts_with(spinnaker::PREFIX) => Deployer::Spinnaker,
            _ => return None,
        };
        Some((deployer, format!("the manifest has the annotation {key}")))
    })
}
