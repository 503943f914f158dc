//! Finds, reads and edits a kustomization file. It stays raw JSON, since it is passed on to
//! Kustomize with every key that kubevet does not know.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::{
    model::{Finding, Object, Rule},
    repo::Tree,
    yaml::{self, Dialect},
};

/// The usual one first.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Every key that leads to a path, a chart or a plugin.
const VETTED_KEYS: &str = "resources bases components crds configurations \
    generators transformers validators patches patchesStrategicMerge patchesJson6902 \
    replacements configMapGenerator secretGenerator openapi \
    helmCharts helmGlobals helmChartInflationGenerator \
    path paths files envs env targetFilePath valuesFile additionalValuesFiles \
    chartHome configHome repo name kind";

/// Kustomize's own keys are at the top and in the entries of its lists. Deeper ones are the user's.
const LEVELS_OF_OWN_KEYS: usize = 2;

/// The kustomization file in `folder`, if there is one.
pub fn file_in(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| tree.is_file(file))
}

/// The kustomization file in `folder`, or the one that it should have.
pub(super) fn expected_file(tree: &Tree, folder: &Path) -> PathBuf {
    file_in(tree, folder).unwrap_or_else(|| folder.join(FILE_NAMES[0]))
}

/// The kustomization of `folder`. A folder without one reads as an empty one.
pub fn read(tree: &Tree, folder: &Path) -> Result<Value, Box<Finding>> {
    let Some(path) = file_in(tree, folder) else {
        return Ok(json!({}));
    };
    let file = tree.read_reference(Path::new(""), &path)?;

    let contents = yaml::read_documents(&file, Dialect::Kubectl);
    if let Some(finding) = contents.findings.into_iter().next() {
        return Err(finding.into());
    }
    let Some(document) = contents.manifests.first() else {
        return Ok(json!({}));
    };

    with_usual_keys(&document.object).ok_or_else(|| {
        Finding::error(Rule::RenderError, "one key stands twice, in different case")
            .hint("remove one")
            .at(tree.place(&path))
            .into()
    })
}

/// Go matches keys whatever their case, so `Files` names files too. `None` if one key stands in two
/// spellings.
pub(super) fn with_usual_keys(config: &Value) -> Option<Value> {
    respell(config, LEVELS_OF_OWN_KEYS)
}

fn respell(value: &Value, levels: usize) -> Option<Value> {
    match value {
        Value::Array(items) => items.iter().map(|item| respell(item, levels)).collect(),
        Value::Object(map) if levels > 0 => {
            let mut respelt = Map::new();
            for (key, entry) in map {
                let key = usual_spelling(key);
                if respelt.contains_key(key) {
                    return None;
                }
                respelt.insert(key.to_owned(), respell(entry, levels - 1)?);
            }
            Some(respelt.into())
        }
        other => Some(other.clone()),
    }
}

fn usual_spelling(key: &str) -> &str {
    // Going both ways also folds the Kelvin sign and the long s, as Go does.
    let folded = key.to_lowercase().to_uppercase();
    VETTED_KEYS
        .split(' ')
        .find(|usual| usual.eq_ignore_ascii_case(&folded))
        .unwrap_or(key)
}

/// Adds `entries` to the list at `key`.
pub fn append(kustomization: &mut Value, key: &str, entries: &[Value]) {
    if !entries.is_empty() {
        kustomization.set(&[key], [kustomization.list(key), entries].concat());
    }
}

/// Replaces the entry of the same name in the list at `key`, or adds one.
pub fn set_named(kustomization: &mut Value, key: &str, entry: Value) {
    for existing in kustomization.list_mut(key) {
        if existing["name"] == entry["name"] {
            *existing = entry;
            return;
        }
    }
    append(kustomization, key, &[entry]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_whatever_their_case_but_the_users_own_are_kept() {
        let written = json!({"SecretGenerator": [{"FILEſ": ["a"], "options": {"Path": "b"}}]});
        let usual = json!({"secretGenerator": [{"files": ["a"], "options": {"Path": "b"}}]});
        assert_eq!(with_usual_keys(&written), Some(usual));
    }

    #[test]
    fn a_second_spelling_cannot_hide_a_path() {
        let written = json!({"resources": ["a"], "Resources": ["/etc"]});
        assert_eq!(with_usual_keys(&written), None);
    }
}
