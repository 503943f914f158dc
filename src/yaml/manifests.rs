//! From a file's documents to its objects, with a finding for each document that is none.

use std::sync::Arc;

use serde_json::Value;

use super::{Dialect, go_syntax, identity::missing_identity, locate::locate, read::read_documents};
use crate::model::{Finding, Manifest, Object, SourceFile};

/// Marks an object as input to Kustomize's own functions, which is not deployed.
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// What was read from some files, and what was wrong with the rest.
#[derive(Clone, Debug, Default)]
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

/// The objects of a file, with each List replaced by its items.
pub fn read_manifests(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let mut contents = read_documents(file, dialect);
    for mut document in std::mem::take(&mut contents.manifests) {
        if let Some(origin) = &document.origin {
            let refusal = go_syntax::refusal_of(origin, dialect);
            document.findings.extend(refusal);
        }
        add_document(document, dialect, &mut contents);
    }
    contents
}

fn add_document(mut document: Manifest, dialect: Dialect, contents: &mut Contents) {
    if let Some(Value::Array(items)) = document.object.get_mut("items") {
        let items = std::mem::take(items);
        contents.findings.append(&mut document.findings);
        for (index, item) in items.into_iter().enumerate() {
            add_document(item_of(&document, index, item), dialect, contents);
        }
        return;
    }

    if let Some(mut finding) = missing_identity(&document.object) {
        if let Some(origin) = &document.origin {
            finding.place = Some(locate(origin, finding.field.as_ref()));
        }
        contents.findings.push(finding);
        return;
    }

    // kubectl prints an empty list with `items: null`.
    if document.object.kind() == "List" {
        return;
    }
    if dialect == Dialect::Kustomize {
        if is_local_config(&document.object) {
            return;
        }
        stringify_annotations(&mut document.object);
    }
    contents.manifests.push(document);
}

fn item_of(list: &Manifest, index: usize, mut item: Value) -> Manifest {
    // The items of a typed list, such as a ConfigMapList, may leave their type out.
    if let Some(kind) = list.object.kind().strip_suffix("List")
        && item.kind().is_empty()
        && item.api_version().is_empty()
    {
        item.set(&["kind"], kind);
        item.set(&["apiVersion"], list.object.api_version());
    }

    let mut origin = list.origin.clone();
    if let Some(origin) = &mut origin {
        origin.prefix = origin.prefix.key("items").index(index);
    }
    Manifest::new(item, origin)
}

fn is_local_config(object: &Value) -> bool {
    object
        .annotation(LOCAL_CONFIG)
        .is_some_and(|value| value != "false")
}

/// Kustomize quotes the annotations that the author did not.
fn stringify_annotations(object: &mut Value) {
    let Some(Value::Object(annotations)) = object.at_mut("metadata.annotations") else {
        return;
    };
    for value in annotations.values_mut() {
        if value.is_boolean() || value.is_number() {
            *value = value.to_string().into();
        }
    }
}
