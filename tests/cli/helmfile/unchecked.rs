//! What cannot be had safely is unchecked by name, and the other releases are still checked.

use rstest::rstest;

use super::{greeters, healthy, project, release, releases};
use crate::support::*;

const ENCRYPTED: &str = "password: ENC[AES256_GCM,data:eA==,type:str]\nsops: {version: 3.9.0}";

/// `web` has these keys. The environment has a `password` that is encrypted.
fn with_web(keys: &str) -> Project {
    let mut project = project();
    project.set("TOKEN", "swordfish");
    project.write("secrets.yaml", ENCRYPTED);
    project.write("reference.yaml", "greeting: ref+vault://shop#word");
    project.write("exec.gotmpl", "greeting: {{ exec `date` list }}");
    let entries = releases(&[healthy("cart"), release("web", keys)]);
    let environments = "environments: {default: {secrets: [secrets.yaml]}}";
    project.write(
        "helmfile.yaml.gotmpl",
        &format!("{environments}\n---\n{entries}"),
    );
    project
}

#[rstest]
#[case::secrets("secrets: [secrets.yaml]", "`secrets`")]
#[case::an_environments_secret("values: [{greeting: {{ .Values.password }} }]", "`secrets`")]
#[case::a_reference("values: [reference.yaml]", "`ref+`")]
#[case::a_reference_in_set("set: [{name: greeting, value: 'ref+vault://shop'}]", "`ref+`")]
#[case::a_variable(
    "values: [{greeting: {{ env `TOKEN` }} }]",
    "--helmfile-variable TOKEN"
)]
#[case::a_program("values: [exec.gotmpl]", "calls `exec`")]
#[case::remote_values("values: ['https://values.test/a.yaml']", "values.test/a.yaml")]
#[case::a_post_renderer("postRenderer: ./edit", "`postRenderer`")]
#[case::patches("jsonPatches: [{target: {}}]", "`jsonPatches`")]
#[case::a_hooks_file("values: [made.yaml], hooks: [{command: make}]", "unless a hook")]
fn a_release_is_unchecked(#[case] keys: &str, #[case] named: &str) {
    let run = with_web(keys).check(&[]).finds(&["not-rendered"]);

    assert_eq!(greeters(&run), ["cart"]);
    assert_eq!(run.finding("not-rendered")["effect"], "unchecked");
    run.says(named)
        .says("/web: not checked")
        .never_says("swordfish");
}

#[test]
fn secrets_that_may_be_missing_and_are_do_not_count() {
    let keys = "values: [{greeting: hi}], secrets: [absent.yaml], missingFileHandler: Warn";
    let run = with_web(keys).check(&[]).exits(0).finds_nothing();
    assert_eq!(greeters(&run), ["cart", "web"]);
}

#[rstest]
#[case::a_patch(
    "chart: ./charts/greeter, strategicMergePatches: [k8s/a.yaml]",
    "`strategicMergePatches`"
)]
#[case::a_plain_folder("chart: ./k8s", "has no Chart.yaml")]
fn what_only_helmfile_completes_is_not_taken_for_a_manifest(
    #[case] keys: &str,
    #[case] named: &str,
) {
    let project = project();
    project.write(
        "k8s/a.yaml",
        &object("apps/v1", "Deployment", "name: a", ""),
    );
    let web = format!("  - {{name: web, {keys}}}\n");
    project.write("helmfile.yaml", &releases(&[healthy("cart"), web]));

    project.check(&[]).finds(&["not-rendered"]).says(named);
}

#[rstest]
#[case::a_branch("{{ if env `TOKEN` }}{{ end }}", "variable TOKEN")]
#[case::a_value("values: [{stage: {{ requiredEnv `STAGE` }} }]", "variable STAGE")]
#[case::a_remote_base("bases: ['git::https://git.test/shop@base.yaml']", "git.test/shop")]
#[case::itself("helmfiles: [helmfile.yaml.gotmpl]", "nested more than")]
fn one_state_file_is_unchecked(#[case] text: &str, #[case] named: &str) {
    let mut project = project();
    project.set("TOKEN", "swordfish");
    project.write("more/helmfile.yaml.gotmpl", text);
    let entries = releases(&[healthy("cart")]);
    let nested = "helmfiles: [more/helmfile.yaml.gotmpl]";
    project.write("helmfile.yaml", &format!("{nested}\n{entries}"));

    let run = project.check(&[]).finds(&["not-rendered"]).says(named);

    assert_eq!(greeters(&run), ["cart"]);
    assert_eq!(run.place_of("not-rendered"), "more/helmfile.yaml.gotmpl:1");
}

#[test]
fn without_helmfile_its_charts_are_not_rejected() {
    let mut project = project();
    project.write("helmfile.yaml", &releases(&[healthy("web")]));

    let run = project.set("PATH", "").check(&[]).finds(&["not-rendered"]);

    run.says("`helmfile` is not on PATH");
}
