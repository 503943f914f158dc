//! The charts that a chart depends on, as its `Chart.yaml` and its lock file list them.

use std::path::Path;

use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use crate::{model::plain, repo::Tree, yaml};

/// The second of each is for charts of `apiVersion: v1`.
const DECLARING_FILES: [&str; 2] = ["Chart.yaml", "requirements.yaml"];
const LOCK_FILES: [&str; 2] = ["Chart.lock", "requirements.lock"];

/// One entry of `dependencies`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChartDependency {
    #[serde(deserialize_with = "scalar_as_text")]
    pub name: String,
    /// A URL or a `file://` path. It is empty for a chart that is kept in `charts/`.
    #[serde(deserialize_with = "scalar_as_text")]
    pub repository: String,
    #[serde(deserialize_with = "scalar_as_text")]
    pub version: String,
}

impl ChartDependency {
    /// Whether the name is safe to use as that of a file in `charts/`.
    pub fn has_plain_name(&self) -> bool {
        !self.name.contains(['/', '\\']) && !self.name.starts_with('.')
    }
}

#[derive(Deserialize)]
struct DependencyFile {
    dependencies: Option<Vec<ChartDependency>>,
}

/// The dependencies of the chart in `folder`, each at its locked version if it has one.
pub fn read(tree: &Tree, folder: &Path) -> Vec<ChartDependency> {
    let locked = listed_in(tree, folder, LOCK_FILES);
    let mut dependencies = listed_in(tree, folder, DECLARING_FILES);
    for dependency in &mut dependencies {
        if let Some(lock) = locked.iter().find(|lock| lock.name == dependency.name) {
            dependency.version.clone_from(&lock.version);
        }
    }
    dependencies
}

fn listed_in(tree: &Tree, folder: &Path, names: [&str; 2]) -> Vec<ChartDependency> {
    let lists = names
        .iter()
        .filter_map(|name| read_list(tree, folder, name));
    lists.flatten().collect()
}

fn read_list(tree: &Tree, folder: &Path, name: &str) -> Option<Vec<ChartDependency>> {
    let value = chart_file(tree, folder, name)?;
    DependencyFile::deserialize(value).ok()?.dependencies
}

/// `None` also for a file that is broken, which is Helm's to report.
pub(super) fn chart_file(tree: &Tree, folder: &Path, name: &str) -> Option<Value> {
    let file = tree.read_reference(folder, name).ok()?;
    yaml::read_value(&file.text).ok()
}

/// Helm takes `version: 1.2` for the string that was meant.
pub(super) fn scalar_as_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Array(_) | Value::Object(_) => Err(D::Error::custom("expected a scalar")),
        scalar => Ok(plain(&scalar)),
    }
}
