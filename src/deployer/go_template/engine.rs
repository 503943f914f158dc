//! Runs a Go template under the meter.
//!
//! The engine itself only counts the rounds of `range`. So all else that takes time or memory is
//! made to pass through here: each function that makes a value, each action, and the output.

use std::{
    fmt,
    sync::{Arc, mpsc},
};

use gotmpl::{MissingKey, Template, TemplateError, Value as GoValue};
use serde_json::Value;

use super::{
    Flavor,
    functions::{Arguments, CallFailure, FUNCTIONS, Function, NOT_EVALUATED},
    go_values::{for_printf, from_go, to_go, with_exponents},
    growth,
    limits::{BYTES_PER_STEP, Meter, SetLimit, check_size, steps_of, steps_of_text},
    syntax::{self, AS_PRINTED, INDEX_OF_TEXTS, Unusable},
};

const NAME: &str = "template";

/// Those of Go's own functions that make a new value. The others compare, or pick a part.
const BUILT_IN_MAKERS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];

const STEPS_OF_CALL: usize = 10;
const STEPS_OF_COMPILING_A_PATTERN: usize = 200;

/// Why a template gives no text.
pub enum TemplateFailure {
    /// It fails in the deployer too.
    Error(TemplateError),
    UnknownFunction(String),
    /// Only kubevet cannot make this call.
    NotEvaluated(String),
}

/// Runs the templates of one set.
pub struct Engine {
    /// It has the functions, and no text yet.
    blank: Template,
    flavor: &'static Flavor,
}

impl Engine {
    pub fn new(flavor: &'static Flavor, missing_key: MissingKey, meter: &Arc<Meter>) -> Self {
        let (left, right) = flavor.delimiters;
        let template = Template::new(NAME).delims(left, right);
        Self {
            blank: with_functions(template.missing_key(missing_key), flavor, meter),
            flavor,
        }
    }

    pub fn execute(
        &self,
        text: &str,
        parameters: &GoValue,
        output: &mut MeteredText<'_>,
    ) -> Result<(), TemplateFailure> {
        let mut engine = self.blank.clone();
        let mut dot = parameters;
        if let Some(name) = self.flavor.parameters_function {
            let parameters = parameters.clone();
            engine = engine.func(name, move |_| Ok(parameters.clone()));
            dot = &GoValue::Nil;
        }

        let parsed = engine.clone().parse(text)?;
        // The engine keeps no tree by name for a template of only comments and definitions.
        if parsed.lookup(NAME).is_none() {
            return Ok(parsed.execute_fmt(output, dot)?);
        }

        for name in parsed.templates() {
            if let Some(mut tree) = parsed.lookup(name).cloned() {
                syntax::adapt(&mut tree, self.flavor)?;
                engine = engine.add_parse_tree(name, tree);
            }
        }
        Ok(engine.execute_template_fmt(output, NAME, dot)?)
    }
}

fn with_functions(mut engine: Template, flavor: &Flavor, meter: &Arc<Meter>) -> Template {
    let mut functions: Vec<(&str, &Function)> = FUNCTIONS.clone().into_iter().collect();
    for own in flavor.own_functions {
        functions.extend(own.names().map(|name| (name, own)));
    }

    for (name, function) in functions {
        let meter = Arc::clone(meter);
        engine = engine.func(name, move |arguments| {
            metered(function.name(), arguments, &meter, |given| {
                function
                    .call(given)
                    .map_err(|failure| error_of(name, failure))
            })
        });
    }
    for name in BUILT_IN_MAKERS {
        let meter = Arc::clone(meter);
        engine = engine.func(name, move |arguments| {
            metered(name, arguments, &meter, |given| {
                call_built_in(name, &given.0)
            })
        });
    }
    for name in NOT_EVALUATED {
        engine = engine.func(name, move |_| {
            Err(error_of(name, CallFailure::NotEvaluated))
        });
    }
    engine
        .func(INDEX_OF_TEXTS, index_of_texts)
        .func(AS_PRINTED, as_printed)
}

/// No name is really undefined by the time of a call, so that error is free to mean "not evaluated".
fn error_of(function: &str, failure: CallFailure) -> TemplateError {
    match failure {
        CallFailure::Refused(why) => {
            TemplateError::Exec(format!("error calling {function}: {why}"))
        }
        CallFailure::NotEvaluated => TemplateError::UndefinedFunction(function.into()),
    }
}

impl From<TemplateError> for TemplateFailure {
    fn from(error: TemplateError) -> Self {
        match error {
            TemplateError::UndefinedFunction(name) | TemplateError::FuncPanic { name, .. } => {
                Self::NotEvaluated(name)
            }
            other => Self::Error(other),
        }
    }
}

impl From<Unusable> for TemplateFailure {
    fn from(call: Unusable) -> Self {
        match call {
            Unusable::UnknownFunction(name) => Self::UnknownFunction(name),
            Unusable::MutationInPlace(name) => Self::NotEvaluated(name),
        }
    }
}

fn as_printed(arguments: &[GoValue]) -> gotmpl::Result<GoValue> {
    Ok(match arguments {
        [value @ (GoValue::Float(_) | GoValue::List(_) | GoValue::Map(_))] => {
            to_go(&with_exponents(&from_go(value)))
        }
        _ => arguments.first().cloned().unwrap_or(GoValue::Nil),
    })
}

fn index_of_texts(arguments: &[GoValue]) -> gotmpl::Result<GoValue> {
    let found = match arguments {
        [map, GoValue::String(key)] => map.field(key),
        [list, index] => return list.index(index),
        _ => None,
    };
    Ok(found.cloned().unwrap_or("".into()))
}

/// The output of a template.
pub struct MeteredText<'a> {
    pub text: String,
    pub meter: &'a Meter,
}

impl MeteredText<'_> {
    pub fn push(&mut self, more: &str) -> Result<(), SetLimit> {
        check_size(self.text.len() + more.len())?;
        self.meter.charge_template(steps_of_text(more))?;
        self.text += more;
        Ok(())
    }
}

impl fmt::Write for MeteredText<'_> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.push(more).map_err(|limit| {
            self.meter.end_template_on(limit);
            fmt::Error
        })
    }
}

fn metered(
    name: &str,
    arguments: &[GoValue],
    meter: &Meter,
    function: impl FnOnce(&Arguments) -> gotmpl::Result<Value>,
) -> gotmpl::Result<GoValue> {
    let end_template = |limit: SetLimit| {
        meter.end_template_on(limit);
        TemplateError::Exec(limit.to_string())
    };

    let given = admit_call(name, arguments, meter).map_err(end_template)?;
    let result = function(&given)?;
    admit_result(&result, meter).map_err(end_template)?;
    Ok(to_go(&result))
}

/// Each argument is paid for before the next is copied.
fn admit_call(name: &str, arguments: &[GoValue], meter: &Meter) -> Result<Arguments, SetLimit> {
    meter.charge_template(STEPS_OF_CALL)?;
    if name.starts_with("regex") {
        meter.charge_template(STEPS_OF_COMPILING_A_PATTERN)?;
    }

    let mut values = Vec::new();
    for argument in arguments {
        let value = from_go(argument);
        meter.charge_template(steps_of(&value)?)?;
        values.push(value);
    }

    let given = Arguments(values);
    check_size(growth::foreseen_bytes(name, &given))?;
    Ok(given)
}

fn admit_result(result: &Value, meter: &Meter) -> Result<(), SetLimit> {
    let steps = steps_of(result)?;
    check_size(steps * BYTES_PER_STEP)?;
    meter.charge_template(steps)
}

/// The engine does not export its functions, so an untouched one runs a template of this one call.
fn call_built_in(name: &str, given: &[Value]) -> gotmpl::Result<Value> {
    let arguments = match name {
        "printf" => for_printf(given),
        _ => given.iter().map(with_exponents).collect(),
    };

    let mut call = name.to_owned();
    for index in 0..arguments.len() {
        call += &format!(" (index . {index})");
    }

    let (sender, receiver) = mpsc::sync_channel(1);
    let keep = move |result: &[GoValue]| {
        // The receiver outlives the template.
        let _ = sender.try_send(result.first().map(from_go));
        Ok(GoValue::Nil)
    };
    Template::new(NAME)
        .func("keep", keep)
        .parse(&format!("{{{{keep ({call})}}}}"))?
        .execute_to_string(&to_go(&arguments.into()))?;
    Ok(receiver.try_recv().ok().flatten().unwrap_or_default())
}
