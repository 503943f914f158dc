//! Reads and edits a kustomization file.

use serde_json::Value;

use crate::model::Object;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const PLUGIN_LISTS: [&str; 3] = ["generators", "transformers", "validators"];

/// Every key that leads to a path, a chart or a plugin.
const KEYS: &str = "resources bases components crds configurations generators transformers validators patches \
    patchesStrategicMerge patchesJson6902 replacements configMapGenerator secretGenerator openapi helmCharts helmGlobals \
    helmChartInflationGenerator path paths files envs env targetFilePath valuesFile additionalValuesFiles chartHome \
    configHome repo name kind";

/// Go matches keys whatever their case, so `Files` names files too. `None` if one key stands in two spellings.
pub fn with_usual_keys(config: &Value) -> Option<Value> {
    fn respell(value: &Value, depth: usize) -> Option<Value> {
        let usual = |key: &str| {
            KEYS.split(' ')
                .find(|it| it.to_uppercase() == key.to_lowercase().to_uppercase())
                .unwrap_or(key)
                .to_owned()
        };
        match value {
            Value::Array(items) => items.iter().map(|item| respell(item, depth)).collect(),
            // Below the entries of its lists, keys are the user's own.
            Value::Object(map) if depth < 2 => {
                let respelt: Value = map
                    .iter()
                    .map(|(key, value)| Some((usual(key), respell(value, depth + 1)?)))
                    .collect::<Option<_>>()?;
                (respelt.entries("").count() == map.len()).then_some(respelt)
            }
            other => Some(other.clone()),
        }
    }
    respell(config, 0)
}

/// A patch or a plugin's configuration may stand in place of its path.
pub fn looks_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.contains(": ") || entry.starts_with('{')
}

/// Files, folders and remote bases.
pub fn resources(kustomization: &Value) -> impl Iterator<Item = &str> {
    ["resources", "bases", "components"]
        .into_iter()
        .flat_map(|key| kustomization.texts(key))
}

/// Every other file that a kustomization names, or that the configuration of a built-in plugin does.
pub fn files(config: &Value) -> Vec<&str> {
    let generators = config
        .list("configMapGenerator")
        .iter()
        .chain(config.list("secretGenerator"))
        .chain([config]);
    let charts = config.list("helmCharts").iter().chain([config]);
    let with_path = ["patches", "patchesJson6902", "replacements"]
        .into_iter()
        .flat_map(|key| config.list(key))
        .chain([config, &config["openapi"]]);
    let mut files: Vec<_> = [
        "crds",
        "configurations",
        "patchesStrategicMerge",
        "patches",
        "paths",
    ]
    .into_iter()
    .flat_map(|key| config.texts(key))
    .collect();
    files.extend(
        with_path
            .filter_map(|entry| entry.optional_text("path"))
            .chain(config.optional_text("targetFilePath")),
    );
    for generator in generators {
        files.extend(
            generator
                .texts("files")
                .map(|entry| entry.split_once('=').map_or(entry, |(_, path)| path)),
        );
        files.extend(
            generator
                .texts("envs")
                .chain(generator.optional_text("env")),
        );
    }
    for chart in charts {
        files.extend(
            chart
                .texts("additionalValuesFiles")
                .chain(chart.optional_text("valuesFile")),
        );
    }
    files
}

pub fn append(kustomization: &mut Value, key: &str, entries: &[Value]) {
    if !entries.is_empty() {
        kustomization.set(&[key], [kustomization.list(key), entries].concat());
    }
}

/// Replaces the entry of the same name, or adds one.
pub fn set_named(kustomization: &mut Value, key: &str, entry: Value) {
    match kustomization
        .list_mut(key)
        .iter_mut()
        .find(|it| it["name"] == entry["name"])
    {
        Some(existing) => *existing = entry,
        None => append(kustomization, key, &[entry]),
    }
}
