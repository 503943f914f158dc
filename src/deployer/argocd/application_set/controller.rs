//! What the ApplicationSet controller sends for an Application that it has generated.

use serde_json::Value;

use crate::{
    deployer::{
        Advice, Conduct, Deployer, Duplicates, Method, Ownership, Position, Write, WriteContext,
        conduct::no_gates,
    },
    model::Object,
};

const MANAGER: &str = "argocd-applicationset-controller";

const CONDUCT: Conduct = Conduct {
    name: "argocd",
    position: |_, index| Position::in_wave(0, 0, index),
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between: no_gates,
    can_prune: true,
    duplicates: Duplicates::Fail("and an ApplicationSet refuses a duplicate name"),
    advice: Advice::KUBECTL,
};

/// The controller, at work for one ApplicationSet.
#[derive(Debug)]
pub struct SetController {
    pub set: String,
}

impl Deployer for SetController {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, generated: Value, context: &WriteContext<'_>) -> Write {
        let mut write = match context.live {
            Some(live) => Write::new(
                &CONDUCT,
                updated(live, &generated),
                Method::Replace,
                MANAGER,
            ),
            None => Write::new(&CONDUCT, generated, Method::Create, MANAGER),
        };
        write.ownership = Some(Ownership {
            kind: "ApplicationSet",
            other_owner: context.live.and_then(|live| self.other_owner(live)),
            is_exclusive: true,
            takeover_switch: None,
        });
        write
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }
}

impl SetController {
    fn other_owner(&self, live: &Value) -> Option<String> {
        let mut owners = live.list("metadata.ownerReferences").iter();
        let owner = owners.find(|owner| owner.is_true("controller"))?;
        if owner.text("name") == self.set {
            return None;
        }
        Some(owner.text("name").into())
    }
}

/// The status and the owners stay.
fn updated(live: &Value, generated: &Value) -> Value {
    let mut application = live.clone();
    application["spec"] = generated["spec"].clone();
    application.unset(&["metadata", "managedFields"]);
    for key in ["labels", "annotations", "finalizers"] {
        application.unset(&["metadata", key]);
        if let Some(value) = generated["metadata"].get(key) {
            application.set(&["metadata", key], value.clone());
        }
    }
    application
}
