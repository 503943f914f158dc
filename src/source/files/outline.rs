//! The top-level keys of a document, read so forgivingly that a slip does not hide them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::{pattern, plain};

/// What the top level of a document has.
#[derive(Debug, Default)]
pub struct Outline {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub has_metadata: bool,
    /// Such as `spec` or `data`.
    pub has_body: bool,
    /// A key that no manifest has.
    pub has_foreign_key: bool,
}

const BODY_KEYS: &[&str] = &["spec", "data", "stringdata", "binarydata", "items"];

/// Keys of a few kinds, and those that end up at the top when `metadata` is lost.
const OTHER_MANIFEST_KEYS: &[&str] = &[
    "name",
    "namespace",
    "labels",
    "annotations",
    "type",
    "immutable",
    "rules",
    "subjects",
    "roleref",
    "webhooks",
    "status",
];

/// A key and the first word of its value, in any quotes.
const ENTRY: &str = r#"(?<key>[A-Za-z][\w.-]*)["'“”‘’]?\s*[:：][\s"'“”‘’]*(?<value>[\w./-]*)"#;

impl Outline {
    pub fn of_value(document: &Value) -> Self {
        let mut outline = Self::default();
        for (key, value) in document.as_object().into_iter().flatten() {
            // Without a space after the colon, `kind:Pod` is all key.
            match key.split_once(':') {
                Some((key, value)) => outline.add(key, value),
                None if value.is_object() || value.is_array() => outline.add(key, ""),
                None => outline.add(key, &plain(value)),
            }
        }
        outline
    }

    /// For a document that does not parse.
    pub fn of_text(text: &str) -> Self {
        let start = after_comments(text);
        let is_template = start.starts_with("{{");
        if start.starts_with(['{', '[']) && !is_template {
            Self::by_braces(start)
        } else {
            Self::by_indentation(text)
        }
    }

    /// Each bracket that is never closed may have pushed the top level's keys one level down.
    fn by_braces(text: &str) -> Self {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"[{{}}\[\]]|{ENTRY}")));

        let opened = text.matches(['{', '[']).count();
        let unclosed = opened.saturating_sub(text.matches(['}', ']']).count());
        let top = if text.starts_with('[') { 2 } else { 1 };

        let mut outline = Self::default();
        let mut depth = 0_usize;
        for token in TOKEN.captures_iter(text) {
            match &token[0] {
                "{" | "[" => depth += 1,
                "}" | "]" => depth = depth.saturating_sub(1),
                _ if depth <= top + unclosed => outline.add(&token["key"], &token["value"]),
                _ => {}
            }
        }
        outline
    }

    /// The top level is as deep as the first key that opens a block. A stray `Warning: …` above it
    /// opens none. Whatever stands before a key counts as indentation, so that the marks of a
    /// pasted diff do.
    fn by_indentation(text: &str) -> Self {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let margin = r#"^(?<margin>[^A-Za-z#"'“‘]*)["'“”‘’]?"#;
            pattern(&format!("{margin}{ENTRY}"))
        });

        let mut outline = Self::default();
        let mut top = None;
        for entry in text.lines().filter_map(|line| LINE.captures(line)) {
            let depth = entry["margin"].chars().count();
            if top.is_none() && entry["value"].is_empty() {
                top = Some(depth);
            }
            if top.is_none_or(|top| depth <= top) {
                outline.add(&entry["key"], &entry["value"]);
            }
        }
        outline
    }

    fn add(&mut self, key: &str, value: &str) {
        let mut key = key.to_lowercase();
        key.retain(|character| character.is_ascii_alphanumeric());
        let value = value.trim_matches(|character: char| !character.is_ascii_alphanumeric());

        if is_slip_for("apiversion", &key) {
            self.api_version = Some(value.into());
        } else if key == "kind" {
            self.kind = Some(value.into());
        } else if is_slip_for("metadata", &key) {
            self.has_metadata = true;
        } else if BODY_KEYS.contains(&key.as_str()) {
            self.has_body = true;
        } else if !OTHER_MANIFEST_KEYS.contains(&key.as_str()) {
            self.has_foreign_key = true;
        }
    }
}

fn after_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    while rest.starts_with("//") || rest.starts_with('#') {
        let (_, below) = rest.split_once('\n').unwrap_or_default();
        rest = below.trim_start();
    }
    rest
}

fn is_slip_for(wanted: &str, key: &str) -> bool {
    const MOST_EDITS: usize = 2;
    // It is a chart's key, and one letter away from `apiVersion`.
    if key == "appversion" {
        return false;
    }
    key.len().abs_diff(wanted.len()) <= MOST_EDITS
        && strsim::osa_distance(wanted, key) <= MOST_EDITS
}
