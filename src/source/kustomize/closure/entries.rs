//! The entries of a kustomization that lead to a file, a folder, a chart or a plugin.
//!
//! A `config` is a kustomization, or the configuration of a built-in plugin. The second has at its
//! top the keys that the first has in the entries of its lists.

use serde_json::Value;

use crate::model::Object;

/// A patch or a plugin's configuration may stand in place of its path.
pub fn looks_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.contains(": ") || entry.starts_with('{')
}

/// Files, folders and remote bases.
pub fn resources(kustomization: &Value) -> Vec<&str> {
    texts_in(kustomization, &["resources", "bases", "components"])
}

/// Files, folders and inline texts that configure plugins.
pub fn plugins(kustomization: &Value) -> Vec<&str> {
    texts_in(kustomization, &["generators", "transformers", "validators"])
}

/// Every other file.
pub fn files(config: &Value) -> Vec<&str> {
    let lists_of_paths = [
        "crds",
        "configurations",
        "patchesStrategicMerge",
        "patches",
        "paths",
    ];
    let mut files = texts_in(config, &lists_of_paths);

    for entry in entries_and_top(config, &["patches", "patchesJson6902", "replacements"]) {
        add_if_set(&mut files, entry, "path");
    }
    add_if_set(&mut files, config, "openapi.path");
    add_if_set(&mut files, config, "targetFilePath");

    files.extend(of_generators(config));
    for chart in entries_and_top(config, &["helmCharts"]) {
        files.extend(chart.texts("additionalValuesFiles"));
        add_if_set(&mut files, chart, "valuesFile");
    }
    files
}

/// The files that become the data of ConfigMaps and Secrets.
pub fn of_generators(config: &Value) -> Vec<&str> {
    let mut files = Vec::new();
    for generator in entries_and_top(config, &["configMapGenerator", "secretGenerator"]) {
        files.extend(generator.texts("files").map(without_key));
        files.extend(generator.texts("envs"));
        add_if_set(&mut files, generator, "env");
    }
    files
}

/// A chart that Kustomize has Helm render.
pub struct ChartEntry<'a> {
    chart: &'a Value,
    globals: &'a Value,
}

pub fn charts(config: &Value) -> Vec<ChartEntry<'_>> {
    let mut charts: Vec<&Value> = config.list("helmCharts").iter().collect();
    let mut globals = &config["helmGlobals"];
    if config.kind() == "HelmChartInflationGenerator" {
        charts.push(config);
        globals = config;
    }

    let entries = charts.into_iter();
    entries.map(|chart| ChartEntry { chart, globals }).collect()
}

impl ChartEntry<'_> {
    pub fn repository(&self) -> Option<&str> {
        self.chart.optional_text("repo")
    }

    /// The folder that holds local charts.
    pub fn home(&self) -> &str {
        self.globals.optional_text("chartHome").unwrap_or("charts")
    }

    /// Kustomize hands the entry's values to Helm as they are, and `configHome` is where Helm looks
    /// for plugins to run.
    pub fn could_steer_helm(&self) -> bool {
        self.chart.entries("").any(|(_, value)| holds_flag(value))
            || self.globals.get("configHome").is_some()
            || self.chart.text("name").contains("..")
            || self.chart.text("version").contains('/')
    }
}

fn holds_flag(value: &Value) -> bool {
    let is_flag = |text: &str| text.starts_with('-');
    match value {
        Value::String(text) => is_flag(text),
        list => list.texts("").any(is_flag),
    }
}

/// A generator's file is `path` or `key=path`.
fn without_key(entry: &str) -> &str {
    entry.split_once('=').map_or(entry, |(_key, path)| path)
}

fn add_if_set<'a>(files: &mut Vec<&'a str>, config: &'a Value, field: &str) {
    if let Some(file) = config.optional_text(field) {
        files.push(file);
    }
}

fn texts_in<'a>(config: &'a Value, lists: &[&str]) -> Vec<&'a str> {
    let entries = lists.iter().flat_map(|key| config.list(key));
    entries.filter_map(Value::as_str).collect()
}

fn entries_and_top<'a>(config: &'a Value, lists: &[&str]) -> Vec<&'a Value> {
    let entries = lists.iter().flat_map(|key| config.list(key));
    entries.chain([config]).collect()
}
