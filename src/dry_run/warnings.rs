//! `Warning` headers as findings.

use serde_json::Value;

use super::client::lost_field;
use crate::{
    k8s::schema::{self, KindSchema, Problem, Violation},
    model::{FieldPath, Finding, Rule},
};

pub fn names_unknown_field(warning: &str) -> Option<&str> {
    warning.strip_prefix("unknown field \"")?.strip_suffix('"')
}

/// `schema` only adds suggestions.
pub fn findings(warnings: &[String], object: &Value, schema: Option<&KindSchema>) -> Vec<Finding> {
    let by_schema = schema
        .map(|schema| schema::check(schema, object, None))
        .unwrap_or_default();
    let finding = |warning: &String| {
        if let Some(path) = names_unknown_field(warning) {
            let plain = Violation::new(Problem::Unknown, FieldPath::resolve(path, object), "");
            return lost_field(
                by_schema
                    .iter()
                    .find(|it| it.field == plain.field)
                    .unwrap_or(&plain),
            );
        }
        let field = warning
            .split_once(": ")
            .map(|(path, _)| FieldPath::resolve(path, object));
        let finding = Finding::warning(Rule::ServerWarning, warning)
            .hint("the deploy goes through, with this same warning");
        Finding {
            field: field.filter(|field| field.get(object).is_some()),
            ..finding
        }
    };
    warnings.iter().map(finding).collect()
}
