//! Flux's kustomize-controller: always a forced server-side apply.

pub mod declare;
pub mod objects;
pub mod substitute;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Conduct;
use super::{
    Advice, Deployer, Duplicates, Position, Removal, WriteContext,
    conduct::{is_definition, rank_by_kind},
};
use super::{Conflicts, Method, OnInvalid, Takeover, Timing, UnknownFields, Write, kubectl};
use crate::model::{FieldPath, Finding, Object, Rule};
use crate::yaml::Dialect;

pub const MANAGER: &str = "kustomize-controller";
pub const PREFIX: &str = "kustomize.toolkit.fluxcd.io/";

const CONDUCT: Conduct = Conduct {
    name: "flux",
    position,
    dry_runs_each_stage: true,
    waits_for_dependencies: true,
    waits_for_pods: false,
    can_prune: true,
    duplicates: Duplicates::Fail("which fails Flux's build"),
    advice: Advice {
        recreate_switch: Some("kustomize.toolkit.fluxcd.io/force: enabled"),
        ..Advice::KUBECTL
    },
};

impl Deployer for Flux {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write {
        write(object, context.live, self)
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        let key = format!("{PREFIX}prune");
        [object.annotation(&key), object.label(&key)].contains(&Some("disabled"))
    }

    fn dialect(&self) -> Dialect {
        Dialect::Kustomize
    }
}

fn position(object: &Value, _: usize) -> Position {
    if is_definition(object) || object.kind() == "ClusterRole" {
        Position::in_wave(0, 0, 0)
    } else if object.kind().ends_with("Class") {
        Position::in_wave(0, 1, 0)
    } else {
        Position::in_wave(0, 2, rank_by_kind(object))
    }
}

pub fn write(mut object: Value, live: Option<&Value>, options: &Flux) -> Write {
    let says = |object: &Value, key: &str, value: &str| {
        let key = format!("{PREFIX}{key}");
        [object.annotation(&key), object.label(&key)]
            .iter()
            .flatten()
            .any(|given| given.eq_ignore_ascii_case(value))
    };
    let either_says = |object: &Value, key, value| {
        says(object, key, value) || live.is_some_and(|live| says(live, key, value))
    };
    label(&mut object, live, options);
    normalize(&mut object);
    let keeps_unknown_fields = object.group() == "rbac.authorization.k8s.io"
        && object.kind().ends_with("Role")
        || object.is_crd();
    let cleans_up = !either_says(&object, "ssa", "Merge");
    let write = Write {
        unknown_fields: if keeps_unknown_fields {
            UnknownFields::ServerDefault
        } else {
            UnknownFields::DroppedFirst
        },
        on_invalid: if options.force || either_says(&object, "force", "enabled") {
            OnInvalid::Recreate
        } else {
            OnInvalid::Fail
        },
        takeover: Takeover::of(live, Timing::AfterDryRun, is_taken_over).filter(|_| cleans_up),
        ..Write::new(
            &CONDUCT,
            object,
            Method::ServerSide(Conflicts::Force),
            MANAGER,
        )
    };
    if either_says(&write.object, "ssa", "Ignore")
        || either_says(&write.object, "reconcile", "disabled")
    {
        write.skipped("Flux is told not to reconcile this object")
    } else if live.is_some() && says(&write.object, "ssa", "IfNotPresent") {
        write.skipped("the object exists, and is marked `ssa: IfNotPresent`")
    } else if write.object["sops"].is_object() {
        encrypted(write, options)
    } else {
        kubectl::needing_a_name(write)
    }
}

fn is_taken_over(entry: &Value) -> bool {
    let manager = entry.text("manager");
    manager.starts_with("kubectl")
        || (entry.text("operation") == "Update"
            && [MANAGER, "before-first-apply"].contains(&manager))
}

/// Without a Kustomization to name, the live labels stay, as they would.
fn label(object: &mut Value, live: Option<&Value>, options: &Flux) {
    let (namespace, name) = options
        .kustomization
        .as_ref()
        .map(|(namespace, name)| (namespace.as_str(), name.as_str()))
        .unzip();
    for (key, value) in [("name", name), ("namespace", namespace)] {
        let key = format!("{PREFIX}{key}");
        if let Some(value) = value.or_else(|| live?.label(&key)) {
            object.set_label(&key, value);
        }
    }
}

fn normalize(object: &mut Value) {
    if !object.is_crd() {
        object.unset(&["status"]);
    }
    if object.is("", "Service") {
        for port in object
            .list_mut("spec.ports")
            .iter_mut()
            .filter(|port| port["protocol"].is_null())
        {
            port.set(&["protocol"], "TCP");
        }
    }
    if object.is("", "Secret")
        && object
            .entries("stringData")
            .all(|(_, value)| value.is_string())
    {
        for (key, value) in object
            .unset(&["stringData"])
            .unwrap_or_default()
            .entries("")
        {
            object.set(&["data", key], BASE64_STANDARD.encode(value.text("")));
        }
    }
}

/// Values stay encrypted. Each is replaced by `{}`, which is also valid where a Secret's type demands JSON.
fn encrypted(mut write: Write, options: &Flux) -> Write {
    let field = FieldPath::of("sops");
    if !options.decrypts && options.kustomization.is_some() {
        let finding = Finding::error(
            Rule::EncryptedSecret,
            "this is encrypted with SOPS, but its Kustomization does not decrypt",
        );
        return write.stopped_by(
            finding
                .hint("set `spec.decryption` on the Kustomization")
                .field(field),
        );
    }
    if !write.object.is("", "Secret") {
        let finding = Finding::unchecked(
            Rule::EncryptedSecret,
            "this is encrypted with SOPS, and kubevet never decrypts",
        );
        return write.stopped_by(
            finding
                .hint("keep encrypted values in Secrets, or waive this finding")
                .field(field),
        );
    }
    write.object.unset(&["sops"]);
    let data = write.object.at_mut("data").and_then(Value::as_object_mut);
    data.into_iter()
        .flat_map(|data| data.values_mut())
        .for_each(|value| *value = BASE64_STANDARD.encode("{}").into());
    write.findings.push(
        Finding::note(
            Rule::EncryptedSecret,
            "encrypted with SOPS, so it was checked by its shape",
        )
        .field(field),
    );
    write
}

#[cfg(test)]
mod tests;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flux {
    pub force: bool,
    /// The namespace and name of the Kustomization. Absent when the deployer comes from the command line.
    pub kustomization: Option<(String, String)>,
    pub decrypts: bool,
}
