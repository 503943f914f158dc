//! Everything that a kustomization reads. Kustomize then runs on a copy of just that, so a path that was not vetted
//! here leads nowhere, and the checkout is never written to.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::kustomization;
use crate::{
    model::{Finding, Object, Rule, SourceFile},
    repo::tree::{Tree, copy},
    source::kustomize,
    yaml,
};

#[derive(Default)]
pub struct Closure {
    /// Those that do not exist are kept too: deleting a file is a change to whatever names it.
    files: BTreeSet<PathBuf>,
    /// From each symlink to its target.
    links: Vec<(PathBuf, PathBuf)>,
    /// Folders where a file that comes or goes changes the build.
    pub watched: Vec<PathBuf>,
    pub remotes: Vec<String>,
    /// A remote base, or a plugin configuration that is itself built: the paths in those could not be vetted.
    pub has_unseen_parts: bool,
    pub is_cyclic: bool,
    pub refusal: Option<Box<Finding>>,
}

impl Closure {
    pub fn of(tree: &Tree, folder: &Path, top: &Value) -> Self {
        let mut closure = Self::default();
        closure.files.extend(kustomize::file_in(tree, folder));
        closure.kustomization(tree, &mut vec![folder.into()], top);
        closure
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files
            .iter()
            .chain(self.links.iter().map(|(link, _)| link))
            .chain(&self.watched)
            .map(PathBuf::as_path)
    }

    pub fn stage(&self, tree: &Tree, to: &Path) -> std::io::Result<()> {
        for file in self.files.iter().filter(|file| tree.is_file(file)) {
            copy(&tree.root.join(file), &to.join(file))?;
        }
        for (link, target) in self
            .links
            .iter()
            .filter(|(link, _)| to.join(link).symlink_metadata().is_err())
        {
            to.join(link)
                .parent()
                .map(std::fs::create_dir_all)
                .transpose()?;
            std::os::unix::fs::symlink(to.join(target), to.join(link))?;
        }
        Ok(())
    }

    /// `trail` holds the folders that led here, this one last.
    fn kustomization(&mut self, tree: &Tree, trail: &mut Vec<PathBuf>, file: &Value) {
        let Some(folder) = trail.last().cloned() else {
            return;
        };
        self.configuration(tree, &folder, file);
        let plugins = kustomization::PLUGIN_LISTS
            .iter()
            .flat_map(|key| file.texts(key))
            .map(|entry| (entry, true));
        for (entry, is_plugin) in kustomization::resources(file)
            .map(|entry| (entry, false))
            .chain(plugins)
        {
            if is_plugin && kustomization::looks_inline(entry) {
                self.plugins(tree, &folder, entry);
            }
            let Some(path) = self.add(tree, &folder, entry) else {
                continue;
            };
            if !tree.is_dir(&path) {
                tree.read(&path)
                    .iter()
                    .filter(|_| is_plugin)
                    .for_each(|source| self.plugins(tree, &folder, &source.text));
                continue;
            }
            self.has_unseen_parts |= is_plugin;
            self.is_cyclic |= trail.contains(&path);
            let name = kustomize::file_in(tree, &path)
                .unwrap_or_else(|| path.join(kustomization::FILE_NAMES[0]));
            if !self.files.contains(&name)
                && self
                    .add(tree, Path::new(""), &name.to_string_lossy())
                    .is_some()
            {
                self.files.insert(name);
                trail.push(path.clone());
                match kustomize::read(tree, &path) {
                    Ok(inner) => self.kustomization(tree, trail, &inner),
                    Err(finding) => self.refuse(*finding),
                }
                trail.pop();
            }
        }
    }

    fn plugins(&mut self, tree: &Tree, folder: &Path, text: &str) {
        let source = std::sync::Arc::new(SourceFile {
            text: text.into(),
            ..Default::default()
        });
        let contents = yaml::read_documents(&source, yaml::Dialect::Kustomize);
        self.has_unseen_parts |= !contents.findings.is_empty();
        for document in &contents.manifests {
            match kustomization::with_usual_keys(&document.object)
                .filter(|it| it.is_object() && it["items"].is_null())
            {
                Some(plugin) => self.configuration(tree, folder, &plugin),
                None => self.has_unseen_parts = true,
            }
        }
    }

    fn configuration(&mut self, tree: &Tree, folder: &Path, config: &Value) {
        for entry in kustomization::files(config) {
            self.add(tree, folder, entry);
        }
        let own = (config.kind() == "HelmChartInflationGenerator").then_some(config);
        self.has_unseen_parts |= config.get("helmChartInflationGenerator").is_some();
        for chart in config.list("helmCharts").iter().chain(own) {
            let globals = own.unwrap_or(&config["helmGlobals"]);
            // Kustomize hands these to helm as they are, and `configHome` is where helm looks for plugins to run.
            let is_flag = |value: &Value| {
                value
                    .texts("")
                    .chain(value.as_str())
                    .any(|text| text.starts_with('-'))
            };
            if chart.entries("").any(|(_, value)| is_flag(value))
                || globals.get("configHome").is_some()
                || chart.text("name").contains("..")
            {
                let finding = Finding::error(
                    Rule::RenderError,
                    "a chart of this kustomization sets `configHome`, \
                     or a value that helm would take for a flag or a path",
                );
                self.refuse(
                    finding
                        .hint("remove it")
                        .at(tree.place(&folder.join(kustomization::FILE_NAMES[0]))),
                );
            }
            self.remotes
                .extend(chart.optional_text("repo").map(Into::into));
            if let Some(home) = self.add(
                tree,
                folder,
                globals.optional_text("chartHome").unwrap_or("charts"),
            ) {
                tree.walk(&home, |_| {})
                    .iter()
                    .for_each(|file| _ = self.add(tree, Path::new(""), &file.to_string_lossy()));
                self.watched.push(home);
            }
        }
    }

    /// Returns the real path of a local entry.
    fn add(&mut self, tree: &Tree, folder: &Path, entry: &str) -> Option<PathBuf> {
        // Whatever else an entry looks like, Kustomize may in the end try it as a path.
        let place =
            || tree.place(&kustomize::file_in(tree, folder).unwrap_or_else(|| folder.join(entry)));
        let resolved = tree
            .resolve(folder, entry)
            .map_err(|finding| self.refuse(finding.at(place())))
            .ok()?;
        if crate::repo::url::is_remote(entry)
            && !kustomization::looks_inline(entry)
            && !tree.root.join(&resolved.real).exists()
        {
            self.remotes.push(entry.into());
            self.has_unseen_parts = true;
            return None;
        }
        if resolved.named != resolved.real {
            self.links.push((resolved.named, resolved.real.clone()));
        }
        if !tree.is_dir(&resolved.real) {
            self.files.insert(resolved.real.clone());
        }
        Some(resolved.real)
    }

    fn refuse(&mut self, finding: Finding) {
        self.refusal.get_or_insert(finding.into());
    }
}
