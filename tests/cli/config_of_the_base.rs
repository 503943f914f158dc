//! A change cannot make its own check show more of a cluster than its merge base allowed.

use std::os::unix::fs::symlink;

use rstest::rstest;

use crate::support::*;

const LIVE_VALUE: &str = "only-in-the-cluster";
const SINCE_MAIN: &str = "--changed-since=main";

/// `main` has these files. The branch that is checked out names a live ConfigMap.
fn branched_from(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.apply(&[], &config_map("private", &format!("{{a: {LIVE_VALUE}}}")));
    for (path, text) in files {
        project.write(path, text);
    }
    project.commit();

    project.git(&["checkout", "--quiet", "-b", "change"]);
    project.write("private.yaml", &config_map("private", "{a: guess}"));
    project
}

#[test]
fn a_first_file_is_usable_but_cannot_turn_the_diff_on() {
    let project = branched_from(&[]);
    project
        .write(".kubevet.yaml", "context: test\ndiff: true\n")
        .commit();

    let run = project.check(&[SINCE_MAIN]).exits(0).never_says(LIVE_VALUE);

    assert_eq!(run.count("accepted"), 1);
    let last = run.findings().pop().unwrap();
    assert_has(last["message"].as_str().unwrap(), "`diff` is not honoured");
    assert_eq!(last["line"], 2);
}

#[test]
fn a_flag_or_a_variable_counts_and_so_does_the_file_without_a_base() {
    let mut project = branched_from(&[]);
    project
        .write(".kubevet.yaml", "context: test\ndiff: true\n")
        .commit();

    project.check(&[]).says(LIVE_VALUE);
    project
        .check(&[SINCE_MAIN, "--diff"])
        .says(LIVE_VALUE)
        .never_says("not honoured");
    project.set("KUBEVET_DIFF", "true");
    project.check(&[SINCE_MAIN]).says(LIVE_VALUE);
}

#[test]
fn the_diff_of_the_base_counts_behind_a_symlink_too() {
    let project = branched_from(&[("ci/settings", "diff: true\n")]);
    symlink("ci/settings", project.root.join(".kubevet.yaml")).unwrap();
    let since = format!("--changed-since={}", project.commit());
    project.write("private.yaml", &config_map("private", "{a: other}"));

    project.check(&[&since]).finds_nothing().says(LIVE_VALUE);
}

#[test]
fn the_base_of_a_merge_request_counts_without_changed_since() {
    let mut project = branched_from(&[]);
    project.write(".kubevet.yaml", "diff: true\n").commit();
    let base = project.git(&["rev-parse", "main"]);
    project.set("GITLAB_CI", "true");
    project.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", base);

    project
        .check(&[])
        .exits(0)
        .says("not honoured")
        .never_says(LIVE_VALUE);
}

#[test]
fn the_hook_goes_by_the_base_too() {
    let mut project = branched_from(&[]);
    project.answer_first_contact_at_once();
    let to = project
        .write(".kubevet.yaml", "namespace: $NS\ndiff: true\n")
        .commit();
    project.set("PRE_COMMIT_FROM_REF", "main");
    project.set("PRE_COMMIT_TO_REF", to);

    let run = project.kubevet(&["hook", "pre-push"]);

    run.exits(0).says("not honoured").never_says(LIVE_VALUE);
}

#[rstest]
#[case::added_by_the_change("--config=ci/added", false)]
#[case::by_a_detour("--config=../project/ci/added", false)]
#[case::relinked_by_the_change("--config=ci/link", false)]
#[case::of_the_base("--config=ci/loud", true)]
#[case::outside_the_repository("--config=../outside/loud", true)]
fn a_named_file_counts_unless_the_change_brings_it(#[case] config: &str, #[case] counts: bool) {
    let project = branched_from(&[("ci/loud", "diff: true\n")]);
    project.write("ci/added", "diff: true\n");
    project.write("../outside/loud", "diff: true\n");
    symlink("loud", project.root.join("ci/link")).unwrap();

    let run = project.check(&[SINCE_MAIN, config]).exits(0);

    assert_eq!(run.text().contains(LIVE_VALUE), counts, "{}", run.text());
}

#[test]
fn a_named_file_of_the_repository_cannot_lead_out_of_it() {
    let project = Project::without_namespace();
    project.write("../outside/private", "password: hunter2\n");
    symlink("../outside/private", project.root.join("settings")).unwrap();
    project.commit();

    let run = project.check_text(&["--config=settings"]);

    run.exits(2)
        .says("outside the repository")
        .never_says("hunter2");
}

#[test]
fn a_newly_mapped_cluster_is_checked_and_shows_its_values_once_merged() {
    const OTHER_CONTEXT: &str = "contexts: [{name: prod, context: {cluster: test, user: test}}]";
    let mut project = branched_from(&[(".kubevet.yaml", "diff: true\n")]);
    project.write("../outside/other", OTHER_CONTEXT);
    let kubeconfigs = format!("../outside/other:{}", plane().kubeconfig("ci").display());
    project.set("KUBECONFIG", kubeconfigs);

    let mapping = "diff: true\nclusters: [{context: prod, paths: [private.yaml]}]\n";
    project.write("known.yaml", &config_map("known", "{a: b}"));
    project.write(".kubevet.yaml", mapping).commit();

    let run = project.check(&[SINCE_MAIN]).exits(0).never_says(LIVE_VALUE);
    assert_eq!(run.count("accepted"), 2);
    assert_eq!(run.after("ConfigMap", "known", ".data.a"), "b");
    run.says("no diff is shown for prod");

    project.write("private.yaml", &config_map("private", "{a: other}"));
    project.check(&["--changed-since=change"]).says(LIVE_VALUE);
}
