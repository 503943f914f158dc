//! A chart's folder with its `file://` dependencies, each file vetted to stay in the repository.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::remote_chart::RemoteChart;
use crate::{
    model::{Finding, Object},
    repo::tree::Tree,
    yaml,
};

/// Ends a cycle of links or dependencies.
const MAX_FOLDERS: usize = 200;

#[derive(Default)]
pub struct LocalChart {
    pub folder: PathBuf,
    /// Each file's place in the chart as Helm will see it, and its real path.
    pub files: Vec<(PathBuf, PathBuf)>,
    pub folders: Vec<PathBuf>,
    pub missing: Vec<(PathBuf, RemoteChart)>,
    pub refusal: Option<Box<Finding>>,
}

impl LocalChart {
    pub fn of(tree: &Tree, folder: &Path) -> Self {
        let mut chart = Self {
            folder: folder.into(),
            ..Self::default()
        };
        chart.add_chart(tree, folder, Path::new(""));
        chart
    }

    fn add_files(&mut self, tree: &Tree, folder: &Path, place: &Path) {
        self.folders.push(folder.into());
        for file in tree.walk(folder, |_| {}) {
            let inside = place.join(file.strip_prefix(folder).unwrap_or(&file));
            match tree.resolve(Path::new(""), &file) {
                Ok(linked)
                    if tree.is_dir(&linked.real)
                        && self.folders.len() < MAX_FOLDERS
                        && !folder.starts_with(&linked.real) =>
                {
                    self.add_files(tree, &linked.real, &inside)
                }
                Ok(resolved) => self.files.extend(
                    tree.is_file(&resolved.real)
                        .then_some((inside, resolved.real)),
                ),
                Err(finding) => {
                    _ = self
                        .refusal
                        .get_or_insert(finding.at(tree.place(&file)).into())
                }
            }
        }
    }

    fn add_chart(&mut self, tree: &Tree, folder: &Path, place: &Path) {
        self.add_files(tree, folder, place);
        let dependencies = |names: [&str; 2]| {
            let files = names.into_iter().filter_map(|name| {
                yaml::read_value(&tree.read_reference(folder, name).ok()?.text).ok()
            });
            files
                .flat_map(|file| file.list("dependencies").to_vec())
                .collect::<Vec<Value>>()
        };
        let locked = dependencies(["Chart.lock", "requirements.lock"]);
        for dependency in dependencies(["Chart.yaml", "requirements.yaml"]) {
            let (name, repository) = (dependency.text("name"), dependency.text("repository"));
            let slot = place.join("charts").join(name);
            let archive = Regex::new(&format!(
                r"^{}-v?\d.*\.tgz$",
                regex::escape(&slot.to_string_lossy())
            ))
            .ok();
            let vendored = self.files.iter().any(|(it, _)| {
                it.starts_with(&slot)
                    || archive
                        .as_ref()
                        .is_some_and(|archive| archive.is_match(&it.to_string_lossy()))
            });
            if vendored
                || repository.is_empty()
                || name.contains(['/', '\\'])
                || name.starts_with('.')
                || self.folders.len() >= MAX_FOLDERS
            {
                continue;
            }
            match repository
                .strip_prefix("file://")
                .map(|path| tree.resolve(folder, path))
            {
                Some(Ok(local)) => self.add_chart(tree, &local.real, &slot),
                Some(Err(finding)) => {
                    _ = self
                        .refusal
                        .get_or_insert(finding.at(tree.place(&folder.join("Chart.yaml"))).into())
                }
                None => {
                    let version = crate::model::plain(
                        &locked
                            .iter()
                            .find(|it| it.text("name") == name)
                            .unwrap_or(&dependency)["version"],
                    );
                    self.missing.push((
                        place.join(format!("charts/{name}.tgz")),
                        RemoteChart {
                            repository: repository.into(),
                            name: name.into(),
                            version,
                        },
                    ));
                }
            }
        }
    }
}
