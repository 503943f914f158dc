//! Refusals that name fields: those that cannot be decoded, and those that are invalid.

use kube::core::{Status, response::StatusCause};
use serde_json::Value;

use crate::{
    k8s::schema::{Problem, Violation},
    model::{FieldPath, Object},
};

/// A quoted value that is longer is left out of the finding.
const LONGEST_QUOTE: usize = 120;

/// These messages may quote the whole request, so only their last part is kept.
pub fn undecodable(message: &str, manifest: &Value) -> Vec<Violation> {
    if let Some((_, errors)) = message.split_once("failed to create typed patch object") {
        return of_server_side_apply(errors, manifest);
    }
    if let Some((_, errors)) = message.rsplit_once("strict decoding error: ") {
        return of_strict_decoding(errors, manifest);
    }
    Vec::from_iter(of_json_decoding(message, manifest))
}

/// The causes of a 422.
pub fn invalid(status: &Status, manifest: &Value) -> Vec<Violation> {
    let faults = causes_of(status)
        .iter()
        .filter(|cause| !is_only_a_notice(cause));
    faults.map(|cause| violation(cause, manifest)).collect()
}

pub fn already_allocated(status: &Status, manifest: &Value) -> Vec<FieldPath> {
    let taken = causes_of(status)
        .iter()
        .filter(|cause| cause.message.contains("already allocated"));
    taken
        .map(|cause| FieldPath::resolve(&cause.field, manifest))
        .collect()
}

pub fn causes_of(status: &Status) -> &[StatusCause] {
    status
        .details
        .as_ref()
        .map_or(&[], |details| &details.causes)
}

/// `(shop/web; apps/v1, Kind=Deployment): .spec.replicaz: field not declared in schema`, with a
/// line for each further fault.
fn of_server_side_apply(errors: &str, manifest: &Value) -> Vec<Violation> {
    let errors = errors
        .split_once("): ")
        .map_or(errors, |(_, errors)| errors);

    let mut violations = Vec::new();
    for (path, detail) in errors
        .lines()
        .filter_map(|line| line.trim().split_once(": "))
    {
        let field = FieldPath::resolve(path, manifest);
        violations.push(if detail == "field not declared in schema" {
            Violation::new(Problem::Unknown, field, "")
        } else if detail.starts_with("duplicate entries") {
            Violation::new(Problem::DuplicateItem, field, detail)
        } else {
            let expected = detail
                .split_once(", got ")
                .map_or(detail, |(expected, _)| expected);
            Violation::new(Problem::WrongType, field, expected)
        });
    }
    violations
}

fn of_strict_decoding(errors: &str, manifest: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    for found in pattern!(r#"unknown field "([^"]*)""#).captures_iter(errors) {
        violations.push(Violation::new(
            Problem::Unknown,
            FieldPath::resolve(&found[1], manifest),
            "",
        ));
    }
    violations
}

fn of_json_decoding(message: &str, manifest: &Value) -> Option<Violation> {
    let with_a_field = pattern!(
        r"cannot unmarshal (?<given>\w+).{0,40}? into Go struct field ",
        r"\w*\.(?<path>\S+) of type (?<expected>\S+)"
    );
    if let Some(found) = with_a_field.captures(message) {
        let detail = format!("expected {}, got {}", &found["expected"], &found["given"]);
        return Some(Violation::new(
            Problem::WrongType,
            FieldPath::resolve(&found["path"], manifest),
            detail,
        ));
    }

    let without_a_field = pattern!(
        r"quantities must match the regular expression|unable to parse quantity's suffix",
        r"|illegal base64 data|unrecognized type: \w+|cannot (convert|restore|unmarshal) [\w ]+"
    );
    let found = without_a_field.find(message)?;
    Some(Violation::new(
        Problem::WrongType,
        FieldPath::default(),
        found.as_str(),
    ))
}

/// Beside a custom resource's real faults, the server says that it skipped the CEL rules.
fn is_only_a_notice(cause: &StatusCause) -> bool {
    names_no_field(cause)
        && cause
            .message
            .contains("some validation rules were not checked")
}

fn names_no_field(cause: &StatusCause) -> bool {
    cause.field.is_empty() || cause.field == "<nil>"
}

fn violation(cause: &StatusCause, manifest: &Value) -> Violation {
    let problem = problem_of(cause);
    let field = if names_no_field(cause) {
        FieldPath::default()
    } else {
        field_as_written(&cause.field, manifest)
    };

    let quoting = pattern!(r#"(?s)^Invalid value: (?:"(?:[^"\\]|\\.)*"|.*[}\])]): (?<reason>.*)$"#);
    let Some(found) = quoting.captures(&cause.message) else {
        return Violation::new(problem, field, &cause.message);
    };

    // A value that is a whole structure runs to kilobytes, and a Secret's must not be shown at all.
    let reason = &found["reason"];
    let is_long = cause.message.len() - reason.len() > LONGEST_QUOTE;
    if is_long || problem == Problem::Immutable || manifest.is("", "Secret") {
        return Violation::new(problem, field, reason);
    }
    Violation::new(problem, field, &cause.message)
}

/// The server has merged a Secret's `stringData` into its `data` before it validates.
fn field_as_written(field: &str, manifest: &Value) -> FieldPath {
    if manifest.is("", "Secret")
        && let Some(key) = field
            .strip_prefix("data[")
            .and_then(|rest| rest.strip_suffix(']'))
        && manifest["stringData"].get(key).is_some()
    {
        return FieldPath::of("stringData").key(key);
    }
    FieldPath::resolve(field, manifest)
}

fn problem_of(cause: &StatusCause) -> Problem {
    let immutable = pattern!(
        r"is immutable|cannot change roleRef|may not change|updates to .* are forbidden",
        r"|may not be changed"
    );
    // A string in the wrong format has the same reason as a wrong type.
    let names_a_type = pattern!(r"of type (string|integer|number|boolean|array|object)");

    match cause.reason.as_str() {
        _ if immutable.is_match(&cause.message) => Problem::Immutable,
        "FieldValueRequired" => Problem::Missing,
        "FieldValueTooLong" => Problem::TooLong,
        "FieldValueTypeInvalid" if names_a_type.is_match(&cause.message) => Problem::WrongType,
        _ => Problem::Invalid,
    }
}
