//! From a file's text to its objects, with a finding for each document that is none.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    Dialect,
    document::{self, Budget},
    locate::{locate, place_at},
    scalar,
    split::{Piece, Syntax, split},
};
use crate::model::{FieldPath, Finding, Manifest, Object, Origin, Rule, SourceFile, closest};

#[derive(Debug, Default)]
pub struct Contents {
    pub manifests: Vec<Manifest>,
    pub findings: Vec<Finding>,
}

impl Contents {
    pub fn extend(&mut self, other: Self) {
        self.manifests.extend(other.manifests);
        self.findings.extend(other.findings);
    }
}

impl From<Finding> for Contents {
    fn from(finding: Finding) -> Self {
        Self {
            manifests: Vec::new(),
            findings: vec![finding],
        }
    }
}

/// False for a file that plainly is something else, such as Helm values or a workflow. A manifest that is broken, or
/// lacks its `kind` or name, is still one: it must be reported, not passed over.
pub fn looks_like_manifests(file: &Arc<SourceFile>, contents: &Contents) -> bool {
    static TYPE_KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(apiVersion|kind)\s*:|"apiVersion"\s*:"#).expect("a valid pattern")
    });
    if !contents.manifests.is_empty() {
        return true;
    }
    let documents = read_documents(file, Dialect::Kubectl);
    let resembles = |object: &Value| {
        let has = |key: &&str| object.get(key).is_some();
        // The files of tools such as kind and Helm have a type too, but nothing else of a manifest.
        let parts = ["metadata", "spec", "data", "stringData", "items"]
            .iter()
            .filter(|key| has(key))
            .count();
        let types = ["apiVersion", "kind"].iter().filter(|key| has(key)).count();
        (types == 2 && parts > 0) || (types == 1 && has(&"metadata"))
    };
    let mut objects = documents.manifests.iter().map(|document| &document.object);
    objects.any(|object| resembles(object) || object.list("").iter().any(resembles))
        || (!documents.findings.is_empty() && TYPE_KEY.is_match(&file.text))
}

/// The documents of a file, unparsed.
pub fn pieces(file: &Arc<SourceFile>) -> Vec<Origin> {
    let origin = |piece: Piece| Origin {
        bytes: piece.bytes,
        first_line: piece.first_line,
        ..Origin::whole(file.clone())
    };
    split(&file.text).into_iter().map(origin).collect()
}

/// The documents of a file as they are, whatever they hold. Empty ones are left out.
pub fn read_documents(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let (mut contents, mut budget) = (Contents::default(), Budget::default());
    for Piece {
        bytes,
        first_line,
        syntax,
    } in split(&file.text)
    {
        let origin = Origin {
            file: file.clone(),
            bytes,
            first_line,
            prefix: FieldPath::default(),
        };
        match read_document(origin, syntax, dialect, &mut budget) {
            Ok(document) if document.object.is_null() => {}
            Ok(document) => contents.manifests.push(document),
            Err(finding) if finding.rule == Rule::InputLimit => {
                contents.findings.push(*finding);
                break;
            }
            Err(finding) => contents.findings.push(*finding),
        }
    }
    contents
}

pub fn read_manifests(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let Contents {
        manifests: documents,
        findings,
    } = read_documents(file, dialect);
    let mut contents = Contents {
        manifests: Vec::new(),
        findings,
    };
    for document in documents {
        collect(document, dialect, &mut contents);
    }
    contents
}

/// The first document of a text that is no file of its own, such as inline values.
pub fn read_value(text: &str) -> Result<Value, String> {
    let file = Arc::new(SourceFile {
        text: text.into(),
        ..SourceFile::default()
    });
    let contents = read_documents(&file, Dialect::Kubectl);
    match contents.findings.into_iter().next() {
        Some(finding) => Err(format!(
            "line {}: {}",
            finding.place.map_or(1, |place| place.line),
            finding.message
        )),
        None => Ok(contents
            .manifests
            .into_iter()
            .next()
            .map(|document| document.object)
            .unwrap_or_default()),
    }
}

fn read_document(
    origin: Origin,
    syntax: Syntax,
    dialect: Dialect,
    budget: &mut Budget,
) -> Result<Manifest, Box<Finding>> {
    if syntax == Syntax::BadSeparator {
        let finding = Finding::error(
            Rule::ParseError,
            "only a comment may follow `---` on its line",
        );
        return Err(finding
            .hint("start the document on the next line")
            .at(place_at(&origin, 1, 0, 3))
            .into());
    }
    let parsed = match syntax {
        Syntax::Json => parse_json(origin.text()),
        _ => document::parse(origin.text(), dialect, budget).map_err(|as_yaml| {
            // For what was meant as JSON, its own parser points closer to the fault.
            let is_json = origin
                .text()
                .trim_start()
                .strip_prefix('{')
                .is_some_and(|rest| rest.trim_start().starts_with('"'));
            (is_json && !as_yaml.is_limit)
                .then(|| parse_json(origin.text()).err())
                .flatten()
                .unwrap_or(as_yaml)
        }),
    };
    let parsed = parsed.map_err(|error| {
        let finding = match error.is_limit {
            true => Finding::error(Rule::InputLimit, error.message)
                .hint("simplify the file, or --exclude it"),
            false if origin.text().contains("{{") => {
                Finding::error(Rule::ParseError, error.message).hint(
                    "fix the syntax here; if this is a template, render it first or --exclude it",
                )
            }
            false => Finding::error(Rule::ParseError, error.message)
                .hint("check the indentation, quotes and brackets on this line and the one before"),
        };
        finding.at(place_at(&origin, error.at.line(), error.at.col(), 1))
    })?;
    let duplicates = parsed.duplicate_keys.iter().map(|(key, at)| {
        Finding::warning(
            Rule::DuplicateKey,
            format!("the key `{key}` stands twice, and the last one wins"),
        )
        .hint("remove one of them")
        .at(place_at(&origin, at.line(), at.col(), key.chars().count()))
    });
    let lost = parsed.lost_after.map(|at| {
        Finding::warning(
            Rule::ParseError,
            "the document ends here, and what follows is silently left out of the deploy",
        )
        .hint("start each document with a `---` line, and end lines with LF or CRLF")
        .at(place_at(&origin, at.line(), at.col(), 1))
    });
    Ok(Manifest {
        findings: duplicates.chain(lost).collect(),
        ..Manifest::new(parsed.value, Some(origin.clone()))
    })
}

fn parse_json(text: &str) -> Result<document::Parsed, document::Error> {
    fn as_go_sends(value: &mut Value) {
        match value {
            Value::Number(number) if number.is_f64() => {
                *value = scalar::as_go_writes(number.as_f64().unwrap_or(0.0))
            }
            Value::Array(items) => items.iter_mut().for_each(as_go_sends),
            Value::Object(map) => map.values_mut().for_each(as_go_sends),
            _ => {}
        }
    }
    // JSON is nearly always YAML too, and that reading notices duplicate keys and the depth limit.
    let duplicate_keys = match document::parse(text, Dialect::Kubectl, &mut Budget::default()) {
        Err(error) if error.is_limit => return Err(error),
        as_yaml => as_yaml
            .map(|parsed| parsed.duplicate_keys)
            .unwrap_or_default(),
    };
    let mut value = serde_json::from_str(text).map_err(|error| document::Error {
        message: error
            .to_string()
            .split(" at line ")
            .next()
            .unwrap_or_default()
            .into(),
        at: granit_parser::Marker::new(0, error.line(), error.column().saturating_sub(1)),
        is_limit: false,
    })?;
    as_go_sends(&mut value);
    Ok(document::Parsed {
        value,
        duplicate_keys,
        lost_after: None,
    })
}

fn collect(mut document: Manifest, dialect: Dialect, contents: &mut Contents) {
    if let Some(items) = document
        .object
        .get_mut("items")
        .and_then(Value::as_array_mut)
        .map(std::mem::take)
    {
        contents.findings.append(&mut document.findings);
        for (index, mut item) in items.into_iter().enumerate() {
            // The items of a typed list, such as a ConfigMapList, may leave their type out.
            if let (Some(kind), "", "") = (
                document.object.kind().strip_suffix("List"),
                item.kind(),
                item.api_version(),
            ) {
                item.set(&["kind"], kind);
                item.set(&["apiVersion"], document.object.api_version());
            }
            let origin = document.origin.clone().map(|it| Origin {
                prefix: it.prefix.key("items").index(index),
                ..it
            });
            collect(Manifest::new(item, origin), dialect, contents);
        }
    } else if let Some(finding) = missing_identity(&document.object) {
        let place = document
            .origin
            .as_ref()
            .map(|origin| locate(origin, finding.field.as_ref()));
        contents.findings.push(Finding { place, ..finding });
    } else if document.object.kind() == "List" {
        // kubectl prints an empty list with `items: null`.
    } else if dialect == Dialect::Kubectl {
        contents.manifests.push(document);
    } else if document
        .object
        .annotation("config.kubernetes.io/local-config")
        .is_none_or(|it| it == "false")
    {
        stringify_annotations(&mut document.object);
        contents.manifests.push(document);
    }
}

fn stringify_annotations(object: &mut Value) {
    let annotations = object
        .at_mut("metadata.annotations")
        .and_then(Value::as_object_mut);
    for value in annotations.into_iter().flat_map(|map| map.values_mut()) {
        if value.is_boolean() || value.is_number() {
            *value = value.to_string().into();
        }
    }
}

fn missing_identity(object: &Value) -> Option<Finding> {
    let finding = |message: String, hint: String| {
        Some(Finding::error(Rule::NotAManifest, message).hint(hint))
    };
    if !object.is_object() {
        let hint = "a manifest is a map with `apiVersion`, `kind` and `metadata`; wrap several in a `kind: List`";
        return finding(
            "this document is not a Kubernetes object".into(),
            hint.into(),
        );
    }
    let named = object.kind() == "List"
        || !object.name().is_empty()
        || !object.text("metadata.generateName").is_empty();
    let (path, _) = [
        ("kind", !object.kind().is_empty()),
        ("apiVersion", !object.api_version().is_empty()),
        ("metadata.name", named),
    ]
    .into_iter()
    .find(|(_, present)| !present)?;
    let field = FieldPath::of(path);
    if !object.at(path).is_null() && !object.at(path).is_string() {
        return finding(
            format!("`{path}` is not a string"),
            "put the value in quotes".into(),
        )
        .map(|it| it.field(field));
    }
    let wanted = path.split('.').next().unwrap_or(path);
    let slip = closest(wanted, object.entries("").map(|(key, _)| key.as_str()))
        .filter(|key| *key != wanted);
    let hint = match slip {
        Some(key) => format!("did you mean `{wanted}` for `{key}`?"),
        None => format!("add `{path}`; if this is no manifest, leave the file out or --exclude it"),
    };
    finding(format!("this document has no `{path}`"), hint)
        .map(|it| it.field(slip.map_or(field, FieldPath::of)))
}
