//! What `helm dependency build` refuses. kubevet lays out the dependencies itself, so Helm is never
//! asked.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies::{self, chart_file, scalar_as_text};
use crate::{
    model::{Finding, Object, Rule, plain, with_go_escapes},
    repo::{
        Tree,
        versions::{VersionRange, parse_version},
    },
    system::files,
};

const UPDATE: &str = "run `helm dependency update`, and commit Chart.lock";

/// A dependency as Helm encodes it for a lock's digest, in the same order.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct Hashed {
    name: String,
    #[serde(
        deserialize_with = "scalar_as_text",
        skip_serializing_if = "String::is_empty"
    )]
    version: String,
    repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    condition: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    enabled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    import_values: Vec<Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    alias: String,
}

/// For the chart in `folder`, which lacks a dependency in `charts/`.
pub fn refusal(tree: &Tree, folder: &Path) -> Option<Finding> {
    stale_lock(tree, folder).or_else(|| wrong_local_version(tree, folder))
}

fn stale_lock(tree: &Tree, folder: &Path) -> Option<Finding> {
    let chart = chart_file(tree, folder, "Chart.yaml")?;
    let lock = chart_file(tree, folder, "Chart.lock")?;
    if chart.api_version() != "v2" || digest_of(&chart, &lock)? == lock.text("digest") {
        return None;
    }

    let message = "Chart.lock is out of sync with the dependencies in Chart.yaml";
    let finding = Finding::error(Rule::RenderError, message).hint(UPDATE);
    Some(finding.at(tree.place(&folder.join("Chart.lock"))))
}

/// `None` where it cannot be worked out: Helm puts a repository's URL in place of its alias first.
fn digest_of(chart: &Value, lock: &Value) -> Option<String> {
    let wanted = Vec::<Hashed>::deserialize(&chart["dependencies"]).ok()?;
    let locked = Vec::<Hashed>::deserialize(&lock["dependencies"]).ok()?;
    if wanted
        .iter()
        .any(|entry| entry.repository.starts_with('@') || entry.repository.starts_with("alias:"))
    {
        return None;
    }

    let encoded = with_go_escapes(&serde_json::to_string(&[wanted, locked]).ok()?);
    Some(format!("sha256:{}", files::sha256(encoded)))
}

fn wrong_local_version(tree: &Tree, folder: &Path) -> Option<Finding> {
    dependencies::read(tree, folder)
        .into_iter()
        .find_map(|dependency| {
            let path = dependency.repository.strip_prefix("file://")?;
            let local = chart_file(tree, &tree.resolve(folder, path).ok()?.real, "Chart.yaml")?;
            let found = plain(&local["version"]);
            if VersionRange::parse(&dependency.version)?.contains(&parse_version(&found)?) {
                return None;
            }

            let message = format!(
                "the dependency {} must have the version {}, and the chart at {path} has {found}",
                dependency.name, dependency.version
            );
            Some(Finding::error(Rule::RenderError, message).hint(format!(
                "ask for that version; if there is a lock, {UPDATE}"
            )))
        })
}
