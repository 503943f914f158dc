//! `--changed-since`.

use crate::support::{
    forge::{Forge, Platform, set_event},
    project::BINARY,
    *,
};

const SINCE_MAIN: &str = "--changed-since=main";
const SINCE_AUTO: &str = "--changed-since=auto";

/// Commits on `main`, goes on to the branch `topic`, and returns the commit.
fn branch_off(project: &Project) -> String {
    let base = project.commit();
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    base
}

#[test]
fn a_change_that_affects_no_object_needs_no_cluster() {
    let project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}"));
    project.write("broken.yaml", "kind: [");
    branch_off(&project);

    let run = project.check_text(&[SINCE_MAIN, "--kubeconfig=absent"]);

    run.exits(0).says("affects no object");
}

#[test]
fn only_what_differs_from_the_merge_base_is_checked() {
    let project = Project::new();
    for name in ["same", "edited", "moved", "gone", "theirs"] {
        project.write(&format!("{name}.yaml"), &config_map(name, "{}"));
    }
    project.write("broken.yaml", "kind: [");
    branch_off(&project);

    project.git(&["checkout", "--quiet", "main"]);
    project.write("theirs.yaml", &config_map("theirs", "{a: 1}"));
    project.commit();

    project.git(&["checkout", "--quiet", "topic"]);
    project.git(&["mv", "moved.yaml", "renamed.yaml"]);
    project.git(&["rm", "--quiet", "gone.yaml"]);
    project.write("edited.yaml", &config_map("edited", "{a: b}"));
    project.commit();
    project.write("untracked.yaml", &config_map("untracked", "{}"));

    let run = project.check(&[SINCE_MAIN]).exits(0);

    assert_eq!(run.column("name"), ["edited", "moved", "untracked"]);
    assert_eq!(run.findings().len(), 1);
    assert_eq!(run.place_of("deletion"), "gone.yaml:2");
}

/// The base has a Namespace that the cluster lacks, and the change puts a ConfigMap into it.
fn with_namespace_in_the_base() -> Project {
    let project = Project::without_namespace();
    project.write(
        "namespace.yaml",
        &object("v1", "Namespace", "name: $NS", ""),
    );
    branch_off(&project);
    project.write("a.yaml", &config_map("a", "{}"));
    project
}

#[test]
fn an_unchanged_namespace_is_still_created() {
    let project = with_namespace_in_the_base();

    let run = project.check(&[SINCE_MAIN]).exits(0);

    assert_eq!(run.column("checked_by"), ["client"]);
}

#[test]
fn deleting_a_namespace_is_a_warning() {
    let project = with_namespace_in_the_base();
    project.git(&["rm", "--quiet", "namespace.yaml"]);

    let run = project.check(&[SINCE_MAIN]).exits(1);

    run.finds(&["namespace-missing", "deletion"]);
}

#[test]
fn a_failure_that_the_base_has_too_need_not_block() {
    let project = Project::new();
    let failing = config_map("old", "{a: 1}");
    project.write("a.yaml", &failing);
    branch_off(&project);
    project.write_all("a.yaml", &[config_map("innocent", "{}"), failing]);

    let run = project.check_text(&[SINCE_MAIN]);
    run.exits(1).says("already failing[wrong-type]");

    let run = project.check_text(&[SINCE_MAIN, "--on-existing=warn", "--format=markdown"]);
    run.exits(0)
        .says("<summary>The merge base has these too (1)");

    project.write("b.yaml", &config_map("guilty", "{a: 1}"));
    project.check(&[SINCE_MAIN, "--on-existing=warn"]).exits(1);
}

#[test]
fn editing_the_configuration_is_said_and_checks_everything() {
    let project = Project::new();
    project.write("a.yaml", &config_map("a", "{}"));
    branch_off(&project);
    project.write(
        ".kubevet.yaml",
        "waivers: [{rule: config-changed, reason: hush}]",
    );

    let run = project.check(&[SINCE_MAIN]).exits(0);

    assert_eq!(run.results().len(), 1);
    assert_eq!(run.finding("config-changed")["waived"], Value::Null);
}

/// The base has the ConfigMap `a`, and one more commit adds `b`. Returns the base.
fn add_b_on_a_branch(project: &Project) -> String {
    project.write("a.yaml", &config_map("a", "{}"));
    let base = branch_off(project);
    project.write("b.yaml", &config_map("b", "{}"));
    project.commit();
    base
}

#[test]
fn a_base_that_cannot_be_found_gives_no_verdict() {
    let project = Project::without_namespace();
    add_b_on_a_branch(&project);

    project.check(&[SINCE_AUTO]).exits(2).says("name a branch");
    project
        .check(&["--changed-since=nope"])
        .exits(2)
        .says("knows no revision");
}

#[test]
fn auto_takes_the_base_from_githubs_event() {
    let mut project = Project::new();
    let base = add_b_on_a_branch(&project);
    Forge::start(Platform::GitHub, &mut project);
    let events = [
        json!({"pull_request": {"base": {"sha": base}}}),
        json!({"merge_group": {"base_sha": base}}),
        json!({"before": base}),
    ];

    for event in events {
        set_event(&mut project, &event);
        let run = project.check(&[SINCE_AUTO]).exits(0);
        assert_eq!(run.column("name"), ["b"], "{event}");
    }
}

#[test]
fn auto_takes_the_base_from_gitlabs_variable() {
    let mut project = Project::new();
    let base = add_b_on_a_branch(&project);
    project.set("GITLAB_CI", "true");
    project.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", base);

    let run = project.check(&[SINCE_AUTO]).exits(0);

    assert_eq!(run.column("name"), ["b"]);
}

#[test]
fn a_shallow_clone_names_the_setting_that_deepens_it() {
    let mut project = Project::without_namespace();
    let base = add_b_on_a_branch(&project);
    project.set("GITLAB_CI", "true");
    project.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", base);
    let url = format!("file://{}", project.root.display());
    project.git(&["clone", "--quiet", "--depth=1", &url, "../outside/shallow"]);

    let run = project.check(&[SINCE_AUTO, "../outside/shallow"]);

    run.exits(2).says("fetch-depth: 0").says("GIT_DEPTH");
}

/// Overlay 17 uses base 7, and so on.
fn with_200_overlays_of_10_bases() -> Project {
    let project = Project::new();
    for base in 0..10 {
        project.write(
            &format!("bases/{base}/kustomization.yaml"),
            "resources: [a.yaml]",
        );
        project.write(&format!("bases/{base}/a.yaml"), &config_map("a", "{}"));
    }
    for overlay in 0..200 {
        let base = overlay % 10;
        let text = format!("resources: [../../bases/{base}]\nnameSuffix: '-{overlay}'");
        project.write(&format!("overlays/{overlay}/kustomization.yaml"), &text);
    }
    branch_off(&project);
    project
}

/// The units that were checked, after asserting that no other was rendered.
fn rendered_units(project: &Project) -> Vec<String> {
    let run = project.check(&[SINCE_MAIN, "-vv"]).exits(0);

    // Each is rendered at the merge base too, to see what it loses.
    let renders = run.stderr.matches("running kustomize").count();
    assert_eq!(renders, 2 * run.results().len());
    run.column("unit")
}

#[test]
fn of_200_overlays_only_the_changed_one_is_even_rendered() {
    let project = with_200_overlays_of_10_bases();
    project.edit("overlays/7/kustomization.yaml", "-7", "-seven");

    assert_eq!(rendered_units(&project), ["overlays/7"]);
}

#[test]
fn of_200_overlays_only_those_that_use_a_changed_base_are_even_rendered() {
    let project = with_200_overlays_of_10_bases();
    project.write("bases/3/a.yaml", &config_map("a", "{a: b}"));

    let units = rendered_units(&project);

    assert_eq!(units.len(), 20, "{units:?}");
    assert!(units.iter().all(|unit| unit.ends_with('3')), "{units:?}");
}

#[test]
fn a_push_is_judged_with_the_rest_of_its_branch() {
    let mut project = Project::new();
    let base = branch_off(&project);
    project.git(&["update-ref", "refs/remotes/origin/main", &base]);
    let earlier_push = project
        .write("bad.yaml", &config_map("bad", "{a: 1}"))
        .commit();
    project
        .write("good.yaml", &config_map("good", "{}"))
        .commit();

    Forge::start(Platform::GitHub, &mut project);
    let push = json!({
        "before": earlier_push,
        "ref": "refs/heads/topic",
        "repository": {"default_branch": "main"},
    });
    set_event(&mut project, &push);

    project.check(&[SINCE_AUTO]).exits(1);
}

#[test]
fn a_checkout_of_the_base_gives_no_verdict() {
    let mut project = Project::without_namespace();
    let base = add_b_on_a_branch(&project);
    let head = project.git(&["rev-parse", "HEAD"]);
    project.git(&["checkout", "--quiet", "main"]);

    Forge::start(Platform::GitHub, &mut project);
    let event = json!({"pull_request": {"base": {"sha": base}, "head": {"sha": head}}});
    set_event(&mut project, &event);
    project.set("GITHUB_EVENT_NAME", "pull_request_target");

    project.check(&[SINCE_AUTO]).exits(2).says("does not hold");
}

#[test]
fn submodules_and_tracked_files_that_gitignore_matches_are_part_of_the_change() {
    let library = Project::without_namespace();
    library
        .write("a.yaml", &config_map("shared", "{}"))
        .commit();

    let mut project = Project::new();
    project.write(".gitignore", "*secret*");
    project.write("secret.yaml", &config_map("forced", "{}"));
    project.commit();
    project.git(&["add", "--force", "secret.yaml"]);
    let url = library.root.to_str().unwrap();
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        url,
        "vendor",
    ]);

    let run = project.check(&["--changed-since=HEAD"]).exits(0);
    assert_eq!(run.column("name"), ["forced", "shared"]);

    project.answer_first_contact_at_once();
    let pushed = format!("main {} main 0000\n", project.commit());
    project
        .run(BINARY, &["hook", "pre-push"], &pushed)
        .exits(0)
        .says("2 accepted");
}

#[test]
fn a_key_that_one_overlay_drops_is_not_held_against_another() {
    let project = Project::new();
    let variable = "env: [{name: A, valueFrom: {configMapKeyRef: {name: site, key: old}}}]";
    let before = config_map("site", "{old: a}") + &deployment("web", "", variable);
    for overlay in ["staging", "production"] {
        let kustomization = "{namespace: $NS, resources: [all.yaml]}";
        project.write(&format!("{overlay}/kustomization.yaml"), kustomization);
        project.write(&format!("{overlay}/all.yaml"), &before);
    }
    project.apply(&[], &before);
    branch_off(&project);

    let after = [config_map("site", "{new: a}"), deployment("web", "", "")];
    project.write_all("staging/all.yaml", &after);

    let run = project.check(&[SINCE_MAIN, "--deployer=kubectl"]);
    run.exits(0).finds_nothing();
}
