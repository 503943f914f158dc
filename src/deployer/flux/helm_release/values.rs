//! A HelmRelease's `valuesFrom`. What comes from a Secret reaches the chart only as placeholders.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    deployer::{
        declare::Referent,
        flux::{
            common::ConfigMapData,
            sources::{SourceController, absent_config_map, unreadable},
        },
    },
    k8s::data,
    model::{Finding, Object, ObjectKey, Rule, SECRET_PLACEHOLDER, secret::Placeholders},
    repo::Obstacle,
    source::helm::{Assignment, BadAssignment, Helm, Typing, Values},
    yaml,
};

/// One entry of `valuesFrom`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValuesReference {
    kind: String,
    name: String,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    optional: bool,
}

/// A HelmRelease's values, merged in the order of Flux's `chartutil` package.
pub struct MergedValues {
    so_far: Value,
    /// Those of `spec.values`.
    inline: Value,
    placeholders: Placeholders,
    lacks_some: bool,
}

impl MergedValues {
    pub fn new(inline: Value) -> Self {
        Self {
            so_far: Value::Object(Map::new()),
            inline,
            placeholders: Placeholders::default(),
            lacks_some: false,
        }
    }

    /// Returns a warning if the chart goes without values that the deploy will have.
    pub async fn add(
        &mut self,
        reference: &ValuesReference,
        controller: &mut SourceController<'_>,
    ) -> Result<Option<Finding>, Obstacle> {
        let ValuesReference { kind, name, .. } = reference;
        let key = ObjectKey::new("", kind, Some(controller.namespace), name);
        if reference.optional {
            controller.consulted.optional.insert(key.clone());
        }

        let text = match kind.as_str() {
            "ConfigMap" => match controller.find_values(&key).await {
                Referent::Found(ConfigMapData { data }) => data
                    .get(reference.values_key())
                    .map(|text| text.to_string()),
                Referent::Absent if reference.optional => None,
                Referent::Absent => return Err(absent_config_map(&key)),
                // Without its values, the chart might fail where the real release does not.
                Referent::Unknown => return Err(unreadable(&key)),
            },
            "Secret" => match read_secret(&key, controller).await {
                Referent::Found(secret) => data::text_of(&secret, reference.values_key()),
                Referent::Absent if reference.optional => None,
                Referent::Absent if !controller.context.clusters.are_blank() => {
                    self.add_unknown(reference)?;
                    return Ok(Some(absent_secret(&key)));
                }
                Referent::Absent | Referent::Unknown => {
                    self.add_unknown(reference)?;
                    return Ok(reference
                        .target_path
                        .is_none()
                        .then(|| unknown_secret(&key)));
                }
            },
            other => {
                return Err(Obstacle::Broken(format!(
                    "it takes values from a {other}, which is neither a ConfigMap nor a Secret"
                )));
            }
        };

        match text {
            Some(text) => self.add_text(reference, &text)?,
            None if reference.optional => {}
            None => {
                let key = reference.values_key();
                return Err(Obstacle::Broken(format!(
                    "its {kind} `{name}` has no key `{key}`"
                )));
            }
        }
        Ok(None)
    }

    pub fn hand_to(mut self, helm: &mut Helm) {
        lay_over(&mut self.so_far, &self.inline);
        helm.values.push(Values::Text(self.so_far.to_string()));
        helm.placeholders = self.placeholders;
        helm.lacks_values = self.lacks_some;
    }

    fn add_text(&mut self, reference: &ValuesReference, text: &str) -> Result<(), Obstacle> {
        let is_secret = reference.kind == "Secret";
        let source = format!("{} {}", reference.name, reference.values_key());

        let Some(path) = &reference.target_path else {
            // The parser's own words may quote a value.
            let values = yaml::read_value(text).ok();
            let values = values.filter(|values| values.is_object() || values.is_null());
            let mut values =
                values.ok_or_else(|| reference.broken("is not valid YAML for values"))?;
            if is_secret {
                self.placeholders.hide_all(&source, &mut values);
            }
            lay_over(&mut self.so_far, &values);
            return Ok(());
        };

        let mut assignments = reference.assignments(path, text)?;
        if is_secret {
            // The path of a further assignment is a part of the secret.
            assignments.truncate(1);
            let source = format!("{source}.{path}");
            self.placeholders
                .hide_all(&source, &mut assignments[0].value);
        }
        self.assign(reference, assignments)
    }

    /// One value has a place to stand in. Of a whole file, not even the keys are known.
    fn add_unknown(&mut self, reference: &ValuesReference) -> Result<(), Obstacle> {
        let Some(path) = &reference.target_path else {
            self.lacks_some = true;
            return Ok(());
        };
        self.assign(reference, reference.assignments(path, SECRET_PLACEHOLDER)?)
    }

    fn assign(
        &mut self,
        reference: &ValuesReference,
        assignments: Vec<Assignment>,
    ) -> Result<(), Obstacle> {
        lay_over(&mut self.so_far, &self.inline);
        for assignment in assignments {
            let applied = assignment.apply_to(&mut self.so_far);
            applied.map_err(|fault| reference.not_assignable(&fault))?;
        }

        // Flux has merged the inline maps by reference, so the assignment has altered those too.
        // Only what stands at their top gets its own value back in the end.
        for (key, inline) in self.inline.as_object_mut().into_iter().flatten() {
            if inline.is_object() || inline.is_array() {
                refresh(inline, &self.so_far[key]);
            }
        }
        Ok(())
    }
}

/// Maps are merged, and all else is replaced. A null stays, for Helm to remove a default by.
fn lay_over(lower: &mut Value, upper: &Value) {
    for (key, value) in upper.entries("") {
        match lower.get_mut(key) {
            Some(inner) if inner.is_object() && value.is_object() => lay_over(inner, value),
            _ => lower.set(&[key], value.clone()),
        }
    }
}

/// Gives each key that `own` has the value that it has in `merged`.
fn refresh(own: &mut Value, merged: &Value) {
    match own {
        Value::Object(map) if merged.is_object() => {
            for (key, inner) in map {
                refresh(inner, &merged[key]);
            }
        }
        _ => own.clone_from(merged),
    }
}

impl ValuesReference {
    fn values_key(&self) -> &str {
        self.values_key.as_deref().unwrap_or("values.yaml")
    }

    /// Flux hands the text to the parser of `--set`, so a comma in it starts another assignment.
    fn assignments(&self, path: &str, text: &str) -> Result<Vec<Assignment>, Obstacle> {
        let (text, typing) = match unquoted(text) {
            _ if self.literal => (escaped(text), Typing::AllText),
            Some(text) => (text.into(), Typing::AllText),
            None => (text.into(), Typing::Guessed),
        };
        let assignments = Assignment::all_in(&format!("{path}={text}"), typing);
        assignments.map_err(|fault| self.not_assignable(&fault))
    }

    fn not_assignable(&self, fault: &BadAssignment) -> Obstacle {
        self.broken(&format!("has no value for its `targetPath`: {fault}"))
    }

    fn broken(&self, fault: &str) -> Obstacle {
        let Self { kind, name, .. } = self;
        let key = self.values_key();
        Obstacle::Broken(format!("the key `{key}` of its {kind} `{name}` {fault}"))
    }
}

fn escaped(text: &str) -> String {
    text.chars()
        .flat_map(|character| ['\\', character])
        .collect()
}

/// `None` if the text is not in quotes.
fn unquoted(text: &str) -> Option<&str> {
    const QUOTES: [char; 2] = ['"', '\''];
    let is_quoted = QUOTES
        .iter()
        .any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
    is_quoted.then(|| text.trim_matches(QUOTES))
}

/// One that is encrypted in the repository is taken to be as the cluster has it.
async fn read_secret(key: &ObjectKey, controller: &mut SourceController<'_>) -> Referent<Value> {
    let consequence = "the values in it are not known";
    let context = controller.context;
    match context
        .find_if_allowed::<Value>(key, consequence, controller.consulted)
        .await
    {
        Referent::Found(secret) if secret["sops"].is_object() => {
            let live = context
                .live_if_allowed(key, consequence, controller.consulted)
                .await;
            live.map_or(Referent::Unknown, Referent::Found)
        }
        other => other,
    }
}

fn absent_secret(key: &ObjectKey) -> Finding {
    let message = format!(
        "its {key} is neither in the repository nor in the cluster, and Flux waits for that"
    );
    Finding::warning(Rule::ReferenceMissing, message)
        .hint("add it or correct the name, unless something else creates it")
}

fn unknown_secret(key: &ObjectKey) -> Finding {
    let message =
        format!("its chart was checked without the values of {key}, which cannot be read");
    Finding::warning(Rule::PartlyChecked, message)
        .hint("take each value by a `targetPath`, or let the checker get that Secret")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::model::merge;

    /// Each text is of a ConfigMap, with what its reference says besides.
    fn merged(texts: &[(Value, &str)], inline: Value) -> Value {
        let mut values = MergedValues::new(inline);
        for (more, text) in texts {
            let mut reference = json!({"kind": "ConfigMap", "name": "values"});
            merge(&mut reference, more);
            let reference = serde_json::from_value(reference).unwrap();
            assert!(values.add_text(&reference, text).is_ok());
        }
        lay_over(&mut values.so_far, &values.inline);
        values.so_far
    }

    #[rstest]
    #[case("123", false, json!(123))]
    #[case("'123'", false, json!("123"))]
    #[case("\"123", false, json!("\"123"))]
    #[case("{a,b}", false, json!(["a", "b"]))]
    #[case("'a,b'", true, json!("'a,b'"))]
    #[case("{1}", true, json!("{1}"))]
    fn text_goes_through_the_parser_of_set_unless_it_is_literal(
        #[case] text: &str,
        #[case] literal: bool,
        #[case] expected: Value,
    ) {
        let reference = json!({"targetPath": "pin", "literal": literal});

        assert_eq!(
            merged(&[(reference, text)], json!({})),
            json!({"pin": expected})
        );
    }

    #[test]
    fn a_target_path_beats_only_the_inline_values_that_are_nested() {
        let at = |path| (json!({"targetPath": path}), "set");
        let texts = [
            at("top"),
            at("db.user"),
            at("late"),
            (json!({}), "late: file"),
        ];

        let values = merged(&texts, json!({"top": "inline", "db": {"user": "inline"}}));

        assert_eq!(
            values,
            json!({"top": "inline", "db": {"user": "set"}, "late": "file"})
        );
    }
}
