//! A chart's folder with its `file://` dependencies, each file vetted to stay in the repository.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    RemoteChart,
    dependencies::{self, ChartDependency},
};
use crate::{
    model::{Finding, SourceFile},
    repo::{Listing, Tree},
    source::Input,
};

/// Ends a cycle of links or dependencies.
const MAX_FOLDERS: usize = 200;

/// A chart in the repository, laid out as Helm needs it: with its dependencies in `charts/`.
pub struct LocalChart {
    pub tree: Arc<Tree>,
    pub folder: PathBuf,
    /// Its own and those of its local dependencies: from where Helm will see each, to where the
    /// repository has it.
    pub files: BTreeMap<PathBuf, PathBuf>,
    pub to_fetch: Vec<RemoteDependency>,
    /// Its own `charts/` does not have all that it depends on.
    pub lacks_a_dependency: bool,
    /// The first reason not to run Helm at all.
    pub refusal: Option<Box<Finding>>,
    /// Those that the files came from. A file that comes or goes there changes the chart.
    folders: Vec<PathBuf>,
}

/// A dependency that the repository has no copy of.
pub struct RemoteDependency {
    /// Where Helm will see its archive.
    pub in_chart: PathBuf,
    pub chart: RemoteChart,
}

impl LocalChart {
    pub fn of(tree: &Arc<Tree>, folder: &Path) -> Self {
        let mut chart = Self {
            tree: tree.clone(),
            folder: folder.into(),
            files: BTreeMap::new(),
            to_fetch: Vec::new(),
            lacks_a_dependency: false,
            refusal: None,
            folders: Vec::new(),
        };
        chart.add_chart(folder, Path::new(""));
        chart
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        let tree = &self.tree;
        let paths = self.files.values().chain(&self.folders);
        paths.map(|path| Input { tree, path })
    }

    /// The file that Helm sees at `in_chart`.
    pub fn read(&self, in_chart: &Path) -> Option<Arc<SourceFile>> {
        self.tree.read(self.files.get(in_chart)?).ok()
    }

    /// Adds the chart in the repository's `folder`, for Helm to see at `in_chart`.
    fn add_chart(&mut self, folder: &Path, in_chart: &Path) {
        self.add_folder(folder, in_chart);
        for dependency in dependencies::read(&self.tree, folder) {
            self.add_dependency(dependency, folder, &in_chart.join("charts"));
        }
    }

    fn add_folder(&mut self, folder: &Path, in_chart: &Path) {
        self.folders.push(folder.into());
        for file in self.tree.list(folder, Listing::All) {
            let in_chart = in_chart.join(file.strip_prefix(folder).unwrap_or(&file));
            let real = match self.tree.resolve(Path::new(""), &file) {
                Ok(resolved) => resolved.real,
                Err(finding) => {
                    self.refuse(*finding, &file);
                    continue;
                }
            };

            let leads_back = folder.starts_with(&real);
            if self.tree.is_file(&real) {
                self.files.insert(in_chart, real);
            } else if self.tree.is_dir(&real) && !leads_back && self.has_room() {
                self.add_folder(&real, &in_chart);
            }
        }
    }

    /// `folder` is that of the chart that declares it, and `charts` is where Helm looks for it.
    fn add_dependency(&mut self, dependency: ChartDependency, folder: &Path, charts: &Path) {
        let unpacked = charts.join(&dependency.name);
        let can_be_added = !dependency.repository.is_empty() && dependency.has_plain_name();
        if !can_be_added || self.is_vendored(&unpacked) || !self.has_room() {
            return;
        }

        self.lacks_a_dependency |= folder == self.folder;

        if let Some(path) = dependency.repository.strip_prefix("file://") {
            match self.tree.resolve(folder, path) {
                Ok(local) => self.add_chart(&local.real, &unpacked),
                Err(finding) => self.refuse(*finding, &folder.join("Chart.yaml")),
            }
            return;
        }

        self.to_fetch.push(RemoteDependency {
            in_chart: charts.join(format!("{}.tgz", dependency.name)),
            chart: RemoteChart {
                repository: dependency.repository,
                name: dependency.name,
                version: dependency.version,
            },
        });
    }

    /// Whether the chart has a dependency already: in the folder `unpacked`, or as its archive.
    fn is_vendored(&self, unpacked: &Path) -> bool {
        let mut files = self.files.keys();
        files.any(|file| file.starts_with(unpacked) || is_archive_of(file, unpacked))
    }

    fn has_room(&self) -> bool {
        self.folders.len() < MAX_FOLDERS
    }

    fn refuse(&mut self, finding: Finding, file: &Path) {
        if self.refusal.is_none() {
            self.refusal = Some(finding.at(self.tree.place(file)).into());
        }
    }
}

/// `redis-1.2.3.tgz` is an archive of `redis`, and `redis-ha-1.2.3.tgz` is not.
fn is_archive_of(file: &Path, unpacked: &Path) -> bool {
    let file = file.to_string_lossy();
    let Some(rest) = file.strip_prefix(&format!("{}-", unpacked.display())) else {
        return false;
    };
    let version = rest.strip_prefix('v').unwrap_or(rest);
    version.starts_with(|first: char| first.is_ascii_digit()) && version.ends_with(".tgz")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::model::Rule;

    const NEEDS_REDIS: &str =
        "dependencies: [{name: redis, version: 1.2, repository: 'oci://charts.example'}]";

    fn chart_in(tree: Tree) -> LocalChart {
        LocalChart::of(&Arc::new(tree), Path::new("web"))
    }

    #[test]
    fn a_local_dependency_is_laid_out_under_charts() {
        let chart = chart_in(Tree::of_files(&[
            (
                "web/Chart.yaml",
                "dependencies: [{name: lib, repository: 'file://../common'}]",
            ),
            ("common/Chart.yaml", "name: lib"),
        ]));

        let dependency = chart.read(Path::new("charts/lib/Chart.yaml")).unwrap();
        assert_eq!(dependency.text, "name: lib");
    }

    #[rstest]
    #[case("", "1.2")]
    #[case("dependencies: [{name: redis, version: 1.2.7}]", "1.2.7")]
    fn a_remote_dependency_is_fetched_at_its_locked_version(
        #[case] lock: &str,
        #[case] version: &str,
    ) {
        let files = [("web/Chart.yaml", NEEDS_REDIS), ("web/Chart.lock", lock)];
        let chart = chart_in(Tree::of_files(&files));

        assert_eq!(chart.to_fetch[0].in_chart, Path::new("charts/redis.tgz"));
        assert_eq!(chart.to_fetch[0].chart.version, version);
    }

    #[rstest]
    #[case("web/charts/redis/Chart.yaml", 0)]
    #[case("web/charts/redis-v1.2.7.tgz", 0)]
    #[case("web/charts/redis-ha-1.2.7.tgz", 1)]
    fn a_vendored_dependency_is_not_fetched(#[case] vendored: &str, #[case] fetched: usize) {
        let files = [("web/Chart.yaml", NEEDS_REDIS), (vendored, "")];
        assert_eq!(chart_in(Tree::of_files(&files)).to_fetch.len(), fetched);
    }

    #[test]
    fn a_symlink_out_of_the_repository_is_refused() {
        let chart = chart_in(Tree::of_files(&[]).with_symlink("web/files", "../.."));
        assert_eq!(chart.refusal.unwrap().rule, Rule::OutsideRepository);
    }

    #[test]
    fn a_chart_that_depends_on_itself_ends() {
        let text = "dependencies: [{name: web, repository: 'file://.'}]";
        let chart = chart_in(Tree::of_files(&[("web/Chart.yaml", text)]));
        assert_eq!(chart.folders.len(), MAX_FOLDERS);
    }
}
