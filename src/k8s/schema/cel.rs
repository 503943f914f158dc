//! A CRD's `x-kubernetes-validations`.

use std::panic;

use kube_cel::{ErrorKind, ValidationError};
use serde_json::Value;

use super::{Problem, Violation};
use crate::model::FieldPath;

const RESERVED_WORDS: &str = "as break const continue else for function if import let loop \
                              namespace package return var void while";

pub fn check(schema: &Value, object: &Value, live: Option<&Value>) -> Vec<Violation> {
    // The rules come with the change, and the evaluator is not proof against every expression.
    let errors = match panic::catch_unwind(|| kube_cel::validate(schema, object, live)) {
        Ok(Ok(())) => return Vec::new(),
        Ok(Err(errors)) => errors.into_vec(),
        Err(_panic) => {
            let detail = "the CRD's CEL rules were not checked";
            let root = FieldPath::default();
            return vec![Violation::new(Problem::NotEvaluated, root, detail)];
        }
    };

    let mut violations: Vec<Violation> = errors
        .iter()
        .map(|error| violation(error, object))
        .collect();
    violations.sort_by_cached_key(|violation| (violation.field.clone(), violation.detail.clone()));
    violations
}

fn violation(error: &ValidationError, object: &Value) -> Violation {
    let ValidationError { rule, message, .. } = error;
    let field = FieldPath::resolve(&error.field_path, object);

    match error.kind {
        ErrorKind::ValidationFailure => Violation::new(Problem::Invalid, field, message),
        // The server fails a rule that reads an absent field, too.
        ErrorKind::EvaluationError if reads_absent_field(error) => {
            Violation::new(Problem::Invalid, field, format!("rule `{rule}`: {message}"))
        }
        _ => {
            let detail = format!("the rule `{rule}` was not checked");
            Violation::new(Problem::NotEvaluated, field, detail)
        }
    }
}

/// The server lets a rule name a field such as `namespace` as it is. This evaluator finds it only
/// in its escaped form, so there "no such key" proves nothing.
fn reads_absent_field(error: &ValidationError) -> bool {
    error.message.contains("No such key") && !fields_read_by(&error.rule).any(is_reserved)
}

/// Each name that follows a dot.
fn fields_read_by(rule: &str) -> impl Iterator<Item = &str> {
    let after_dots = rule.split('.').skip(1);
    after_dots.filter_map(|rest| rest.split(ends_a_name).next())
}

fn ends_a_name(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

fn is_reserved(name: &str) -> bool {
    RESERVED_WORDS.split(' ').any(|word| word == name)
}
