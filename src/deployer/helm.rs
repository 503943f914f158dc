//! Helm's hooks, and a release as Flux's helm-controller installs it.

use serde_json::Value;

use super::{Conflicts, Intent, Method, Tool, kubectl};
use crate::model::Object;

pub const MANAGER: &str = "helm-controller";

pub fn intent(object: Value) -> Intent {
    with_hooks(Intent::new(
        Tool::Helm,
        object,
        Method::ServerSide(Conflicts::Force),
        MANAGER,
    ))
}

pub fn with_hooks(intent: Intent) -> Intent {
    if intent.object.annotation("helm.sh/hook").is_none() {
        return kubectl::needing_a_name(intent);
    }
    if phase(&intent.object).is_none() {
        return intent.skipped("this Helm hook does not run on install or upgrade");
    }
    let policy = intent.object.annotation("helm.sh/hook-delete-policy");
    let recreates = policy.is_none_or(|policy| {
        policy.contains("before-hook-creation") || policy.contains("hook-succeeded")
    });
    Intent {
        method: Method::Create,
        recreates,
        ..intent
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
