//! `kubectl apply`, with or without `--server-side`.

use serde_json::Value;

use super::{Conflicts, Intent, LAST_APPLIED, Method, Takeover, Timing, Tool, UnknownFields};
use crate::model::{FieldPath, Finding, Object, Rule};

pub const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";
pub const SERVER_SIDE_MANAGER: &str = "kubectl";

pub fn intent(
    object: Value,
    live: Option<&Value>,
    server_side: bool,
    force_conflicts: bool,
) -> Intent {
    let (method, manager) = match (server_side, force_conflicts) {
        (false, _) => (Method::ClientSide, CLIENT_SIDE_MANAGER),
        (true, false) => (Method::ServerSide(Conflicts::Refuse), SERVER_SIDE_MANAGER),
        (true, true) => (Method::ServerSide(Conflicts::Force), SERVER_SIDE_MANAGER),
    };
    let takeover = migration_after_apply(live).filter(|_| server_side);
    needing_a_name(Intent {
        unknown_fields: UnknownFields::Strict,
        takeover,
        ..Intent::new(Tool::Kubectl, object, method, manager)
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

pub fn needing_a_name(intent: Intent) -> Intent {
    if !intent.object.name().is_empty() {
        return intent;
    }
    let finding = Finding::error(
        Rule::MissingField,
        "an apply needs `metadata.name`, and this object has only `generateName`",
    );
    intent.stopped_by(
        finding
            .hint("give it a name, or make it a hook of your deployer")
            .field(FieldPath::of("metadata.generateName")),
    )
}
