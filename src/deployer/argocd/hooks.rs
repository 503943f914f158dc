//! Hooks, Helm's among them, and waves.

use serde_json::Value;

use crate::{
    deployer::{Sending, Write, annotations::comma_list, conduct::Phase, helm},
    model::Object,
};

const HOOK: &str = "argocd.argoproj.io/hook";
const HOOK_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

/// The hooks that a sync runs.
const SYNC_HOOKS: [(&str, Phase); 4] = [
    ("PreSync", Phase::Before),
    ("Sync", Phase::Main),
    ("PostSync", Phase::After),
    ("SyncFail", Phase::OnFailure),
];
const OTHER_HOOKS: [&str; 3] = ["Skip", "PreDelete", "PostDelete"];

/// A hook is skipped if no sync runs it, and else is deleted first unless its policy says
/// otherwise.
pub fn following_hooks(mut write: Write) -> Write {
    let Some(phase) = phase(&write.object) else {
        return write.skipped("a sync does not run this hook");
    };
    if !is_hook(&write.object) {
        return write.requiring_a_name();
    }

    if phase == Phase::OnFailure {
        write.sending = Sending::OnFailure;
    }
    if write.object.name().is_empty() {
        let name = generated_name(&write.object, phase);
        write.object.set(&["metadata", "name"], name);
    }
    if write.stop.is_none() && is_deleted_first(&write.object) {
        write.recreates = true;
    }
    write
}

/// The first phase in which a sync sends the object.
pub fn phase(object: &Value) -> Option<Phase> {
    if !is_hook(object) {
        return Some(Phase::Main);
    }
    // Helm's annotation counts only where Argo CD's own names no hook that it knows.
    let mut hooks = comma_list(object, HOOK);
    if !hooks.any(|hook| phase_named(hook).is_some() || OTHER_HOOKS.contains(&hook)) {
        return helm::hook_phase(object);
    }
    comma_list(object, HOOK).filter_map(phase_named).min()
}

pub fn wave(object: &Value) -> i64 {
    let number = |key| object.annotation(key)?.parse().ok();
    number("argocd.argoproj.io/sync-wave")
        .or_else(|| number("helm.sh/hook-weight"))
        .unwrap_or(0)
}

pub fn is_hook(object: &Value) -> bool {
    let helm_hook = object.annotation(helm::HOOK);
    object.annotation(HOOK).is_some() || helm_hook.is_some_and(|hook| hook != "crd-install")
}

fn phase_named(hook: &str) -> Option<Phase> {
    let (_, phase) = SYNC_HOOKS.iter().find(|(name, _)| *name == hook)?;
    Some(*phase)
}

/// As long as the real name, which has the revision, the phase and the time.
fn generated_name(object: &Value, phase: Phase) -> String {
    let prefix = object.text("metadata.generateName");
    let phase = match phase {
        Phase::Before => "presync",
        Phase::Main => "sync",
        Phase::After => "postsync",
        Phase::OnFailure => "syncfail",
    };
    format!("{prefix}0000000-{phase}-1000000000")
}

fn is_deleted_first(object: &Value) -> bool {
    let policies: Vec<_> = comma_list(object, HOOK_DELETE_POLICY)
        .chain(comma_list(object, helm::HOOK_DELETE_POLICY))
        .collect();
    policies.is_empty()
        || policies.contains(&"BeforeHookCreation")
        || policies.contains(&"before-hook-creation")
}
