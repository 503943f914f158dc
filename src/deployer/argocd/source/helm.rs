//! A Helm source: a chart, and the values that the Application gives it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ApplicationSource, RepoServer, SourceFolder};
use crate::{
    deployer::{declare::typed::Unquoted, helm::set_argument},
    repo::{
        Listing, Obstacle, Tree,
        glob::{self, Star},
    },
    source::helm::{Helm, RemoteChart, SetFile, Values},
};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A source's `helm` block.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmOptions {
    release_name: Option<String>,
    namespace: Option<String>,
    value_files: Vec<String>,
    ignore_missing_value_files: bool,
    values: Option<String>,
    /// It takes the place of `values`.
    values_object: Option<Map<String, Value>>,
    parameters: Vec<HelmParameter>,
    file_parameters: Vec<FileParameter>,
    kube_version: Option<Unquoted>,
    api_versions: Vec<String>,
    skip_crds: bool,
    skip_schema_validation: bool,
    skip_tests: bool,
    // These only make the block fix the source's type.
    version: Unquoted,
    pass_credentials: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct HelmParameter {
    name: String,
    value: Unquoted,
    force_string: bool,
}

#[derive(Clone, Deserialize, Serialize)]
struct FileParameter {
    name: String,
    path: String,
}

/// One file, or a pattern for several, that a chart takes values from.
struct WantedFile<'a> {
    entry: &'a str,
    is_optional: bool,
}

impl RepoServer<'_> {
    pub(super) fn remote_chart(
        &self,
        source: &ApplicationSource,
        name: &str,
    ) -> Result<Helm, Obstacle> {
        let url = &source.repo_url;
        // Argo CD has OCI registries written without a scheme.
        let scheme = if url.contains("://") { "" } else { "oci://" };
        let chart = RemoteChart {
            repository: format!("{scheme}{url}"),
            name: name.into(),
            version: source.target_revision.to_string(),
        };
        self.configure(Helm::remote(chart, self.release(source)), source, None)
    }

    pub(super) fn local_chart(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
    ) -> Result<Helm, Obstacle> {
        let helm = Helm::local(&folder.tree, &folder.path, self.release(source));
        self.configure(helm, source, Some(folder))
    }

    fn release<'a>(&'a self, source: &'a ApplicationSource) -> &'a str {
        let own = source.helm.release_name.as_deref();
        own.unwrap_or(&self.application.metadata.name)
    }

    /// `chart` is absent for a remote one.
    fn configure(
        &self,
        mut helm: Helm,
        source: &ApplicationSource,
        chart: Option<&SourceFolder>,
    ) -> Result<Helm, Obstacle> {
        let options = &source.helm;
        for entry in &options.value_files {
            let is_optional = options.ignore_missing_value_files;
            let wanted = WantedFile { entry, is_optional };
            helm.values.extend(self.files(&wanted, source, chart)?);
        }
        if let Some(text) = options.inline_values() {
            helm.values.push(Values::Text(text));
        }

        for parameter in &options.parameters {
            let value = self.expand(&parameter.value, source);
            helm.flags.push(parameter.flag(&value));
        }
        for parameter in &options.file_parameters {
            for file in self.files(&parameter.wanted()?, source, chart)? {
                helm.files.push(SetFile {
                    name: parameter.name.clone(),
                    contents: file,
                });
            }
        }

        helm.namespace.clone_from(&options.namespace);
        helm.includes_crds = !options.skip_crds;
        helm.flags.extend(options.other_flags());
        Ok(helm)
    }

    /// `$name/…` is in the source with that `ref`, `/…` is from the repository's root, and the rest
    /// is in the chart.
    fn files(
        &self,
        wanted: &WantedFile<'_>,
        source: &ApplicationSource,
        chart: Option<&SourceFolder>,
    ) -> Result<Vec<Values>, Obstacle> {
        let entry = wanted.entry;
        if entry.contains("://") {
            let why = format!("the values at {entry} are fetched by Argo CD");
            return Err(Obstacle::Unsupported(why));
        }

        let root = Path::new("");
        let (first, rest) = entry.split_once('/').unwrap_or((entry, ""));
        if let Some(lender) = self.source_named(first) {
            return wanted.find(&self.tree_of(lender)?, root, &self.expand(rest, source));
        }
        match chart {
            Some(chart) if first.is_empty() => {
                wanted.find(&chart.tree, root, &self.expand(rest, source))
            }
            Some(chart) => wanted.find(&chart.tree, &chart.path, &self.expand(entry, source)),
            None if entry == "values.yaml" => Ok(Vec::new()),
            None => Ok(vec![Values::InChart {
                name: self.expand(entry, source),
                optional: wanted.is_optional,
            }]),
        }
    }

    fn source_named(&self, variable: &str) -> Option<&ApplicationSource> {
        let name = variable.strip_prefix('$')?;
        let mut sources = self.application.sources().iter();
        sources.find(|source| source.reference.as_deref() == Some(name))
    }

    /// A file that a pattern matched until it was deleted is no input any more, but its folder is.
    pub(super) fn folders_of_patterns(&self, source: &ApplicationSource) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for entry in &source.helm.value_files {
            let Some((fixed, _)) = entry.split_once(WILDCARDS) else {
                continue;
            };
            let (folder, _) = fixed.rsplit_once('/').unwrap_or_default();
            let from_root = if folder.starts_with(['$', '/']) {
                let (_, rest) = folder.split_once('/').unwrap_or_default();
                PathBuf::from(rest)
            } else {
                Path::new(&source.path).join(folder)
            };
            // One that leads outside is reported when its files are looked for.
            if let Ok(folder) = self.context.tree.resolve(Path::new(""), from_root) {
                folders.push(folder.real);
            }
        }
        folders
    }
}

impl HelmOptions {
    fn inline_values(&self) -> Option<String> {
        match &self.values_object {
            Some(values) => Some(json!(values).to_string()),
            None => self.values.clone(),
        }
    }

    fn other_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(version) = self.kube_version.as_deref() {
            flags.push(format!("--kube-version={version}"));
        }
        for version in &self.api_versions {
            flags.push(format!("--api-versions={version}"));
        }
        if self.skip_schema_validation {
            flags.push("--skip-schema-validation".into());
        }
        if self.skip_tests {
            flags.push("--skip-tests".into());
        }
        flags
    }
}

impl HelmParameter {
    fn flag(&self, value: &str) -> String {
        let argument = set_argument(&self.name, value);
        if self.force_string {
            format!("--set-string={argument}")
        } else {
            format!("--set={argument}")
        }
    }
}

impl FileParameter {
    fn wanted(&self) -> Result<WantedFile<'_>, Obstacle> {
        // `a=/etc/passwd,b` would be two assignments to Helm.
        if self.name.contains([',', '=']) {
            let why = "the name of a file parameter holds `,` or `=`";
            return Err(Obstacle::Broken(why.into()));
        }
        Ok(WantedFile {
            entry: &self.path,
            is_optional: false,
        })
    }
}

impl WantedFile<'_> {
    fn find(&self, tree: &Arc<Tree>, folder: &Path, path: &str) -> Result<Vec<Values>, Obstacle> {
        let resolved = tree.resolve(folder, path)?;
        let paths = if self.entry.contains(WILDCARDS) {
            files_matching(tree, &resolved.named)?
        } else {
            vec![resolved.real]
        };

        let values = paths.into_iter().map(|path| Values::File {
            tree: tree.clone(),
            path,
            optional: self.is_optional,
        });
        Ok(values.collect())
    }
}

fn files_matching(tree: &Tree, pattern: &Path) -> Result<Vec<PathBuf>, Obstacle> {
    let glob = glob::compile(&pattern.to_string_lossy(), Star::StopsAtSlash)
        .map_err(|error| Obstacle::Broken(error.to_string()))?;

    let mut files = Vec::new();
    for file in tree.list(Path::new(""), Listing::All) {
        if glob.is_match(&file) {
            files.push(tree.resolve(Path::new(""), file)?.real);
        }
    }
    Ok(files)
}
