//! What a document needs to be a manifest: a kind, an API version and a name.

use serde_json::Value;

use crate::model::{FieldPath, Finding, Object, Rule, closest};

/// Says why `document` is no manifest, if it is none.
pub fn missing_identity(document: &Value) -> Option<Finding> {
    if !document.is_object() {
        return Some(not_an_object());
    }

    let path = first_missing_field(document)?;
    match document.at(path) {
        Value::Null | Value::String(_) => Some(absent(document, path)),
        _ => Some(not_a_string(path)),
    }
}

fn first_missing_field(object: &Value) -> Option<&'static str> {
    let needs_name = object.kind() != "List" && object.text("metadata.generateName").is_empty();
    if object.kind().is_empty() {
        Some("kind")
    } else if object.api_version().is_empty() {
        Some("apiVersion")
    } else if needs_name && object.name().is_empty() {
        Some("metadata.name")
    } else {
        None
    }
}

fn not_an_object() -> Finding {
    let message = "this document is not a Kubernetes object";
    Finding::error(Rule::NotAManifest, message).hint(
        "a manifest is a map with `apiVersion`, `kind` and `metadata`; \
         wrap several in a `kind: List`",
    )
}

fn not_a_string(path: &str) -> Finding {
    Finding::error(Rule::NotAManifest, format!("`{path}` is not a string"))
        .hint("put the value in quotes")
        .field(FieldPath::of(path))
}

fn absent(object: &Value, path: &str) -> Finding {
    let finding = Finding::error(Rule::NotAManifest, format!("this document has no `{path}`"));

    let wanted = path.split('.').next().unwrap_or(path);
    let keys = object.entries("").map(|(key, _)| key.as_str());
    if let Some(misspelt) = closest(wanted, keys)
        && misspelt != wanted
    {
        return finding
            .hint(format!("did you mean `{wanted}` for `{misspelt}`?"))
            .field(FieldPath::of(misspelt));
    }

    let hint = format!("add `{path}`; if this is no manifest, leave the file out or --exclude it");
    finding.hint(hint).field(FieldPath::of(path))
}
