//! Flux's post-build substitution: `${name}` and the string operations of bash.

use std::{cell::Cell, collections::BTreeMap};

use crate::{
    deployer::declare::typed::Unquoted,
    model::SECRET_PLACEHOLDER,
    repo::glob::{self, Star},
};

/// Of defaults within defaults.
const MAX_DEPTH: usize = 16;
/// Of the name that an error quotes.
const MAX_QUOTED_LENGTH: usize = 40;

/// Of the values that are read and made, for one object and for all of a Kustomization.
const MAX_BYTES_OF_OBJECT: usize = 4 << 20;
const MAX_BYTES_IN_ALL: usize = 32 << 20;
/// What it counts as to compile a pattern, and how many bytes count as one when it is matched.
const BYTES_OF_PATTERN: usize = 1024;
const MATCHED_PER_BYTE: usize = 64;

/// The variables of one Kustomization.
#[derive(Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    pub undefined: Undefined,
    /// By all substitutions with them so far.
    spent_bytes: Cell<usize>,
}

/// What it means that a variable has no value here. Of several sources, the last in this order
/// counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Undefined {
    /// All sources are known, so it is a mistake.
    #[default]
    IsMistake,
    MayBeInUnreadMap,
    /// A Secret is never read, so any name may be in it.
    MayBeInSecret,
}

impl Variables {
    pub fn define(&mut self, values: &BTreeMap<String, Unquoted>) {
        for (name, value) in values {
            self.values.insert(name.clone(), value.replace('\n', ""));
        }
    }

    /// Whether there certainly are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.undefined == Undefined::IsMistake
    }
}

/// A text with its variables replaced, and the names of those that had no value.
#[derive(Debug, Default)]
pub struct Substituted {
    pub text: String,
    pub undefined: Vec<String>,
}

/// It quotes only the name, since the rest may be a secret value.
#[derive(Debug, thiserror::Error)]
#[error("`${{{name}…` is no valid expression")]
pub struct BadExpression {
    name: String,
}

/// Why a text has no substitution.
#[derive(Debug, thiserror::Error)]
pub enum SubstitutionError {
    #[error(transparent)]
    Bad(#[from] BadExpression),
    #[error(
        "its variables come to more than {} MiB, or those of its Kustomization to more than {} MiB",
        MAX_BYTES_OF_OBJECT >> 20,
        MAX_BYTES_IN_ALL >> 20
    )]
    OverLimit,
}

/// The bytes that one object may still read and make.
struct ByteBudget(usize);

impl ByteBudget {
    fn spend(&mut self, bytes: usize) -> Result<(), SubstitutionError> {
        self.0 = self
            .0
            .checked_sub(bytes)
            .ok_or(SubstitutionError::OverLimit)?;
        Ok(())
    }
}

pub fn substitute(text: &str, variables: &Variables) -> Result<Substituted, SubstitutionError> {
    let spent = variables.spent_bytes.get();
    let granted = MAX_BYTES_OF_OBJECT.min(MAX_BYTES_IN_ALL - spent);

    let mut budget = ByteBudget(granted);
    let result = expand(text, variables, 0, &mut budget);
    variables.spent_bytes.set(spent + granted - budget.0);
    result
}

fn expand(
    text: &str,
    variables: &Variables,
    depth: usize,
    budget: &mut ByteBudget,
) -> Result<Substituted, SubstitutionError> {
    let mut result = Substituted::default();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result.text += before;
        let Some(inside) = after.strip_prefix('{') else {
            // `$name` stays as it is, and `$$` is one `$`.
            result.text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };

        let end = match closing_brace(inside) {
            Some(end) if depth < MAX_DEPTH => end,
            _ => return Err(BadExpression::at(inside).into()),
        };
        let value = evaluate(&inside[..end], variables, depth, budget)?;
        result.text += &value.text;
        result.undefined.extend(value.undefined);
        rest = &inside[end + 1..];
    }
    result.text += rest;
    Ok(result)
}

/// `expression` is what stands between the braces.
fn evaluate(
    expression: &str,
    variables: &Variables,
    depth: usize,
    budget: &mut ByteBudget,
) -> Result<Substituted, SubstitutionError> {
    let bad = || BadExpression::at(expression);
    let wants_length = expression.starts_with('#');
    let (name, operation) = split_name(expression.strip_prefix('#').unwrap_or(expression));
    let operation = expand(operation, variables, depth + 1, budget)?;
    if name.is_empty() {
        return Err(bad().into());
    }

    let mut undefined = Vec::new();
    let value = variables.values.get(name).map(String::as_str);
    budget.spend(cost_of(value.unwrap_or_default(), &operation.text))?;
    let text = match (value, default_in(&operation.text)) {
        (None | Some(""), Some(default)) => {
            undefined = operation.undefined;
            default.into()
        }
        (Some(value), Some(_)) => value.into(),
        (Some(value), None) if wants_length => value.len().to_string(),
        (Some(value), None) => operate(value, &operation.text).ok_or_else(bad)?,
        (None, None) => match variables.undefined {
            Undefined::MayBeInSecret => SECRET_PLACEHOLDER.into(),
            // With a word in its place, the text still parses.
            Undefined::MayBeInUnreadMap => {
                undefined.push(name.into());
                "unknown".into()
            }
            Undefined::IsMistake => {
                undefined.push(name.into());
                operate("", &operation.text).ok_or_else(bad)?
            }
        },
    };
    Ok(Substituted { text, undefined })
}

impl BadExpression {
    /// In a Secret, even the name may be a piece of a value.
    pub fn without_quote(&self) -> String {
        self.to_string()
            .replacen(&format!("${{{}", self.name), "${", 1)
    }

    fn at(expression: &str) -> Self {
        let (name, _) = split_name(expression);
        let name = name.chars().take(MAX_QUOTED_LENGTH).collect();
        Self { name }
    }
}

fn split_name(expression: &str) -> (&str, &str) {
    let end = expression.find(|character: char| !character.is_alphanumeric() && character != '_');
    expression.split_at(end.unwrap_or(expression.len()))
}

fn default_in(operation: &str) -> Option<&str> {
    let mut operators = [":=", ":-", "=", "-"].into_iter();
    operators.find_map(|operator| operation.strip_prefix(operator))
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    for (at, character) in text.char_indices() {
        match character {
            '{' if text[..at].ends_with('$') => open += 1,
            '}' if open == 0 => return Some(at),
            '}' => open -= 1,
            _ => {}
        }
    }
    None
}

/// In bytes. It is worked out beforehand, since one operation can multiply its value.
fn cost_of(value: &str, operation: &str) -> usize {
    let extra = if let Some(operand) = operation.strip_prefix("//") {
        let (old, new) = operand.split_once('/').unwrap_or((operand, ""));
        value.matches(old).count().saturating_mul(new.len())
    } else if operation.starts_with(['#', '%']) {
        // The pattern is tried on each start, or each end.
        let matched = value.len().saturating_mul(value.len()) / MATCHED_PER_BYTE;
        let weight = 1 + operation.len() / MATCHED_PER_BYTE;
        matched
            .saturating_add(BYTES_OF_PATTERN)
            .saturating_mul(weight)
    } else {
        0
    };
    extra.saturating_add(value.len())
}

/// `None` for an operation that is none.
fn operate(value: &str, operation: &str) -> Option<String> {
    // Each comes before those that it starts with.
    const OPERATORS: [&str; 13] = [
        "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%", "/", ":",
    ];
    if operation.is_empty() {
        return Some(value.into());
    }

    let mut operators = OPERATORS.into_iter();
    let operator = operators.find(|operator| operation.starts_with(operator))?;
    let operand = &operation[operator.len()..];
    match operator {
        "^^" | "^" | ",," | "," => Some(change_case(value, operator)),
        "##" | "#" | "%%" | "%" => Some(strip_match(value, operator, operand).into()),
        ":" => substring(value, operand),
        _ => Some(replace(value, operator, operand)),
    }
}

/// `^` is upper case and `,` lower case, of the first letter or, if doubled, of all.
fn change_case(value: &str, operator: &str) -> String {
    let (first, rest) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    match operator {
        "^^" => value.to_uppercase(),
        "^" => first.to_uppercase() + rest,
        ",," => value.to_lowercase(),
        _ => first.to_lowercase() + rest,
    }
}

/// `#` strips a start and `%` an end that matches: the shortest or, if doubled, the longest.
fn strip_match<'a>(value: &'a str, operator: &str, pattern: &str) -> &'a str {
    let glob = glob::compile(pattern, Star::CrossesSlashes).unwrap_or_default();
    let mut splits = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let start_matches = |(start, _): &(&str, &str)| glob.is_match(start);
    let end_matches = |(_, end): &(&str, &str)| glob.is_match(end);

    let kept = match operator {
        "#" => splits.find(start_matches).map(|(_, end)| end),
        "##" => splits.rfind(start_matches).map(|(_, end)| end),
        "%" => splits.rfind(end_matches).map(|(start, _)| start),
        _ => splits.find(end_matches).map(|(start, _)| start),
    };
    kept.unwrap_or(value)
}

/// `/old/new` replaces the first, `//` all, `/#` one at the start, and `/%` one at the end.
fn replace(value: &str, operator: &str, operand: &str) -> String {
    let (old, new) = operand.split_once('/').unwrap_or((operand, ""));
    match operator {
        "//" => value.replace(old, new),
        "/" => value.replacen(old, new, 1),
        "/#" if let Some(rest) = value.strip_prefix(old) => format!("{new}{rest}"),
        "/%" if let Some(rest) = value.strip_suffix(old) => format!("{rest}{new}"),
        _ => value.into(),
    }
}

/// `:start` or `:start:length`, where a negative start counts from the end.
fn substring(value: &str, operand: &str) -> Option<String> {
    let (start, length) = match operand.split_once(':') {
        Some((start, length)) => (start, length.parse().ok()?),
        None => (operand, usize::MAX),
    };
    let start: isize = start.trim().parse().ok()?;
    let skipped = if start < 0 {
        value.chars().count().saturating_add_signed(start)
    } else {
        start.unsigned_abs()
    };
    Some(value.chars().skip(skipped).take(length).collect())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn with_a(value: &str) -> Variables {
        Variables {
            values: [("a".into(), value.into())].into(),
            ..Variables::default()
        }
    }

    #[test]
    fn substitution_nests_defaults_and_names_what_is_undefined() {
        let result = substitute("${b:=${a}-y} $a $${a} ${c}", &with_a("x")).unwrap();

        assert_eq!(result.text, "x-y $a ${a} ");
        assert_eq!(result.undefined, ["c"]);
    }

    #[test]
    fn an_error_quotes_only_the_name() {
        let error = substitute("${a sesame", &with_a("x")).unwrap_err();

        assert_eq!(error.to_string(), "`${a…` is no valid expression");
    }

    #[rstest]
    #[case::nested("${a//x/${a//x/${a}}}".into(), 2_000)]
    #[case::repeated("${a}".repeat(100), 100_000)]
    #[case::pattern("${a%%*y}".into(), 100_000)]
    fn a_substitution_that_runs_away_meets_the_limit(#[case] text: String, #[case] length: usize) {
        let result = substitute(&text, &with_a(&"x".repeat(length)));
        assert!(matches!(result, Err(SubstitutionError::OverLimit)));

        assert!(substitute(&text, &with_a("xxx")).is_ok());
    }

    #[test]
    fn the_objects_of_a_kustomization_share_a_limit() {
        let variables = with_a(&"x".repeat(1 << 20));
        let results = (0..40).map(|_| substitute("${a}", &variables));

        assert_eq!(results.flatten().count(), 32);
    }

    #[rstest]
    #[case("${#a}", "8")]
    #[case("${a^}", "Ab.cd.ab")]
    #[case("${a^^}", "AB.CD.AB")]
    #[case("${a#*.}", "cd.ab")]
    #[case("${a##*.}", "ab")]
    #[case("${a%.*}", "ab.cd")]
    #[case("${a%%.*}", "ab")]
    #[case("${a/ab/x}", "x.cd.ab")]
    #[case("${a//ab/x}", "x.cd.x")]
    #[case("${a/%ab/x}", "ab.cd.x")]
    #[case("${a:3:2}", "cd")]
    #[case("${a: -2}", "ab")]
    fn string_operations_are_those_of_bash(#[case] text: &str, #[case] expected: &str) {
        let result = substitute(text, &with_a("ab.cd.ab")).unwrap();

        assert_eq!(result.text, expected);
    }
}
