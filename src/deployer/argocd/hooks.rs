//! Hooks, Helm's among them, and waves.

use serde_json::Value;

use crate::{
    deployer::{
        Write,
        helm::{self, comma_list},
        kubectl,
    },
    model::Object,
};

const HOOK: &str = "argocd.argoproj.io/hook";
const RECOGNISED: [&str; 7] = [
    "PreSync",
    "Sync",
    "PostSync",
    "SyncFail",
    "Skip",
    "PreDelete",
    "PostDelete",
];

fn is_hook(object: &Value) -> bool {
    object.annotation(HOOK).is_some()
        || object
            .annotation("helm.sh/hook")
            .is_some_and(|hook| hook != "crd-install")
}

/// The first phase in which a sync sends the object: PreSync is -1, and Sync is 0.
pub fn phase(object: &Value) -> Option<i8> {
    if !is_hook(object) {
        return Some(0);
    }
    if !comma_list(object, HOOK).any(|hook| RECOGNISED.contains(&hook)) {
        return helm::phase(object);
    }
    let phases = comma_list(object, HOOK)
        .filter_map(|hook| RECOGNISED[..4].iter().position(|phase| *phase == hook));
    phases.min().map(|position| position as i8 - 1)
}

pub fn wave(object: &Value) -> i64 {
    let number = |key| object.annotation(key)?.parse().ok();
    number("argocd.argoproj.io/sync-wave")
        .or_else(|| number("helm.sh/hook-weight"))
        .unwrap_or(0)
}

pub fn apply(mut write: Write) -> Write {
    let Some(phase) = phase(&write.object) else {
        return write.skipped("a sync does not run this hook");
    };
    if !is_hook(&write.object) {
        return kubectl::needing_a_name(write);
    }
    let object = &mut write.object;
    if object.name().is_empty() {
        // As long as the real name: the revision, the phase and the time.
        let phase = RECOGNISED[(phase + 1) as usize].to_lowercase();
        object.set(
            &["metadata", "name"],
            format!(
                "{}0000000-{phase}-1000000000",
                object.text("metadata.generateName")
            ),
        );
    }
    let annotations = [
        "argocd.argoproj.io/hook-delete-policy",
        "helm.sh/hook-delete-policy",
    ];
    let policies: Vec<_> = annotations
        .iter()
        .flat_map(|key| comma_list(object, key))
        .collect();
    let deleted_first = policies.is_empty()
        || policies
            .iter()
            .any(|it| matches!(*it, "BeforeHookCreation" | "before-hook-creation"));
    write.recreates |= deleted_first && write.stop.is_none();
    write
}
