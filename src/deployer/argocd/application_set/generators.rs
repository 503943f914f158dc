//! Runs an ApplicationSet's generators, each of which gives rows of parameters.

use std::{collections::HashMap, path::PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    git::Listings,
    limits::{SetLimit, check_rows},
    parameters::{flatten, normalize},
    spec::{ClustersGenerator, ListGenerator, MatrixGenerator, MergeGenerator},
    template::Templates,
};
use crate::{
    deployer::{
        clusters::{IN_CLUSTER_NAME, IN_CLUSTER_SERVER, Mapping},
        declare::{
            DeclareContext,
            typed::{self, Malformed},
        },
    },
    k8s::selector::selects,
    model::{FieldPath, Object, merge},
    repo::Obstacle,
    yaml,
};

/// The parameters of one Application, and the files that they came from.
pub struct ParameterRow {
    pub parameters: Value,
    pub files: Vec<PathBuf>,
}

/// Why a generator gives no rows, or a row no Application.
pub enum GeneratorError {
    Obstacle(Obstacle),
    Malformed(Malformed),
    OverLimit(SetLimit),
}

/// The rows of one generator, or why it has none.
pub type Generated = Result<Vec<ParameterRow>, GeneratorError>;

/// What the generators of one ApplicationSet go by.
pub struct Generators<'a> {
    pub(super) templates: &'a Templates,
    pub(super) context: &'a DeclareContext<'a>,
    pub(super) listings: Listings,
}

impl<'a> Generators<'a> {
    pub fn new(templates: &'a Templates, context: &'a DeclareContext<'a>) -> Self {
        Self {
            templates,
            context,
            listings: Listings::default(),
        }
    }

    /// `field` is where the set has the generator.
    pub fn rows(&self, generator: &Value, field: &FieldPath) -> Generated {
        let mut entries = generator.entries("");
        let Some((kind, options)) = entries.find(|(key, _)| *key != "selector") else {
            return Err(broken("a generator is empty"));
        };

        let field = field.key(kind);
        let mut rows = match kind.as_str() {
            "list" => self.list(&read(options, &field)?)?,
            "git" => self.git(&read(options, &field)?)?,
            "clusters" => self.clusters(&read(options, &field)?)?,
            "matrix" => self.matrix(&read(options, &field)?, &field.key("generators"))?,
            "merge" => self.merge(&read(options, &field)?, &field.key("generators"))?,
            _ => {
                let why = format!("the {kind} generator needs state from outside the repository");
                return Err(Obstacle::Unsupported(why).into());
            }
        };
        check_rows(rows.len())?;

        if let Some(selector) = generator.get("selector") {
            rows.retain(|row| row.is_selected_by(selector));
        }
        Ok(rows)
    }

    /// A generator's `values` are templates over its other parameters.
    pub(super) fn row(
        &self,
        parameters: Value,
        values: Option<&Map<String, Value>>,
    ) -> Result<ParameterRow, GeneratorError> {
        let mut parameters = self.templates.shape(parameters)?;
        if let Some(values) = values {
            let values = self.templates.render_all(&json!(values), &parameters)?;
            let values = self.templates.shape(json!({"values": values}))?;
            merge(&mut parameters, &values);
        }
        Ok(ParameterRow {
            parameters,
            files: Vec::new(),
        })
    }

    fn list(&self, generator: &ListGenerator) -> Generated {
        let more = yaml::read_value(&generator.elements_yaml).map_err(Obstacle::Broken)?;
        let mut rows = Vec::new();
        for element in generator.elements.iter().chain(more.list("")) {
            rows.push(self.row(element.clone(), None)?);
        }
        Ok(rows)
    }

    fn clusters(&self, generator: &ClustersGenerator) -> Generated {
        let mappings = self.context.mappings.iter();
        let clusters: Vec<_> = mappings.filter_map(cluster_parameters).collect();
        if clusters.is_empty() {
            let why = "the clusters generator needs `clusters` in .kubevet.yaml";
            return Err(Obstacle::Unsupported(why.into()).into());
        }

        let mut rows = Vec::new();
        for cluster in clusters {
            if selects(&generator.selector, &cluster) {
                rows.push(self.row(cluster, generator.values.as_ref())?);
            }
        }
        Ok(rows)
    }

    fn matrix(&self, matrix: &MatrixGenerator, field: &FieldPath) -> Generated {
        let [first, second] = &matrix.generators[..] else {
            return Err(broken("a matrix generator needs exactly two generators"));
        };

        // The second is a template over the first's parameters. Its `values` are templates over its
        // own too, so they wait for those.
        let mut second = second.clone();
        let values = second
            .unset(&["git", "values"])
            .or_else(|| second.unset(&["clusters", "values"]))
            .unwrap_or_default();

        let mut rows = Vec::new();
        for outer in self.rows(first, &field.index(0))? {
            let filled_in = self.templates.render_all(&second, &outer.parameters)?;
            for inner in self.rows(&filled_in, &field.index(1))? {
                let parameters = self.combine(&outer.parameters, inner.parameters)?;
                let mut row = self.row(parameters, values.as_object())?;
                row.files = [inner.files, outer.files.clone()].concat();
                rows.push(row);
            }
            check_rows(rows.len())?;
        }
        Ok(rows)
    }

    /// Where both have a key, the outer one wins with Go templates, and without them it is an
    /// error.
    fn combine(&self, outer: &Value, mut inner: Value) -> Result<Value, GeneratorError> {
        if !self.templates.is_go() {
            for (key, value) in outer.entries("") {
                if inner.get(key).is_some_and(|other| other != value) {
                    return Err(broken(&format!("both generators of a matrix set `{key}`")));
                }
            }
        }
        merge(&mut inner, outer);
        Ok(inner)
    }

    fn merge(&self, generator: &MergeGenerator, field: &FieldPath) -> Generated {
        let Some(first) = generator.generators.first() else {
            return Err(broken("a merge generator has no generators"));
        };
        let keys = &generator.merge_keys;

        let mut overrides = HashMap::<_, Vec<_>>::new();
        let mut rows = self.rows(first, &field.index(0))?;
        for (index, other) in generator.generators.iter().enumerate().skip(1) {
            for row in self.rows(other, &field.index(index))? {
                overrides.entry(row.values_of(keys)).or_default().push(row);
            }
        }

        for row in &mut rows {
            for other in overrides.get(&row.values_of(keys)).into_iter().flatten() {
                self.templates.meter.charge_set_for(&other.parameters)?;
                merge(&mut row.parameters, &other.parameters);
                row.files.extend_from_slice(&other.files);
            }
        }
        Ok(rows)
    }
}

impl ParameterRow {
    fn is_selected_by(&self, selector: &Value) -> bool {
        let labels = flatten(&self.parameters);
        selects(selector, &json!({"metadata": {"labels": labels}}))
    }

    fn values_of(&self, keys: &[String]) -> Vec<Value> {
        let flat = flatten(&self.parameters);
        keys.iter().map(|key| flat[key].clone()).collect()
    }
}

/// `None` for a mapping that is no destination of Argo CD's.
fn cluster_parameters(mapping: &Mapping) -> Option<Value> {
    if mapping.name.is_none() && mapping.server.is_none() {
        return None;
    }
    let name = mapping.name.as_deref().unwrap_or(&mapping.context);
    let server = match mapping.server.as_deref() {
        Some(server) => server,
        None if name == IN_CLUSTER_NAME => IN_CLUSTER_SERVER,
        None => name,
    };

    let mut parameters = json!({
        "name": name,
        "nameNormalized": normalize(name),
        "server": server,
        "project": "",
        "metadata": {"labels": mapping.labels, "annotations": {}},
    });
    parameters.set_label("argocd.argoproj.io/secret-type", "cluster");
    Some(parameters)
}

fn read<T: DeserializeOwned>(options: &Value, field: &FieldPath) -> Result<T, Malformed> {
    typed::read(options).map_err(|malformed| malformed.below(field))
}

fn broken(why: &str) -> GeneratorError {
    Obstacle::Broken(why.into()).into()
}

impl From<Obstacle> for GeneratorError {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl From<SetLimit> for GeneratorError {
    fn from(limit: SetLimit) -> Self {
        Self::OverLimit(limit)
    }
}

impl From<Malformed> for GeneratorError {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}
