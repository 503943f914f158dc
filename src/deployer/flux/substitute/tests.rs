//! The real `flux envsubst` is the reference.

use std::{io::Write, process::Stdio};

use rstest::rstest;

use super::*;
use crate::system::program;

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

    let message = error.to_string();
    assert!(message.starts_with("`${a…` is no valid expression"));
    assert!(!message.contains("sesame"));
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

#[test]
fn deep_nesting_is_a_limit_and_no_mistake() {
    let result = substitute(&"${a:=".repeat(100_000), &with_a("x"));

    assert!(matches!(result, Err(SubstitutionError::TooDeep)));
}

#[rstest]
fn a_bad_expression_is_one_whatever_may_be_defined(
    #[values(Undefined::MayBeInUnreadMap, Undefined::MayBeInSecret)] undefined: Undefined,
    #[values("${row.name}", "${list[@]}", "${b-c}", "${b/c}")] text: &str,
) {
    let mut variables = with_a("x");
    variables.undefined = undefined;

    let result = substitute(text, &variables);

    assert!(matches!(result, Err(SubstitutionError::Bad(_))));
}

/// From Flux 2.9. The tests' `flux` is older, and takes the variable for empty.
#[rstest]
fn an_operation_on_an_undefined_variable_is_undefined(
    #[values("${b^^}", "${#b}", "${b:1}", "${b/c/d}")] text: &str,
) {
    assert_eq!(substitute(text, &with_a("x")).unwrap().undefined, ["b"]);
}

#[rstest]
#[case("_a1", true)]
#[case("cluster-name", false)]
#[case("tls.crt", false)]
#[case("1a", false)]
#[case("é", false)]
#[case("", false)]
fn a_name_is_a_word_that_starts_with_no_digit(#[case] name: &str, #[case] is_valid: bool) {
    assert_eq!(is_valid_name(name), is_valid);
}

const VALUES: [(&str, &str); 4] = [
    ("a", "ab.cd/Ab.ab"),
    ("b", "{b}"),
    ("two", "2"),
    ("empty", ""),
];

/// `None` if it fails.
fn by_kubevet(text: &str) -> Option<String> {
    let variables = Variables {
        values: VALUES
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        ..Variables::default()
    };
    let result = substitute(text, &variables).ok()?;
    result.undefined.is_empty().then_some(result.text)
}

fn by_flux(text: &str) -> Option<String> {
    let mut flux = program::command(program::find("flux").unwrap())
        .args(["envsubst", "--strict"])
        .env_clear()
        .envs(VALUES)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    writeln!(flux.stdin.take().unwrap(), "{text}").unwrap();

    let output = flux.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let line = printed.strip_suffix('\n').unwrap_or(&printed);
    output.status.success().then(|| line.into())
}

#[rstest]
#[case::valid(include_str!("../../../../fixtures/substitutions/valid.txt"), true)]
#[case::failing(include_str!("../../../../fixtures/substitutions/failing.txt"), false)]
fn each_text_gives_what_flux_gives(#[case] file: &str, #[case] succeeds: bool) {
    for text in file.lines().filter(|line| !line.starts_with("# ")) {
        let expected = by_flux(text);

        assert_eq!(expected.is_some(), succeeds, "{text}");
        assert_eq!(by_kubevet(text), expected, "{text}");
    }
}
