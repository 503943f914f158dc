//! The cluster's OpenAPI v3 schemas and the change's CRDs: what they allow, and how they merge.
//!
//! A [`KindSchema`] comes from the cluster's [`OpenApiDocument`] or from a CRD. [`check`] holds an
//! object to it, and a [`Schema`] describes one of its fields.

mod cel;
mod cel_budget;
mod defaults;
mod formats;
mod kind;
mod metadata;
mod node;
mod pattern;
#[cfg(test)]
mod tests;
mod types;
mod violation;
mod walk;

use serde_json::{Value, json};

use self::walk::{Decoding, SchemaWalk};
pub use self::{
    kind::{KindSchema, OpenApiDocument, served_version},
    node::Schema,
    violation::{Problem, Violation},
};
use crate::model::FieldPath;

/// The client-side check, which accepts what the server accepts. `live` feeds CEL's `oldSelf`.
pub fn check(kind: &KindSchema, object: &Value, live: Option<&Value>) -> Vec<Violation> {
    if kind.built_in {
        check_built_in(kind.root(), object)
    } else {
        check_custom_resource(kind.root(), object, live)
    }
}

/// For a document that is no Kubernetes object.
pub fn check_document(schema: &Value, document: &Value) -> Vec<Violation> {
    SchemaWalk::of_document(Schema::standalone(schema), document)
}

fn check_built_in(schema: Schema<'_>, object: &Value) -> Vec<Violation> {
    let mut violations = check_fields(schema, object, Decoding::GoType);
    violations.extend(metadata::check(object, Decoding::GoType));
    violations
}

fn check_custom_resource(
    schema: Schema<'_>,
    object: &Value,
    live: Option<&Value>,
) -> Vec<Violation> {
    let mut object = object.clone();
    // CEL's evaluator fills in the defaults of the live object too.
    let mut defaulted_live = live.cloned().unwrap_or_else(|| json!({}));
    for value in [&mut object, &mut defaulted_live] {
        if let Err(too_many) = defaults::apply(schema, value) {
            let root = FieldPath::default();
            return vec![Violation::new(
                Problem::OverLimit,
                root,
                too_many.to_string(),
            )];
        }
    }
    let live = live.and(Some(&defaulted_live));

    let mut violations = check_fields(schema, &object, Decoding::Schema);

    // CEL's rules count on values of the right shape. An unknown field does not disturb them.
    let is_well_formed = violations
        .iter()
        .all(|violation| violation.problem == Problem::Unknown);
    if is_well_formed {
        violations.extend(cel::check(schema.as_written(), &object, live));
    }

    violations.extend(metadata::check(&object, Decoding::Schema));
    violations
}

fn check_fields(schema: Schema<'_>, object: &Value, decoding: Decoding) -> Vec<Violation> {
    let mut violations = SchemaWalk::of_object(schema, object, decoding);

    // The server drops `status` from what a deployer sends, once it has decoded it.
    let status = FieldPath::of("status");
    violations
        .retain(|violation| violation.stops_decoding() || !violation.field.starts_with(&status));
    violations
}
