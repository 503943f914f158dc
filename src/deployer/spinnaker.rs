//! Spinnaker runs kubectl once per object, as the `strategy.spinnaker.io` annotations say.

use serde_json::Value;

use super::Conduct;
use super::{Advice, Deployer, Duplicates, Position, WriteContext, conduct::rank_by_kind};
use super::{Method, UnknownFields, Write, kubectl};
use crate::model::{FieldPath, Finding, Object, Rule};

pub const PREFIX: &str = "strategy.spinnaker.io/";

const CONDUCT: Conduct = Conduct {
    name: "spinnaker",
    position,
    dry_runs_each_stage: false,
    waits_for_dependencies: false,
    waits_for_pods: false,
    can_prune: false,
    duplicates: Duplicates::BothApplied,
    advice: Advice {
        server_side_switch: "the annotation strategy.spinnaker.io/server-side-apply: \"true\"",
        recreate_switch: None,
        on_conflict: "take them with strategy.spinnaker.io/server-side-apply: force-conflicts",
    },
};

#[derive(Debug)]
pub struct Spinnaker;

impl Deployer for Spinnaker {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        write(object, context.live)
    }

    fn manager(&self) -> &'static str {
        kubectl::CLIENT_SIDE_MANAGER
    }
}

fn position(object: &Value, _: usize) -> Position {
    Position::in_wave(0, 0, rank_by_kind(object))
}

pub fn write(mut object: Value, live: Option<&Value>) -> Write {
    let strategy = |object: &Value, key: &str| {
        object
            .annotation(&format!("{PREFIX}{key}"))
            .map(str::to_owned)
    };
    let is_on = |object: &Value, key: &str| {
        strategy(object, key).map(|value| value.eq_ignore_ascii_case("true"))
    };
    object.set_label("app.kubernetes.io/managed-by", "spinnaker");
    if let (Some(true), Some(replicas)) = (
        is_on(&object, "use-source-capacity"),
        live.and_then(|it| it["spec"].get("replicas")),
    ) {
        object.set(&["spec", "replicas"], replicas.clone());
    }
    let versioned_kind = matches!(
        (object.group(), object.kind()),
        ("", "ConfigMap" | "Secret" | "Pod") | ("apps", "ReplicaSet")
    );
    let versioned =
        is_on(&object, "versioned").unwrap_or(versioned_kind) && !object.name().is_empty();
    if versioned {
        // Each deploy makes a new version, so the last number that is still free stands for the next.
        object.set(&["metadata", "name"], format!("{}-v999", object.name()));
    }
    let plain = |object, method, manager| Write {
        unknown_fields: UnknownFields::Strict,
        ..Write::new(&CONDUCT, object, method, manager)
    };
    if object.name().is_empty() {
        return plain(object, Method::Create, "kubectl-create");
    }
    if is_on(&object, "recreate") == Some(true) {
        return Write {
            recreates: true,
            ..plain(object, Method::ClientSide, kubectl::CLIENT_SIDE_MANAGER)
        };
    }
    if is_on(&object, "replace") == Some(true) {
        return plain(
            object,
            Method::Replace,
            if live.is_some() {
                "kubectl-replace"
            } else {
                "kubectl-create"
            },
        );
    }
    let mode = strategy(&object, "server-side-apply").unwrap_or_else(|| "false".into());
    let force = mode == "force-conflicts";
    let server_side = force || mode.eq_ignore_ascii_case("true");
    let mut write = Write {
        conduct: &CONDUCT,
        ..kubectl::write(object, live.filter(|_| !versioned), server_side, force)
    };
    if !server_side && !mode.eq_ignore_ascii_case("false") {
        write.findings.push(
            Finding::warning(
                Rule::DeployerOption,
                format!("Spinnaker does not know `{mode}`, and applies client-side"),
            )
            .hint("use `true`, `force-conflicts` or `false`")
            .field(FieldPath::annotation(&format!("{PREFIX}server-side-apply"))),
        );
    }
    write
}
