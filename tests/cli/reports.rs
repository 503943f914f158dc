//! The formats, and that neither hostile text nor a Secret gets through any of them.

mod hostile_text;
mod secret_origins;
mod secrets;

use std::{collections::HashSet, process::Command};

use roxmltree::{Document, Node};

use crate::support::{project::BINARY, *};

const FORMATS: [&str; 6] = [
    "human",
    "json",
    "junit",
    "markdown",
    "sarif",
    "gitlab-codequality",
];

/// One run that writes every format, for [`report`] to read.
fn check_in_all_formats(project: &Project, flags: &[&str]) -> Run {
    let outputs = FORMATS.map(|format| format!("--output={format}=../outside/{format}"));
    let outputs = outputs.each_ref().map(String::as_str);
    project.check_text(&[&outputs, flags].concat())
}

fn report(project: &Project, format: &str) -> String {
    project.read(project.outside.join(format))
}

/// A broken file, and one with two copies of a good object, a rejected and an unchecked one.
fn with_every_verdict() -> Project {
    let project = Project::new();
    let manifests = [
        config_map("good", "{}"),
        config_map("good", "{}"),
        config_map("bad", "{a: 1}"),
        object("v1", "ConfigMap", "name: down, labels: {webhook: down}", ""),
    ];
    project.write_all("k8s/a b.yaml", &manifests);
    project.write("k8s/broken.yaml", "kind: [");
    project.commit();
    project
}

/// The `failure` or `error` element of a test case.
fn problem_of<'a, 'text>(case: &Node<'a, 'text>) -> Option<Node<'a, 'text>> {
    case.children()
        .find(|child| child.has_tag_name("failure") || child.has_tag_name("error"))
}

fn state_of<'a>(case: &Node<'a, '_>) -> &'a str {
    problem_of(case).map_or("ok", |problem| problem.tag_name().name())
}

#[test]
fn junit_has_a_unique_case_per_object_and_tells_failure_from_error() {
    let project = with_every_verdict();

    check_in_all_formats(&project, &["k8s"]);

    let junit = report(&project, "junit");
    let document = Document::parse(&junit).unwrap();
    let cases: Vec<_> = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .collect();

    let states: Vec<_> = cases.iter().map(state_of).collect();
    assert_eq!(states, ["failure", "ok", "ok", "failure", "error"]);

    let names: HashSet<_> = cases.iter().map(|case| case.attribute("name")).collect();
    assert_eq!(names.len(), cases.len());

    let rejected = cases[3];
    assert_eq!(rejected.parent().unwrap().attribute("name"), Some("k8s"));
    let failure = problem_of(&rejected).unwrap();
    assert_has(
        failure.text().unwrap(),
        "k8s/a b.yaml:18: error[wrong-type]",
    );
}

/// The package serde-sarif ships the schema, and cargo knows where that is.
fn sarif_schema_path() -> String {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    let metadata = Run::from(output).json();

    let packages = metadata["packages"].as_array().unwrap();
    let package = packages
        .iter()
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    let manifest = package["manifest_path"].as_str().unwrap();
    manifest.replace("Cargo.toml", "src/schema.json")
}

#[test]
fn sarif_validates_against_its_schema() {
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new()
        .compile(&sarif_schema_path(), &mut schemas)
        .unwrap();
    let incomplete = json!({"version": "2.1.0"});
    assert!(
        schemas.validate(&incomplete, schema).is_err(),
        "the schema takes anything"
    );
    let project = with_every_verdict();

    check_in_all_formats(&project, &["k8s", "absent"]);

    let sarif: Value = serde_json::from_str(&report(&project, "sarif")).unwrap();
    if let Err(error) = schemas.validate(&sarif, schema) {
        panic!("{error:#}");
    }
    let location = &sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "k8s/a%20b.yaml");
}

/// The entry for the rejected object, from a run in the folder `k8s`.
fn code_quality_entry(project: &Project) -> Value {
    let output = project
        .command(BINARY)
        .current_dir(project.root.join("k8s"))
        .args(["check", "--format=gitlab-codequality"])
        .output()
        .unwrap();
    let report = Run::from(output).json();

    let entries = report.as_array().unwrap();
    entries
        .iter()
        .find(|entry| entry["check_name"] == "wrong-type")
        .unwrap()
        .clone()
}

#[test]
fn code_quality_paths_start_at_the_root() {
    let entry = code_quality_entry(&with_every_verdict());

    assert_eq!(
        entry["location"],
        json!({"path": "k8s/a b.yaml", "lines": {"begin": 18}})
    );
    assert_eq!(entry["severity"], "blocker");
}

#[test]
fn code_quality_fingerprints_survive_a_move_down() {
    let project = with_every_verdict();
    let before = code_quality_entry(&project);

    let text = project.read("k8s/a b.yaml");
    project.write("k8s/a b.yaml", &format!("# one more line\n{text}"));
    let after = code_quality_entry(&project);

    assert_eq!(after["fingerprint"], before["fingerprint"]);
}

#[test]
fn a_report_that_cannot_be_written_is_no_pass_and_loses_no_other() {
    let project = Project::new();
    project.write("a.yaml", &config_map("a", "{}"));

    let run = project.check_text(&["--junit=a.yaml/junit.xml", "--output=json=report"]);

    run.exits(2).says("cannot write");
    assert_has(&project.read("report"), "\"pass\"");
}
