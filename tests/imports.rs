//! Holds the modules to their layers, and the layers to naming no deployer that they need not.

#![allow(
    clippy::disallowed_methods,
    clippy::unwrap_used,
    reason = "a test reads the sources itself, and fails by panicking"
)]

use std::{fs, path::Path};

use regex::Regex;

/// From the top. A module may import only those after it.
const LAYERS: [&str; 17] = [
    "cli", "run", "forge", "report", "check", "dry_run", "timeline", "discover", "deployer",
    "source", "repo", "sandbox", "cluster", "yaml", "k8s", "system", "model",
];

/// These turn results into text, and so need nothing of what produces them.
const ASIDE: [&str; 2] = ["forge", "report"];
const PRODUCERS: [&str; 6] = [
    "check", "dry_run", "timeline", "discover", "deployer", "source",
];

struct SourceFile {
    path: String,
    layer: String,
    /// Without comments and unit tests.
    code: String,
}

fn source_files() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    for entry in ignore::Walk::new(&root) {
        let path = entry.unwrap().into_path();
        let relative = path.strip_prefix(&root).unwrap().display().to_string();
        let Some((layer, _)) = relative.split_once('/') else {
            continue;
        };
        if path.is_file() && layer != "property_tests" {
            let text = fs::read_to_string(&path).unwrap();
            files.push(SourceFile {
                layer: layer.into(),
                code: code_of(&text),
                path: relative,
            });
        }
    }
    files
}

fn code_of(text: &str) -> String {
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = product
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    lines.collect::<Vec<_>>().join("\n")
}

/// The modules that the code names right after `crate::`, alone or in a group.
fn imported_modules(code: &str) -> Vec<String> {
    let token = Regex::new(r"\w+|::|[{},;]").unwrap();
    let mut modules = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        let mut starts_a_path = true;
        for token in token.find_iter(rest).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if starts_a_path && depth <= 1 => modules.push(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            starts_a_path = matches!(token, "{" | ",");
        }
    }
    modules
}

fn depth_of(module: &str) -> usize {
    let depth = LAYERS.iter().position(|layer| *layer == module);
    depth.unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"))
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    let code = "use crate::{k8s::{diff, run}, model::Rule}; let a = crate::cli::say(report, 1);";

    assert_eq!(imported_modules(code), ["k8s", "model", "cli"]);
}

#[test]
fn imports_go_downward() {
    let mut faults = Vec::new();
    for file in source_files() {
        for module in imported_modules(&file.code) {
            let is_upward = depth_of(&module) < depth_of(&file.layer);
            let is_sideways =
                ASIDE.contains(&file.layer.as_str()) && PRODUCERS.contains(&module.as_str());
            if is_upward || is_sideways {
                faults.push(format!("{} imports {module}", file.path));
            }
        }
    }

    assert_eq!(faults, [""; 0]);
}

#[test]
fn only_the_command_line_imports_a_particular_deployer() {
    let particular = Regex::new(r"\b(argocd|flux|kubectl|spinnaker)::").unwrap();
    let mut faults = Vec::new();
    for file in source_files() {
        let is_test = file.path.contains("tests") || file.path.ends_with("sample.rs");
        let may_know = ["cli", "deployer"].contains(&file.layer.as_str());
        if !is_test && !may_know && particular.is_match(&file.code) {
            faults.push(file.path);
        }
    }

    assert_eq!(faults, [""; 0]);
}
