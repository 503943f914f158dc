//! The hooks in the output of `helm template`, of which it is not known whether it is for an install
//! or an upgrade. Argo CD follows these too.

use serde_json::Value;

use super::hooks::{HOOK, is_hook, is_recreated, is_short_lived, weight};
use crate::{
    deployer::{
        Method, Position, Write,
        annotations::comma_list,
        conduct::{Phase, rank_by_kind},
    },
    model::Object,
};

pub fn position(object: &Value, _: usize) -> Position {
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

/// A hook is created and never applied, if it runs on either.
pub fn following_hooks(mut write: Write) -> Write {
    if !is_hook(&write.object) {
        return write.requiring_a_name();
    }
    if hook_phase(&write.object).is_none() {
        return write.skipped("this Helm hook does not run on install or upgrade");
    }

    write.recreates = is_recreated(&write.object) || is_short_lived(&write.object);
    write.method = Method::Create;
    write
}

/// The first phase in which an install or upgrade runs the hook.
pub fn hook_phase(object: &Value) -> Option<Phase> {
    let phases = comma_list(object, HOOK).filter_map(|hook| match hook {
        "pre-install" | "pre-upgrade" => Some(Phase::Before),
        "crd-install" => Some(Phase::Main),
        "post-install" | "post-upgrade" => Some(Phase::After),
        _ => None,
    });
    phases.min()
}
