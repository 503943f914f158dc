//! From the template and one row to one Application.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    generators::{GeneratorError, ParameterRow},
    spec::ApplicationSet,
    template::Templates,
};
use crate::{
    deployer::{
        argocd::{GROUP, application::CASCADING_FINALIZER},
        declare::typed::Malformed,
        go_template::go_values::is_set,
    },
    model::{Object, merge, pattern},
    repo::Obstacle,
    yaml,
};

/// What each kind of template makes of a cluster's label or annotation that is not there.
static UNFILLED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{\{ *metadata\.[\w./-]+ *\}\}|<no value>"));

/// A generator may override parts of the set's template, with whatever is not empty.
pub fn template_for(set: &ApplicationSet, generator: &Value) -> Value {
    let mut template = Value::Object(set.spec.template.clone());
    for (_, options) in generator.entries("") {
        if let Some(overrides) = without_empty_values(&options["template"]) {
            merge(&mut template, &overrides);
        }
    }
    template
}

pub fn generate(
    set: &ApplicationSet,
    templates: &Templates,
    template: &Value,
    row: &ParameterRow,
) -> Result<Value, GeneratorError> {
    templates.meter.charge_set_for(&row.parameters)?;
    let mut application = templates.render_all(template, &row.parameters)?;
    if let Some(patch) = &set.spec.template_patch {
        let patch = templates.render(patch, &row.parameters)?;
        let patch = yaml::read_value(&patch)
            .map_err(|why| Obstacle::Broken(format!("its templatePatch: {why}")))?;
        templates.meter.charge_set_for(&patch)?;
        apply_patch(&mut application, patch)?;
    }

    if row.is_partial
        && let Some(gap) = UNFILLED.find(&application.to_string())
    {
        let why = format!("its template is left with `{}`", gap.as_str());
        return Err(GeneratorError::UnknownOfCluster(why));
    }

    if application.at("metadata.name").is_null() {
        return Err(Malformed::missing("spec.template.metadata", "name").into());
    }
    if application.at("metadata.name") == "" {
        let why = "its template gives an Application an empty name";
        return Err(Obstacle::Broken(why.into()).into());
    }

    application["apiVersion"] = format!("{GROUP}/v1alpha1").into();
    application["kind"] = "Application".into();
    application.set(&["metadata", "namespace"], set.metadata.namespace.clone());
    let cascades = !set.spec.sync_policy.preserve_resources_on_deletion;
    if cascades && application.list("metadata.finalizers").is_empty() {
        application.set(&["metadata", "finalizers"], [CASCADING_FINALIZER]);
    }
    Ok(application)
}

/// No patch can move an Application to another project.
fn apply_patch(application: &mut Value, mut patch: Value) -> Result<(), Obstacle> {
    if patch.is_null() {
        return Ok(());
    }
    if !patch.is_object() {
        return Err(Obstacle::Broken(
            "its templatePatch does not give a map".into(),
        ));
    }
    patch.unset(&["spec", "project"]);
    json_patch::merge(application, &patch);
    Ok(())
}

fn without_empty_values(value: &Value) -> Option<Value> {
    let kept = match value {
        Value::Object(map) => map
            .iter()
            .filter_map(|(key, inner)| Some((key.clone(), without_empty_values(inner)?)))
            .collect(),
        other => other.clone(),
    };
    Some(kept).filter(is_set)
}
