//! `RespectIgnoreDifferences=true`: ignored fields are sent with their live values.

use serde_json::Value;

use super::project::glob_matches;
use crate::deployer::argocd::IgnoredFields;
use crate::model::{FieldPath, Finding, Object, Rule};

pub fn keep_live_values(object: &mut Value, live: &Value, rules: &[IgnoredFields]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in rules.iter().filter(|rule| applies(rule, live)) {
        let mut fields: Vec<_> = rule
            .json_pointers
            .iter()
            .map(|pointer| from_pointer(pointer, object))
            .collect();
        for expression in &rule.jq_path_expressions {
            match from_simple_jq(expression, object) {
                Some(field) => fields.push(field),
                None => findings.push(
                    Finding::warning(
                        Rule::PartlyChecked,
                        format!("the jq expression `{expression}` of ignoreDifferences was not applied"),
                    )
                    .hint("the manifest's own values were checked; use jsonPointers to have the live ones checked"),
                ),
            }
        }
        let entries = live.list("metadata.managedFields").iter();
        for entry in entries.filter(|entry| {
            rule.managed_fields_managers
                .iter()
                .any(|it| it == entry.text("manager"))
        }) {
            for (field, value) in
                crate::k8s::managed_fields::shared_leaves(&entry["fieldsV1"], object, live)
            {
                if let Some(slot) = field.get_mut(object) {
                    *slot = value;
                }
            }
        }
        for field in fields
            .iter()
            .filter(|field| !field.0.is_empty() && !field.starts_with(&FieldPath::of("status")))
        {
            match (field.get(live), field.get_mut(object)) {
                (Some(value), Some(slot)) => slot.clone_from(value),
                (None, Some(_)) => _ = field.remove(object),
                (_, None) => {}
            }
        }
    }
    findings
}

fn applies(rule: &IgnoredFields, object: &Value) -> bool {
    glob_matches(&rule.group, object.group())
        && glob_matches(&rule.kind, object.kind())
        && rule
            .name
            .as_deref()
            .is_none_or(|name| name == object.name())
        && rule
            .namespace
            .as_deref()
            .is_none_or(|namespace| Some(namespace) == object.namespace())
}

fn from_pointer(pointer: &str, object: &Value) -> FieldPath {
    pointer
        .split('/')
        .skip(1)
        .fold(FieldPath::default(), |path, token| {
            match (path.get(object), token.parse()) {
                (Some(Value::Array(_)), Ok(index)) => path.index(index),
                _ => path.key(&token.replace("~1", "/").replace("~0", "~")),
            }
        })
}

/// Only plain paths, such as `.spec.template.spec.containers[0].image`.
fn from_simple_jq(expression: &str, object: &Value) -> Option<FieldPath> {
    let plain = expression
        .chars()
        .all(|c| c.is_alphanumeric() || "._[]".contains(c))
        && !expression.contains("[]");
    plain.then(|| FieldPath::resolve(expression, object))
}
