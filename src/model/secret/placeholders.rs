//! What a template gets in place of secret values, and the way back from there.
//!
//! A template can print whatever it sees, in any disguise. So it sees only placeholders, and a value
//! returns only where no output can show more than before: into a Secret, or to the very place at
//! which the live object has it.

use std::{collections::HashMap, fmt, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::{Number, Value};

use super::{LAST_APPLIED, credentials_in, is_made_of_words, names_a_credential};
use crate::model::{FieldPath, Object, SECRET_PLACEHOLDER, pattern, plain};

/// Each placeholder ends in its number, of four digits. Any further values share the next one, and
/// never return.
const MAX_VALUES: usize = 9999;

/// For one object, since a template can repeat a placeholder without end. No server stores as much.
const MAX_RESTORED_BYTES: usize = 4 << 20;

/// `kubevetplaceholder` in base64, which is how a Secret's `data` holds it.
const ENCODED_START: &str = "a3ViZXZldHBsYWNlaG9sZGVy";

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let either = format!("{SECRET_PLACEHOLDER}[0-9]{{4}}|{ENCODED_START}[0-9A-Za-z]{{8}}");
    Regex::new(&either).expect("a valid pattern")
});

/// What `sha1sum`, `sha256sum` and `sha512sum` print.
static DIGEST: LazyLock<regex::Regex> = LazyLock::new(|| pattern("[0-9a-f]{40}"));

/// The values that are hidden from one release.
#[derive(Clone, Default)]
pub struct Placeholders {
    values: Vec<Vec<u8>>,
    /// By where a value comes from. If equal values shared a placeholder, a guess could be tested.
    by_source: HashMap<String, usize>,
    /// A number has to stay one. So 1 stands for the first of these, 2 for the second, and so on,
    /// which are valid as counts, ports and quantities.
    numbers: Vec<Number>,
}

/// What the way back has left in one object.
#[derive(Clone, Debug, Default)]
pub struct Swapped {
    /// It is a Secret that holds values which the change must not get to see.
    pub has_secret_values: bool,
    /// The fields that may have been worked out from a placeholder, without showing one.
    guesses: Vec<FieldPath>,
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
        if !self.by_source.contains_key(source) && self.values.len() < MAX_VALUES {
            self.by_source.insert(source.into(), self.values.len());
            self.values.push(value.into());
        }
        let number = self.by_source.get(source).unwrap_or(&MAX_VALUES);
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
                self.numbers.push(number.clone());
                *number = self.numbers.len().into();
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
        self.by_source.keys().any(|source| last_key(source) == key)
    }

    /// Puts values back into an object that is about to be sent.
    pub fn swap_back(&self, object: &mut Value, live: Option<&Value>) -> Swapped {
        let mut swapped = Swapped::default();
        if self.is_empty() {
            return swapped;
        }
        let mut swap = Swap {
            placeholders: self,
            bytes_left: MAX_RESTORED_BYTES,
        };

        if object.is("", "Secret") {
            swap.in_secret(object);
            swapped.has_secret_values = swap.bytes_left < MAX_RESTORED_BYTES;
        }
        let live = live.unwrap_or(&Value::Null);
        swap.where_it_is_live(object, live, &FieldPath::default(), &mut swapped.guesses);
        swapped
    }

    fn number_behind(&self, value: &Value) -> Option<&Number> {
        let position: usize = plain(value).parse().ok()?;
        self.numbers.get(position.checked_sub(1)?)
    }
}

impl Swapped {
    /// Whether a refusal may be for a guess alone. Without a field, it may be for any but an
    /// annotation, by which hardly anything judges.
    pub fn may_explain(&self, refused: Option<&FieldPath>) -> bool {
        self.guesses.iter().any(|guess| match refused {
            Some(refused) => guess.starts_with(refused),
            None => guess.parent().last_key() != Some("annotations"),
        })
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

/// Any key on the way to it may say so. Under `existingSecret`, plain words are a name.
fn is_credential(source: &str, value: &str) -> bool {
    let is_a_name = last_key(source).starts_with("existing") && is_made_of_words(value);
    (source.split('.').any(names_a_credential) && !is_a_name)
        || value.contains("PRIVATE KEY")
        || !credentials_in(value).is_empty()
}

/// Each gets its path below `source`. The `value` of a variable goes by the `name` beside it.
fn each_scalar(source: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(map) => {
            let name = map.get("name").map(plain);
            for (key, inner) in map {
                let path = match &name {
                    Some(name) if key == "value" => format!("{source}.{name}.{key}"),
                    _ => format!("{source}.{key}"),
                };
                each_scalar(&path, inner, visit);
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
    placeholders: &'a Placeholders,
    bytes_left: usize,
}

impl Swap<'_> {
    fn in_secret(&mut self, secret: &mut Value) {
        let kind = secret.text("type").to_owned();
        for (_, entry) in entries_mut(secret, "data") {
            if let Ok(decoded) = BASE64_STANDARD.decode(entry.text(""))
                && let Some(value) = self.restore_entry(&decoded, &kind)
            {
                *entry = BASE64_STANDARD.encode(value).into();
            }
        }
        for (_, entry) in entries_mut(secret, "stringData") {
            if let Some(value) = self.restore_entry(entry.text("").as_bytes(), &kind) {
                *entry = String::from_utf8_lossy(&value).into();
            }
        }
    }

    /// The server parses the entries of its own types. So a template must not pick what stands
    /// around a value there, or each answer would tell a little of it.
    fn restore_entry(&mut self, entry: &[u8], kind: &str) -> Option<Vec<u8>> {
        let is_whole = PLACEHOLDER.find(entry)?.len() == entry.len();
        if kind.starts_with("kubernetes.io/") && !is_whole {
            return None;
        }
        self.restore(entry)
    }

    fn where_it_is_live(
        &mut self,
        value: &mut Value,
        live: &Value,
        field: &FieldPath,
        guesses: &mut Vec<FieldPath>,
    ) {
        match value {
            Value::Object(map) => {
                for (key, inner) in map {
                    self.where_it_is_live(inner, &live[key], &field.key(key), guesses);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.where_it_is_live(item, &live[index], &field.index(index), guesses);
                }
            }
            _ if value == live => {}
            _ if self.stands_for(value, live) => value.clone_from(live),
            _ => {
                let is_a_number = self.placeholders.number_behind(value).is_some();
                if is_a_number || DIGEST.is_match(value.text("")) {
                    guesses.push(field.clone());
                }
            }
        }
    }

    fn stands_for(&mut self, scalar: &Value, live: &Value) -> bool {
        let real = match self.placeholders.number_behind(scalar) {
            Some(number) => Some(number.to_string().into_bytes()),
            None => self.restore(scalar.text("").as_bytes()),
        };
        real.is_some_and(|real| real == plain(live).as_bytes())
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
        self.placeholders.values.get(number).cloned()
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

    #[rstest]
    #[case::whole("{}", true)]
    #[case::framed("-----BEGIN {}-----", false)]
    fn value_meets_the_servers_parsers_only_as_it_is(#[case] entry: &str, #[case] returns: bool) {
        let (placeholders, placeholder) = hidden();
        let mut secret = object("Secret", "stringData", &entry.replace("{}", &placeholder));
        secret["type"] = "kubernetes.io/tls".into();

        let swapped = placeholders.swap_back(&mut secret, None);

        assert_eq!(secret.to_string().contains(PASSWORD), returns);
        assert_eq!(swapped.has_secret_values, returns);
    }

    #[test]
    fn number_returns_where_it_is_live_and_is_a_guess_elsewhere() {
        let mut placeholders = Placeholders::default();
        let mut ports = json!({"http": 80, "https": 443});
        placeholders.hide_all("values", &mut ports);
        assert_eq!(ports, json!({"http": 1, "https": 2}));

        let swapped = placeholders.swap_back(&mut ports, Some(&json!({"http": 80, "https": 8443})));

        assert_eq!(ports, json!({"http": 80, "https": 2}));
        assert!(swapped.may_explain(Some(&FieldPath::of("https"))));
        assert!(!swapped.may_explain(Some(&FieldPath::of("http"))));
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
    #[case("clientSecret", "correct-horse", true)]
    #[case("secrets.stripe", "letmein", true)]
    #[case("existingSecret", "shop-database", false)]
    #[case("size", "10Gi", false)]
    fn only_credentials_are_hidden_among_earlier_values(
        #[case] key: &str,
        #[case] value: &str,
        #[case] is_hidden: bool,
    ) {
        let mut values = json!({"db": {key: value}});

        Placeholders::default().hide_credentials("earlier", &mut values);

        assert_eq!(has_placeholder(&values.to_string()), is_hidden);
    }
}
