//! A HelmRelease's `valuesFrom`. What comes from a Secret reaches the chart only as placeholders.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    deployer::{
        declare::Referent,
        flux::{
            common::ConfigMapData,
            sources::{SourceController, absent_config_map, unreadable},
        },
    },
    k8s::data,
    model::{Finding, ObjectKey, Rule, SECRET_PLACEHOLDER, plain},
    repo::Obstacle,
    source::helm::{Helm, Values},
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

impl ValuesReference {
    /// Returns a warning if the chart goes without values that the deploy will have.
    pub async fn add_to(
        &self,
        helm: &mut Helm,
        controller: &mut SourceController<'_>,
    ) -> Result<Option<Finding>, Obstacle> {
        let key = ObjectKey::new("", &self.kind, Some(controller.namespace), &self.name);
        if self.optional {
            controller.consulted.optional.insert(key.clone());
        }
        match self.kind.as_str() {
            "ConfigMap" => self
                .add_from_config_map(&key, helm, controller)
                .await
                .map(|()| None),
            "Secret" => self.add_from_secret(&key, helm, controller).await,
            other => Err(Obstacle::Broken(format!(
                "it takes values from a {other}, which is neither a ConfigMap nor a Secret"
            ))),
        }
    }

    async fn add_from_config_map(
        &self,
        key: &ObjectKey,
        helm: &mut Helm,
        controller: &mut SourceController<'_>,
    ) -> Result<(), Obstacle> {
        let entries = match controller.find(key).await {
            Referent::Found(ConfigMapData { data }) => data,
            Referent::Absent if self.optional => return Ok(()),
            Referent::Absent => return Err(absent_config_map(key)),
            // Without its values, the chart might fail where the real release does not.
            Referent::Unknown => return Err(unreadable(key)),
        };
        let Some(text) = entries.get(self.values_key()) else {
            return self.without_its_key();
        };

        match &self.target_path {
            Some(path) => helm.flags.push(self.assignment(path, text)),
            None => helm.values.push(Values::Text(text.to_string())),
        }
        Ok(())
    }

    async fn add_from_secret(
        &self,
        key: &ObjectKey,
        helm: &mut Helm,
        controller: &mut SourceController<'_>,
    ) -> Result<Option<Finding>, Obstacle> {
        let secret = match read_secret(key, controller).await {
            Referent::Found(secret) => secret,
            Referent::Absent if self.optional => return Ok(None),
            Referent::Absent if !controller.context.clusters.are_blank() => {
                self.add_unknown(helm);
                return Ok(Some(absent_secret(key)));
            }
            Referent::Absent | Referent::Unknown => {
                self.add_unknown(helm);
                return Ok(self.target_path.is_none().then(|| unknown_secret(key)));
            }
        };
        let Some(text) = data::text_of(&secret, self.values_key()) else {
            return self.without_its_key().map(|()| None);
        };

        let source = format!("{key} {}", self.values_key());
        if let Some(path) = &self.target_path {
            let mut value = self.as_typed(&text);
            helm.placeholders
                .hide_all(&format!("{source}.{path}"), &mut value);
            helm.flags.push(format!("--set={path}={}", plain(&value)));
            return Ok(None);
        }

        // The parser's own words may quote a value.
        let mut values = yaml::read_value(&text).map_err(|_| {
            Obstacle::Broken(format!(
                "`{}` of its {key} is not valid YAML",
                self.values_key()
            ))
        })?;
        helm.placeholders.hide_all(&source, &mut values);
        helm.values.push(Values::Text(values.to_string()));
        Ok(None)
    }

    /// One value has a place to stand in. Of a whole file, not even the keys are known.
    fn add_unknown(&self, helm: &mut Helm) {
        match &self.target_path {
            Some(path) => helm
                .flags
                .push(format!("--set={path}={SECRET_PLACEHOLDER}")),
            None => helm.lacks_values = true,
        }
    }

    fn values_key(&self) -> &str {
        self.values_key.as_deref().unwrap_or("values.yaml")
    }

    fn without_its_key(&self) -> Result<(), Obstacle> {
        if self.optional {
            return Ok(());
        }
        let Self { kind, name, .. } = self;
        Err(Obstacle::Broken(format!(
            "its {kind} `{name}` has no key `{}`",
            self.values_key()
        )))
    }

    /// Flux hands the text to the parser of `--set`, so a comma in it starts another assignment.
    fn assignment(&self, path: &str, text: &str) -> String {
        match unquoted(text) {
            _ if self.literal => format!("--set-literal={path}={text}"),
            Some(text) => format!("--set-string={path}={text}"),
            None => format!("--set={path}={text}"),
        }
    }

    /// What that parser makes of a single value.
    fn as_typed(&self, text: &str) -> Value {
        match (unquoted(text), serde_json::from_str(text)) {
            _ if self.literal => text.into(),
            (Some(text), _) => text.into(),
            (None, Ok(Value::Bool(switch))) => switch.into(),
            (None, Ok(Value::Number(number))) if number.is_i64() => number.into(),
            (None, _) => text.into(),
        }
    }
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

    fn reference(more: Value) -> ValuesReference {
        let mut reference = json!({"kind": "ConfigMap", "name": "values"});
        merge(&mut reference, &more);
        serde_json::from_value(reference).unwrap()
    }

    #[rstest]
    #[case("123", "--set=pin=123", json!(123))]
    #[case("true", "--set=pin=true", json!(true))]
    #[case("1.5", "--set=pin=1.5", json!("1.5"))]
    #[case("'123'", "--set-string=pin=123", json!("123"))]
    #[case("\"123", "--set=pin=\"123", json!("\"123"))]
    fn text_goes_through_the_parser_of_set(
        #[case] text: &str,
        #[case] flag: &str,
        #[case] typed: Value,
    ) {
        let reference = reference(json!({}));

        assert_eq!(reference.assignment("pin", text), flag);
        assert_eq!(reference.as_typed(text), typed);
    }

    #[test]
    fn literal_stays_as_it_is() {
        let reference = reference(json!({"literal": true}));

        assert_eq!(
            reference.assignment("pin", "'a,b'"),
            "--set-literal=pin='a,b'"
        );
        assert_eq!(reference.as_typed("123"), "123");
    }
}
