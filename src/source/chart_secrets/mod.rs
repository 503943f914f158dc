//! Which of a release's values are secret, and an error of Helm's without them.
//!
//! A chart that fails has rendered no Secret to learn from, so this goes by its templates' text and
//! by the names of the values. That is a guess, so it counts only for the chart's own findings.

mod templates;

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

pub use self::templates::ChartTemplate;
use self::templates::SecretTemplates;
use crate::model::{
    Finding, pattern, plain,
    secret::{MASK, Secrets, Shown, credentials_in, is_made_of_words, names_a_credential},
};

/// What looks made up under these keys is a digest or a commit.
const PUBLIC_KEYS: [&str; 7] = [
    "image", "images", "tag", "digest", "sha", "version", "commit",
];

/// Of one path. Values nest no deeper.
const MAX_KEYS: usize = 100;

/// These sound like a credential, but hold the settings around one, or the name of a Secret.
const SETTINGS_KEYS: [&str; 4] = ["auth", "existingSecret", "imagePullSecrets", "pullSecrets"];

/// A values schema's complaint, up to where it has quoted the value. Numbers come as `9,081,726`.
static SCHEMA_QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?<before>at '(?:[^'\\]|\\.)*': )'.*'(?<after> does not match| is not valid [\w-]+:.*)",
        r"|(?<got>(?:m..imum|M..imum|multipleOf): got )\S*[^\s,]",
    ))
});

/// The value that such a complaint is about, as a JSON pointer.
static SCHEMA_POINTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"at '((?:[^'\\]|\\.)*)': "));

/// Helm quotes the piece of a `--set` at which it lost its way.
static SET_QUOTE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?<before>failed parsing --set[\w-]* data: [^"]*)".*""#));

/// What is secret about one release. Give it the templates first, and then the values.
#[derive(Default)]
pub struct ChartSecrets {
    secrets: Secrets,
    templates: SecretTemplates,
    /// The keys whose values were taken for secret.
    keys: HashSet<String>,
    has_unseen_templates: bool,
}

/// How a value is treated, which its keys decide from the top down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Secrecy {
    Public,
    IfItLooksSecret,
    Secret,
}

impl ChartSecrets {
    pub fn set_templates(&mut self, templates: &[ChartTemplate]) {
        self.templates = SecretTemplates::among(templates);
    }

    /// For a chart that is fetched or packed.
    pub fn add_unseen_templates(&mut self) {
        self.has_unseen_templates = true;
    }

    pub fn add_values(&mut self, values: &Value) {
        self.add_under(&mut Vec::new(), values, self.secrecy_at_top());
    }

    /// For values that do not parse.
    pub fn add_broken_values(&mut self, text: &str) {
        for credential in credentials_in(text) {
            self.secrets.learn_value(&credential);
        }
    }

    /// `path` is as in `--set`, such as `auth.users[0].password`. That is how CI passes what is
    /// kept out of the repository, so it may be secret even if the chart has no Secret.
    pub fn add_assignment(&mut self, path: &str, value: &str) {
        let without_index = |key| str::split(key, '[').next().unwrap_or(key);
        let mut keys: Vec<_> = path.split('.').map(without_index).collect();
        let secrecy = self.secrecy_at(&keys, Secrecy::IfItLooksSecret);
        self.add_under(&mut keys, &value.into(), secrecy);
    }

    pub fn conceal_in(&self, finding: &mut Finding) {
        finding.message = self.conceal(&finding.message);
        if let Some(place) = &mut finding.place {
            let has_value = |text: &str| !self.secrets.found_in(text).is_empty();
            place.excerpt.take_if(|excerpt| has_value(&excerpt.text));
        }
    }

    /// Only a line that has to do with a secret value loses more than the values themselves.
    pub fn conceal(&self, message: &str) -> String {
        let message = SET_QUOTE.replace_all(message, format!("${{before}}\"{MASK}\""));
        let arose_in_a_secret = self.names_a_secrets_template(&message);

        let mut lines = Vec::new();
        for line in message.lines() {
            if arose_in_a_secret || self.names_a_secret_value(line) {
                lines.push(self.secrets.mask_strictly(&without_schema_quote(line)));
            } else if self.complains_of_what_may_be_secret(line) {
                let line = without_schema_quote(line);
                lines.push(self.secrets.mask(&line, &Shown::new()));
            } else {
                lines.push(self.secrets.mask(line, &Shown::new()));
            }
        }
        lines.join("\n")
    }

    /// `keys` lead to `value`.
    fn add_under<'a>(&mut self, keys: &mut Vec<&'a str>, value: &'a Value, secrecy: Secrecy) {
        match value {
            Value::Object(map) => {
                for (key, value) in map {
                    // A missing space or a stray comma turns a value into a key.
                    if value.is_null() && !is_made_of_words(key) {
                        self.secrets.learn_value(key);
                    }
                    keys.push(key);
                    let below = self.secrecy_under(keys, secrecy);
                    self.add_under(keys, value, below);
                    keys.pop();
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.add_under(keys, item, secrecy);
                }
            }
            Value::String(_) | Value::Number(_) => {
                self.add_scalar(keys.last().unwrap_or(&""), value, secrecy);
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn add_scalar(&mut self, key: &str, value: &Value, secrecy: Secrecy) {
        let text = plain(value);
        let looks_secret = value.is_string() && !is_made_of_words(&text);

        match secrecy {
            Secrecy::Secret => self.secrets.learn_all(value),
            Secrecy::IfItLooksSecret if looks_secret => self.secrets.learn_value(&text),
            Secrecy::IfItLooksSecret | Secrecy::Public => {
                self.add_broken_values(&text);
                return;
            }
        }
        self.keys.insert(key.into());
    }

    /// A value may reach a Secret in ways that the templates' text does not show.
    fn secrecy_at_top(&self) -> Secrecy {
        if self.has_unseen_templates || !self.templates.file_names.is_empty() {
            Secrecy::IfItLooksSecret
        } else {
            Secrecy::Public
        }
    }

    fn secrecy_at(&self, keys: &[&str], at_top: Secrecy) -> Secrecy {
        let mut secrecy = at_top;
        for length in 1..=keys.len().min(MAX_KEYS) {
            secrecy = self.secrecy_under(&keys[..length], secrecy);
        }
        secrecy
    }

    /// `above` is the secrecy without the last of the `keys`.
    fn secrecy_under(&self, keys: &[&str], above: Secrecy) -> Secrecy {
        let key = keys.last().copied().unwrap_or_default();
        let is_credential = names_a_credential(key) && !SETTINGS_KEYS.contains(&key);
        if above == Secrecy::Secret || is_credential || self.templates.use_value(keys) {
            Secrecy::Secret
        } else if PUBLIC_KEYS.contains(&key) {
            Secrecy::Public
        } else {
            above
        }
    }

    /// A password may look like anything, so this goes by its keys alone.
    fn complains_of_what_may_be_secret(&self, line: &str) -> bool {
        let Some(pointer) = SCHEMA_POINTER.captures(line) else {
            return false;
        };
        let keys: Vec<_> = pointer[1].split('/').skip(1).collect();
        self.secrecy_at(&keys, self.secrecy_at_top()) != Secrecy::Public
    }

    fn names_a_secrets_template(&self, message: &str) -> bool {
        let is_in_a_path =
            |character: char| character.is_alphanumeric() || "-_./".contains(character);
        let paths = message.split(|character| !is_in_a_path(character));
        paths
            .filter(|path| path.contains("templates/"))
            .any(|path| {
                let file_name = path.rsplit('/').next().unwrap_or(path);
                self.templates.file_names.contains(file_name)
                    || file_name.to_lowercase().contains("secret")
            })
    }

    fn names_a_secret_value(&self, line: &str) -> bool {
        let is_in_a_key = |character: char| character.is_alphanumeric() || "-_".contains(character);
        let mut words = line.split(|character| !is_in_a_key(character));
        words.any(|word| !word.is_empty() && self.keys.contains(word))
    }
}

fn without_schema_quote(line: &str) -> String {
    let Some(quote) = SCHEMA_QUOTE.captures(line) else {
        return line.into();
    };
    let replacement = match quote.name("after") {
        // What follows a format's name takes the value apart.
        Some(after) => {
            let complaint = after.as_str().split(':').next().unwrap_or_default();
            format!("{}'{MASK}'{complaint}", &quote["before"])
        }
        None => format!("{}{MASK}", &quote["got"]),
    };
    line.replacen(&quote[0], &replacement, 1)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::model::SourceFile;

    const TEMPLATE: &str = "\
{{- if .Values.mode }}
kind: Secret
metadata:
  name: {{ .Values.fullname }}
stringData:
  a: {{ .Values.db.phrase }}
  b: {{ .Values.pin }}
  c: {{ include \"salt\" . }}
{{- end }}";

    fn template(in_chart: &str, text: &str) -> ChartTemplate {
        let file = SourceFile {
            text: text.into(),
            ..SourceFile::default()
        };
        ChartTemplate {
            in_chart: in_chart.into(),
            file: file.into(),
        }
    }

    fn concealed(message: &str) -> String {
        let mut chart = ChartSecrets::default();
        chart.set_templates(&[template("templates/login.yaml", TEMPLATE)]);
        chart.add_values(&json!({
            "db": {"phrase": "postgres"},
            "pin": 9081726,
            "salt": "Zq7walnut2Xk",
            "mode": "blue-green",
            "fullname": "shop-web",
            "image": {"tag": "3f9c2ab71e"},
            "auth": {"method": "client-certificate"},
        }));
        chart.add_assignment("users[0].token", "hunter2");
        chart.conceal(message)
    }

    #[test]
    fn a_chart_without_a_secret_hides_only_credentials_and_what_was_set() {
        let mut chart = ChartSecrets::default();
        chart.add_values(&json!({"id": "3f9c2ab71e", "adminPassword": "hunter2"}));
        chart.add_assignment("salt", "Zq7walnut2Xk");

        let concealed = chart.conceal("3f9c2ab71e hunter2 Zq7walnut2Xk");
        assert_eq!(concealed, "3f9c2ab71e *** ***");
    }

    #[rstest]
    #[case::pattern(
        "- at '/db/phrase': 'postgres' does not match pattern '^x$'",
        "- at '/db/phrase': '***' does not match pattern '^x$'"
    )]
    #[case::by_a_way_that_is_not_seen(
        r"- at '/admin/it\'s': 'Walnut2024!' does not match pattern '^x$'",
        r"- at '/admin/it\'s': '***' does not match pattern '^x$'"
    )]
    #[case::format(
        "- at '/admin/key': 'Walnut' is not valid date-time: Walnut is too short",
        "- at '/admin/key': '***' is not valid date-time"
    )]
    #[case::number(
        "- at '/pin': maximum: got 9,081,726, want 9",
        "- at '/pin': maximum: got ***, want 9"
    )]
    #[case::fail(
        "error at (web/templates/login.yaml:7:15): bad word postgres",
        "error at (web/templates/login.yaml:7:15): bad word ***"
    )]
    #[case::transformed(
        "error at (web/templates/login.yaml:7:15): ZQ7WALNUT2XK",
        "error at (web/templates/login.yaml:7:15): ***"
    )]
    #[case::through_a_helper("can't iterate over Zq7walnut2Xk", "can't iterate over ***")]
    #[case::set("bad hunter2", "bad ***")]
    #[case::mistyped_set(
        r#"failed parsing --set data: key "sesame" has no value"#,
        r#"failed parsing --set data: key "***" has no value"#
    )]
    fn an_error_keeps_its_cause_and_loses_the_value(#[case] printed: &str, #[case] shown: &str) {
        assert_eq!(concealed(printed), shown);
    }

    #[rstest]
    #[case("- at '/image/tag': '3f9c2ab71e' does not match pattern '^v'")]
    #[case("- at '/mode': value must be one of 'canary', 'rolling'")]
    #[case("error at (postgres/templates/web.yaml:3:1): shop-web needs postgres")]
    #[case("error at (web/templates/web.yaml:3:1): no client-certificate")]
    #[case("error at (web/templates/login.yaml:7:15): db.phrase is required")]
    fn an_error_that_quotes_no_secret_stays_whole(#[case] printed: &str) {
        assert_eq!(concealed(printed), printed);
    }

    #[rstest]
    #[case("templates/a.yaml", "*** sub-db storefront")]
    #[case("charts/sub/templates/a.yaml", "*** *** storefront")]
    fn a_secret_uses_a_value_by_its_whole_path(#[case] in_chart: &str, #[case] shown: &str) {
        let mut chart = ChartSecrets::default();
        chart.set_templates(&[template(in_chart, "stringData: {{ .Values.db.name }}")]);
        chart.add_values(&json!({
            "db": {"name": "top-db"},
            "sub": {"db": {"name": "sub-db"}},
            "service": {"name": "storefront"},
        }));

        let concealed = chart.conceal("name: top-db sub-db storefront");
        assert_eq!(concealed, format!("name: {shown}"));
    }

    #[test]
    fn a_schemas_quote_stays_unless_the_chart_may_have_a_secret() {
        let printed = "- at '/mode': 'blue-green' does not match pattern '^x$'";
        let mut chart = ChartSecrets::default();
        assert_eq!(chart.conceal(printed), printed);

        chart.add_unseen_templates();
        assert_eq!(chart.conceal(printed), printed.replace("blue-green", MASK));
    }

    #[test]
    fn a_secret_uses_what_its_helpers_use() {
        let helpers = r#"
            {{- define "outer" }}{{ template "inner" . }}{{ end }}
            {{- define "inner" }}{{ .Values.admin.key }}{{ include "outer" . }}{{ end }}
            {{- define "other" }}{{ .Values.mode }}{{ end }}"#;
        let mut chart = ChartSecrets::default();
        chart.set_templates(&[
            template("templates/a.yaml", r#"stringData: {{ include "outer" . }}"#),
            template("templates/_helpers.tpl", helpers),
        ]);
        chart.add_values(&json!({"admin": {"key": "Walnut2024!"}, "mode": "blue-green"}));

        assert_eq!(chart.conceal("Walnut2024! blue-green"), "*** blue-green");
    }
}
