//! The pre-push hook, through a real `git push` to a bare repository.

use crate::support::{project::BINARY, *};

fn with_hook() -> Project {
    let project = Project::new();
    project
        .write(".kubevet.yaml", "namespace: $NS\n")
        .write("a.yaml", &config_map("a", "{}"))
        .commit();
    project.git(&["init", "--quiet", "--bare", "../outside/remote.git"]);
    project.git(&["remote", "set-url", "origin", "../outside/remote.git"]);
    project.kubevet(&["hook", "install"]).exits(0);
    project
}

fn push(project: &Project, what: &[&str]) -> Run {
    project.run("git", &[&["push", "origin"], what].concat(), "")
}

#[test]
fn a_bad_commit_is_blocked_even_when_the_work_tree_is_fixed() {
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

#[test]
fn new_branches_tags_deletions_and_several_refs_are_handled() {
    let project = with_hook();
    project
        .write("old.yaml", &config_map("old", "{a: 1}"))
        .commit();
    push(&project, &["--no-verify", "main"]).exits(0);
    for (branch, data) in [("bad", "{a: 1}"), ("good", "{}")] {
        project.git(&["checkout", "--quiet", "-b", branch, "main"]);
        project
            .write(&format!("{branch}.yaml"), &config_map(branch, data))
            .commit();
        project.git(&["tag", "--annotate", "--message=a", &format!("v-{branch}")]);
    }
    push(&project, &["good", "bad"])
        .exits(1)
        .says("bad.yaml")
        .never_says("old.yaml");
    push(&project, &["v-bad"]).exits(1);
    push(&project, &["good"])
        .exits(0)
        .says("passed: 1 accepted");
    push(&project, &["v-good", ":good"])
        .exits(0)
        .never_says("accepted");
}

#[test]
fn a_cluster_that_never_answers_lets_the_push_through_unless_configured_otherwise() {
    let mut project = with_hook();
    let silent = http::listen(|_stream| std::thread::sleep(std::time::Duration::from_secs(60)));
    project.use_kubeconfig(
        &json!({"server": format!("https://127.0.0.1:{silent}")}),
        &json!({"token": "ci"}),
    );
    push(&project, &["main"])
        .exits(0)
        .says("unchecked")
        .says("no answer within 4s");
    project.use_kubeconfig(
        &json!({"server": "https://127.0.0.1:1"}),
        &json!({"token": "ci"}),
    );
    project.write("b.yaml", "kind: [").commit();
    push(&project, &["main"]).exits(1).says("parse-error");
    project
        .write("b.yaml", &config_map("b", "{}"))
        .write(".kubevet.yaml", "on-unreachable: fail")
        .commit();
    push(&project, &["main"])
        .exits(1)
        .says("cluster-unreachable");
}

#[test]
fn installing_honours_hooks_path_and_worktrees_and_spares_other_hooks() {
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
    let in_worktree = format!(
        "cd ../outside/side && {BINARY} hook install && git add . && git commit -qm a && git push ../remote.git side"
    );
    project
        .run("sh", &["-c", &in_worktree], "")
        .exits(1)
        .says("project/.git/hooks/pre-push")
        .says("wrong-type");
    project.git(&["config", "core.hooksPath", "hooks"]);
    project.write("hooks/pre-push", "#!/bin/sh\n");
    for command in ["install", "uninstall"] {
        project
            .kubevet(&["hook", command])
            .exits(2)
            .says("left as it is");
    }
    assert_eq!(project.read("hooks/pre-push"), "#!/bin/sh\n");
    project
        .write(
            "hooks/pre-push",
            &std::fs::read_to_string(fixture("formats/v1.pre-push")).unwrap(),
        )
        .kubevet(&["hook", "uninstall"])
        .exits(0);
    assert!(!project.root.join("hooks/pre-push").exists());
}

#[test]
fn the_pre_commit_framework_passes_the_range_in_variables() {
    let mut project = with_hook();
    let from = project.commit();
    let to = project.write("b.yaml", &config_map("b", "{a: 1}")).commit();
    project
        .set("PRE_COMMIT_FROM_REF", from)
        .set("PRE_COMMIT_TO_REF", to)
        .kubevet(&["hook", "pre-push"])
        .exits(1)
        .says("failed: 1 rejected");
}
