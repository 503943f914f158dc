//! What the Flux Operator sends for one object of a ResourceSet. It has the apply library of
//! kustomize-controller, with other switches.

use std::collections::HashMap;

use serde_json::Value;

use super::{COPY_FROM, ResourceSetSpec};
use crate::{
    deployer::{
        Advice, Conduct, Conflicts, Deployer, Duplicates, Method, OnInvalid, Position, Removal,
        Takeover, Timing, UnknownFields, Write, WriteContext,
        conduct::Stage,
        flux::{
            common::key_of,
            normalize::{keeps_unknown_fields, normalize},
            order::{self, ApplyStage, rank_of, stage_of},
        },
    },
    model::{FieldPath, Finding, Manifest, Object, ObjectKey, Rule},
};

const MANAGER: &str = "flux-operator";
const NAME_LABEL: &str = "resourceset.fluxcd.controlplane.io/name";
const NAMESPACE_LABEL: &str = "resourceset.fluxcd.controlplane.io/namespace";
const FORCE: &str = "fluxcd.controlplane.io/force";
const PRUNE: &str = "fluxcd.controlplane.io/prune";
const KUBECONFIG_FROM: &str = "fluxcd.controlplane.io/convertKubeConfigFrom";

/// Flux's three stages, and one for Roles.
const WAVES_PER_STEP: i64 = 4;

const CONDUCT: Conduct = Conduct {
    name: "flux-operator",
    position: order::position,
    dry_runs_each_stage: true,
    waits_for_dependencies: true,
    has_gate_between: are_in_different_steps,
    can_prune: true,
    duplicates: Duplicates::LastWins,
    advice: Advice {
        recreate_switch: Some("fluxcd.controlplane.io/force: enabled"),
        on_order: "in an earlier step, or in a ResourceSet that this one depends on",
        ..Advice::KUBECTL
    },
};

/// The operator, at work for one ResourceSet.
#[derive(Debug)]
pub struct FluxOperator {
    set: ObjectKey,
    force: bool,
    /// The number of each object's step.
    steps: HashMap<ObjectKey, usize>,
    /// How many steps it waits for to turn healthy.
    awaited_steps: usize,
    /// The names of the CRDs that it waits for.
    awaited_crds: Vec<String>,
}

impl FluxOperator {
    pub fn of(set: &Manifest, spec: &ResourceSetSpec, steps: HashMap<ObjectKey, usize>) -> Self {
        let before_the_last = spec.steps.len().saturating_sub(1);
        let awaited = spec.depends_on.iter();
        let crds = awaited.filter(|awaited| awaited.kind == "CustomResourceDefinition");
        Self {
            set: key_of(set),
            force: says(&set.object, FORCE, "enabled"),
            steps,
            awaited_steps: before_the_last + usize::from(spec.wait),
            awaited_crds: crds.map(|crd| crd.name.clone()).collect(),
        }
    }

    fn step_of(&self, object: &Value) -> usize {
        let step = self.steps.get(&ObjectKey::of(object));
        step.copied().unwrap_or_default()
    }

    fn awaits_the_group_of(&self, object: &Value) -> bool {
        let mut names = self
            .awaited_crds
            .iter()
            .filter_map(|name| name.split_once('.'));
        names.any(|(_plural, group)| group == object.group())
    }
}

impl Deployer for FluxOperator {
    fn conduct(&self) -> &'static Conduct {
        &CONDUCT
    }

    fn write(&self, mut object: Value, context: &WriteContext<'_>) -> Write {
        object.set_label(NAME_LABEL, self.set.name.as_str());
        object.set_label(NAMESPACE_LABEL, self.set.namespace.as_deref());
        normalize(&mut object);

        let method = Method::ServerSide(Conflicts::Force);
        let mut write = Write::new(&CONDUCT, object, method, MANAGER);
        write.takeover = Takeover::of(context.live, Timing::AfterDryRun, is_taken_over);
        if !keeps_unknown_fields(&write.object) {
            write.unknown_fields = UnknownFields::DroppedFirst;
        }
        let is_forced = |object| says(object, FORCE, "enabled");
        if self.force || is_forced(&write.object) || context.live.is_some_and(is_forced) {
            write.on_invalid = OnInvalid::Recreate;
        }
        if self.step_of(&write.object) < self.awaited_steps {
            write.await_health();
        }
        if self.awaits_the_group_of(&write.object) {
            write.expects_kind_by = Some("`dependsOn`");
        }

        match filled_from_a_secret(&write.object) {
            Some(finding) => write.stopped_by(finding),
            None => write.requiring_a_name(),
        }
    }

    fn manager(&self) -> &'static str {
        MANAGER
    }

    fn position(&self, object: &Value, _: usize) -> Option<Position> {
        let within_step = match stage_of(object) {
            ApplyStage::Definitions => 0,
            ApplyStage::Classes => 1,
            ApplyStage::Main if object.is("rbac.authorization.k8s.io", "Role") => 2,
            ApplyStage::Main => 3,
        };
        let wave = self.step_of(object) as i64 * WAVES_PER_STEP + within_step;
        Some(Position::in_wave(0, wave, rank_of(object)))
    }

    fn spares(&self, object: &Value, _: Removal) -> bool {
        says(object, PRUNE, "disabled")
    }
}

fn are_in_different_steps(earlier: Stage, later: Stage) -> bool {
    match (earlier, later) {
        (Stage::Wave { wave: earlier, .. }, Stage::Wave { wave: later, .. }) => {
            earlier / WAVES_PER_STEP < later / WAVES_PER_STEP
        }
        _ => false,
    }
}

/// A switch may be an annotation or a label.
fn says(object: &Value, key: &str, value: &str) -> bool {
    let mut values = [object.annotation(key), object.label(key)]
        .into_iter()
        .flatten();
    values.any(|given| given.eq_ignore_ascii_case(value))
}

fn is_taken_over(entry: &Value) -> bool {
    let manager = entry.text("manager");
    manager.starts_with("kubectl")
        || match entry.text("operation") {
            "Apply" => manager == "kustomize-controller",
            _ => manager == "helm" || manager == "before-first-apply",
        }
}

fn filled_from_a_secret(object: &Value) -> Option<Finding> {
    let key = match (object.group(), object.kind()) {
        ("", "Secret") => COPY_FROM,
        ("", "ConfigMap") => KUBECONFIG_FROM,
        _ => return None,
    };
    let source = object.annotation(key)?;
    let message = format!("not checked, since its data comes from the Secret {source}");
    let finding = Finding::unchecked(Rule::NotRendered, message)
        .hint("kubevet never reads that Secret; waive this in .kubevet.yaml");
    Some(finding.field(FieldPath::annotation(key)))
}
