//! Helm's hooks and order, and a release as Flux's helm-controller installs it.

use serde_json::Value;

use super::{
    Advice, Conduct, Conflicts, Deployer, Duplicates, Method, Position, Removal, Write,
    WriteContext,
    annotations::comma_list,
    conduct::{Phase, Stage, rank_by_kind},
};
use crate::model::Object;

pub(super) const HOOK: &str = "helm.sh/hook";
pub(super) const HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

const MANAGER: &str = "helm-controller";

const CONDUCT: Conduct = Conduct {
    name: "helm",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between,
    can_prune: true,
    duplicates: Duplicates::LastWins,
    advice: Advice::KUBECTL,
};

/// Flux's helm-controller.
#[derive(Debug, Default)]
pub struct HelmController {
    /// It then waits only for hooks.
    pub(super) disables_wait: bool,
}

impl Deployer for HelmController {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, _: &WriteContext<'_>) -> Write {
        let method = Method::ServerSide(Conflicts::Force);
        let mut write = Write::new(&CONDUCT, object, method, MANAGER);

        let is_awaited = match write.object.annotation(HOOK) {
            Some(_) => ["Job", "Pod"].contains(&write.object.kind()),
            None => !self.disables_wait,
        };
        if is_awaited {
            write.await_health();
        }
        following_hooks(write)
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        is_kept(object) || object.annotation(HOOK).is_some()
    }
}

pub(super) fn is_kept(object: &Value) -> bool {
    object.annotation("helm.sh/resource-policy") == Some("keep")
}

pub(super) fn position(object: &Value, _: usize) -> Position {
    if object.is_crd() {
        return Position::DEFINITIONS;
    }
    let phase = hook_phase(object).unwrap_or(Phase::Main);
    let rank = if object.kind().ends_with("Class") {
        0
    } else {
        rank_by_kind(object)
    };
    Position::in_wave(phase as i8, weight(object), rank)
}

/// Helm deletes what has left the chart before it waits for the rest.
fn has_gate_between(one: Stage, other: Stage) -> bool {
    let is_main = matches!(one, Stage::Wave { phase, .. } if phase == Phase::Main as i8);
    one < other && !(is_main && other == Position::LAST.stage)
}

/// Only hooks have one.
fn weight(object: &Value) -> i64 {
    let weight = object
        .annotation(HOOK)
        .and(object.annotation("helm.sh/hook-weight"));
    weight.and_then(|weight| weight.parse().ok()).unwrap_or(0)
}

/// A hook is created and never applied, and only if it runs on an install or an upgrade.
pub(super) fn following_hooks(mut write: Write) -> Write {
    if write.object.annotation(HOOK).is_none() {
        return write.requiring_a_name();
    }
    if hook_phase(&write.object).is_none() {
        return write.skipped("this Helm hook does not run on install or upgrade");
    }

    let policy = write.object.annotation(HOOK_DELETE_POLICY);
    write.recreates = policy.is_none_or(|policy| {
        policy.contains("before-hook-creation") || policy.contains("hook-succeeded")
    });
    write.method = Method::Create;
    write
}

/// The first phase in which an install or upgrade runs the hook.
pub(super) fn hook_phase(object: &Value) -> Option<Phase> {
    let phases = comma_list(object, HOOK).filter_map(|hook| match hook {
        "pre-install" | "pre-upgrade" => Some(Phase::Before),
        "crd-install" => Some(Phase::Main),
        "post-install" | "post-upgrade" => Some(Phase::After),
        _ => None,
    });
    phases.min()
}

/// What follows `--set`. Commas are escaped, unless the value is a list in braces.
pub(super) fn set_argument(name: &str, value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return format!("{name}={value}");
    }
    let escaped = value.replace("\\,", ",").replace(',', "\\,");
    format!("{name}={escaped}")
}
