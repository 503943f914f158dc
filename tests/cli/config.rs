//! `.kubevet.yaml`.

use std::fs;

use rstest::rstest;

use crate::support::*;

fn file_of_format_1() -> String {
    fs::read_to_string(fixture("formats/v1.kubevet.yaml")).unwrap()
}

#[test]
fn every_key_of_format_1_is_still_in_the_schema() {
    let file: Value = serde_saphyr::from_str(&file_of_format_1()).unwrap();
    let schema: Value = serde_json::from_str(include_str!("../../kubevet.schema.json")).unwrap();

    for key in file.as_object().unwrap().keys() {
        assert!(schema["properties"][key].is_object(), "{key}");
    }
}

#[test]
fn a_file_of_format_1_is_read() {
    let project = Project::new();
    let canary = object("v1", "ConfigMap", "name: c, labels: {echo: a}", "");
    let web = deployment("web", "", "envFrom: [{secretRef: {name: absent}}]");
    project.write(".kubevet.yaml", &file_of_format_1());
    project.write("values.yaml", "");
    project.write("canary.yaml", &canary);
    project.write("manifests/web.yaml", &web);
    project.write("manifests/a.tpl.yaml", "kind: [");

    let run = project.check(&[]).exits(0);

    assert_eq!(run.after("Deployment", "web", ".spec.replicas"), 1);
    assert_eq!(run.count("waived"), 1);
    run.says("forced server-side apply as argocd-controller");
}

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let mut project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}"));
    project.write(
        ".kubevet.yaml",
        "create-namespace: true\non-fallback: fail\nserver-side: true\n",
    );

    // An empty variable counts as none.
    project.set("KUBEVET_ON_FALLBACK", "");
    project.check(&[]).exits(1);

    project.set("KUBEVET_ON_FALLBACK", "warn");
    project.check(&["--deployer=flux"]).exits(0).says("flux: ");
    project.check(&["--on-fallback=fail"]).exits(1);
    project
        .check(&["--create-namespace=false"])
        .exits(1)
        .says("namespace-missing");
}

#[rstest]
#[case::misspelt_key("namespcae: a", "did you mean `namespace`?")]
#[case::unknown_deployer("deployer: argo", "must be one of")]
#[case::kubeconfig("kubeconfig: $OUTSIDE/kubeconfig", "only by flags and variables")]
#[case::impersonation("as: admin", "only by flags and variables")]
#[case::report_file("junit: $OUTSIDE/report", "only by flags and variables")]
#[case::relative_path_outside("paths: [../outside]", "outside the repository")]
#[case::absolute_path_outside("canary: $OUTSIDE/private", "outside the repository")]
#[case::misspelt_rule(
    "waivers: [{rule: unknown-feild, reason: a}]",
    "did you mean `unknown-field`?"
)]
#[case::waiver_without_reason("waivers: [{rule: unknown-field}]", "reason")]
#[case::expiry_that_is_no_date(
    "waivers: [{rule: unknown-field, reason: a, expires: soon}]",
    "date"
)]
#[case::later_format("version: 2", "must be one of 1")]
#[case::broken_yaml("paths: [", "bracket")]
fn a_wrong_file_is_refused_at_its_line(#[case] line: &str, #[case] words: &str) {
    let project = Project::without_namespace();
    project.write("../outside/private", "");
    project.write(".kubevet.yaml", &format!("diff: true\n{line}\n"));

    let run = project.check(&[]).exits(2).says(words);

    assert_eq!(run.place_of("usage"), ".kubevet.yaml:2");
}

/// The ConfigMap `a` has a value of the wrong type.
fn with_waiver(object: &str, expires: &str) -> Project {
    let waivers = format!(
        "waivers:
  - rule: wrong-type
    object: {object}
    reason: fixed next week
    expires: {expires}"
    );
    let project = Project::new();
    project.write("a.yaml", &config_map("a", "{a: 1}"));
    project.write(".kubevet.yaml", &waivers);
    project
}

#[test]
fn a_waived_finding_is_listed_and_decides_nothing() {
    let project = with_waiver("ConfigMap/a", "2999-01-01");

    let run = project.check_text(&["--junit=out"]);

    run.exits(0)
        .says("waived until 2999-01-01: fixed next week");
    let junit = project.read("out");
    assert_has(&junit, "<skipped");
    assert!(!junit.contains("<failure"), "{junit}");
}

#[test]
fn a_waiver_for_another_object_does_not_apply() {
    with_waiver("ConfigMap/b", "2999-01-01").check(&[]).exits(1);
}

#[test]
fn an_expired_waiver_does_not_apply_and_is_reported() {
    let project = with_waiver("ConfigMap/$NS/a", "2020-01-01");

    project
        .check(&[])
        .exits(1)
        .finds(&["wrong-type", "waiver-expired"]);
}
