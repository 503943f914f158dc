//! Expands an ApplicationSet into its Applications.

use std::path::PathBuf;

use globset::GlobBuilder;
use serde_json::{Map, Value, json};

use super::template::{Templates, normalize};
use crate::model::merge;
use crate::model::plain;
use crate::repo::Obstacle;
use crate::{
    deployer::clusters::{IN_CLUSTER_NAME, IN_CLUSTER_SERVER, Mapping},
    k8s::selector::selects,
    model::Object,
    yaml,
};

/// What a git generator reads.
pub trait Repository {
    /// The path of every file.
    fn files(&self, generator: &Value) -> Result<Vec<String>, Obstacle>;
    fn read(&self, generator: &Value, path: &str) -> Result<String, Obstacle>;
}

/// One set of parameters, and the files that it came from.
#[derive(Clone, Default)]
struct Row {
    parameters: Value,
    files: Vec<PathBuf>,
}

struct Generators<'a> {
    templates: Templates,
    repository: &'a dyn Repository,
    clusters: &'a [Mapping],
}

/// Each Application with the files that it came from. A generator that fails does not hide the others.
pub fn expand(
    set: &Value,
    repository: &dyn Repository,
    clusters: &[Mapping],
) -> Vec<Result<(Value, Vec<PathBuf>), Obstacle>> {
    let generators = Generators {
        templates: Templates::of(set),
        repository,
        clusters,
    };
    let mut applications = Vec::new();
    for generator in set.list("spec.generators") {
        let mut template = set.at("spec.template").clone();
        generator
            .entries("")
            .filter_map(|(_, body)| body.get("template"))
            .for_each(|own| merge(&mut template, own));
        match generators.rows(generator) {
            Ok(rows) => applications.extend(
                rows.into_iter()
                    .map(|row| Ok((generators.application(set, &template, &row)?, row.files))),
            ),
            Err(obstacle) => applications.push(Err(obstacle)),
        }
    }
    applications
}

impl Generators<'_> {
    fn application(&self, set: &Value, template: &Value, row: &Row) -> Result<Value, Obstacle> {
        let mut app = self.templates.render_all(template, &row.parameters)?;
        if let Some(patch) = set.optional_text("spec.templatePatch") {
            let patch = yaml::read_value(&self.templates.render(patch, &row.parameters)?)
                .map_err(Obstacle::Broken)?;
            Some(patch)
                .filter(Value::is_object)
                .iter()
                .for_each(|patch| json_patch::merge(&mut app, patch));
        }
        app.set(&["metadata", "namespace"], set.namespace());
        if !set.is_true("spec.syncPolicy.preserveResourcesOnDeletion")
            && app.at("metadata.finalizers").is_null()
        {
            app.set(
                &["metadata", "finalizers"],
                ["resources-finalizer.argocd.argoproj.io"],
            );
        }
        Ok(app)
    }

    fn rows(&self, generator: &Value) -> Result<Vec<Row>, Obstacle> {
        let (kind, body) = generator
            .entries("")
            .find(|(key, _)| *key != "selector")
            .ok_or(Obstacle::Broken("a generator is empty".into()))?;
        let mut rows = match kind.as_str() {
            "list" => self.list(body)?,
            "git" if body["files"].is_array() => self.git_files(body)?,
            "git" => self.git_directories(body)?,
            "clusters" => self.clusters(body)?,
            "matrix" => self.matrix(body.list("generators"))?,
            "merge" => self.merge(body)?,
            other => {
                return Err(Obstacle::Unsupported(format!(
                    "the {other} generator needs state from outside the repository"
                )));
            }
        };
        rows.retain(|row| {
            selects(
                &generator["selector"],
                &json!({"metadata": {"labels": flatten(&row.parameters)}}),
            )
        });
        Ok(rows)
    }

    /// Without Go templates, parameters are flat, with dotted keys.
    fn row(&self, parameters: Value, generator: &Value) -> Result<Row, Obstacle> {
        let shape = |value: Value| {
            if self.templates.is_go {
                value
            } else {
                flatten(&value)
            }
        };
        let mut parameters = shape(parameters);
        if generator["values"].is_object() {
            let values = self
                .templates
                .render_all(&generator["values"], &parameters)?;
            merge(&mut parameters, &shape(json!({"values": values})));
        }
        Ok(Row {
            parameters,
            files: Vec::new(),
        })
    }

    fn list(&self, body: &Value) -> Result<Vec<Row>, Obstacle> {
        let more = yaml::read_value(body.text("elementsYaml")).map_err(Obstacle::Broken)?;
        body.list("elements")
            .iter()
            .chain(more.list(""))
            .map(|element| self.row(element.clone(), &Value::Null))
            .collect()
    }

    fn path_parameters(&self, body: &Value, folder: &str, file: Option<&str>) -> Value {
        let (basename, segments) = (
            folder.rsplit('/').next().unwrap_or(folder),
            folder.split('/'),
        );
        let mut path = json!({"basename": basename, "basenameNormalized": normalize(basename)});
        if let Some(file) = file {
            merge(
                &mut path,
                &json!({"filename": file, "filenameNormalized": normalize(file)}),
            );
        }
        let parameters = if self.templates.is_go {
            merge(
                &mut path,
                &json!({"path": folder, "segments": segments.collect::<Vec<_>>()}),
            );
            json!({"path": path})
        } else {
            let mut flat = flatten(&json!({"path": path}));
            segments
                .enumerate()
                .for_each(|(index, segment)| flat.set(&[&format!("path[{index}]")], segment));
            flat.set(&["path"], folder);
            flat
        };
        body.optional_text("pathParamPrefix")
            .map_or(parameters.clone(), |prefix| json!({prefix: parameters}))
    }

    fn git_directories(&self, body: &Value) -> Result<Vec<Row>, Obstacle> {
        let files = self.repository.files(body)?;
        let folders = files
            .iter()
            .flat_map(|file| file.match_indices('/').map(|(at, _)| &file[..at]));
        let folders: std::collections::BTreeSet<_> = folders
            .filter(|it| !it.split('/').any(|part| part.starts_with('.')))
            .collect();
        let wanted = selector(body.list("directories"), true);
        folders
            .into_iter()
            .filter(|it| wanted(it))
            .map(|folder| self.row(self.path_parameters(body, folder, None), body))
            .collect()
    }

    fn git_files(&self, body: &Value) -> Result<Vec<Row>, Obstacle> {
        let (mut rows, wanted) = (Vec::new(), selector(body.list("files"), false));
        for path in self
            .repository
            .files(body)?
            .iter()
            .filter(|path| wanted(path))
        {
            let content = yaml::read_value(&self.repository.read(body, path)?)
                .map_err(|why| Obstacle::Broken(format!("{path}: {why}")))?;
            let (folder, file) = path.rsplit_once('/').unwrap_or((".", path));
            for entry in content
                .as_array()
                .map_or(std::slice::from_ref(&content), Vec::as_slice)
            {
                let mut parameters = if self.templates.is_go {
                    entry.clone()
                } else {
                    flatten(entry)
                };
                merge(
                    &mut parameters,
                    &self.path_parameters(body, folder, Some(file)),
                );
                rows.push(Row {
                    files: vec![path.into()],
                    ..self.row(parameters, body)?
                });
            }
        }
        Ok(rows)
    }

    fn clusters(&self, body: &Value) -> Result<Vec<Row>, Obstacle> {
        let named: Vec<_> = self
            .clusters
            .iter()
            .filter(|it| it.name.is_some() || it.server.is_some())
            .collect();
        if named.is_empty() {
            return Err(Obstacle::Unsupported(
                "the clusters generator needs `clusters` in .kubevet.yaml".into(),
            ));
        }
        let parameters = named.into_iter().map(|cluster| {
            let name = cluster.name.as_deref().unwrap_or(&cluster.context);
            let default_server = if name == IN_CLUSTER_NAME {
                IN_CLUSTER_SERVER
            } else {
                name
            };
            let mut parameters = json!({
                "name": name,
                "nameNormalized": normalize(name),
                "server": cluster.server.as_deref().unwrap_or(default_server),
                "project": "",
                "metadata": {"labels": cluster.labels, "annotations": {}},
            });
            parameters.set_label("argocd.argoproj.io/secret-type", "cluster");
            parameters
        });
        parameters
            .filter(|cluster| selects(&body["selector"], cluster))
            .map(|cluster| self.row(cluster, body))
            .collect()
    }

    fn matrix(&self, children: &[Value]) -> Result<Vec<Row>, Obstacle> {
        let [first, second] = children else {
            return Err(Obstacle::Broken(
                "a matrix generator needs exactly two generators".into(),
            ));
        };
        let mut rows = Vec::new();
        for outer in self.rows(first)? {
            // The second generator's `values` are templates over its own parameters, so they wait for those.
            let mut inner = second.clone();
            let values: Vec<_> = ["git", "clusters"]
                .into_iter()
                .filter_map(|kind| Some((kind, inner.unset(&[kind, "values"])?)))
                .collect();
            for mut row in self.rows(&self.templates.render_all(&inner, &outer.parameters)?)? {
                let clash = outer
                    .parameters
                    .entries("")
                    .find(|(key, value)| row.parameters.get(key).is_some_and(|it| it != *value));
                if let (Some((key, _)), false) = (clash, self.templates.is_go) {
                    return Err(Obstacle::Broken(format!(
                        "both generators of a matrix set `{key}`"
                    )));
                }
                merge(&mut row.parameters, &outer.parameters);
                let generator = json!({"values": values.first().map(|(_, values)| values)});
                rows.push(Row {
                    files: [row.files, outer.files.clone()].concat(),
                    ..self.row(row.parameters, &generator)?
                });
            }
        }
        Ok(rows)
    }

    fn merge(&self, body: &Value) -> Result<Vec<Row>, Obstacle> {
        let [first, others @ ..] = body.list("generators") else {
            return Err(Obstacle::Broken(
                "a merge generator has no generators".into(),
            ));
        };
        let key = |row: &Row| {
            body.texts("mergeKeys")
                .map(|key| flatten(&row.parameters)[key].clone())
                .collect::<Vec<_>>()
        };
        let mut rows = self.rows(first)?;
        for generator in others {
            for over in self.rows(generator)? {
                for row in rows.iter_mut().filter(|row| key(row) == key(&over)) {
                    merge(&mut row.parameters, &over.parameters);
                    row.files.extend(over.files.iter().cloned());
                }
            }
        }
        Ok(rows)
    }
}

/// Any pattern must match, and none that excludes.
fn selector(entries: &[Value], stops_at_slash: bool) -> impl Fn(&str) -> bool {
    let compile = |entry: &Value| {
        GlobBuilder::new(entry.text("path"))
            .literal_separator(stops_at_slash)
            .build()
            .ok()
    };
    let globs: Vec<_> = entries
        .iter()
        .filter_map(|entry| Some((compile(entry)?.compile_matcher(), entry.is_true("exclude"))))
        .collect();
    move |path| {
        let matches = |excluding: bool| {
            globs
                .iter()
                .any(|(glob, excludes)| *excludes == excluding && glob.is_match(path))
        };
        matches(false) && !matches(true)
    }
}

fn flatten(value: &Value) -> Value {
    fn walk(prefix: &str, value: &Value, flat: &mut Map<String, Value>) {
        let join = |key: &str| {
            if prefix.is_empty() {
                key.to_owned()
            } else {
                format!("{prefix}.{key}")
            }
        };
        match value {
            Value::Object(map) => map
                .iter()
                .for_each(|(key, value)| walk(&join(key), value, flat)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| walk(&join(&index.to_string()), item, flat)),
            scalar => _ = flat.insert(prefix.into(), plain(scalar).into()),
        }
    }
    let mut flat = Map::new();
    walk("", value, &mut flat);
    flat.into()
}
