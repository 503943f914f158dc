//! The binary's whole output, in every format, for the scenarios under `fixtures/snapshots`.
//!
//! After a change that is meant to show, run `INSTA_UPDATE=always scripts/test snapshots` and review the diff.

use crate::{gitops_argocd, gitops_flux, support::*};

const FILE_FORMATS: [&str; 5] = ["json", "junit", "markdown", "sarif", "gitlab-codequality"];

/// What differs from run to run, or from one release of Kubernetes to the next.
const VARYING: [(&str, &str); 2] = [
    (r"v1\.\d+\.\d+", "[version]"),
    (r"\b[0-9a-f]{40}\b|`[0-9a-f]{7}`", "[commit]"),
];

/// The namespace has a fixed name, since fingerprints are made from it.
fn project_of(scenario: &str) -> Project {
    let mut project = Project::without_namespace();
    project.namespace = format!("snapshot-{scenario}");
    project.create_namespace();

    if let Ok(live) = std::fs::read_to_string(fixture(&format!("snapshots/{scenario}/live.yaml"))) {
        project.apply(&[], &live);
    }
    project
}

fn assert_every_format(scenario: &str, project: &mut Project, flags: &[&str]) {
    let mut arguments: Vec<String> = flags.iter().map(ToString::to_string).collect();
    for format in FILE_FORMATS {
        arguments.push(format!(
            "--output={format}={}",
            project.outside.join(format).display()
        ));
    }
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();

    let mut outputs = vec![("human", project.check_text(&arguments).exits(1).stdout)];
    for format in FILE_FORMATS {
        outputs.push((format, project.read(project.outside.join(format))));
    }
    outputs.push((
        "verbose",
        project.check_text(&[flags, &["--verbose"]].concat()).stdout,
    ));
    outputs.push((
        "annotations",
        project.set("GITHUB_ACTIONS", "true").check(flags).stderr,
    ));

    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(fixture(&format!("snapshots/{scenario}/output")));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.set_filters(VARYING.to_vec());
    for (format, output) in outputs {
        settings.bind(|| insta::assert_snapshot!(format, output));
    }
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
