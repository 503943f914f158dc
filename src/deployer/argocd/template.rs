//! An ApplicationSet's two kinds of template: plain `{{key}}`, and Go's with the common Sprig functions.

use std::sync::LazyLock;

use gotmpl::{MissingKey, Template, TemplateError, Value as GoValue};
use regex::Regex;
use serde_json::Value;

use crate::model::plain;
use crate::repo::Obstacle;
use crate::{model::Object, yaml};

type Function = fn(&[Value]) -> Value;

fn text(arguments: &[Value], index: usize) -> String {
    arguments.get(index).map(plain).unwrap_or_default()
}

fn argument(arguments: &[Value], index: usize) -> &Value {
    arguments.get(index).unwrap_or(&Value::Null)
}

fn indent(arguments: &[Value]) -> String {
    let pad = " ".repeat(argument(arguments, 0).as_u64().unwrap_or(0).min(1000) as usize);
    format!(
        "{pad}{}",
        text(arguments, 1).replace('\n', &format!("\n{pad}"))
    )
}

const FUNCTIONS: &[(&str, Function)] = &[
    ("default", |it| {
        argument(it, usize::from(to_go(argument(it, 1)).is_truthy())).clone()
    }),
    ("coalesce", |it| {
        it.iter()
            .find(|value| to_go(value).is_truthy())
            .cloned()
            .unwrap_or_default()
    }),
    ("empty", |it| (!to_go(argument(it, 0)).is_truthy()).into()),
    ("ternary", |it| {
        argument(it, usize::from(argument(it, 2) != true)).clone()
    }),
    ("lower", |it| text(it, 0).to_lowercase().into()),
    ("upper", |it| text(it, 0).to_uppercase().into()),
    ("trim", |it| text(it, 0).trim().into()),
    ("trimPrefix", |it| {
        text(it, 1)
            .strip_prefix(&text(it, 0))
            .unwrap_or(&text(it, 1))
            .into()
    }),
    ("trimSuffix", |it| {
        text(it, 1)
            .strip_suffix(&text(it, 0))
            .unwrap_or(&text(it, 1))
            .into()
    }),
    ("trunc", |it| {
        let (characters, count): (Vec<_>, _) = (
            text(it, 1).chars().collect(),
            argument(it, 0).as_i64().unwrap_or(0),
        );
        let kept = (count.unsigned_abs() as usize).min(characters.len());
        String::from_iter(if count < 0 {
            &characters[characters.len() - kept..]
        } else {
            &characters[..kept]
        })
        .into()
    }),
    ("replace", |it| {
        text(it, 2).replace(&text(it, 0), &text(it, 1)).into()
    }),
    ("contains", |it| text(it, 1).contains(&text(it, 0)).into()),
    ("hasPrefix", |it| {
        text(it, 1).starts_with(&text(it, 0)).into()
    }),
    ("hasSuffix", |it| text(it, 1).ends_with(&text(it, 0)).into()),
    ("quote", |it| Value::from(text(it, 0)).to_string().into()),
    ("squote", |it| format!("'{}'", text(it, 0)).into()),
    ("toString", |it| text(it, 0).into()),
    ("base", |it| {
        text(it, 0).trim_end_matches('/').rsplit('/').next().into()
    }),
    ("dir", |it| {
        text(it, 0)
            .rsplit_once('/')
            .map_or(".", |(folder, _)| folder)
            .into()
    }),
    ("splitList", |it| text(it, 1).split(&text(it, 0)).collect()),
    ("join", |it| {
        argument(it, 1)
            .list("")
            .iter()
            .map(plain)
            .collect::<Vec<_>>()
            .join(&text(it, 0))
            .into()
    }),
    ("list", |it| it.into()),
    ("first", |it| argument(it, 0)[0].clone()),
    ("last", |it| {
        argument(it, 0).list("").last().cloned().unwrap_or_default()
    }),
    ("hasKey", |it| {
        argument(it, 0).get(text(it, 1)).is_some().into()
    }),
    ("get", |it| {
        argument(it, 0)
            .get(text(it, 1))
            .cloned()
            .unwrap_or_else(|| "".into())
    }),
    ("dig", |it| match it {
        [keys @ .., default, map] => keys
            .iter()
            .try_fold(map, |map, key| map.get(plain(key)))
            .unwrap_or(default)
            .clone(),
        _ => Value::Null,
    }),
    ("indent", |it| indent(it).into()),
    ("nindent", |it| format!("\n{}", indent(it)).into()),
    ("toJson", |it| argument(it, 0).to_string().into()),
    ("toYaml", |it| {
        yaml::write(argument(it, 0)).trim_end().into()
    }),
    ("fromYaml", |it| {
        yaml::read_value(&text(it, 0)).unwrap_or_default()
    }),
    ("fromYamlArray", |it| {
        yaml::read_value(&text(it, 0)).unwrap_or_default()
    }),
    ("normalize", |it| normalize(&text(it, 0)).into()),
];

pub struct Templates {
    pub is_go: bool,
    missing_key_fails: bool,
}

impl Templates {
    pub fn of(set: &Value) -> Self {
        let missing_key_fails = set
            .texts("spec.goTemplateOptions")
            .any(|option| option == "missingkey=error");
        Self {
            is_go: set.is_true("spec.goTemplate"),
            missing_key_fails,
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
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| {
                    Ok((
                        self.render(key, parameters)?,
                        self.render_all(value, parameters)?,
                    ))
                })
                .collect(),
            other => Ok(other.clone()),
        }
    }

    pub fn render(&self, text: &str, parameters: &Value) -> Result<String, Obstacle> {
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{(.*?)\}\}").expect("a valid pattern"));
        if !self.is_go || !text.contains("{{") {
            return Ok(KEY
                .replace_all(text, |found: &regex::Captures<'_>| {
                    parameters
                        .get(found[1].trim())
                        .map_or_else(|| found[0].into(), plain)
                })
                .into());
        }
        let mut template =
            FUNCTIONS
                .iter()
                .fold(Template::new("template"), |template, (name, function)| {
                    template.func(name, |arguments| {
                        Ok(to_go(&function(
                            &arguments.iter().map(from_go).collect::<Vec<_>>(),
                        )))
                    })
                });
        if self.missing_key_fails {
            template = template.missing_key(MissingKey::Error);
        }
        template
            .parse(text)
            .and_then(|template| template.execute_to_string(&to_go(parameters)))
            .map_err(|error| {
                match error {
                    TemplateError::MissingKey { .. } => {
                        Obstacle::Broken(format!("in `{text}`: {error}"))
                    }
                    // Go may know a function or a form that this engine does not.
                    _ => Obstacle::Unsupported(format!(
                        "kubevet cannot evaluate the template `{text}`: {error}"
                    )),
                }
            })
    }
}

pub fn normalize(name: &str) -> String {
    let allowed = |c: char| {
        if c.is_ascii_alphanumeric() || c == '.' {
            c
        } else {
            '-'
        }
    };
    name.to_lowercase()
        .chars()
        .map(allowed)
        .take(253)
        .collect::<String>()
        .trim_matches(['-', '.'])
        .into()
}

fn to_go(value: &Value) -> GoValue {
    match value {
        Value::Null => GoValue::Nil,
        Value::Bool(flag) => GoValue::Bool(*flag),
        Value::Number(number) => number.as_i64().map_or_else(
            || GoValue::Float(number.as_f64().unwrap_or(0.0)),
            GoValue::Int,
        ),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_go).collect::<Vec<_>>().into(),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), to_go(value)))
            .collect::<std::collections::BTreeMap<_, _>>()
            .into(),
    }
}

fn from_go(value: &GoValue) -> Value {
    match value {
        GoValue::Bool(flag) => (*flag).into(),
        GoValue::Int(number) => (*number).into(),
        GoValue::Uint(number) => (*number).into(),
        GoValue::Float(number) => (*number).into(),
        GoValue::String(text) => (**text).into(),
        GoValue::List(items) => items.iter().map(from_go).collect(),
        GoValue::Map(map) => map
            .iter()
            .map(|(key, value)| (key.to_string(), from_go(value)))
            .collect(),
        _ => Value::Null,
    }
}
