//! Which releases a change selects, and what it deletes.

use rstest::rstest;

use super::{greeters, project};
use crate::support::*;

const HELMFILE: &str = "environments: {default: {values: [environment.yaml]}}
---
releases:
  - {name: file, chart: ./charts/greeter, values: [file.yaml]}
  - {name: template, chart: ./charts/greeter, values: [template.gotmpl]}
  - {name: inline, chart: ./charts/greeter, values: [{greeting: old}]}
  - {name: sealed, chart: ./charts/greeter, secrets: [secrets.yaml]}
";
const CHART: &str = "charts/greeter/templates/greeting.yaml";

fn check_after(file: &str, from: &str, to: &str) -> Run {
    let project = project();
    project.write("helmfile.yaml", HELMFILE);
    project.write("environment.yaml", "{word: old, unused: old}");
    project.write("file.yaml", "greeting: old");
    project.write("template.gotmpl", "greeting: {{ .Values.word }}");
    project.write("secrets.yaml", "greeting: ENC[old]");
    project.write("src/main.c", "old");
    project.commit();

    project
        .edit(file, from, to)
        .check(&["--changed-since=HEAD"])
}

#[rstest]
#[case::values("file.yaml", "old", "new", &["file"])]
#[case::an_entry("helmfile.yaml", "greeting: old", "greeting: new", &["inline"])]
#[case::the_environment("environment.yaml", "word: old", "word: new", &["template"])]
#[case::a_value_that_none_uses("environment.yaml", "unused: old", "unused: new", &[])]
#[case::a_comment("helmfile.yaml", "releases:", "releases: # all", &[])]
#[case::another_file("src/main.c", "old", "new", &[])]
fn only_the_releases_that_differ_are_checked(
    #[case] file: &str,
    #[case] from: &str,
    #[case] to: &str,
    #[case] selected: &[&str],
) {
    let run = check_after(file, from, to).exits(0).finds_nothing();
    assert_eq!(greeters(&run), selected);
}

#[test]
fn a_chart_selects_all_its_releases() {
    let run = check_after(CHART, "  greeting:", "  new: key\n  greeting:").finds(&["not-rendered"]);
    assert_eq!(greeters(&run), ["file", "template", "inline"]);
}

#[test]
fn a_change_to_secrets_is_unchecked() {
    let run = check_after("secrets.yaml", "old", "new");
    run.finds(&["not-rendered"]).says("/sealed: not checked");
}

#[test]
fn a_change_that_breaks_the_helmfile_is_rejected_and_deletes_nothing() {
    let run = check_after("environment.yaml", "{word", "{{word");
    run.exits(1).finds(&["render-error"]);
}

#[rstest]
#[case::switched_off("name: inline, installed: false,", &["deletion"])]
#[case::renamed("name: other,", &[])]
fn only_installed_false_deletes_a_release(#[case] entry: &str, #[case] rules: &[&str]) {
    check_after("helmfile.yaml", "name: inline,", entry).finds(rules);
}
