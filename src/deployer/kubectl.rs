//! `kubectl apply`, with or without `--server-side`.

use serde_json::Value;

use super::Conduct;
use super::{Advice, Deployer, Duplicates, Position, WriteContext};
use super::{Conflicts, Method, Takeover, Timing, UnknownFields, Write};
use crate::k8s::generated::LAST_APPLIED;
use crate::model::{FieldPath, Finding, Object, Rule};

pub const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";
pub const SERVER_SIDE_MANAGER: &str = "kubectl";

const CONDUCT: Conduct = Conduct {
    name: "kubectl",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    waits_for_pods: false,
    can_prune: false,
    duplicates: Duplicates::BothApplied,
    advice: Advice::KUBECTL,
};

#[derive(Debug)]
pub struct Kubectl {
    pub server_side: bool,
    pub force_conflicts: bool,
}

impl Deployer for Kubectl {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        write(object, context.live, self.server_side, self.force_conflicts)
    }

    fn manager(&self) -> &'static str {
        if self.server_side {
            SERVER_SIDE_MANAGER
        } else {
            CLIENT_SIDE_MANAGER
        }
    }
}

fn position(_: &Value, index: usize) -> Position {
    Position::in_wave(0, 0, index)
}

pub fn write(
    object: Value,
    live: Option<&Value>,
    server_side: bool,
    force_conflicts: bool,
) -> Write {
    let (method, manager) = match (server_side, force_conflicts) {
        (false, _) => (Method::ClientSide, CLIENT_SIDE_MANAGER),
        (true, false) => (Method::ServerSide(Conflicts::Refuse), SERVER_SIDE_MANAGER),
        (true, true) => (Method::ServerSide(Conflicts::Force), SERVER_SIDE_MANAGER),
    };
    let takeover = migration_after_apply(live).filter(|_| server_side);
    needing_a_name(Write {
        unknown_fields: UnknownFields::Strict,
        takeover,
        ..Write::new(&CONDUCT, object, method, manager)
    })
}

/// After a server-side apply, kubectl takes over from whoever wrote the last-applied annotation.
pub fn migration_after_apply(live: Option<&Value>) -> Option<Takeover> {
    Takeover::of(live, Timing::AfterApply, |entry| {
        entry.text("operation") == "Update" && owns_last_applied(entry)
    })
}

pub fn owns_last_applied(entry: &Value) -> bool {
    entry
        .at("fieldsV1.f:metadata.f:annotations")
        .get(format!("f:{LAST_APPLIED}"))
        .is_some()
}

pub fn needing_a_name(write: Write) -> Write {
    if !write.object.name().is_empty() {
        return write;
    }
    let finding = Finding::error(
        Rule::MissingField,
        "an apply needs `metadata.name`, and this object has only `generateName`",
    );
    write.stopped_by(
        finding
            .hint("give it a name, or make it a hook of your deployer")
            .field(FieldPath::of("metadata.generateName")),
    )
}
