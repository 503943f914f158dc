//! Helm's hooks: when each runs, and what becomes of it.

use serde_json::Value;

use crate::{
    deployer::{annotations::comma_list, conduct::Phase},
    model::Object,
};

pub const HOOK: &str = "helm.sh/hook";
pub const HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

/// The two things that `helm upgrade --install` can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Install,
    Upgrade,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
        }
    }

    /// When it first sends the object. `None` for a hook of other events.
    pub fn phase_of(self, object: &Value) -> Option<Phase> {
        let mut phases = [Phase::Before, Phase::Main, Phase::After].into_iter();
        phases.find(|phase| self.runs_in(object, *phase))
    }

    pub fn runs_in(self, object: &Value, phase: Phase) -> bool {
        match phase {
            _ if !is_hook(object) => phase == Phase::Main,
            Phase::Before => lists(object, HOOK, &format!("pre-{}", self.name())),
            Phase::After => lists(object, HOOK, &format!("post-{}", self.name())),
            Phase::Main | Phase::OnFailure => false,
        }
    }
}

pub fn is_hook(object: &Value) -> bool {
    object.annotation(HOOK).is_some()
}

/// The hooks of one event run by this, one at a time.
pub fn turn_of(hook: &Value) -> (i64, String) {
    (weight(hook), hook.name().into())
}

/// Whether one that is left from an earlier run is deleted first.
pub fn is_recreated(hook: &Value) -> bool {
    let has_policy = hook.annotation(HOOK_DELETE_POLICY).is_some();
    !hook.is_crd() && (!has_policy || lists(hook, HOOK_DELETE_POLICY, "before-hook-creation"))
}

/// Whether it is deleted once all hooks of its event have run.
pub fn is_short_lived(hook: &Value) -> bool {
    !hook.is_crd() && lists(hook, HOOK_DELETE_POLICY, "hook-succeeded")
}

fn lists(object: &Value, annotation: &str, wanted: &str) -> bool {
    comma_list(object, annotation).any(|item| item.eq_ignore_ascii_case(wanted))
}

/// Only hooks have one.
pub fn weight(object: &Value) -> i64 {
    let weight = object
        .annotation(HOOK)
        .and(object.annotation("helm.sh/hook-weight"));
    weight.and_then(|weight| weight.parse().ok()).unwrap_or(0)
}
