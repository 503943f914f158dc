//! The pre-push hook, through a real `git push` to a bare repository.

use std::fs;

use rstest::rstest;

use crate::support::{project::BINARY, *};

const FOREIGN_HOOK: &str = "#!/bin/sh\n";

/// With one good ConfigMap on `main`, not yet pushed.
fn with_hook() -> Project {
    let mut project = Project::new();
    project.answer_first_contact_at_once();
    project.write(".kubevet.yaml", "namespace: $NS\n");
    project.write("a.yaml", &config_map("a", "{}"));
    project.commit();

    project.git(&["init", "--quiet", "--bare", "../outside/remote.git"]);
    project.git(&["remote", "set-url", "origin", "../outside/remote.git"]);
    project.kubevet(&["hook", "install"]).exits(0);
    project
}

fn push(project: &Project, what: &[&str]) -> Run {
    project.run("git", &[&["push", "origin"], what].concat(), "")
}

#[test]
fn the_commit_decides_and_not_the_work_tree() {
    let project = with_hook();
    push(&project, &["main"]).exits(0).says("1 accepted");

    project.write("b.yaml", &config_map("b", "{a: 1}")).commit();
    project.write("b.yaml", &config_map("b", "{}"));
    push(&project, &["main"])
        .exits(1)
        .says("b.yaml:6")
        .says("--no-verify");

    let fixed = project.commit();
    project.write("b.yaml", "kind: [");
    push(&project, &["main"])
        .exits(0)
        .says("passed: 1 accepted");
    assert_eq!(project.git(&["rev-parse", "origin/main"]), fixed);
}

/// The remote's `main` is failing. The branches `good` and `bad` are new, and each has a tag.
fn with_two_branches() -> Project {
    let project = with_hook();
    project
        .write("old.yaml", &config_map("old", "{a: 1}"))
        .commit();
    push(&project, &["--no-verify", "main"]).exits(0);

    for (branch, data) in [("bad", "{a: 1}"), ("good", "{}")] {
        project.git(&["checkout", "--quiet", "-b", branch, "main"]);
        project.write(&format!("{branch}.yaml"), &config_map(branch, data));
        project.commit();
        project.git(&["tag", "--annotate", "--message=a", &format!("v-{branch}")]);
    }
    project
}

#[test]
fn each_new_branch_of_a_push_is_checked_for_what_it_adds() {
    let project = with_two_branches();

    let run = push(&project, &["good", "bad"]);

    run.exits(1).says("bad.yaml").never_says("old.yaml");
}

#[test]
fn a_tag_of_a_new_commit_is_checked() {
    push(&with_two_branches(), &["v-bad"]).exits(1);
}

#[test]
fn a_deletion_and_a_tag_of_a_pushed_commit_need_no_check() {
    let project = with_two_branches();
    push(&project, &["good"])
        .exits(0)
        .says("passed: 1 accepted");

    push(&project, &["v-good", ":good"])
        .exits(0)
        .never_says("accepted");
}

fn with_cluster_at(server: &str) -> Project {
    let mut project = with_hook();
    project.use_kubeconfig(&json!({"server": server}), &json!({"token": "ci"}));
    project
}

#[test]
fn a_cluster_that_never_answers_lets_the_push_through() {
    let port = http::listen(|_connection| http::hang());
    let project = with_cluster_at(&format!("https://127.0.0.1:{port}"));

    let run = push(&project, &["main"]);

    run.exits(0).says("unchecked").says("no answer within 4s");
}

#[test]
fn a_broken_file_blocks_the_push_even_without_a_cluster() {
    let project = with_cluster_at(&http::refusing_url());
    project.write("b.yaml", "kind: [").commit();

    push(&project, &["main"]).exits(1).says("parse-error");
}

#[test]
fn an_unreachable_cluster_blocks_the_push_when_configured_to() {
    let project = with_cluster_at(&http::refusing_url());
    project
        .write(".kubevet.yaml", "on-unreachable: fail")
        .commit();

    push(&project, &["main"])
        .exits(1)
        .says("cluster-unreachable");
}

#[test]
fn a_worktree_shares_the_hook_of_its_repository() {
    let project = with_hook();
    project.git(&[
        "worktree",
        "add",
        "--quiet",
        "-b",
        "side",
        "../outside/side",
    ]);
    project.write("../outside/side/b.yaml", &config_map("b", "{a: 1}"));
    let script = format!(
        "cd ../outside/side
         {BINARY} hook install
         git add .
         git commit --quiet --message=a
         git push ../remote.git side"
    );

    let run = project.run("sh", &["-ec", &script], "");

    run.exits(1)
        .says("project/.git/hooks/pre-push")
        .says("wrong-type");
}

/// `core.hooksPath` names a folder that has this pre-push hook.
fn with_hooks_path(hook: &str) -> Project {
    let project = Project::without_namespace();
    project.commit();
    project.git(&["config", "core.hooksPath", "hooks"]);
    project.write("hooks/pre-push", hook);
    project
}

#[rstest]
fn another_programs_hook_is_spared(#[values("install", "uninstall")] command: &str) {
    let project = with_hooks_path(FOREIGN_HOOK);

    project
        .kubevet(&["hook", command])
        .exits(2)
        .says("left as it is");

    assert_eq!(project.read("hooks/pre-push"), FOREIGN_HOOK);
}

#[test]
fn a_hook_of_format_1_is_uninstalled() {
    let project = with_hooks_path(&fs::read_to_string(fixture("formats/v1.pre-push")).unwrap());

    project.kubevet(&["hook", "uninstall"]).exits(0);

    assert!(!project.root.join("hooks/pre-push").exists());
}

#[test]
fn the_pre_commit_framework_passes_the_range_in_variables() {
    let mut project = with_hook();
    let from = project.commit();
    let to = project.write("b.yaml", &config_map("b", "{a: 1}")).commit();
    project.set("PRE_COMMIT_FROM_REF", from);
    project.set("PRE_COMMIT_TO_REF", to);

    let run = project.kubevet(&["hook", "pre-push"]);

    run.exits(1).says("failed: 1 rejected");
}

#[test]
fn a_chained_hook_and_kubevet_both_get_the_refs() {
    let project = with_hook();
    let other = "#!/bin/sh\ncat >../outside/seen\n";
    project.write(".git/hooks/pre-push", other);
    project.kubevet(&["hook", "install", "--chain"]).exits(0);
    project.kubevet(&["hook", "install"]).exits(0);

    push(&project, &["main"]).exits(0).says("1 accepted");
    assert_eq!(
        project
            .read("../outside/seen")
            .matches("refs/heads/main")
            .count(),
        2
    );
    push(&project, &["main"]).exits(0);
    assert_eq!(project.read("../outside/seen"), "");
    project.write("b.yaml", &config_map("b", "{a: 1}")).commit();
    push(&project, &["main"]).exits(1).says("wrong-type");

    project.kubevet(&["hook", "uninstall"]).exits(0);
    assert_eq!(project.read(".git/hooks/pre-push"), other);
}

#[test]
fn a_global_hooks_path_is_used_only_on_request() {
    let project = Project::without_namespace();
    project.commit();
    project.git(&["config", "--global", "core.hooksPath", "~/hooks"]);
    let hook = project.outside.join("hooks/pre-push");

    project
        .kubevet(&["hook", "install"])
        .exits(2)
        .says("--global");
    assert!(!hook.exists());

    project.kubevet(&["hook", "install", "--global"]).exits(0);
    assert!(hook.exists());
}

#[test]
fn a_ref_with_spaces_is_checked() {
    let project = with_hook();
    project.write("b.yaml", &config_map("b", "{a: 1}")).commit();

    push(&project, &["main@{0 seconds ago}:refs/heads/side"])
        .exits(1)
        .says("wrong-type");
}

#[test]
fn a_developer_who_may_only_view_is_checked_client_side() {
    let mut project = with_hook();
    project.grant("''", "configmaps", "get, list");
    project.set("KUBECONFIG", plane().kubeconfig("limited").display());
    push(&project, &["main"]).exits(0).says("client-side");

    project.write("b.yaml", &config_map("b", "{a: 1}")).commit();
    push(&project, &["main"]).exits(1).says("wrong-type");

    project.write("b.yaml", &config_map("b", "{}"));
    project
        .write(".kubevet.yaml", "{namespace: $NS, on-unreachable: fail}")
        .commit();
    push(&project, &["main"]).exits(1).says("no-access");
}
