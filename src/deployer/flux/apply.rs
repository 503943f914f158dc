//! What kustomize-controller sends for one object: always a forced server-side apply.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    MANAGER, NAME_LABEL, PREFIX,
    normalize::{keeps_unknown_fields, normalize},
    order::position,
    sops::{self, Decrypting},
};
use crate::{
    deployer::{
        Advice, Conduct, Conflicts, Dependency, Deployer, Duplicates, Method, OnInvalid, Removal,
        Takeover, Timing, UnknownFields, Write, WriteContext, conduct::no_gates,
    },
    model::{Object, ObjectKey},
    yaml::Dialect,
};

const NAMESPACE_LABEL: &str = "kustomize.toolkit.fluxcd.io/namespace";

const CONDUCT: Conduct = Conduct {
    name: "flux",
    position,
    dry_runs_each_stage: true,
    waits_for_dependencies: true,
    has_gate_between: no_gates,
    can_prune: true,
    duplicates: Duplicates::Fail("which fails Flux's build"),
    advice: Advice {
        recreate_switch: Some("kustomize.toolkit.fluxcd.io/force: enabled"),
        ..Advice::KUBECTL
    },
};

/// kustomize-controller, with the options of a Kustomization.
#[derive(Debug, Default)]
pub struct Flux {
    /// Absent when the deployer comes from the command line.
    pub(super) kustomization: Option<ObjectKey>,
    pub(super) force: bool,
    pub(super) decrypting: Decrypting,
    /// It is ready only once all its objects are, or else those of `health_checks`.
    pub(super) waits: bool,
    pub(super) health_checks: HealthCheckList,
}

/// A Kustomization's `healthChecks`.
#[derive(Debug, Default)]
pub(super) struct HealthCheckList {
    all: Vec<Dependency>,
    kinds_and_names: HashSet<[String; 2]>,
}

impl From<Vec<Dependency>> for HealthCheckList {
    fn from(all: Vec<Dependency>) -> Self {
        let keys = all.iter().map(|check| &check.key);
        Self {
            kinds_and_names: keys
                .map(|key| [key.kind.clone(), key.name.clone()])
                .collect(),
            all,
        }
    }
}

impl Deployer for Flux {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        let live = context.live;
        self.label(&mut object, live);
        normalize(&mut object);

        let method = Method::ServerSide(Conflicts::Force);
        let mut write = Write::new(&CONDUCT, object, method, MANAGER);
        if !keeps_unknown_fields(&write.object) {
            write.unknown_fields = UnknownFields::DroppedFirst;
        }
        if self.force || either_says(&write.object, live, "force", "enabled") {
            write.on_invalid = OnInvalid::Recreate;
        }
        if !either_says(&write.object, live, "ssa", "Merge") {
            write.takeover = Takeover::of(live, Timing::AfterDryRun, is_taken_over);
        }
        if self.checks_health_of(&write.object) {
            write.await_health();
        }

        match reason_to_skip(&write.object, live) {
            Some(why) => write.skipped(why),
            None => sops::account_for(write, self.decrypting).requiring_a_name(),
        }
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        is_disabled(object, "prune")
            || is_disabled(object, "reconcile")
            || says(object, "ssa", "Ignore")
    }

    fn health_checks(&self) -> &[Dependency] {
        if self.waits {
            &[]
        } else {
            &self.health_checks.all
        }
    }

    fn dialect(&self) -> Dialect {
        Dialect::Kustomize
    }
}

impl Flux {
    fn checks_health_of(&self, object: &Value) -> bool {
        let kind_and_name = [object.kind(), object.name()].map(String::from);
        self.waits || self.health_checks.kinds_and_names.contains(&kind_and_name)
    }

    fn label(&self, object: &mut Value, live: Option<&Value>) {
        if let Some(kustomization) = &self.kustomization {
            object.set_label(NAME_LABEL, kustomization.name.as_str());
            object.set_label(NAMESPACE_LABEL, kustomization.namespace.as_deref());
            return;
        }
        // Without a Kustomization to name, the live labels stay, as they would.
        for key in [NAME_LABEL, NAMESPACE_LABEL] {
            if let Some(value) = live.and_then(|live| live.label(key)) {
                object.set_label(key, value);
            }
        }
    }
}

fn reason_to_skip(object: &Value, live: Option<&Value>) -> Option<&'static str> {
    if either_says(object, live, "ssa", "Ignore")
        || either_says(object, live, "reconcile", "disabled")
    {
        Some("Flux is told not to reconcile this object")
    } else if live.is_some() && says(object, "ssa", "IfNotPresent") {
        Some("the object exists, and is marked `ssa: IfNotPresent`")
    } else {
        None
    }
}

/// The values of one of Flux's switches, which may be an annotation or a label.
fn switch<'a>(object: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let key = format!("{PREFIX}{name}");
    let values = [object.annotation(&key), object.label(&key)];
    values.into_iter().flatten()
}

fn says(object: &Value, name: &str, value: &str) -> bool {
    switch(object, name).any(|given| given.eq_ignore_ascii_case(value))
}

fn either_says(object: &Value, live: Option<&Value>, name: &str, value: &str) -> bool {
    says(object, name, value) || live.is_some_and(|live| says(live, name, value))
}

/// For the switches whose value must be in lower case.
pub(super) fn is_disabled(object: &Value, name: &str) -> bool {
    switch(object, name).any(|given| given == "disabled")
}

fn is_taken_over(entry: &Value) -> bool {
    let manager = entry.text("manager");
    let is_update = entry.text("operation") == "Update";
    manager.starts_with("kubectl")
        || (is_update && [MANAGER, "before-first-apply"].contains(&manager))
}
