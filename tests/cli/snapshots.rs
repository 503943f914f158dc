//! The binary's whole output, in every format, for the scenarios under `fixtures/snapshots`.
//!
//! After a change that is meant to show, run `INSTA_UPDATE=always scripts/test snapshots` and
//! review the diff.

use std::fs;

use crate::{gitops_argocd, gitops_flux, support::*};

const FILE_FORMATS: [&str; 5] = ["json", "junit", "markdown", "sarif", "gitlab-codequality"];

/// What differs from run to run, or from one release of Kubernetes to the next.
const VARYING: [(&str, &str); 5] = [
    (r"v1\.\d+\.\d+", "[version]"),
    (r"\b[0-9a-f]{40}\b|`[0-9a-f]{7}`", "[commit]"),
    // The port of the webhook that is down, and the fingerprint of the message that has it.
    (r"127\.0\.0\.1:\d+", "127.0.0.1:1"),
    (
        r#"[0-9a-f]{64}("\s+\},\s+"ruleId": "webhook-unavailable")"#,
        "[fingerprint]$1",
    ),
    (
        r#"(127\.0\.0\.1:.*\s+"fingerprint": ")[0-9a-f]{64}"#,
        "$1[fingerprint]",
    ),
];

/// The namespace has a fixed name, since fingerprints are made from it.
fn project_of(scenario: &str) -> Project {
    let mut project = Project::without_namespace();
    project.namespace = format!("snapshot-{scenario}");
    project.create_namespace();

    let live = fixture(&format!("snapshots/{scenario}/live.yaml"));
    if live.exists() {
        project.apply(&[], &fs::read_to_string(live).unwrap());
    }
    project
}

fn assert_every_format(scenario: &str, project: &mut Project, flags: &[&str]) {
    let output_flags = FILE_FORMATS.map(|format| format!("--output={format}=$OUTSIDE/{format}"));
    let output_flags = output_flags.each_ref().map(String::as_str);
    let run = project
        .check_text(&[flags, &output_flags].concat())
        .exits(1);
    assert_output(scenario, "human", &run.stdout);
    for format in FILE_FORMATS {
        assert_output(
            scenario,
            format,
            &project.read(project.outside.join(format)),
        );
    }

    let run = project.check_text(&[flags, &["--verbose"]].concat());
    assert_output(scenario, "verbose", &run.stdout);

    let run = project.set("GITHUB_ACTIONS", "true").check(flags);
    assert_output(scenario, "annotations", &run.stderr);
}

fn assert_output(scenario: &str, format: &str, output: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(fixture(&format!("snapshots/{scenario}/output")));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.set_filters(VARYING.to_vec());
    settings.bind(|| insta::assert_snapshot!(format, output));
}

#[test]
fn single_objects() {
    let mut project = project_of("objects");
    project.copy_fixture("snapshots/objects/change");

    assert_every_format("objects", &mut project, &["--deployer=kubectl", "--diff"]);
}

#[test]
fn objects_that_bear_on_each_other() {
    let mut project = project_of("whole-change");
    project.copy_fixture("snapshots/whole-change/change");

    assert_every_format("whole-change", &mut project, &["--deployer=kubectl"]);
}

#[test]
fn a_change_to_a_gitops_repository() {
    gitops_argocd::install_crds();
    gitops_flux::install_crds();
    let mut project = project_of("gitops");
    let base = project.copy_fixture("snapshots/gitops/base").commit();
    project.git(&["rm", "--quiet", "files/claim.yaml"]);
    project.copy_fixture("snapshots/gitops/change").commit();

    assert_every_format(
        "gitops",
        &mut project,
        &["--changed-since", &base, "--diff"],
    );
}

#[test]
fn the_readme_shows_a_real_comment() {
    const MARKS: [&str; 2] = ["<!-- comment -->\n", "<!-- /comment -->"];

    let mut project = Project::without_namespace();
    project.namespace = "shop".into();
    project.create_namespace();
    let base = project.copy_fixture("snapshots/readme/base").commit();
    project.apply(
        &[],
        &project
            .kubevet(&["render", "--declared-only"])
            .exits(0)
            .stdout,
    );
    project.copy_fixture("snapshots/readme/change").commit();

    let run = project.check_text(&["--format=markdown", "--diff", "--changed-since", &base]);

    let mut comment = run.exits(1).stdout;
    for ((pattern, _), fixed) in VARYING.iter().zip(["v1.34.3", "`4f2a9c1`"]) {
        comment = regex::Regex::new(pattern)
            .unwrap()
            .replace_all(&comment, fixed)
            .into();
    }
    let lines = comment.trim_end().lines().skip(1);
    let quoted: String = lines
        .map(|line| format!("> {line}").trim_end().to_owned() + "\n")
        .collect();

    let path = fixture("../README.md");
    let readme = fs::read_to_string(&path).unwrap();
    let (before, rest) = readme.split_once(MARKS[0]).unwrap();
    let (shown, after) = rest.split_once(MARKS[1]).unwrap();
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        fs::write(path, [before, MARKS[0], &quoted, MARKS[1], after].concat()).unwrap();
    } else {
        assert_eq!(shown, quoted);
    }
}
