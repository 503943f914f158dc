//! A CRD's `x-kubernetes-validations`.

use kube_cel::ErrorKind;
use serde_json::Value;

use super::{Problem, Violation};
use crate::model::FieldPath;

pub fn check(schema: &Value, object: &Value, live: Option<&Value>) -> Vec<Violation> {
    // The rules come with the change, and the evaluator is not proof against every expression.
    let Ok(result) = std::panic::catch_unwind(|| kube_cel::validate(schema, object, live)) else {
        return vec![Violation::new(
            Problem::NotEvaluated,
            FieldPath::default(),
            "the CRD's CEL rules were not checked",
        )];
    };
    let errors = result
        .err()
        .map(|errors| errors.into_vec())
        .unwrap_or_default();
    let mut violations: Vec<_> = errors
        .into_iter()
        .map(|error| {
            let field = FieldPath::resolve(&error.field_path, object);
            match error.kind {
                ErrorKind::ValidationFailure => {
                    Violation::new(Problem::Invalid, field, error.message)
                }
                // The server fails a rule that reads an absent field, too.
                ErrorKind::EvaluationError
                    if error.message.contains("No such key")
                        && !reads_reserved_word(&error.rule) =>
                {
                    Violation::new(
                        Problem::Invalid,
                        field,
                        format!("rule `{}`: {}", error.rule, error.message),
                    )
                }
                _ => Violation::new(
                    Problem::NotEvaluated,
                    field,
                    format!("the rule `{}` was not checked", error.rule),
                ),
            }
        })
        .collect();
    violations.sort_by(|a, b| (&a.field, &a.detail).cmp(&(&b.field, &b.detail)));
    violations
}

/// The server lets a rule name such a field as it is, and this evaluator only in its escaped form.
fn reads_reserved_word(rule: &str) -> bool {
    const RESERVED: &str = "as break const continue else for function if import let loop namespace package return var void while";
    let fields = rule.split('.').skip(1).filter_map(|rest| {
        rest.split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
    });
    fields
        .into_iter()
        .any(|field| RESERVED.split(' ').any(|word| word == field))
}
