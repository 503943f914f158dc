//! Spinnaker runs kubectl once per object, as the `strategy.spinnaker.io` annotations say.

use serde_json::Value;

use super::{
    Advice, Conduct, Deployer, Duplicates, Method, Position, UnknownFields, Write, WriteContext,
    conduct::no_gates,
    conduct::rank_by_kind,
    kubectl::{CLIENT_SIDE_MANAGER, Kubectl},
};
use crate::model::{FieldPath, Finding, Object, Rule};

pub(super) const PREFIX: &str = "strategy.spinnaker.io/";
pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

const CREATE_MANAGER: &str = "kubectl-create";
const REPLACE_MANAGER: &str = "kubectl-replace";

const CONDUCT: Conduct = Conduct {
    name: "spinnaker",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    has_gate_between: no_gates,
    can_prune: false,
    duplicates: Duplicates::BothApplied,
    advice: Advice {
        server_side_switch: "the annotation strategy.spinnaker.io/server-side-apply: \"true\"",
        recreate_switch: None,
        on_conflict: "take them with strategy.spinnaker.io/server-side-apply: force-conflicts",
        ..Advice::KUBECTL
    },
};

/// The stage "Deploy (Manifest)". Its options are annotations of each object.
#[derive(Debug)]
pub struct Spinnaker;

impl Deployer for Spinnaker {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        object.set_label(MANAGED_BY, "spinnaker");
        keep_live_capacity(&mut object, context.live);
        if object.name().is_empty() {
            return strict_write(object, Method::Create, CREATE_MANAGER);
        }

        let mut same_version = context.live;
        if is_versioned(&object) {
            // Each deploy makes a new version, so the last number stands for the next.
            object.set(&["metadata", "name"], format!("{}-v999", object.name()));
            same_version = None;
        }

        if is_on(&object, "recreate") {
            let mut write = strict_write(object, Method::ClientSide, CLIENT_SIDE_MANAGER);
            write.recreates = true;
            return write;
        }
        if is_on(&object, "replace") {
            let manager = match context.live {
                Some(_) => REPLACE_MANAGER,
                None => CREATE_MANAGER,
            };
            return strict_write(object, Method::Replace, manager);
        }
        let context = WriteContext {
            live: same_version,
            ..*context
        };
        apply(object, &context)
    }

    fn manager(&self) -> &'static str {
        CLIENT_SIDE_MANAGER
    }
}

fn position(object: &Value, _: usize) -> Position {
    Position::in_wave(0, 0, rank_by_kind(object))
}

fn keep_live_capacity(object: &mut Value, live: Option<&Value>) {
    if is_on(object, "use-source-capacity")
        && let Some(live) = live
        && let Some(replicas) = live["spec"].get("replicas")
    {
        object.set(&["spec", "replicas"], replicas.clone());
    }
}

fn is_versioned(object: &Value) -> bool {
    if strategy(object, "versioned").is_some() {
        return is_on(object, "versioned");
    }
    matches!(
        (object.group(), object.kind()),
        ("", "ConfigMap" | "Secret" | "Pod") | ("apps", "ReplicaSet")
    )
}

fn apply(object: Value, context: &WriteContext<'_>) -> Write {
    let mode = strategy(&object, "server-side-apply").unwrap_or("false");
    let mode = mode.to_owned();
    let force_conflicts = mode == "force-conflicts";
    let kubectl = Kubectl {
        server_side: force_conflicts || mode.eq_ignore_ascii_case("true"),
        force_conflicts,
    };

    let mut write = kubectl.write(object, context);
    write.conduct = &CONDUCT;
    if !kubectl.server_side && !mode.eq_ignore_ascii_case("false") {
        write.findings.push(unknown_mode(&mode));
    }
    write
}

fn unknown_mode(mode: &str) -> Finding {
    let message = format!("Spinnaker does not know `{mode}`, and applies client-side");
    Finding::warning(Rule::DeployerOption, message)
        .hint("use `true`, `force-conflicts` or `false`")
        .field(FieldPath::annotation(&format!("{PREFIX}server-side-apply")))
}

fn strict_write(object: Value, method: Method, manager: &str) -> Write {
    Write {
        unknown_fields: UnknownFields::Strict,
        ..Write::new(&CONDUCT, object, method, manager)
    }
}

fn strategy<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.annotation(&format!("{PREFIX}{key}"))
}

fn is_on(object: &Value, key: &str) -> bool {
    strategy(object, key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
