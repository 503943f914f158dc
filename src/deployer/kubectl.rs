//! `kubectl apply`, with or without `--server-side`. Argo CD and Spinnaker build on it.

use serde_json::Value;

use super::{
    Advice, Conduct, Conflicts, Deployer, Duplicates, Method, Position, Takeover, Timing,
    UnknownFields, Write, WriteContext, conduct::no_gates,
};
use crate::{k8s::generated::LAST_APPLIED, model::Object};

pub const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";
pub const SERVER_SIDE_MANAGER: &str = "kubectl";

const CONDUCT: Conduct = Conduct {
    name: "kubectl",
    position: in_the_order_given,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between: no_gates,
    can_prune: false,
    duplicates: Duplicates::BothApplied,
    advice: Advice::KUBECTL,
};

/// `kubectl apply` with its flags.
#[derive(Debug, Default)]
pub struct Kubectl {
    pub server_side: bool,
    pub force_conflicts: bool,
}

impl Deployer for Kubectl {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        let mut write = Write::new(&CONDUCT, object, self.method(), self.manager());
        write.unknown_fields = UnknownFields::Strict;
        if self.server_side {
            write.takeover = takeover_after_apply(context.live);
        }
        write.requiring_a_name()
    }

    fn manager(&self) -> &'static str {
        if self.server_side {
            SERVER_SIDE_MANAGER
        } else {
            CLIENT_SIDE_MANAGER
        }
    }
}

impl Kubectl {
    fn method(&self) -> Method {
        if !self.server_side {
            Method::ClientSide
        } else if self.force_conflicts {
            Method::ServerSide(Conflicts::Force)
        } else {
            Method::ServerSide(Conflicts::Refuse)
        }
    }
}

fn in_the_order_given(_: &Value, index: usize) -> Position {
    Position::in_wave(0, 0, index)
}

/// After a server-side apply, kubectl takes over from whoever wrote the last-applied annotation.
pub(super) fn takeover_after_apply(live: Option<&Value>) -> Option<Takeover> {
    Takeover::of(live, Timing::AfterApply, |entry| {
        entry.text("operation") == "Update" && owns_last_applied(entry)
    })
}

fn owns_last_applied(entry: &Value) -> bool {
    let annotations = entry.at("fieldsV1.f:metadata.f:annotations");
    annotations.get(format!("f:{LAST_APPLIED}")).is_some()
}
