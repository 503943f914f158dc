//! A symlink at a report's path is followed if it is the user's, and not if it is the change's.

use std::os::unix::fs::symlink;

use crate::support::*;

/// `report.xml` leads to a file outside, and `out` to its folder. Neither is committed.
fn with_links() -> Project {
    let project = Project::new();
    project.write("a.yaml", &config_map("a", "{}")).commit();
    project.write("../outside/file", "old");
    symlink("../outside/file", project.root.join("report.xml")).unwrap();
    symlink("../outside", project.root.join("out")).unwrap();
    project
}

#[test]
fn the_links_of_the_user_are_followed() {
    let project = with_links();
    let outputs = [
        "--junit=report.xml",
        "--output=json=out/report.json",
        "--output=sarif=/dev/stderr",
    ];
    let run = project
        .check(&[&outputs[..], &["a.yaml"]].concat())
        .exits(0);

    assert_has(&project.read("../outside/file"), "<testsuites");
    assert_has(&project.read("../outside/report.json"), "accepted");
    assert_has(&run.stderr, "2.1.0");
}

#[test]
fn the_links_of_the_change_overwrite_nothing_outside() {
    let project = with_links();
    project.commit();
    project
        .check(&["a.yaml", "--junit=report.xml", "--output=json=out/file"])
        .exits(2)
        .says("comes with the repository");

    assert_has(&project.read("report.xml"), "<testsuites");
    assert_eq!(project.read("../outside/file"), "old");
}
