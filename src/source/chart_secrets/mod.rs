//! Which of a release's values are secret, and an error of Helm's without them.
//!
//! A chart that fails has rendered no Secret to learn from, so this goes by its templates' text and
//! by the names of the values.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::model::{
    pattern, plain,
    secret::{
        MASK, Secrets, Shown, credentials_in, is_made_of_words, may_hold_secrets,
        names_a_credential,
    },
};

/// What looks made up under these keys is a digest or a commit.
const PUBLIC_KEYS: [&str; 7] = [
    "image", "images", "tag", "digest", "sha", "version", "commit",
];

/// These sound like a credential, but hold the settings around one, or the name of a Secret.
const SETTINGS_KEYS: [&str; 4] = ["auth", "existingSecret", "imagePullSecrets", "pullSecrets"];

static VALUES_REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.Values((?:\.\w+)+)"));

/// A template's lines that decide whether there is a Secret, or describe it.
static NOT_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^metadata:.*(?:\n(?:[ \t]|\{\{).*)*|^type:.*|\{\{-? *(?:else )?if [^}]*")
});

/// A values schema's complaint, up to where it has quoted the value. Numbers come as `9,081,726`.
static SCHEMA_QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?<before>at '[^']*': )'.*'(?<after> does not match| is not valid \w+:.*)",
        r"|(?<got>(?:m..imum|M..imum|multipleOf): got )\S*[^\s,]",
    ))
});

/// Helm quotes the piece of a `--set` at which it lost its way.
static SET_QUOTE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?<before>failed parsing --set[\w-]* data: [^"]*)".*""#));

/// What is secret about one release. Give it the templates first, and then the values.
#[derive(Default)]
pub struct ChartSecrets {
    secrets: Secrets,
    /// The file names of the templates that hold a Secret.
    templates: HashSet<String>,
    /// The last key of each path that those templates put into a Secret.
    referenced: HashSet<String>,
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
    pub fn add_template(&mut self, file_name: &str, text: &str) {
        if !may_hold_secrets(text) {
            return;
        }
        self.templates.insert(file_name.into());

        for reference in VALUES_REFERENCE.captures_iter(&NOT_CONTENT.replace_all(text, "")) {
            let last_key = reference[1].rsplit('.').next().unwrap_or_default();
            self.referenced.insert(last_key.into());
        }
    }

    /// For a chart that is fetched or packed.
    pub fn add_unseen_templates(&mut self) {
        self.has_unseen_templates = true;
    }

    pub fn add_values(&mut self, values: &Value) {
        // A value may reach a Secret through a helper or a variable.
        let secrecy = if self.has_unseen_templates || !self.templates.is_empty() {
            Secrecy::IfItLooksSecret
        } else {
            Secrecy::Public
        };
        self.add_under("", values, secrecy);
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
        let mut secrecy = Secrecy::IfItLooksSecret;
        let mut last_key = "";
        for key in path.split('.') {
            last_key = key.split('[').next().unwrap_or(key);
            secrecy = self.secrecy_under(last_key, secrecy);
        }
        self.add_under(last_key, &value.into(), secrecy);
    }

    /// Only a line that has to do with a secret value loses more than the values themselves.
    pub fn conceal(&self, message: &str) -> String {
        let message = SET_QUOTE.replace_all(message, format!("${{before}}\"{MASK}\""));
        let arose_in_a_secret = self.names_a_secrets_template(&message);

        let mut lines = Vec::new();
        for line in message.lines() {
            if arose_in_a_secret || self.names_a_secret_value(line) {
                lines.push(self.secrets.mask_strictly(&without_schema_quote(line)));
            } else {
                lines.push(self.secrets.mask(line, &Shown::new()));
            }
        }
        lines.join("\n")
    }

    pub fn into_secrets(self) -> Secrets {
        self.secrets
    }

    fn add_under(&mut self, key: &str, value: &Value, secrecy: Secrecy) {
        match value {
            Value::Object(map) => {
                for (key, value) in map {
                    // A missing space or a stray comma turns a value into a key.
                    if value.is_null() && !is_made_of_words(key) {
                        self.secrets.learn_value(key);
                    }
                    self.add_under(key, value, self.secrecy_under(key, secrecy));
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.add_under(key, item, secrecy);
                }
            }
            Value::String(_) | Value::Number(_) => self.add_scalar(key, value, secrecy),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn add_scalar(&mut self, key: &str, value: &Value, secrecy: Secrecy) {
        let text = plain(value);
        let looks_secret = value.is_string() && !is_made_of_words(&text);

        match secrecy {
            Secrecy::Secret => self.secrets.learn_all(value),
            Secrecy::IfItLooksSecret if looks_secret => self.secrets.learn_from_text(&text),
            Secrecy::IfItLooksSecret | Secrecy::Public => {
                self.add_broken_values(&text);
                return;
            }
        }
        self.keys.insert(key.into());
    }

    fn secrecy_under(&self, key: &str, above: Secrecy) -> Secrecy {
        let is_credential = names_a_credential(key) && !SETTINGS_KEYS.contains(&key);
        if above == Secrecy::Secret || is_credential || self.referenced.contains(key) {
            Secrecy::Secret
        } else if PUBLIC_KEYS.contains(&key) {
            Secrecy::Public
        } else {
            above
        }
    }

    fn names_a_secrets_template(&self, message: &str) -> bool {
        let is_in_a_path =
            |character: char| character.is_alphanumeric() || "-_./".contains(character);
        let paths = message.split(|character| !is_in_a_path(character));
        paths
            .filter(|path| path.contains("templates/"))
            .any(|path| {
                let file_name = path.rsplit('/').next().unwrap_or(path);
                self.templates.contains(file_name) || file_name.to_lowercase().contains("secret")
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

    fn concealed(message: &str) -> String {
        let mut chart = ChartSecrets::default();
        chart.add_template("login.yaml", TEMPLATE);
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
    #[case("- at '/mode': 'blue-green' does not match pattern '^x$'")]
    #[case("error at (postgres/templates/web.yaml:3:1): shop-web needs postgres")]
    #[case("error at (web/templates/web.yaml:3:1): no client-certificate")]
    #[case("error at (web/templates/login.yaml:7:15): db.phrase is required")]
    fn an_error_that_quotes_no_secret_stays_whole(#[case] printed: &str) {
        assert_eq!(concealed(printed), printed);
    }
}
