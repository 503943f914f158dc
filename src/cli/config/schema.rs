//! The JSON Schema of `.kubevet.yaml`, derived from its types. kubevet checks the file against it,
//! and editors get the same as `kubevet.schema.json`.

use std::borrow::Cow;

use clap::ValueEnum;
use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema,
    transform::RecursiveTransform,
};
use serde_json::Value;

use super::Config;
use crate::{
    cli::options::{DeployerName, parse::choices},
    model::ExitRule,
};

pub fn schema() -> Schema {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;

    settings
        .with_transform(RecursiveTransform(forbid_null))
        .with_transform(RecursiveTransform(drop_traces_of_rust))
        .into_generator()
        .into_root_schema_for::<Config>()
}

/// An `Option` is a key that may be absent, and not one that may be null.
fn forbid_null(schema: &mut Schema) {
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }

    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = &types[..]
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
}

fn drop_traces_of_rust(schema: &mut Schema) {
    // serde's default only says that the key is unset. The description has the real one.
    schema.remove("default");

    if schema.get("type").is_some_and(|name| name == "integer") {
        schema.remove("format");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// The file takes the same words as the flag, as a plain `enum`, for which there are suggestions.
fn one_of_the_choices<T: ValueEnum>() -> Schema {
    json_schema!({"type": "string", "enum": choices::<T>()})
}

impl JsonSchema for ExitRule {
    fn schema_name() -> Cow<'static, str> {
        "ExitRule".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        one_of_the_choices::<Self>()
    }
}

impl JsonSchema for DeployerName {
    fn schema_name() -> Cow<'static, str> {
        "DeployerName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        one_of_the_choices::<Self>()
    }
}
