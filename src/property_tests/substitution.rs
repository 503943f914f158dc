//! The input's first line is the value of the variable `a`. The rest is the text to substitute in.

use serde_json::json;

use super::two_parts;
use crate::deployer::flux::substitute::{Undefined, Variables, substitute};

pub fn check(input: &[u8]) {
    let Some((value, text)) = two_parts(input) else {
        return;
    };
    let mut variables = Variables::default();
    let values = serde_json::from_value(json!({"a": value, "empty": ""}));
    variables.define(&values.expect("a map of strings"));

    a_value_is_not_substituted_again(value, &variables);
    doubled_dollars_escape_any_text(text, &variables);
    stripping_leaves_an_end_of_the_value(value, text, &variables);
    for undefined in [
        Undefined::IsMistake,
        Undefined::MayBeInUnreadMap,
        Undefined::MayBeInSecret,
    ] {
        variables.undefined = undefined;
        only_what_has_no_value_is_undefined(text, &variables);
    }
}

fn a_value_is_not_substituted_again(value: &str, variables: &Variables) {
    assert_eq!(result_of("${a}", variables).as_deref(), Some(value));
}

fn doubled_dollars_escape_any_text(text: &str, variables: &Variables) {
    let escaped = text.replace('$', "$$");
    assert_eq!(result_of(&escaped, variables).as_deref(), Some(text));
}

fn stripping_leaves_an_end_of_the_value(value: &str, text: &str, variables: &Variables) {
    let pattern = text.trim_end().replace(['$', '}'], "");
    if pattern.is_empty() || pattern.starts_with(['#', '%']) {
        return;
    }
    let strip = |operator: &str| {
        result_of(&format!("${{a{operator}{pattern}}}"), variables).expect("a valid expression")
    };

    let long_end = strip("#");
    assert!(value.ends_with(&long_end) && long_end.ends_with(&strip("##")));

    let long_start = strip("%");
    assert!(value.starts_with(&long_start) && long_start.starts_with(&strip("%%")));
}

fn only_what_has_no_value_is_undefined(text: &str, variables: &Variables) {
    let Ok(result) = substitute(text, variables) else {
        return;
    };
    if variables.undefined == Undefined::MayBeInSecret {
        assert_eq!(result.undefined, [""; 0]);
    }
    for name in result.undefined {
        assert!(text.contains(&name) && name != "a" && name != "empty");
    }
}

fn result_of(text: &str, variables: &Variables) -> Option<String> {
    Some(substitute(text, variables).ok()?.text)
}
