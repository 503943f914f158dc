//! A kind that neither the cluster serves nor a CRD of the change defines. That is an error, unless
//! something may still install it.

use serde_json::{Value, json};

use crate::{
    deployer::{Write, declares_units},
    k8s::schema::KindSchema,
    model::{FieldPath, Finding, Kinds, Object, Rule, UnitId, did_you_mean, list_some},
    source::files::built_in,
    timeline::{Ground, Step, Timeline},
};

pub fn finding(timeline: &Timeline<'_>, step: &Step<'_>, write: &Write) -> Finding {
    let object = step.object();
    let kinds = timeline.kinds;
    if kinds
        .unavailable
        .iter()
        .any(|name| name == object.api_version())
    {
        let message = format!("the server behind {} does not answer", object.api_version());
        return Finding::unchecked(Rule::ClusterUnreachable, message)
            .hint("`kubectl get apiservices` shows its state");
    }

    if may_be_custom(kinds, object)
        && let Some(finding) = may_yet_be_installed(timeline, step, write)
    {
        return finding;
    }
    with_suggestion(kinds, object)
}

/// Whether a CRD could bring the kind. None is for a group of Kubernetes itself.
fn may_be_custom(kinds: &Kinds, object: &Value) -> bool {
    object.group().contains('.')
        && !built_in::has_named_group(object.api_version())
        && kinds.preferred(object.group(), object.kind()).is_none()
}

pub fn not_served(object: &Value) -> Finding {
    let message = format!(
        "the cluster does not serve {} in {}",
        object.kind(),
        object.api_version()
    );
    Finding::error(Rule::KindNotServed, message).field(FieldPath::of("apiVersion"))
}

/// The units that the step's own waits for, or that those lead to, whose contents are not known.
pub fn opaque_units_before(timeline: &Timeline<'_>, step: &Step<'_>) -> Option<String> {
    let is_awaited = |id: &UnitId| timeline.waits_for(step.unit, id);

    let mut labels = Vec::new();
    for unit in timeline.units.iter().filter(|unit| unit.is_opaque) {
        if timeline.lineage_of(unit).any(is_awaited) {
            labels.push(unit.label.as_str());
        }
    }
    if labels.is_empty() {
        None
    } else {
        Some(labels.join(" or "))
    }
}

/// Gatekeeper makes a CRD from each ConstraintTemplate. Only its metadata can be checked.
pub fn schema_from_gatekeeper(timeline: &Timeline<'_>, object: &Value) -> Option<KindSchema> {
    let mut templates = timeline.steps_of_kind("templates.gatekeeper.sh", "ConstraintTemplate");
    let is_its_own =
        |step: &Step<'_>| step.object().text("spec.crd.spec.names.kind") == object.kind();
    if object.group() != "constraints.gatekeeper.sh" || !templates.any(is_its_own) {
        return None;
    }

    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": anything, "status": anything}});
    let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
    KindSchema::of_crd(&json!({"spec": {"versions": [version]}}), "v1")
}

fn may_yet_be_installed(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    write: &Write,
) -> Option<Finding> {
    let object = step.object();
    let knows_the_group = timeline
        .kinds
        .all()
        .any(|resource| resource.group == object.group());

    let (why, hint) = if timeline.ground == Ground::Blank && !knows_the_group {
        (
            "an empty sandbox has no CRDs".into(),
            "give the sandbox the CRD with --cluster-state",
        )
    } else if let Some(units) = opaque_units_before(timeline, step) {
        (
            format!("{units} may install it"),
            "run again once that is deployed, or make it renderable",
        )
    } else {
        let option = write.expects_kind_by?;
        if !has_installer(timeline) {
            return None;
        }
        (
            format!("{option} expects something else to install it"),
            "run again once its CRD is installed",
        )
    };

    let message = format!(
        "{} of {} is not served yet, and {why}",
        object.kind(),
        object.api_version()
    );
    Some(
        Finding::unchecked(Rule::KindUnknown, message)
            .hint(hint)
            .field(FieldPath::of("kind")),
    )
}

/// A CRD that no manifest holds comes from an operator, or from an object that an operator acts on.
fn has_installer(timeline: &Timeline<'_>) -> bool {
    let may_install = |step: &Step<'_>| {
        let has_pods =
            step.object().at("spec.template.spec.containers").is_array() || step.key.is("", "Pod");
        step.resource().is_some()
            && !declares_units(step.object())
            && (step.key.is_custom() || has_pods)
    };
    timeline.steps.iter().any(may_install) || timeline.units.iter().any(|unit| unit.is_opaque)
}

fn with_suggestion(kinds: &Kinds, object: &Value) -> Finding {
    let finding = not_served(object);

    let other_versions: Vec<_> = kinds
        .named(object.kind())
        .iter()
        .map(|resource| resource.api_version())
        .collect();
    if !other_versions.is_empty() {
        return finding.hint(format!(
            "it serves {} in {}",
            object.kind(),
            list_some(&other_versions, 5)
        ));
    }

    let of_its_group = kinds
        .all()
        .filter(|resource| resource.group == object.group());
    match did_you_mean(
        object.kind(),
        of_its_group.map(|resource| resource.kind.as_str()),
    ) {
        Some(hint) => finding.hint(hint).field(FieldPath::of("kind")),
        None => finding.hint("install its CRD first, or add the CRD to this change"),
    }
}
