//! A chart that nothing declares. It has the releases that `charts` in `.kubevet.yaml` lists, or else
//! the one that the options describe.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{BareFolder, FolderExtent, FolderKind, folder_draft};
use crate::{
    deployer::{
        UnitDraft, clusters,
        helm::{HelmUser, ReleaseOptions, add_release},
    },
    discover::{
        Loader,
        walk::{Candidate, Naming},
    },
    model::{ClusterRef, Finding, Object, Provenance},
    repo::Tree,
    source::helm::{Helm, SetFile, Values},
    yaml,
};

pub const CHART_FILE: &str = "Chart.yaml";

/// What is a chart's own, where it shares the repository's root with all else.
pub const CHART_FOLDERS: &[&str] = &["templates", "charts", "crds", "files", "ci", "tests"];

/// What the options say of the charts that nothing declares. Every path is canonical.
#[derive(Clone, Debug, Default)]
pub struct ChartOptions {
    pub release_name: Option<String>,
    pub values: Vec<PathBuf>,
    /// Each is whole, such as `--set=a=b`.
    pub flags: Vec<String>,
    /// Each `--set-file`, with its key.
    pub files: Vec<(String, PathBuf)>,
    pub listed: Vec<ListedRelease>,
    /// Absent if another deployer gets what `helm template` prints.
    pub helm: Option<ReleaseOptions>,
}

/// An entry of `charts` in `.kubevet.yaml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct ListedRelease {
    /// The folder of the chart.
    pub path: PathBuf,
    /// The name of the release. The default is that of `release-name`.
    release: Option<String>,
    /// The default is that of `namespace`.
    namespace: Option<String>,
    /// Its values files. If `clusters` maps the last of them, the release goes to that cluster.
    #[serde(default)]
    pub values: Vec<PathBuf>,
}

/// Folders with a chart.
pub struct Charts;

impl FolderKind for Charts {
    fn markers(&self) -> &'static [&'static str] {
        &[CHART_FILE]
    }

    fn extent(&self) -> FolderExtent {
        FolderExtent::WholeFolder
    }

    fn units(
        &self,
        loader: &Loader<'_>,
        candidate: &Candidate,
    ) -> Result<BareFolder, Box<Finding>> {
        let folder = &candidate.path;
        let options = &loader.options.charts;

        // What is wrong with the file, Helm will say.
        let chart = read_chart_file(&loader.tree, folder).unwrap_or_default();
        let mut found = BareFolder::default();

        // A library has no objects. Helm refuses one, but only if it is told to install that.
        let user = options.helm.as_ref().map(|helm| helm.user);
        let is_installed = candidate.naming == Naming::Named && user == Some(HelmUser::Command);
        if chart.text("type") == "library" && !is_installed {
            return Ok(found);
        }

        let path = loader.tree.in_checkout(folder);
        let listed = options.listed.iter();
        for (index, release) in listed.filter(|release| release.path == path).enumerate() {
            let mut draft = release.draft(loader, folder, chart.text("name"));
            draft.unit.id.provenance = Provenance::Listed(path.clone(), index);
            found.drafts.push(draft);
        }
        if found.drafts.is_empty() {
            let release = ListedRelease::default();
            found
                .drafts
                .push(release.draft(loader, folder, chart.text("name")));
        }
        Ok(found)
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

impl ListedRelease {
    fn draft(&self, loader: &Loader<'_>, folder: &Path, chart_name: &str) -> UnitDraft {
        let mut draft = folder_draft(loader, folder);
        let unit = &mut draft.unit;
        if self.namespace.is_some() {
            unit.namespace.clone_from(&self.namespace);
        }
        if let Some(environment) = self.environment(&loader.tree) {
            unit.label += &format!(" ({environment})");
        }
        if let Some(context) = self.context(loader) {
            unit.id.cluster = ClusterRef::Context(context.into());
        }

        let chart = self.chart(loader, folder, chart_name);
        match &loader.options.charts.helm {
            Some(options) => add_release(&mut draft, chart, options.clone()),
            None => draft.add_source(chart),
        }
        draft
    }

    /// What tells it from the chart's other releases, such as `prod/shop, values/prod.yaml`.
    fn environment(&self, tree: &Tree) -> Option<String> {
        let names: Vec<_> = self
            .namespace
            .iter()
            .chain(&self.release)
            .cloned()
            .collect();
        let mut parts = vec![names.join("/")];
        parts.extend(
            self.last_values(tree)
                .map(|file| file.display().to_string()),
        );

        parts.retain(|part| !part.is_empty());
        Some(parts.join(", ")).filter(|environment| !environment.is_empty())
    }

    fn context<'a>(&self, loader: &Loader<'a>) -> Option<&'a str> {
        let file = self.last_values(&loader.tree)?;
        let mapping = clusters::with_longest_path(&loader.options.clusters, &file)?;
        Some(&mapping.context)
    }

    fn last_values(&self, tree: &Tree) -> Option<PathBuf> {
        tree.holding(self.values.last()?)
    }

    fn chart(&self, loader: &Loader<'_>, folder: &Path, chart_name: &str) -> Helm {
        let options = &loader.options.charts;
        let name = match self.release.as_ref().or(options.release_name.as_ref()) {
            Some(name) => name.clone(),
            None if chart_name.is_empty() => "release".into(),
            None => chart_name.to_lowercase().replace('_', "-"),
        };

        let mut helm = Helm::local(&loader.tree, folder, &name);
        for path in options.values.iter().chain(&self.values) {
            helm.values.push(values_at(loader, path));
        }
        for (name, path) in &options.files {
            helm.files.push(SetFile {
                name: name.clone(),
                contents: values_at(loader, path),
            });
        }
        helm.flags.clone_from(&options.flags);
        helm
    }
}

fn values_at(loader: &Loader<'_>, path: &Path) -> Values {
    match loader.tree.holding(path) {
        Some(inside) => Values::File {
            tree: loader.tree.clone(),
            path: inside,
            optional: false,
        },
        None => Values::Trusted(path.into()),
    }
}
