//! The values of releases: files, templates, inline maps and `set`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value, json};

use super::{
    files::Files,
    load::{StateLoader, is_template, refused},
    program::{Halt, Layers, Template},
    state::{Assignment, State, WrittenRelease},
    template::quote,
    withheld::WithheldPart,
};
use crate::{
    model::{Finding, Origin, SourceFile, plain},
    source::not_rendered,
    yaml::{self, write_verbatim},
};

/// One entry of a release's `values`.
pub(super) enum ValuesEntry {
    /// With the path that its symlinks lead to.
    File(PathBuf, Arc<SourceFile>),
    Text(String),
}

/// The entries of one release, or why one of them cannot be had.
pub(super) type Entries = Result<Vec<ValuesEntry>, Box<Finding>>;

/// The entries of one release, of which those with these indices are yet to be rendered.
struct Unrendered {
    entries: Vec<ValuesEntry>,
    templates: Vec<(usize, Template)>,
}

impl ValuesEntry {
    pub fn text(&self) -> &str {
        match self {
            Self::File(_, file) => &file.text,
            Self::Text(text) => text,
        }
    }
}

impl StateLoader<'_> {
    /// The values of each release. One run of helmfile renders them all, unless a template fails.
    pub async fn values_of(
        &mut self,
        releases: &[&WrittenRelease],
        state: &State,
        origin: &Origin,
    ) -> Vec<Entries> {
        let unrendered = releases.iter().map(|release| self.read(release, state));
        let unrendered: Vec<_> = unrendered.collect();
        let all = unrendered.iter().flatten().flat_map(Unrendered::templates);
        let together = self
            .render_values(&Vec::from_iter(all), state, origin)
            .await;
        let mut together = together.map(Vec::into_iter);

        let mut all_entries = Vec::new();
        for release in unrendered {
            all_entries.push(match (release, &mut together) {
                (Err(finding), _) => Err(finding),
                (Ok(release), Ok(texts)) => Ok(release.completed(texts)),
                (Ok(release), Err(_)) => {
                    let own = Vec::from_iter(release.templates());
                    let texts = self.render_values(&own, state, origin).await;
                    texts.map(|texts| release.completed(texts.into_iter()))
                }
            });
        }
        all_entries
    }

    fn read(&self, release: &WrittenRelease, state: &State) -> Result<Unrendered, Box<Finding>> {
        let mut entries = Vec::new();
        let mut templates = Vec::new();
        for entry in &release.values {
            let Some(name) = entry.as_str() else {
                entries.push(ValuesEntry::Text(write_verbatim(entry)));
                continue;
            };
            let Some(path) = find_file(name, release, state, self.files, self.folder)? else {
                continue;
            };

            let file = self.files.read(&path)?;
            if is_template(&path) {
                let template = Template {
                    folder: path.parent().unwrap_or(&path).into(),
                    origin: Origin::whole(file.clone()),
                    data: template_data(release, state),
                };
                templates.push((entries.len(), template));
            }
            entries.push(ValuesEntry::File(self.files.record(&path)?, file));
        }
        Ok(Unrendered { entries, templates })
    }

    async fn render_values(
        &mut self,
        templates: &[&Template],
        state: &State,
        origin: &Origin,
    ) -> Result<Vec<String>, Box<Finding>> {
        if templates.is_empty() {
            return Ok(Vec::new());
        }
        let name = self.program.environment;
        let context = state.environments.get(name).map(|own| &own.kube_context);
        let environments = json!({name: {"values": [state.values], "kubeContext": context}});
        let layers = Layers {
            folder: self.folder.into(),
            overrides: Vec::new(),
            parts: vec![vec![Map::from_iter([(
                "environments".into(),
                environments,
            )])]],
        };

        match self.program.render(layers, templates, origin).await {
            Ok(texts) => Ok(texts),
            Err(Halt::Failed(finding)) => Err(finding),
            Err(Halt::UndefinedEnvironment) => {
                Err(not_rendered("helmfile printed nothing for its values".into()).into())
            }
        }
    }
}

impl Unrendered {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.templates.iter().map(|(_, template)| template)
    }

    /// Takes one text for each template.
    fn completed(mut self, texts: impl Iterator<Item = String>) -> Vec<ValuesEntry> {
        for ((index, _), text) in self.templates.iter().zip(texts) {
            self.entries[*index] = ValuesEntry::Text(text);
        }
        self.entries
    }
}

/// An entry of `values` or `secrets`. `None` if it is missing, and may be.
pub(super) fn find_file(
    name: &str,
    release: &WrittenRelease,
    state: &State,
    files: &Files<'_>,
    folder: &Path,
) -> Result<Option<PathBuf>, Box<Finding>> {
    let pattern = format!("{}{name}", release.values_path_prefix);
    let mut paths = files.matching(folder, &pattern)?;
    let is_optional = state.tolerates_missing_files(release.missing_file_handler.as_deref());
    match paths.len() {
        0 if !is_optional => Err(refused(&format!("its file `{pattern}` does not exist")).into()),
        0 | 1 => Ok(paths.pop()),
        _ => Err(refused(&format!("`{pattern}` must match only one file")).into()),
    }
}

/// What helmfile shows to a template of values.
fn template_data(release: &WrittenRelease, state: &State) -> String {
    let own = json!({
        "Namespace": state.namespace,
        "KubeContext": state.kube_context,
        "Chart": "",
        "Release": {
            "Name": release.name,
            "Namespace": release.namespace,
            "Labels": release.labels,
            "Chart": release.chart,
            "ChartVersion": release.version,
            "KubeContext": release.kube_context,
        },
    });
    let mut data = format!("fromJson {}", quote(&own.to_string()));
    for key in ["Environment", "Values", "StateValues"] {
        data = format!("set ({data}) {} .{key}", quote(key));
    }
    data
}

impl Assignment {
    /// What follows `--set` or `--set-string`. `None` if it has only a file, or nothing.
    pub fn argument(&self) -> Option<String> {
        let name = escaped(&self.name);
        if !self.value.is_empty() {
            return Some(format!("{name}={}", escaped(&self.value)));
        }
        if !self.file.is_empty() || self.values.is_empty() {
            return None;
        }
        let items: Vec<_> = self
            .values
            .iter()
            .map(|item| escaped(&plain(item)))
            .collect();
        Some(format!("{name}={{{}}}", items.join(",")))
    }
}

fn escaped(text: &str) -> String {
    text.replace('{', r"\{")
        .replace('}', r"\}")
        .replace(',', r"\,")
}

/// A reference in a comment is none.
pub(super) fn withheld_in(values: &str) -> Option<WithheldPart> {
    WithheldPart::found_in(values)?;
    let parsed = yaml::read_value(values).unwrap_or_else(|_| Value::from(values));
    WithheldPart::found_in(&parsed.to_string())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(json!({"name": "a.b", "value": "{x,y}"}), Some(r"a.b=\{x\,y\}"))]
    #[case(json!({"name": "a", "values": ["x,y", "z"]}), Some(r"a={x\,y,z}"))]
    #[case(json!({"name": "a", "file": "x"}), None)]
    #[case(json!({"name": "a"}), None)]
    fn an_assignment_is_escaped_as_helmfile_does(
        #[case] assignment: Value,
        #[case] argument: Option<&str>,
    ) {
        let assignment: Assignment = serde_json::from_value(assignment).unwrap();
        assert_eq!(assignment.argument().as_deref(), argument);
    }

    #[rstest]
    #[case("password: ref+vault://db", Some(WithheldPart::Secret))]
    #[case("# password: ref+vault://db\nuser: shop", None)]
    fn a_reference_counts_only_in_a_value(#[case] text: &str, #[case] found: Option<WithheldPart>) {
        assert_eq!(withheld_in(text), found);
    }
}
