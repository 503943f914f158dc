//! Everything that a kustomization reads. Kustomize then runs on a copy of just that, so a path
//! that was not vetted here leads nowhere, and the checkout is never written to.

mod entries;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use self::entries::{ChartEntry, looks_inline};
use super::kustomization::{self, FILE_NAMES, expected_file, file_in, with_usual_keys};
use crate::{
    model::{Finding, Rule, SourceFile},
    repo::{Listing, Tree, url},
    system::files,
    yaml::{self, Dialect},
};

/// The files, folders and remotes that one build reaches.
#[derive(Default)]
pub struct Closure {
    /// Those that do not exist are kept too: deleting a file is a change to whatever names it.
    files: BTreeSet<PathBuf>,
    symlinks: Vec<Symlink>,
    /// The kustomizations, and the patches and values that they name, from the outermost in.
    pub overrides: Vec<PathBuf>,
    /// Folders where a file that comes or goes changes the build.
    pub watched: Vec<PathBuf>,
    /// The URLs of remote bases and chart repositories.
    pub remotes: Vec<String>,
    /// A remote base, or a plugin configuration that is itself built: the paths in those could not
    /// be vetted.
    pub has_unseen_parts: bool,
    /// A kustomization includes itself, directly or not.
    pub is_cyclic: bool,
    /// The first reason not to run Kustomize at all.
    pub refusal: Option<Box<Finding>>,
}

struct Symlink {
    path: PathBuf,
    target: PathBuf,
}

impl Closure {
    /// Follows every entry of `top`, which stands for the kustomization of `folder`.
    pub fn of(tree: &Tree, folder: &Path, top: &Value) -> Self {
        let mut search = ClosureSearch {
            tree,
            trail: Vec::new(),
            found: Self::default(),
        };
        if let Some(file) = file_in(tree, folder) {
            search.found.overrides.extend(
                tree.resolve(Path::new(""), &file)
                    .ok()
                    .map(|file| file.real),
            );
            search.found.files.insert(file);
        }
        search.follow_kustomization(folder, top);
        search.found
    }

    /// Every path whose change changes the build.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let symlinks = self.symlinks.iter().map(|symlink| &symlink.path);
        let paths = self.files.iter().chain(symlinks).chain(&self.watched);
        paths.map(PathBuf::as_path)
    }

    /// Copies the files to the folder `copy`, with symlinks that stay inside it.
    pub fn stage(&self, tree: &Tree, copy: &Path) -> io::Result<()> {
        for file in &self.files {
            if tree.is_file(file) {
                tree.copy_out(file, &copy.join(file))?;
            }
        }

        for symlink in &self.symlinks {
            let link = copy.join(&symlink.path);
            let is_taken = link.symlink_metadata().is_ok();
            if !is_taken {
                files::symlink(&link, &copy.join(&symlink.target))?;
            }
        }
        Ok(())
    }
}

/// In each of its methods, `folder` is that of the kustomization whose entry is followed.
struct ClosureSearch<'a> {
    tree: &'a Tree,
    /// The folders of the kustomizations that led here.
    trail: Vec<PathBuf>,
    found: Closure,
}

impl ClosureSearch<'_> {
    fn follow_kustomization(&mut self, folder: &Path, kustomization: &Value) {
        self.trail.push(folder.into());

        self.follow_files_and_charts(folder, kustomization);
        for entry in entries::resources(kustomization) {
            self.follow_resource(folder, entry);
        }
        for entry in entries::plugins(kustomization) {
            self.follow_plugin(folder, entry);
        }

        self.trail.pop();
    }

    fn follow_resource(&mut self, folder: &Path, entry: &str) {
        if let Some(path) = self.add(folder, entry)
            && self.tree.is_dir(&path)
        {
            self.follow_base(&path);
        }
    }

    /// Follows the kustomization in `base`, unless another entry has led there before.
    fn follow_base(&mut self, base: &Path) {
        if self.trail.iter().any(|folder| folder == base) {
            self.found.is_cyclic = true;
        }

        let file = expected_file(self.tree, base);
        if self.found.files.contains(&file) {
            return;
        }
        let Some(real) = self.add_from_root(&file) else {
            return;
        };
        self.found.overrides.push(real);
        self.found.files.insert(file);

        match kustomization::read(self.tree, base) {
            Ok(inner) => self.follow_kustomization(base, &inner),
            Err(finding) => self.refuse(*finding),
        }
    }

    fn follow_plugin(&mut self, folder: &Path, entry: &str) {
        if looks_inline(entry) {
            self.follow_plugin_configs(folder, entry);
        }
        let Some(path) = self.add(folder, entry) else {
            return;
        };

        if self.tree.is_dir(&path) {
            self.found.has_unseen_parts = true;
            self.follow_base(&path);
        } else if let Ok(file) = self.tree.read(&path) {
            self.follow_plugin_configs(folder, &file.text);
        }
    }

    fn follow_plugin_configs(&mut self, folder: &Path, text: &str) {
        let file = Arc::new(SourceFile {
            text: text.into(),
            ..SourceFile::default()
        });
        let contents = yaml::read_documents(&file, Dialect::Kustomize);
        if !contents.findings.is_empty() {
            self.found.has_unseen_parts = true;
        }

        for document in &contents.manifests {
            match with_usual_keys(&document.object) {
                Some(config) if config.is_object() && config["items"].is_null() => {
                    self.follow_files_and_charts(folder, &config);
                }
                _ => self.found.has_unseen_parts = true,
            }
        }
    }

    fn follow_files_and_charts(&mut self, folder: &Path, config: &Value) {
        let generated_from = entries::of_generators(config);
        for entry in entries::files(config) {
            if let Some(path) = self.add(folder, entry)
                && !generated_from.contains(&entry)
            {
                self.found.overrides.push(path);
            }
        }
        for chart in entries::charts(config) {
            self.follow_chart(folder, &chart);
        }

        // The deprecated form of `helmCharts` is not vetted.
        if config.get("helmChartInflationGenerator").is_some() {
            self.found.has_unseen_parts = true;
        }
    }

    fn follow_chart(&mut self, folder: &Path, chart: &ChartEntry<'_>) {
        if chart.could_steer_helm() {
            let message = "a chart of this kustomization sets `configHome`, \
                           or a value that helm would take for a flag or a path";
            let place = self.tree.place(&folder.join(FILE_NAMES[0]));
            let finding = Finding::error(Rule::RenderError, message).hint("remove it");
            self.refuse(finding.at(place));
        }
        if let Some(repository) = chart.repository() {
            self.found.remotes.push(repository.into());
        }

        let Some(home) = self.add(folder, chart.home()) else {
            return;
        };
        for file in self.tree.list(&home, Listing::All) {
            self.add_from_root(&file);
        }
        self.found.watched.push(home);
    }

    /// Records what `entry` names. Returns its real path, unless it is remote or refused.
    fn add(&mut self, folder: &Path, entry: &str) -> Option<PathBuf> {
        // Whatever else an entry looks like, Kustomize may in the end try it as a path.
        let resolved = match self.tree.resolve(folder, entry) {
            Ok(resolved) => resolved,
            Err(finding) => {
                self.refuse_entry(*finding, folder, entry);
                return None;
            }
        };

        if url::is_remote(entry) && !looks_inline(entry) && !self.tree.exists(&resolved.real) {
            self.found.remotes.push(entry.into());
            self.found.has_unseen_parts = true;
            return None;
        }

        if let Some(why) = self.tree.why_omitted(&resolved.real) {
            let message = format!("the artifact lacks `{entry}`, since {why}");
            let finding = Finding::error(Rule::RenderError, message)
                .hint("have the source keep it, or take it out of the kustomization");
            self.refuse_entry(finding, folder, entry);
        }
        if resolved.named != resolved.real {
            self.found.symlinks.push(Symlink {
                path: resolved.named,
                target: resolved.real.clone(),
            });
        }
        if !self.tree.is_dir(&resolved.real) {
            self.found.files.insert(resolved.real.clone());
        }
        Some(resolved.real)
    }

    fn add_from_root(&mut self, path: &Path) -> Option<PathBuf> {
        self.add(Path::new(""), &path.to_string_lossy())
    }

    fn refuse_entry(&mut self, finding: Finding, folder: &Path, entry: &str) {
        let file = file_in(self.tree, folder).unwrap_or_else(|| folder.join(entry));
        self.refuse(finding.at(self.tree.place(&file)));
    }

    fn refuse(&mut self, finding: Finding) {
        if self.found.refusal.is_none() {
            self.found.refusal = Some(finding.into());
        }
    }
}
