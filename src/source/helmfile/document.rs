//! Reduces a document of a helmfile to what only describes its releases.
//!
//! Every other key keeps its name and loses its value. So helmfile still rejects one that is
//! misspelt, and acts on none: not on `hooks` or `helmBinary`, nor on what a later version adds.

use serde_json::{Map, Value, json};

use super::{
    AllowedVariables,
    template::{rewrite, unguarded_call_in},
};
use crate::{model::Finding, source::not_rendered};

const TOP_KEYS: &str = "helmDefaults repositories commonLabels releases templates defaultInherit \
    kubeContext namespace missingFileHandler";

const REPOSITORY_KEYS: &str = "name url oci";

/// Those that a release may set, and `helmDefaults` for all of them.
const OPTION_KEYS: &str = "kubeContext devel createNamespace takeOwnership serverSide force \
    forceConflicts reuseValues wait atomic rollbackOnFailure skipSchemaValidation postRenderer";

const DEFAULTS_KEYS: &str = "args syncArgs skipCRDs";

/// `helmfile build` opens none of the paths among these.
const RELEASE_KEYS: &str = "name namespace chart version labels needs inherit installed \
    installedTemplate condition conditionTemplate waitTemplate values valuesTemplate \
    valuesPathPrefix secrets set setString setTemplate missingFileHandler";

/// What kubevet must know of a release, and helmfile must not act on.
const DISARMED_KEYS: &str = "hooks jsonPatches strategicMergePatches transformers dependencies \
    forceNamespace env adopt";

/// A list of texts that `helmfile build` only hands down from a template to its releases. It carries
/// what was disarmed, each as the JSON of its key and value.
pub(super) const CARRIER: &str = "adopt";

/// The keys that name files come out empty too, for the caller to fill with copies.
pub(super) fn reduce(
    mut document: Map<String, Value>,
    variables: &AllowedVariables,
) -> Result<Map<String, Value>, Box<Finding>> {
    keep_only(&mut document, &[TOP_KEYS]);

    for (key, value) in &mut document {
        match (key.as_str(), value) {
            ("helmDefaults", Value::Object(defaults)) => {
                keep_only(defaults, &[OPTION_KEYS, DEFAULTS_KEYS]);
            }
            ("repositories", Value::Array(repositories)) => {
                for repository in repositories.iter_mut().filter_map(Value::as_object_mut) {
                    keep_only(repository, &[REPOSITORY_KEYS]);
                }
            }
            ("releases", Value::Array(releases)) => {
                reduce_releases(releases.iter_mut(), variables)?;
            }
            ("templates", Value::Object(templates)) => {
                reduce_releases(templates.values_mut(), variables)?;
            }
            ("commonLabels", labels) => guard_expressions(labels, variables)?,
            _ => {}
        }
    }
    Ok(document)
}

/// `lists` are keys, set apart by spaces.
pub(super) fn keep_only(map: &mut Map<String, Value>, lists: &[&str]) {
    for (key, value) in map {
        if !lists.iter().any(|list| has_key(list, key)) {
            *value = Value::Null;
        }
    }
}

fn has_key(list: &str, key: &str) -> bool {
    list.split(' ').any(|listed| listed == key)
}

fn reduce_releases<'a>(
    releases: impl Iterator<Item = &'a mut Value>,
    variables: &AllowedVariables,
) -> Result<(), Box<Finding>> {
    for release in releases.filter_map(Value::as_object_mut) {
        let mut disarmed = Vec::new();
        for (key, value) in &*release {
            let is_empty = [Value::Null, json!([]), json!("")].contains(value);
            if has_key(DISARMED_KEYS, key) && !is_empty {
                disarmed.push(json!([key, value]).to_string());
            }
        }

        keep_only(release, &[RELEASE_KEYS, OPTION_KEYS]);
        for (key, value) in &mut *release {
            match (key.as_str(), value) {
                // Inline values go to the chart as they are, and often hold its templates.
                ("values", Value::Array(entries)) => {
                    for path in entries.iter_mut().filter(|entry| entry.is_string()) {
                        guard_expressions(path, variables)?;
                    }
                }
                ("set" | "setString", _) => {}
                (_, value) => guard_expressions(value, variables)?,
            }
        }
        release.insert(CARRIER.into(), disarmed.into());
    }
    Ok(())
}

/// helmfile renders the fields of a release once more, some of them as YAML of its own making. How
/// that is quoted is not known here, so not even a quoted name of a function may be left in them.
fn guard_expressions(field: &mut Value, variables: &AllowedVariables) -> Result<(), Box<Finding>> {
    let mut all_text = String::new();
    let mut open = vec![field];
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => {
                *text = rewrite(text, variables);
                all_text.extend([text, " "]);
            }
            Value::Array(items) => open.extend(items),
            Value::Object(entries) => {
                for (key, entry) in entries {
                    all_text.extend([key, " "]);
                    open.push(entry);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    match unguarded_call_in(&all_text) {
        Some(word) if all_text.contains("{{") => {
            let why = format!("a release has `{word}` in a field that helmfile renders twice");
            Err(not_rendered(why).into())
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn reduced(document: Value) -> Result<Value, Box<Finding>> {
        let document = serde_json::from_value(document).unwrap();
        reduce(document, &AllowedVariables::default()).map(Value::Object)
    }

    #[test]
    fn what_would_act_keeps_only_its_name() {
        let document = json!({
            "helmBinary": "./x",
            "repositories": [{"name": "a", "password": "b"}],
            "templates": {"all": {"name": "web", "hooks": [{"command": "./x"}]}},
        });

        let hooks = r#"["hooks",[{"command":"./x"}]]"#;
        let expected = json!({
            "helmBinary": null,
            "repositories": [{"name": "a", "password": null}],
            "templates": {"all": {"name": "web", "hooks": null, "adopt": [hooks]}},
        });
        assert_eq!(reduced(document), Ok(expected));
    }

    #[rstest]
    #[case(json!({"commonLabels": {"a": "{{ tpl .Values.a . }}"}}))]
    #[case(json!({"releases": [{"values": ["{{ tpl .Values.a . }}"]}]}))]
    #[case(json!({"releases": [{"valuesTemplate": [{"{{ tpl .Values.a . }}": 1}]}]}))]
    #[case(json!({"releases": [{"valuesTemplate": [{"a": "{{ `", "b": "` | tpl }}"}]}]}))]
    fn a_field_that_is_rendered_again_is_guarded(#[case] document: Value) {
        assert!(reduced(document).unwrap_err().message.contains("`tpl`"));
    }

    #[test]
    fn inline_values_may_hold_a_template_of_the_chart() {
        let values = json!([{"host": "{{ tpl .Values.domain . }}"}, "{{ .Release.Name }}.tpl"]);

        let reduced = reduced(json!({"releases": [{"values": values}]})).unwrap();

        assert_eq!(reduced["releases"][0]["values"], values);
    }
}
