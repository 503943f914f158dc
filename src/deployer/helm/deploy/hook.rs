//! The write for a hook, which is no part of the release's manifest.

use serde_json::Value;

use super::{HelmDeploy, TAKING_TURNS};
use crate::{
    deployer::{
        Conflicts, Method, Write,
        conduct::Phase,
        helm::hooks::{is_recreated, is_short_lived},
    },
    model::{FieldPath, Finding, Object, Rule},
};

impl HelmDeploy {
    pub(super) fn of_hook(&self, object: Value) -> Write {
        let phase = self.operation.phase_of(&object);
        let mut write = self.creation(object, Conflicts::Refuse);
        if let Some(why) = self.reason_to_skip(phase) {
            write.conduct = &TAKING_TURNS;
            write.stop = None;
            return write.skipped(&why);
        }

        write.recreates = is_recreated(&write.object);
        if is_short_lived(&write.object) || (write.recreates && phase == Some(Phase::After)) {
            write.conduct = &TAKING_TURNS;
        }
        if write.object.is("batch", "Job") || write.object.is("", "Pod") {
            write.await_health();
        }
        match self.fault_of_its_policy(&write) {
            Some(finding) if write.stop.is_none() => write.stopped_by(finding),
            _ => write,
        }
    }

    fn reason_to_skip(&self, phase: Option<Phase>) -> Option<String> {
        let operation = self.operation.name();
        match phase {
            None => Some(format!("this Helm hook does not run on an {operation}")),
            Some(_) if self.flags.no_hooks => Some("hooks are turned off".into()),
            Some(_) => None,
        }
    }

    /// A hook that is deleted needs a name, and one that is not can be created only once.
    fn fault_of_its_policy(&self, write: &Write) -> Option<Finding> {
        let hook = &write.object;
        let is_deleted = write.recreates || is_short_lived(hook);
        let has_name = !hook.name().is_empty();
        if is_deleted && !has_name {
            let message = "Helm deletes this hook by its name, and it has only `generateName`";
            let finding = Finding::error(Rule::MissingField, message).hint("give it a name");
            return Some(finding.field(FieldPath::of("metadata.generateName")));
        }

        let runs_twice = [Phase::Before, Phase::After]
            .iter()
            .all(|phase| self.operation.runs_in(hook, *phase));
        if runs_twice && has_name && !is_deleted && write.method == Method::Create {
            let message = "this hook is never deleted, so it already exists when it runs again";
            let hint = "add `before-hook-creation` to its delete policy";
            return Some(Finding::error(Rule::Refused, message).hint(hint));
        }
        None
    }
}
