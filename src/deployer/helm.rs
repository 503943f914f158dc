//! Helm's hooks, and a release as Flux's helm-controller installs it.

use serde_json::Value;

use super::Conduct;
use super::{Advice, Deployer, Duplicates, Position, Removal, WriteContext, conduct::rank_by_kind};
use super::{Conflicts, Method, Write, kubectl};
use crate::model::Object;

pub const MANAGER: &str = "helm-controller";

const CONDUCT: Conduct = Conduct {
    name: "helm",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    waits_for_pods: false,
    can_prune: true,
    duplicates: Duplicates::LastWins,
    advice: Advice::KUBECTL,
};

/// Flux's helm-controller.
#[derive(Debug)]
pub struct HelmController;

impl Deployer for HelmController {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, _: &WriteContext<'_>) -> Write {
        write(object)
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        is_kept(object)
    }
}

pub fn is_kept(object: &Value) -> bool {
    object.annotation("helm.sh/resource-policy") == Some("keep")
}

pub fn position(object: &Value, _: usize) -> Position {
    if object.is_crd() {
        return Position::DEFINITIONS;
    }
    let rank = if object.kind().ends_with("Class") {
        0
    } else {
        rank_by_kind(object)
    };
    Position::in_wave(
        phase(object).unwrap_or(0),
        super::argocd::wave(object),
        rank,
    )
}

pub fn write(object: Value) -> Write {
    with_hooks(Write::new(
        &CONDUCT,
        object,
        Method::ServerSide(Conflicts::Force),
        MANAGER,
    ))
}

pub fn with_hooks(write: Write) -> Write {
    if write.object.annotation("helm.sh/hook").is_none() {
        return kubectl::needing_a_name(write);
    }
    if phase(&write.object).is_none() {
        return write.skipped("this Helm hook does not run on install or upgrade");
    }
    let policy = write.object.annotation("helm.sh/hook-delete-policy");
    let recreates = policy.is_none_or(|policy| {
        policy.contains("before-hook-creation") || policy.contains("hook-succeeded")
    });
    Write {
        method: Method::Create,
        recreates,
        ..write
    }
}

/// Before the release's own objects, or after them.
pub fn phase(object: &Value) -> Option<i8> {
    let phases = comma_list(object, "helm.sh/hook").filter_map(|hook| match hook {
        "pre-install" | "pre-upgrade" => Some(-1),
        "crd-install" => Some(0),
        "post-install" | "post-upgrade" => Some(1),
        _ => None,
    });
    phases.min()
}

pub fn comma_list<'a>(
    object: &'a Value,
    annotation: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    object
        .annotation(annotation)
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
