//! `RespectIgnoreDifferences=true`: ignored fields are sent with their live values.

use serde::Deserialize;
use serde_json::Value;

use super::{jq, patterns::glob_matches};
use crate::{
    k8s::managed_fields::shared_leaves,
    model::{FieldPath, Finding, Object, Rule},
};

/// An entry of an Application's `ignoreDifferences`, or one of argocd-cm.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoredFields {
    group: String,
    kind: String,
    name: Option<String>,
    namespace: Option<String>,
    json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
    managed_fields_managers: Vec<String>,
}

/// The findings are about expressions that kubevet cannot evaluate.
pub fn keep_live_values(object: &mut Value, live: &Value, rules: &[IgnoredFields]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in rules.iter().filter(|rule| rule.applies_to(live)) {
        let mut fields = Vec::new();
        for pointer in &rule.json_pointers {
            fields.push(field_of_pointer(pointer, object));
        }
        for expression in &rule.jq_path_expressions {
            match jq::fields_of(expression, &[object, live]) {
                Some(found) => fields.extend(found),
                None => findings.push(not_applied(expression)),
            }
        }

        keep_managed_fields(object, live, &rule.managed_fields_managers);
        for field in &fields {
            keep_field(object, live, field);
        }
    }
    findings
}

impl IgnoredFields {
    /// `kinds` is `group/Kind`, or a bare kind of the core group.
    pub fn for_kinds(self, kinds: &str) -> Self {
        let (group, kind) = kinds.split_once('/').unwrap_or(("", kinds));
        Self {
            group: group.into(),
            kind: kind.into(),
            ..self
        }
    }

    fn applies_to(&self, object: &Value) -> bool {
        let name = self.name.as_deref();
        let namespace = self.namespace.as_deref();
        glob_matches(&self.group, object.group())
            && glob_matches(&self.kind, object.kind())
            && (name.is_none() || name == Some(object.name()))
            && (namespace.is_none() || namespace == object.namespace())
    }
}

fn keep_managed_fields(object: &mut Value, live: &Value, managers: &[String]) {
    for entry in live.list("metadata.managedFields") {
        let manager = entry.text("manager");
        if !managers.iter().any(|ignored| ignored == manager) {
            continue;
        }
        for (field, live_value) in shared_leaves(&entry["fieldsV1"], object, live) {
            if let Some(value) = field.get_mut(object) {
                *value = live_value;
            }
        }
    }
}

fn keep_field(object: &mut Value, live: &Value, field: &FieldPath) {
    if field.0.is_empty() || field.starts_with(&FieldPath::of("status")) {
        return;
    }
    let Some(live_value) = field.get(live) else {
        field.remove(object);
        return;
    };
    if let Some(value) = field.get_mut(object) {
        value.clone_from(live_value);
    }
}

/// Only the object can tell whether a number in a JSON pointer is an index or a key.
fn field_of_pointer(pointer: &str, object: &Value) -> FieldPath {
    let mut field = FieldPath::default();
    for token in pointer.split('/').skip(1) {
        field = match (field.get(object), token.parse()) {
            (Some(Value::Array(_)), Ok(index)) => field.index(index),
            _ => field.key(&token.replace("~1", "/").replace("~0", "~")),
        };
    }
    field
}

fn not_applied(expression: &str) -> Finding {
    let message =
        format!("the jq expression `{expression}` of ignoreDifferences is beyond kubevet");
    Finding::warning(Rule::PartlyChecked, message).hint(
        "the manifest's own values were checked; use jsonPointers to have the live ones checked",
    )
}
