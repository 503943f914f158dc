//! A chart that nothing declares. Its release is that of `--release-name`, `--values` and `--set`.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;

use super::{BareSource, FolderExtent, FolderKind};
use crate::{
    discover::Loader,
    model::{Finding, Object},
    repo::Tree,
    source::helm::{Helm, Values},
    yaml,
};

const CHART_FILE: &str = "Chart.yaml";

/// What is a chart's own, where it shares the repository's root with all else.
pub const CHART_FOLDERS: &[&str] = &["templates", "charts", "crds", "files", "ci", "tests"];

/// Folders with a chart.
pub struct Charts;

impl FolderKind for Charts {
    fn markers(&self) -> &'static [&'static str] {
        &[CHART_FILE]
    }

    fn extent(&self) -> FolderExtent {
        FolderExtent::WholeFolder
    }

    fn source(
        &self,
        loader: &Loader<'_>,
        folder: &Path,
    ) -> Result<Option<BareSource>, Box<Finding>> {
        // What is wrong with the file, Helm will say.
        let chart = read_chart_file(&loader.tree, folder).unwrap_or_default();
        // A library has no objects.
        if chart.text("type") == "library" {
            return Ok(None);
        }

        Ok(Some(BareSource {
            source: Rc::new(release(loader, folder, chart.text("name"))),
            is_cyclic: false,
            is_only_a_part: false,
        }))
    }
}

/// The files that a source deploys, of those that it reads. A chart at the root reads them all.
pub fn without_bystanders(mut inputs: Vec<PathBuf>) -> Vec<PathBuf> {
    let is_root_chart = |path: &PathBuf| path == Path::new(CHART_FILE);
    if inputs.iter().any(is_root_chart) {
        inputs.retain(|path| {
            is_root_chart(path) || CHART_FOLDERS.iter().any(|folder| path.starts_with(folder))
        });
    }
    inputs
}

fn read_chart_file(tree: &Tree, folder: &Path) -> Option<Value> {
    let file = tree.read_reference(folder, CHART_FILE).ok()?;
    yaml::read_value(&file.text).ok()
}

fn release(loader: &Loader<'_>, folder: &Path, chart_name: &str) -> Helm {
    let options = loader.options;
    let name = match &options.release_name {
        Some(name) => name.clone(),
        None if chart_name.is_empty() => "release".into(),
        None => chart_name.to_lowercase().replace('_', "-"),
    };

    let mut helm = Helm::local(&loader.tree, folder, &name);
    for path in &options.values {
        helm.values.push(match loader.tree.holding(path) {
            Some(inside) => Values::File {
                tree: loader.tree.clone(),
                path: inside,
                optional: false,
            },
            None => Values::Trusted(path.clone()),
        });
    }
    for set in &options.sets {
        helm.flags.push(format!("--set={set}"));
    }
    helm
}
