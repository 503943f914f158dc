//! The comment on a pull or merge request.

use crate::support::{forge::*, *};

/// Stored in users' comments, so it may never change.
const MARKER: &str = "<!-- kubevet:default -->";

fn on(platform: Platform) -> (Project, Forge) {
    let mut project = Project::new();
    let forge = Forge::start(platform, &mut project);
    project
        .write("k8s/web.yaml", &deployment("web", "replicaz: 2", ""))
        .commit();
    (project, forge)
}

#[test]
fn two_runs_leave_one_comment_on_any_page_and_a_pasted_marker_is_left_alone() {
    for platform in [Platform::GitHub, Platform::GitLab] {
        let (project, forge) = on(platform);
        forge.state().comments = vec![(false, format!("{MARKER} pasted")); 230];
        let printed = project
            .check_text(&["--comment", "--format=markdown"])
            .exits(1)
            .stdout;
        assert_eq!(forge.own_comments(), [printed.as_str()]);
        assert!(
            printed.starts_with(&format!("{MARKER}\n### ❌ kubevet failed: 1 rejected\n")),
            "{printed}"
        );
        for part in [
            &format!("blob/{HEAD}/k8s/web.yaml#L7)"),
            "Cluster `test`",
            "Commit `1234567`",
            "did you mean `replicas`?",
        ] {
            assert_has(&printed, part);
        }
        project
            .edit("k8s/web.yaml", "replicaz", "replicas")
            .check(&["--comment"])
            .exits(0);
        project
            .check(&["--comment", "--comment-key=staging"])
            .exits(0);
        let [edited, other] = &forge.own_comments()[..] else {
            panic!("not two comments")
        };
        assert!(
            edited.starts_with(MARKER) && edited.contains("passed") && other.contains("staging")
        );
        assert!(
            forge.state().comments[..230]
                .iter()
                .all(|(_, body)| body.ends_with("pasted"))
        );
    }
}

#[test]
fn passing_trouble_is_ridden_out_without_posting_twice() {
    for platform in [Platform::GitHub, Platform::GitLab] {
        let (project, forge) = on(platform);
        for mishaps in [
            vec![Mishap::RateLimit, Mishap::LostAnswer],
            vec![Mishap::DeletedMeanwhile],
        ] {
            forge.state().mishaps = mishaps.into();
            project
                .check(&["--comment"])
                .exits(1)
                .never_says("no comment");
            assert_eq!(
                (forge.own_comments().len(), forge.state().mishaps.len()),
                (1, 0)
            );
        }
    }
}

#[test]
fn a_comment_that_fails_gives_the_remedy_and_keeps_the_exit_code() {
    let (mut project, forge) = on(Platform::GitHub);
    forge.state().mishaps = [Mishap::ReadOnly; 2].into();
    project
        .edit("k8s/web.yaml", "replicaz", "replicas")
        .check(&["--comment"])
        .exits(0)
        .says("pull-requests: write");
    assert_eq!(forge.state().mishaps.len(), 1, "a refusal is not retried");
    project
        .set("GITHUB_TOKEN", "")
        .check(&["--comment"])
        .exits(0)
        .says("GITHUB_TOKEN is not set");
}

#[test]
fn the_request_is_found_for_each_event() {
    let (mut project, forge) = on(Platform::GitHub);
    let queue = json!({"merge_group": {"head_ref": format!("refs/heads/gh-readonly-queue/main/pr-7-{HEAD}")}});
    for (event, flag) in [
        (json!({"before": HEAD}), "-q"),
        (queue, "-q"),
        (json!({"pull_request": {"number": 1}}), "--pr=7"),
    ] {
        set_event(&mut project, &event);
        project.check(&["--comment", flag]).exits(1);
        assert_eq!(
            std::mem::take(&mut forge.state().comments).len(),
            1,
            "{event}"
        );
    }
}

#[test]
fn one_cause_is_one_entry_and_a_long_comment_loses_its_least_important_part() {
    let mut project = Project::without_namespace();
    let forge = Forge::start(Platform::GitHub, &mut project);
    let long_names: String = (0..400)
        .map(|index| config_map(&format!("c{index}{}", "x".repeat(200)), "{}"))
        .collect();
    project
        .write("a.yaml", &(long_names + &config_map("bad", "{a: 1}")))
        .check(&["--comment", "--create-namespace"])
        .exits(1);
    let [comment] = &forge.own_comments()[..] else {
        panic!("the comment was refused")
    };
    assert_eq!(comment.matches("**client-fallback**").count(), 1);
    for part in [
        "401 objects in all",
        "**wrong-type**",
        "</details>\n\n_This comment is cut short",
    ] {
        assert_has(comment, part);
    }
}
