//! Reads and edits a kustomization file.

use serde_json::Value;

use crate::model::Object;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const PLUGIN_LISTS: [&str; 3] = ["generators", "transformers", "validators"];

/// Files, folders and remote bases.
pub fn resources(kustomization: &Value) -> impl Iterator<Item = &str> {
    ["resources", "bases", "components"].into_iter().flat_map(|key| kustomization.texts(key))
}

/// Every other file that a kustomization names, or that the configuration of a built-in plugin does.
pub fn files(config: &Value) -> Vec<&str> {
    let generators = config.list("configMapGenerator").iter().chain(config.list("secretGenerator")).chain([config]);
    let charts = config.list("helmCharts").iter().chain([config]);
    let with_path = ["patches", "patchesJson6902", "replacements"]
        .into_iter()
        .flat_map(|key| config.list(key))
        .chain([config, &config["openapi"]]);
    let mut files: Vec<_> = ["crds", "configurations", "patchesStrategicMerge", "patches", "paths"]
        .into_iter()
        .flat_map(|key| config.texts(key))
        .collect();
    files.extend(
        with_path.filter_map(|entry| entry.optional_text("path")).chain(config.optional_text("targetFilePath")),
    );
    for generator in generators {
        files.extend(generator.texts("files").map(|entry| entry.split_once('=').map_or(entry, |(_, path)| path)));
        files.extend(generator.texts("envs").chain(generator.optional_text("env")));
    }
    for chart in charts {
        files.extend(chart.texts("additionalValuesFiles").chain(chart.optional_text("valuesFile")));
    }
    // A patch may stand in place of its path.
    files.retain(|entry| !entry.contains('\n') && !entry.contains(": ") && !entry.starts_with('{'));
    files
}

pub fn append(kustomization: &mut Value, key: &str, entries: &[Value]) {
    if !entries.is_empty() {
        kustomization.set(&[key], [kustomization.list(key), entries].concat());
    }
}

/// Replaces the entry of the same name, or adds one.
pub fn set_named(kustomization: &mut Value, key: &str, entry: Value) {
    match kustomization.list_mut(key).iter_mut().find(|it| it["name"] == entry["name"]) {
        Some(existing) => *existing = entry,
        None => append(kustomization, key, &[entry]),
    }
}
