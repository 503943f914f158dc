//! The forms in which a message may repeat a value, and the parts of it that it may quote alone.

use std::{ops::Range, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

use super::words::{is_word, runs};
use crate::model::pattern;

const SHORTEST_FRAGMENT_BYTES: usize = 4;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// How the name of a credential ends. `secretName` and `tokenPath` only point to one.
const CREDENTIAL: &str = "(?:password|passwd|passphrase|pwd|token|secret|credentials?|dsn\
    |(?:api|access|secret|private|license|encryption|signing|account)[-_]?key\
    |(?:\\b|_)(?:pass|auth))";

static CREDENTIAL_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("(?i-u){CREDENTIAL}s?$")));

/// As in a connection string, an env file, JSON or YAML.
static ASSIGNED_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""([^"\n]+)|'([^'\n]+)|([^\s"'{\[|>][^\s;,&"']*)"#;
    pattern(&format!(
        r#"(?i-u:{CREDENTIAL})["']?[ \t]*[:=][ \t]*(?:{value})"#
    ))
});

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s:/@]*:([^\s/"']+)@"#));

/// Whether a key such as `adminPassword` says that its value is a credential.
pub fn names_a_credential(key: &str) -> bool {
    CREDENTIAL_NAME.is_match(key)
}

/// The whole value, as it is and as programs encode it.
pub fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let encoded = BASE64_STANDARD.encode(value);

    let mut spellings = vec![
        value.trim().into(),
        quoted[1..quoted.len() - 1].trim().into(),
        utf8_percent_encode(value.trim(), ESCAPED_IN_URLS).to_string(),
        encoded.trim_end_matches('=').into(),
        encoded,
    ];
    spellings.dedup();
    spellings
}

/// The passwords of URLs, and what is assigned to a name such as `token`.
pub fn credentials_in(text: &str) -> Vec<String> {
    let mut credentials = Vec::new();
    for password in url_passwords(text) {
        let password = &text[password];
        credentials.push(percent_decode_str(password).decode_utf8_lossy().into());
        credentials.push(password.into());
    }

    for assignment in ASSIGNED_CREDENTIAL.captures_iter(text) {
        for value in assignment.iter().skip(1).flatten() {
            credentials.push(value.as_str().into());
            // A registry's `auth` is `user:password` in base64.
            if let Some(decoded) = decode_base64(value.as_str())
                && let Some((_user, password)) = decoded.split_once(':')
            {
                credentials.push(password.into());
            }
        }
    }
    credentials
}

pub fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let urls = URL_PASSWORD.captures_iter(text);
    urls.filter_map(|url| Some(url.get(1)?.range()))
}

/// What is left of a value that was escaped several times over, or that a parser has cut up. The
/// plain words of a whole file are left out, since any message has some of them.
pub fn fragments(value: &str) -> Vec<&str> {
    let is_a_file = value.trim().contains('\n');
    let unescaped = value.split(may_be_escaped);

    let mut fragments: Vec<_> = unescaped
        .filter(|fragment| !is_a_file || !is_word(fragment))
        .chain(runs(value).filter(|run| !is_word(run)))
        .collect();
    fragments.retain(|fragment| fragment.len() >= SHORTEST_FRAGMENT_BYTES);
    fragments
}

/// Nothing for a whole file or a URL, whose words are not what is secret about them.
pub fn words_of_a_line(value: &str) -> Vec<&str> {
    if value.trim().contains('\n') || value.contains("://") {
        return Vec::new();
    }
    let words = runs(value).filter(|run| run.len() >= SHORTEST_FRAGMENT_BYTES && is_word(run));
    words.collect()
}

fn may_be_escaped(character: char) -> bool {
    !character.is_ascii_graphic() || matches!(character, '"' | '\\' | '<' | '>' | '&')
}

pub fn decode_base64(value: &str) -> Option<String> {
    let unwrapped = value.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD.decode(unwrapped).ok()?;
    String::from_utf8(bytes).ok()
}
