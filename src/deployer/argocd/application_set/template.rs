//! An ApplicationSet's two kinds of template: plain `{{key}}`, and Go's.

use std::sync::LazyLock;

use gotmpl::{MissingKey, Template, TemplateError};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::{
    functions::{self, to_go},
    parameters::flatten,
    spec::ApplicationSetSpec,
};
use crate::{model::plain, repo::Obstacle};

/// How the templates of one ApplicationSet are filled in.
pub enum Templates {
    Plain,
    Go { missing_key_fails: bool },
}

impl Templates {
    pub fn of(spec: &ApplicationSetSpec) -> Self {
        if !spec.go_template {
            return Self::Plain;
        }
        let mut options = spec.go_template_options.iter();
        Self::Go {
            missing_key_fails: options.any(|option| option == "missingkey=error"),
        }
    }

    pub fn is_go(&self) -> bool {
        matches!(self, Self::Go { .. })
    }

    /// Parameters in the form that these templates take.
    pub fn shape(&self, parameters: Value) -> Value {
        match self {
            Self::Plain => flatten(&parameters),
            Self::Go { .. } => parameters,
        }
    }

    /// Every string of `value` is a template of its own, keys included.
    pub fn render_all(&self, value: &Value, parameters: &Value) -> Result<Value, Obstacle> {
        match value {
            Value::String(text) => self.render(text, parameters).map(Value::from),
            Value::Array(items) => items
                .iter()
                .map(|item| self.render_all(item, parameters))
                .collect(),
            Value::Object(map) => {
                let mut rendered = Map::new();
                for (key, child) in map {
                    let key = self.render(key, parameters)?;
                    rendered.insert(key, self.render_all(child, parameters)?);
                }
                Ok(rendered.into())
            }
            scalar => Ok(scalar.clone()),
        }
    }

    pub fn render(&self, text: &str, parameters: &Value) -> Result<String, Obstacle> {
        if !text.contains("{{") {
            return Ok(text.into());
        }
        let Self::Go { missing_key_fails } = self else {
            return Ok(replace_keys(text, parameters));
        };

        let mut template = functions::add_to(Template::new("template"));
        if *missing_key_fails {
            template = template.missing_key(MissingKey::Error);
        }
        template
            .parse(text)
            .and_then(|template| template.execute_to_string(&to_go(parameters)))
            .map_err(|error| obstacle(text, &error))
    }
}

/// A key that is no parameter stays as it is written.
fn replace_keys(text: &str, parameters: &Value) -> String {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{(?<key>.*?)\}\}").expect("a valid pattern"));

    let replaced = KEY.replace_all(text, |found: &Captures<'_>| {
        match parameters.get(found["key"].trim()) {
            Some(value) => plain(value),
            None => found[0].into(),
        }
    });
    replaced.into()
}

fn obstacle(text: &str, error: &TemplateError) -> Obstacle {
    match error {
        TemplateError::MissingKey { .. } => Obstacle::Broken(format!("in `{text}`: {error}")),
        // Go may know a function or a form that this engine does not.
        _ => Obstacle::Unsupported(format!(
            "kubevet cannot evaluate the template `{text}`: {error}"
        )),
    }
}
