//! Runs an ApplicationSet's generators, each of which gives rows of parameters.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    parameters::flatten,
    spec::{ListGenerator, MatrixGenerator, MergeGenerator},
    template::Templates,
};
use crate::{
    deployer::{
        argocd::installation::Installation,
        declare::{
            DeclareContext,
            typed::{self, Malformed},
        },
        go_template::limits::{SetLimit, check_rows},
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
    /// It is of a cluster whose Secret is not known, and so may have further parameters.
    pub is_partial: bool,
}

/// Why a generator gives no rows, or a row no Application.
pub enum GeneratorError {
    Obstacle(Obstacle),
    Malformed(Malformed),
    OverLimit(SetLimit),
    /// A template asks for a parameter that the row lacks. The text says which.
    MissingParameter(String),
    /// The same, where the row is of a cluster that is known only in part.
    UnknownOfCluster(String),
}

/// The rows of one generator, or why it has none.
pub type Generated = Result<Vec<ParameterRow>, GeneratorError>;

/// What the generators of one ApplicationSet go by.
pub struct Generators<'a> {
    pub(super) templates: &'a Templates,
    pub(super) context: &'a DeclareContext<'a>,
    pub(super) installation: &'a Installation<'a>,
    /// The folders that a git generator excludes.
    pub left_out: RefCell<BTreeSet<PathBuf>>,
    /// A clusters generator has selected no cluster.
    pub lacks_clusters: Cell<bool>,
}

impl<'a> Generators<'a> {
    pub fn new(
        templates: &'a Templates,
        installation: &'a Installation<'a>,
        context: &'a DeclareContext<'a>,
    ) -> Self {
        Self {
            templates,
            context,
            installation,
            left_out: RefCell::default(),
            lacks_clusters: Cell::new(false),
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
            "list" => self.list(&read(options, &field)?, &field)?,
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
            is_partial: false,
        })
    }

    fn list(&self, generator: &ListGenerator, field: &FieldPath) -> Generated {
        let more = yaml::read_value(&generator.elements_yaml).map_err(Obstacle::Broken)?;
        if !self.templates.is_go() {
            for (index, element) in generator.elements.iter().enumerate() {
                require_strings(element, &field.key("elements").index(index))?;
            }
        }

        let mut rows = Vec::new();
        for element in generator.elements.iter().chain(more.list("")) {
            rows.push(self.row(element.clone(), None)?);
        }
        Ok(rows)
    }

    fn matrix(&self, matrix: &MatrixGenerator, field: &FieldPath) -> Generated {
        let [first, second] = &matrix.generators[..] else {
            return Err(broken("a matrix generator needs exactly two generators"));
        };

        let mut rows = Vec::new();
        for outer in self.rows(first, &field.index(0))? {
            let inner_rows = self
                .filled_in(second, &outer.parameters)
                .and_then(|second| self.rows(&second, &field.index(1)));
            for inner in inner_rows.map_err(|error| outer.qualify(error))? {
                let parameters = self.combine(&outer.parameters, inner.parameters)?;
                self.templates.meter.charge_set_for(&parameters)?;
                rows.push(ParameterRow {
                    parameters,
                    files: [inner.files, outer.files.clone()].concat(),
                    is_partial: inner.is_partial || outer.is_partial,
                });
            }
            check_rows(rows.len())?;
        }
        Ok(rows)
    }

    /// The second generator of a matrix is a template over the first one's parameters.
    fn filled_in(&self, generator: &Value, parameters: &Value) -> Result<Value, GeneratorError> {
        let mut generator = generator.clone();
        let mut kept = Vec::new();
        if self.installation.version.leaves_values_to_their_generator() {
            for kind in ["git", "clusters"] {
                kept.extend(
                    generator
                        .unset(&[kind, "values"])
                        .map(|values| (kind, values)),
                );
            }
        }

        let mut generator = self.templates.render_all(&generator, parameters)?;
        for (kind, values) in kept {
            generator.set(&[kind, "values"], values);
        }
        Ok(generator)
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
        let keys = &generator.merge_keys;
        if generator.generators.len() < 2 || keys.is_empty() {
            return Err(broken(
                "a merge generator needs two generators or more, and a merge key",
            ));
        }

        let mut rows = self.rows(&generator.generators[0], &field.index(0))?;
        let positions = positions_by_key(&rows, keys)?;
        for (index, other) in generator.generators.iter().enumerate().skip(1) {
            let overrides = self.rows(other, &field.index(index))?;
            for (key, position) in positions_by_key(&overrides, keys)? {
                if let Some(&overridden) = positions.get(&key) {
                    self.templates
                        .meter
                        .charge_set_for(&overrides[position].parameters)?;
                    rows[overridden].override_with(&overrides[position]);
                }
            }
        }
        Ok(rows)
    }
}

impl ParameterRow {
    /// For an error of a template that was filled in with this row.
    pub fn qualify(&self, error: GeneratorError) -> GeneratorError {
        if self.is_partial {
            error.in_partial_row()
        } else {
            error
        }
    }

    fn is_selected_by(&self, selector: &Value) -> bool {
        let labels = flatten(&self.parameters);
        selects(selector, &json!({"metadata": {"labels": labels}}))
    }

    fn override_with(&mut self, other: &Self) {
        merge(&mut self.parameters, &other.parameters);
        self.files.extend_from_slice(&other.files);
        self.is_partial |= other.is_partial;
    }
}

impl GeneratorError {
    /// What a partial row lacks may well be there in Argo CD.
    pub fn in_partial_row(self) -> Self {
        match self {
            Self::MissingParameter(why) => Self::UnknownOfCluster(why),
            other => other,
        }
    }
}

/// A merge key is a key at the top of a row. With Go templates, a dotted one is null in all rows.
fn positions_by_key(
    rows: &[ParameterRow],
    keys: &[String],
) -> Result<HashMap<Vec<Value>, usize>, GeneratorError> {
    let mut positions = HashMap::new();
    for (position, row) in rows.iter().enumerate() {
        let values: Vec<_> = keys.iter().map(|key| row.parameters[key].clone()).collect();
        if positions.contains_key(&values) {
            let (keys, values) = (keys.join(", "), json!(values));
            return Err(broken(&format!(
                "the merge keys ({keys}) are not unique in one generator: {values} is a duplicate"
            )));
        }
        positions.insert(values, position);
    }
    Ok(positions)
}

/// Without Go templates an element has only strings, and under `values` a map of them.
fn require_strings(element: &Value, field: &FieldPath) -> Result<(), Malformed> {
    for (key, value) in element.entries("") {
        if key == "values" {
            read::<HashMap<String, String>>(value, &field.key(key))?;
        } else {
            read::<String>(value, &field.key(key))?;
        }
    }
    Ok(())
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
