//! A CRD's `x-kubernetes-validations`.

use std::borrow::Cow;

use kube_cel::{ErrorKind, ValidationError};
use serde_json::Value;

use super::{
    Problem, Violation,
    cel_budget::{self, MAX_USES, RuleUse},
};
use crate::{k8s::cel_cost::MAX_STEPS, model::FieldPath, system::stack};

const RESERVED_WORDS: &str = "as break const continue else for function if import let loop \
                              namespace package return var void while";

/// Of a rule that is quoted for being too costly.
const MAX_QUOTED_LENGTH: usize = 200;

pub fn check(schema: &Value, object: &Value, live: Option<&Value>) -> Vec<Violation> {
    let Some(uses) = cel_budget::uses(schema, object, live) else {
        let detail = format!("not checked, since CEL rules apply more than {MAX_USES} times");
        return vec![Violation::new(
            Problem::OverLimit,
            FieldPath::default(),
            detail,
        )];
    };
    if uses.is_empty() {
        return Vec::new();
    }

    let Some(mut violations) = stack::isolated(|| evaluate(&uses, schema, object, live)) else {
        let detail = "the CRD's CEL rules were not checked";
        let root = FieldPath::default();
        return vec![Violation::new(Problem::NotEvaluated, root, detail)];
    };
    violations.sort_by_cached_key(|violation| (violation.field.clone(), violation.detail.clone()));
    violations
}

/// A rule that costs too much does not keep the others from being evaluated.
fn evaluate(
    uses: &[RuleUse<'_>],
    schema: &Value,
    object: &Value,
    live: Option<&Value>,
) -> Vec<Violation> {
    let costly = cel_budget::too_costly(uses);
    let mut affordable = Cow::Borrowed(schema);
    if !costly.is_empty() {
        cel_budget::remove(&costly, affordable.to_mut());
    }

    let mut violations: Vec<_> = costly.into_iter().map(over_limit).collect();
    if let Err(errors) = kube_cel::validate(&affordable, object, live) {
        violations.extend(errors.iter().map(|error| violation(error, object)));
    }
    violations
}

fn over_limit(used: &RuleUse<'_>) -> Violation {
    let rule: String = used.rule().chars().take(MAX_QUOTED_LENGTH).collect();
    let detail = format!(
        "the rule `{rule}` was not checked, since it is too long, or may take more than the \
         {MAX_STEPS} steps that an object's rules have"
    );
    Violation::new(Problem::OverLimit, used.field.clone(), detail)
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
