//! Findings stand where the author must edit, and name the other places that they are about.

use rstest::rstest;

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

fn with_chart() -> Project {
    let project = Project::new();
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    project.write("chart/values.yaml", "port: 80\nreplicaCount: 1\n");
    let template = deployment("web", "replicas: {{ .Values.replicaCount }}", "");
    project.write("chart/templates/web.yaml", &template);
    project.write("prod.yaml", "port: 81\n\nreplicaCount: -2\n");
    project.commit();
    project
}

#[test]
fn a_mistake_in_values_stands_there_and_names_its_template() {
    let project = with_chart();

    let run = project.check(&[
        "chart",
        "--values=prod.yaml",
        "--output=sarif=$OUTSIDE/sarif",
    ]);

    assert_eq!(run.place_of("invalid-value"), "prod.yaml:3");
    let template = json!([{"object": null, "file": "chart/templates/web.yaml", "line": 7}]);
    assert_eq!(run.finding("invalid-value")["related"], template);

    let sarif: Value = serde_json::from_str(&project.read("../outside/sarif")).unwrap();
    let related = &sarif["runs"][0]["results"][0]["relatedLocations"][0];
    assert_eq!(
        related["physicalLocation"]["artifactLocation"]["uri"],
        "chart/templates/web.yaml"
    );
    let page = &sarif["runs"][0]["tool"]["driver"]["rules"][0]["helpUri"];
    assert_has(page.as_str().unwrap(), "docs/rules.md#invalid-value");
}

#[rstest]
#[case::the_values("prod.yaml", 0)]
#[case::the_template("chart/templates/*", 0)]
#[case::another_file("chart/values.yaml", 1)]
fn a_waiver_of_either_file_covers_it(#[case] file: &str, #[case] code: i32) {
    let project = with_chart();
    let waiver = format!("waivers: [{{rule: invalid-value, file: '{file}', reason: known}}]");
    project.write(".kubevet.yaml", &waiver).commit();

    project.check(&["chart", "--values=prod.yaml"]).exits(code);
}

#[rstest]
#[case::of_the_object(
    "deployments",
    "object.spec.replicas <= 3",
    "policy-denied",
    ".spec.replicas"
)]
#[case::of_its_pods(
    "pods",
    "object.spec.containers.all(c, c.image.startsWith('own/'))",
    "pods-refused",
    ".spec.template.spec.containers[0].image"
)]
fn a_denial_stands_at_the_field_that_its_expression_reads(
    #[case] resources: &str,
    #[case] expression: &str,
    #[case] rule: &str,
    #[case] field: &str,
) {
    let project = Project::new();
    let policy = policy("$NS", resources, OWN_NAMESPACE, expression);
    project.apply(
        &[],
        &policy.replace("{expression:", "{message: not here, expression:"),
    );
    project.await_policies();
    project.write("a.yaml", &deployment("web", "replicas: 7", ""));

    let run = project.check(&[]).exits(1).says("not here");

    assert_eq!(run.finding(rule)["field"], field);
}

#[test]
fn a_finding_about_two_objects_has_both_places() {
    let project = Project::new();
    project.write("a.yaml", &config_map("site", "{color: red}"));
    let reader = "env: [{name: A, valueFrom: {configMapKeyRef: {name: site, key: colour}}}]";
    project.write("b.yaml", &deployment("web", "", reader));

    let run = project.check(&[]).exits(1);

    let finding = run.finding("reference-missing");
    assert_eq!(finding["file"], "b.yaml");
    assert_eq!(finding["related"][0]["file"], "a.yaml");
}
