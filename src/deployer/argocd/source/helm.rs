//! A Helm source: a chart, and the values that the Application gives it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ApplicationSource, RepoServer, SourceFolder, value_files::ValueFiles};
use crate::{
    deployer::declare::typed::Unquoted,
    repo::Obstacle,
    source::helm::{Helm, RemoteChart, SetFile, Values},
};

/// A source's `helm` block.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmOptions {
    release_name: Option<String>,
    namespace: Option<String>,
    pub(super) value_files: Vec<String>,
    pub(super) ignore_missing_value_files: bool,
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

impl RepoServer<'_> {
    pub(super) fn remote_chart(
        &self,
        source: &ApplicationSource,
        chart: RemoteChart,
    ) -> Result<Helm, Obstacle> {
        self.configure(Helm::remote(chart, self.release(source)), source, None)
    }

    pub(super) fn local_chart(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
    ) -> Result<Helm, Obstacle> {
        let mut helm = Helm::local(&folder.tree, &folder.path, self.release(source));
        helm.builds_dependencies = true;
        self.configure(helm, source, Some(folder))
    }

    fn release<'a>(&'a self, source: &'a ApplicationSource) -> &'a str {
        let own = source.helm.release_name.as_deref();
        own.filter(|name| !name.is_empty())
            .unwrap_or(&self.application.metadata.name)
    }

    /// `chart` is absent for a remote one.
    fn configure(
        &self,
        mut helm: Helm,
        source: &ApplicationSource,
        chart: Option<&SourceFolder>,
    ) -> Result<Helm, Obstacle> {
        let options = &source.helm;
        let files = ValueFiles {
            server: self,
            source,
            chart,
        };
        helm.values = files.of_the_source()?;
        if let Some(text) = options.inline_values() {
            helm.values.push(Values::Text(text));
        }

        for parameter in &options.parameters {
            let value = self.expand(&parameter.value, source);
            helm.flags.push(parameter.flag(&value));
        }
        for parameter in &options.file_parameters {
            // `a=/etc/passwd,b` would be two assignments to Helm.
            if parameter.name.contains([',', '=']) {
                let why = "the name of a file parameter holds `,` or `=`";
                return Err(Obstacle::Broken(why.into()));
            }
            if let Some(contents) = files.of_parameter(&parameter.path)? {
                helm.files.push(SetFile {
                    name: parameter.name.clone(),
                    contents,
                });
            }
        }

        helm.namespace.clone_from(&options.namespace);
        helm.includes_crds = !options.skip_crds;
        helm.flags.extend(options.other_flags());
        Ok(helm)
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

/// What follows `--set`. Commas are escaped, unless the value is a list in braces.
fn set_argument(name: &str, value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return format!("{name}={value}");
    }
    let escaped = value.replace("\\,", ",").replace(',', "\\,");
    format!("{name}={escaped}")
}
