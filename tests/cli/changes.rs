//! `--changed-since`.

use crate::support::{forge::*, *};

const SINCE: &str = "--changed-since=main";

fn branch_off(project: &Project) -> String {
    let base = project.commit();
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    base
}

#[test]
fn only_what_differs_from_the_merge_base_is_checked() {
    let project = Project::new();
    for name in ["same", "edited", "moved", "gone", "theirs"] {
        project.write(&format!("{name}.yaml"), &config_map(name, "{}"));
    }
    project.write("broken.yaml", "kind: [");
    branch_off(&project);
    project
        .check_text(&[SINCE, "--kubeconfig=absent"])
        .exits(0)
        .says("affects no object");
    project.git(&["checkout", "--quiet", "main"]);
    project
        .write("theirs.yaml", &config_map("theirs", "{a: 1}"))
        .commit();
    project.git(&["checkout", "--quiet", "topic"]);
    project.git(&["mv", "moved.yaml", "renamed.yaml"]);
    project.git(&["rm", "--quiet", "gone.yaml"]);
    project
        .write("edited.yaml", &config_map("edited", "{a: b}"))
        .commit();
    let run = project
        .write("untracked.yaml", &config_map("untracked", "{}"))
        .check(&[SINCE])
        .exits(0);
    assert_eq!(run.column("name"), ["edited", "moved", "untracked"]);
    assert_eq!(
        (run.findings().len(), run.place_of("deletion")),
        (1, "gone.yaml:2".into())
    );
}

#[test]
fn an_unchanged_namespace_is_still_created_and_deleting_one_is_a_warning() {
    let project = Project::without_namespace();
    branch_off(project.write(
        "namespace.yaml",
        &object("v1", "Namespace", "name: $NS", ""),
    ));
    assert_eq!(
        project
            .write("a.yaml", &config_map("a", "{}"))
            .check(&[SINCE])
            .exits(0)
            .column("checked_by"),
        ["client"]
    );
    project.git(&["rm", "--quiet", "namespace.yaml"]);
    assert_eq!(
        project.check(&[SINCE]).exits(1).rules(),
        ["namespace-missing", "deletion"]
    );
}

#[test]
fn a_failure_that_the_base_has_too_need_not_block() {
    let project = Project::new();
    branch_off(project.write("a.yaml", &config_map("old", "{a: 1}")));
    project.write(
        "a.yaml",
        &(config_map("innocent", "{}") + &config_map("old", "{a: 1}")),
    );
    project
        .check_text(&[SINCE])
        .exits(1)
        .says("already failing[wrong-type]");
    project
        .check_text(&[SINCE, "--on-existing=warn", "--format=markdown"])
        .exits(0)
        .says("<summary>Already failing (1)");
    project
        .write("b.yaml", &config_map("guilty", "{a: 1}"))
        .check(&[SINCE, "--on-existing=warn"])
        .exits(1);
}

#[test]
fn editing_the_configuration_is_said_and_checks_everything() {
    let project = Project::new();
    branch_off(project.write("a.yaml", &config_map("a", "{}")));
    let run = project
        .write(
            ".kubevet.yaml",
            "waivers: [{rule: config-changed, reason: hush}]",
        )
        .check(&[SINCE])
        .exits(0);
    assert_eq!(
        (
            run.results().len(),
            &run.finding("config-changed")["waived"]
        ),
        (1, &Value::Null)
    );
}

#[test]
fn auto_takes_the_base_from_the_ci_system_and_a_shallow_clone_names_the_setting() {
    let mut project = Project::new();
    let base = branch_off(project.write("a.yaml", &config_map("a", "{}")));
    project.write("b.yaml", &config_map("b", "{}")).commit();
    project
        .check(&["--changed-since=auto"])
        .exits(2)
        .says("name a branch");
    project
        .check(&["--changed-since=nope"])
        .exits(2)
        .says("knows no revision");
    Forge::start(Platform::GitHub, &mut project);
    for event in [
        json!({"pull_request": {"base": {"sha": base}}}),
        json!({"merge_group": {"base_sha": base}}),
        json!({"before": base}),
    ] {
        set_event(&mut project, &event);
        assert_eq!(
            project
                .check(&["--changed-since=auto"])
                .exits(0)
                .column("name"),
            ["b"]
        );
    }
    project
        .set("GITLAB_CI", "true")
        .set("CI_MERGE_REQUEST_DIFF_BASE_SHA", &base);
    assert_eq!(
        project
            .check(&["--changed-since=auto"])
            .exits(0)
            .column("name"),
        ["b"]
    );
    project.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", project.root.display()),
        "../outside/shallow",
    ]);
    project
        .check(&["--changed-since=auto", "../outside/shallow"])
        .exits(2)
        .says("fetch-depth: 0")
        .says("GIT_DEPTH");
}

#[test]
fn of_200_overlays_only_those_that_use_the_change_are_even_rendered() {
    let project = Project::new();
    for base in 0..10 {
        project
            .write(
                &format!("bases/{base}/kustomization.yaml"),
                "resources: [a.yaml]",
            )
            .write(&format!("bases/{base}/a.yaml"), &config_map("a", "{}"));
    }
    for overlay in 0..200 {
        project.write(
            &format!("overlays/{overlay}/kustomization.yaml"),
            &format!(
                "resources: [../../bases/{}]\nnameSuffix: '-{overlay}'",
                overlay % 10
            ),
        );
    }
    branch_off(&project);
    let checked = || {
        let run = project.check(&[SINCE, "-vv"]).exits(0);
        // Each is rendered at the merge base too, to see what it loses.
        assert_eq!(
            run.stderr.matches("running kustomize").count(),
            2 * run.results().len()
        );
        run.column("unit")
    };
    project.edit("overlays/7/kustomization.yaml", "-7", "-seven");
    assert_eq!(checked(), ["overlays/7"]);
    project.git(&["checkout", "--", "."]);
    project.write("bases/3/a.yaml", &config_map("a", "{a: b}"));
    let units = checked();
    assert!(
        units.len() == 20 && units.iter().all(|unit| unit.ends_with('3')),
        "{units:?}"
    );
}

#[test]
fn a_push_is_judged_with_the_rest_of_its_branch_and_a_base_checkout_gives_no_verdict() {
    let mut project = Project::new();
    let base = branch_off(&project);
    project.git(&["update-ref", "refs/remotes/origin/main", &base]);
    let before = project
        .write("bad.yaml", &config_map("bad", "{a: 1}"))
        .commit();
    let head = project
        .write("good.yaml", &config_map("good", "{}"))
        .commit();
    Forge::start(Platform::GitHub, &mut project);
    set_event(
        &mut project,
        &json!({"before": before, "ref": "refs/heads/topic", "repository": {"default_branch": "main"}}),
    );
    project.check(&["--changed-since=auto"]).exits(1);
    project.git(&["checkout", "--quiet", "main"]);
    set_event(
        &mut project,
        &json!({"pull_request": {"base": {"sha": base}, "head": {"sha": head}}}),
    );
    project
        .set("GITHUB_EVENT_NAME", "pull_request_target")
        .check(&["--changed-since=auto"])
        .exits(2)
        .says("does not hold");
}

#[test]
fn submodules_and_tracked_files_that_gitignore_matches_are_part_of_the_change() {
    let (project, library) = (Project::new(), Project::without_namespace());
    library
        .write("a.yaml", &config_map("shared", "{}"))
        .commit();
    project
        .write(".gitignore", "*secret*")
        .write("secret.yaml", &config_map("forced", "{}"))
        .commit();
    project.git(&["add", "--force", "secret.yaml"]);
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "--quiet",
        &library.root.display().to_string(),
        "vendor",
    ]);
    assert_eq!(
        project
            .check(&["--changed-since=HEAD"])
            .exits(0)
            .column("name"),
        ["forced", "shared"]
    );
    let pushed = format!("main {} main 0000\n", project.commit());
    project
        .run(project::BINARY, &["hook", "pre-push"], &pushed)
        .exits(0)
        .says("2 accepted");
}
