//! `charts` in `.kubevet.yaml`: one chart, checked once for each environment.

use super::{deploy, with_chart};
use crate::support::*;

const CONFIGURATION: &str = "
charts:
  - {path: chart, release: trial, values: [values/trial.yaml]}
  - {path: chart, namespace: $NS, values: [values/common.yaml, values/live.yaml]}
";

fn with_two_environments() -> Project {
    let data = r#"{host: {{ required "set a host" .Values.host }}, size: '{{ .Values.size }}'}"#;
    let project = with_chart(&config_map("'{{ .Release.Name }}'", data));
    project.write("values/trial.yaml", "host: trial");
    project.write("values/common.yaml", "{host: common, size: 3}");
    project.write("values/live.yaml", "host: live");
    project.write(".kubevet.yaml", CONFIGURATION);
    project.commit();
    project
}

#[test]
fn each_entry_is_a_unit_with_its_own_values() {
    let project = with_two_environments();

    let run = project.check(&["--diff"]).exits(0).finds_nothing();

    let live = project.expand("chart ($NS, values/live.yaml)");
    assert_eq!(
        run.column("unit"),
        ["chart (trial, values/trial.yaml)", &live]
    );
    assert_eq!(run.after("ConfigMap", "trial", ".data.host"), "trial");
    assert_eq!(run.after("ConfigMap", "shop", ".data.host"), "live");
    assert_eq!(run.after("ConfigMap", "shop", ".data.size"), "3");
}

#[test]
fn each_is_deployed_by_helm_if_its_own_release_exists() {
    let project = with_two_environments();
    deploy(&project, "helm", &["--values=values/live.yaml"]);

    let deployers = project.check(&[]).exits(0).column("deployer");

    assert_has(&deployers[0], "kubevet: ");
    assert_has(&deployers[1], "helm: ");
}

#[test]
fn a_change_selects_only_the_environments_that_it_alters() {
    let project = with_two_environments();

    project.write("values/trial.yaml", "host: other");
    let of_the_values = project.check(&["--changed-since=HEAD"]).exits(0);
    project.edit("chart/templates/a.yaml", "size:", "count:");
    let of_the_chart = project.check(&["--changed-since=HEAD"]).exits(0);

    assert_eq!(of_the_values.column("name"), ["trial"]);
    assert_eq!(of_the_chart.column("name"), ["trial", "shop"]);
}

#[test]
fn an_environment_that_fails_is_named_and_hides_no_other() {
    let project = with_two_environments();
    project.write("values/trial.yaml", "");

    let run = project.check(&[]).exits(1).finds(&["render-error"]);

    assert_eq!(run.column("name"), ["shop"]);
    assert_has(
        run.finding("render-error")["message"].as_str().unwrap(),
        "trial",
    );
}

#[test]
fn an_environment_goes_to_the_cluster_of_its_values() {
    let project = with_two_environments();
    let mapping = "clusters: [{context: absent, paths: [values/trial.yaml]}]";
    project.write(".kubevet.yaml", &format!("{CONFIGURATION}{mapping}"));

    let run = project.check(&[]).exits(2);

    assert_eq!(run.result("ConfigMap", "shop")["verdict"], "accepted");
    assert_eq!(run.result("ConfigMap", "trial")["verdict"], "unchecked");
}

#[test]
fn an_entry_must_name_a_chart_and_stay_in_the_repository() {
    let project = with_two_environments();

    project.write(".kubevet.yaml", "charts:\n  - path: values");
    let no_chart = project.check_text(&[]).exits(2);
    project.write(
        ".kubevet.yaml",
        "charts: [{path: chart, values: [../outside/a.yaml]}]",
    );
    let outside = project.check_text(&[]).exits(2);

    no_chart
        .says("values has no Chart.yaml")
        .says(".kubevet.yaml:2");
    outside.says("leads outside the repository");
}

#[test]
fn a_failure_that_comes_with_another_values_file_is_a_new_one() {
    let project = with_two_environments();
    project.write("values/bare.yaml", "size: 1").commit();
    project.edit(".kubevet.yaml", "values/trial.yaml", "values/bare.yaml");

    let run = project.check(&["--changed-since=HEAD", "--on-existing=warn"]);

    run.exits(1).says("set a host");
}
