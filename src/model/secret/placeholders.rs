//! What a template gets in place of secret values, and the way back from there.
//!
//! A template can print whatever it sees, in any disguise. So it sees only placeholders, and a value
//! returns only where no output can show more than before: into a Secret, or to the very place at
//! which the live object has it.

use std::{collections::HashMap, fmt, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use super::{LAST_APPLIED, credentials_in, is_made_of_words, names_a_credential};
use crate::model::{Object, SECRET_PLACEHOLDER, plain};

/// Each placeholder ends in its number, of four digits. Any further values share the next one, and
/// never return.
const MAX_VALUES: usize = 9999;

/// For one object, since a template can repeat a placeholder without end. No server stores as much.
const MAX_RESTORED_BYTES: usize = 4 << 20;

/// A number has to stay one. This one is valid as a count, a port and a quantity.
const NUMBER_PLACEHOLDER: u8 = 1;

/// `kubevetplaceholder` in base64, which is how a Secret's `data` holds it.
const ENCODED_START: &str = "a3ViZXZldHBsYWNlaG9sZGVy";

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let either = format!("{SECRET_PLACEHOLDER}[0-9]{{4}}|{ENCODED_START}[0-9A-Za-z]{{8}}");
    Regex::new(&either).expect("a valid pattern")
});

/// The values that are hidden from one release.
#[derive(Clone, Default)]
pub struct Placeholders {
    values: Vec<Vec<u8>>,
    /// By where a value comes from. If equal values shared a placeholder, a guess could be tested.
    numbers: HashMap<String, usize>,
}

/// Whether a placeholder stands in `text`, as it is or in base64.
pub fn has_placeholder(text: &str) -> bool {
    text.contains(SECRET_PLACEHOLDER) || text.contains(ENCODED_START)
}

impl Placeholders {
    /// The placeholder for the value at `source`. An empty value stays empty.
    pub fn hide(&mut self, source: &str, value: &[u8]) -> String {
        if value.is_empty() {
            return String::new();
        }
        if !self.numbers.contains_key(source) && self.values.len() < MAX_VALUES {
            self.numbers.insert(source.into(), self.values.len());
            self.values.push(value.into());
        }
        let number = self.numbers.get(source).unwrap_or(&MAX_VALUES);
        format!("{SECRET_PLACEHOLDER}{number:04}")
    }

    /// Hides the values of a live Secret, and the annotations into which tools copy them.
    pub fn hide_in_secret(&mut self, secret: &mut Value) {
        let name = format!("{}/{}", secret.text("metadata.namespace"), secret.name());

        let mut copies = Vec::new();
        for (key, entry) in entries_mut(secret, "data") {
            // In the repository, it may be encrypted.
            let value = BASE64_STANDARD
                .decode(entry.text(""))
                .unwrap_or_else(|_| plain(entry).into());
            if !value.is_empty() {
                copies.extend([plain(entry), String::from_utf8_lossy(&value).into()]);
            }
            let placeholder = self.hide(&format!("{name} {key}"), &value);
            *entry = BASE64_STANDARD.encode(placeholder).into();
        }

        for (key, annotation) in entries_mut(secret, "metadata.annotations") {
            let text = plain(annotation);
            let is_of_helm = key.starts_with("meta.helm.sh/");
            let is_a_document = key == LAST_APPLIED || text.contains(['{', '\n']);
            if is_a_document || (!is_of_helm && copies.iter().any(|copy| text.contains(copy))) {
                *annotation = self.hide(&format!("{name} @{key}"), text.as_bytes()).into();
            }
        }
    }

    /// Hides every text and number among a chart's values. Their keys and switches stay, since a
    /// chart is not much without those.
    pub fn hide_all(&mut self, source: &str, values: &mut Value) {
        each_scalar(source, values, &mut |source, value| match value {
            Value::String(text) => *text = self.hide(source, text.as_bytes()),
            Value::Number(number) => {
                self.hide(source, number.to_string().as_bytes());
                *value = NUMBER_PLACEHOLDER.into();
            }
            _ => {}
        });
    }

    /// Hides those of a chart's values that are a credential, or hold one.
    pub fn hide_credentials(&mut self, source: &str, values: &mut Value) {
        each_scalar(source, values, &mut |source, value| {
            if let Value::String(text) = value
                && is_credential(source, text)
            {
                *text = self.hide(source, text.as_bytes());
            }
        });
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Whether one of a chart's values is hidden that has this last key.
    pub fn hides_key(&self, key: &str) -> bool {
        self.numbers.keys().any(|source| last_key(source) == key)
    }

    /// Puts values back into an object that is about to be sent.
    pub fn swap_back(&self, object: &mut Value, live: Option<&Value>) {
        if self.is_empty() {
            return;
        }
        let mut swap = Swap {
            values: &self.values,
            bytes_left: MAX_RESTORED_BYTES,
        };
        if object.is("", "Secret") {
            swap.in_secret(object);
        }
        if let Some(live) = live {
            swap.where_it_is_live(object, live);
        }
    }
}

impl fmt::Debug for Placeholders {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} placeholders", self.values.len())
    }
}

fn last_key(source: &str) -> &str {
    source.rsplit('.').next().unwrap_or_default()
}

/// Under a key such as `existingSecret`, plain words are a name.
fn is_credential(source: &str, value: &str) -> bool {
    let key = last_key(source);
    let is_a_name = key.to_lowercase().contains("secret") && is_made_of_words(value);
    (names_a_credential(key) && !is_a_name)
        || value.contains("PRIVATE KEY")
        || !credentials_in(value).is_empty()
}

/// Each gets its path below `source`.
fn each_scalar(source: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                each_scalar(&format!("{source}.{key}"), inner, visit);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                each_scalar(&format!("{index} of {source}"), item, visit);
            }
        }
        scalar => visit(source, scalar),
    }
}

fn entries_mut<'a>(
    object: &'a mut Value,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a mut Value)> + use<'a> {
    let map = object.at_mut(path).and_then(Value::as_object_mut);
    map.into_iter().flatten()
}

/// The way back for one object.
struct Swap<'a> {
    values: &'a [Vec<u8>],
    bytes_left: usize,
}

impl Swap<'_> {
    fn in_secret(&mut self, secret: &mut Value) {
        // A server that finds no JSON in such a Secret quotes the character at which it stopped.
        let must_be_json = secret.text("type").starts_with("kubernetes.io/docker");
        let is_safe = |value: &Vec<u8>| {
            !must_be_json
                || serde_json::from_slice::<Value>(value).is_ok_and(|json| json.is_object())
        };

        for (_, entry) in entries_mut(secret, "data") {
            if let Ok(decoded) = BASE64_STANDARD.decode(entry.text(""))
                && let Some(value) = self.restore(&decoded).filter(is_safe)
            {
                *entry = BASE64_STANDARD.encode(value).into();
            }
        }
        for (_, entry) in entries_mut(secret, "stringData") {
            if let Some(value) = self.restore(entry.text("").as_bytes()).filter(is_safe) {
                *entry = String::from_utf8_lossy(&value).into();
            }
        }
    }

    fn where_it_is_live(&mut self, value: &mut Value, live: &Value) {
        match (value, live) {
            (Value::Object(map), Value::Object(_)) => {
                for (key, inner) in map {
                    self.where_it_is_live(inner, &live[key]);
                }
            }
            (Value::Array(items), Value::Array(live_items)) => {
                for (item, live_item) in items.iter_mut().zip(live_items) {
                    self.where_it_is_live(item, live_item);
                }
            }
            (Value::String(text), Value::String(live_text)) => {
                let restored = self.restore(text.as_bytes());
                if restored.as_deref() == Some(live_text.as_bytes()) {
                    text.clone_from(live_text);
                }
            }
            _ => {}
        }
    }

    /// `None` if the text has no placeholder, or too many.
    fn restore(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let mut restored = Vec::new();
        let mut done = 0;
        for found in PLACEHOLDER.find_iter(text) {
            let value = self.value_of(found.as_bytes())?;
            self.bytes_left = self.bytes_left.checked_sub(value.len())?;

            restored.extend_from_slice(&text[done..found.start()]);
            restored.extend(value);
            done = found.end();
        }
        if done == 0 {
            return None;
        }
        restored.extend_from_slice(&text[done..]);
        Some(restored)
    }

    /// In base64 if the placeholder is.
    fn value_of(&self, placeholder: &[u8]) -> Option<Vec<u8>> {
        if placeholder.starts_with(ENCODED_START.as_bytes()) {
            let value = self.value_of(&BASE64_STANDARD.decode(placeholder).ok()?)?;
            return Some(BASE64_STANDARD.encode(value).into());
        }
        let digits = placeholder.strip_prefix(SECRET_PLACEHOLDER.as_bytes())?;
        let number: usize = str::from_utf8(digits).ok()?.parse().ok()?;
        self.values.get(number).cloned()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    const PASSWORD: &str = "hunter2-Xq9";

    fn hidden() -> (Placeholders, String) {
        let mut placeholders = Placeholders::default();
        let placeholder = placeholders.hide("shop/db password", PASSWORD.as_bytes());
        (placeholders, placeholder)
    }

    fn object(kind: &str, section: &str, value: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, section: {"key": value}})
    }

    #[test]
    fn live_secret_keeps_its_keys_and_marks_but_no_value() {
        let encoded = BASE64_STANDARD.encode(PASSWORD);
        let annotations = json!({
            LAST_APPLIED: r#"{"stringData":{"password":"an-older-one"}}"#,
            "note": format!("it is {PASSWORD}"),
            "meta.helm.sh/release-name": "shop",
        });
        let mut secret = json!({
            "metadata": {"name": "db", "annotations": annotations},
            "data": {"password": encoded, "user": BASE64_STANDARD.encode("shop"), "empty": ""},
        });

        Placeholders::default().hide_in_secret(&mut secret);

        for value in [PASSWORD, &encoded, "an-older-one"] {
            assert!(!secret.to_string().contains(value), "{secret}");
        }
        assert!(has_placeholder(secret.text("data.password")));
        assert_eq!(secret["data"]["empty"], "");
        assert_eq!(secret.annotation("meta.helm.sh/release-name"), Some("shop"));
    }

    #[test]
    fn placeholder_goes_by_the_source_and_not_by_the_value() {
        let (mut placeholders, first) = hidden();

        assert_eq!(
            placeholders.hide("shop/db password", PASSWORD.as_bytes()),
            first
        );
        assert_ne!(placeholders.hide("a guess", PASSWORD.as_bytes()), first);
    }

    #[test]
    fn value_returns_into_a_secret_in_each_encoding() {
        let (placeholders, placeholder) = hidden();
        let secret_with = |value: &str| {
            let url = format!("postgres://shop:{value}@db");
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "data": {"url": BASE64_STANDARD.encode(&url)},
                "stringData": {"url": url, "twice": BASE64_STANDARD.encode(value)},
            })
        };
        let mut secret = secret_with(&placeholder);

        placeholders.swap_back(&mut secret, None);

        assert_eq!(secret, secret_with(PASSWORD));
    }

    #[rstest]
    #[case::new_object(None, false)]
    #[case::other_live_value(Some("older"), false)]
    #[case::same_live_value(Some(PASSWORD), true)]
    fn value_returns_into_another_kind_only_where_it_is_already(
        #[case] live: Option<&str>,
        #[case] returns: bool,
    ) {
        let (placeholders, placeholder) = hidden();
        let mut map = object("ConfigMap", "data", &placeholder);
        let live = live.map(|value| object("ConfigMap", "data", value));

        placeholders.swap_back(&mut map, live.as_ref());

        assert_eq!(map["data"]["key"] == PASSWORD, returns);
    }

    #[test]
    fn value_is_not_offered_to_the_servers_parser_of_json() {
        let (placeholders, placeholder) = hidden();
        let mut secret = object("Secret", "stringData", &placeholder);
        secret["type"] = "kubernetes.io/dockerconfigjson".into();

        placeholders.swap_back(&mut secret, None);

        assert_eq!(secret["stringData"]["key"], placeholder);
    }

    #[test]
    fn repeating_a_placeholder_cannot_fill_the_memory() {
        let mut placeholders = Placeholders::default();
        let repeated = placeholders.hide("large", &[b'x'; 1 << 20]).repeat(1000);
        let mut secret = object("Secret", "stringData", &repeated);

        placeholders.swap_back(&mut secret, None);

        assert_eq!(secret["stringData"]["key"], repeated);
    }

    #[rstest]
    #[case("password", "letmein", true)]
    #[case("clientSecret", "Xq9vK2mZp", true)]
    #[case("url", "postgres://shop:letmein@db", true)]
    #[case("existingSecret", "shop-database", false)]
    #[case("size", "10Gi", false)]
    fn only_credentials_are_hidden_among_earlier_values(
        #[case] key: &str,
        #[case] value: &str,
        #[case] is_hidden: bool,
    ) {
        let mut values = json!({"db": {key: value}});

        Placeholders::default().hide_credentials("earlier", &mut values);

        assert_eq!(has_placeholder(values["db"].text(key)), is_hidden);
    }
}
