//! The secret values among a source's files. A renderer that fails may quote them.

use serde_json::{Value, json};

use crate::{
    model::Object,
    source::{Input, Source},
    yaml::{self, Dialect},
};

/// The Secrets that the source reads, with the literals of a secret generator as one more.
pub fn secrets_in(source: &dyn Source) -> Vec<Value> {
    let mut secrets = Vec::new();
    for Input { tree, path } in source.inputs() {
        // An input may be a folder, or absent.
        let Ok(file) = tree.read(path) else {
            continue;
        };
        for document in yaml::read_documents(&file, Dialect::Kubectl).manifests {
            let literals = generator_literals(&document.object);
            if !literals.is_empty() {
                secrets.push(json!({"apiVersion": "v1", "kind": "Secret", "data": literals}));
            } else if document.object.is("", "Secret") {
                secrets.push(document.object);
            }
        }
    }
    secrets
}

/// The values of the `key=value` entries.
fn generator_literals(kustomization: &Value) -> Vec<&str> {
    let generators = kustomization.list("secretGenerator").iter();
    generators
        .flat_map(|generator| generator.texts("literals"))
        .map(|literal| literal.split_once('=').map_or(literal, |(_, value)| value))
        .collect()
}
