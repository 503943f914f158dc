//! The comment on a pull or merge request.

use rstest::rstest;

use crate::support::{
    forge::{Forge, HEAD, Mishap, Platform, set_event},
    *,
};

/// Stored in users' comments, so it may never change.
const MARKER: &str = "<!-- kubevet:default -->";

/// A request whose Deployment has a misspelt field.
fn failing_request(platform: Platform) -> (Project, Forge) {
    let mut project = Project::new();
    let forge = Forge::start(platform, &mut project);
    project.write("k8s/web.yaml", &deployment("web", "replicaz: 2", ""));
    project.commit();
    (project, forge)
}

fn mend(project: &Project) {
    project.edit("k8s/web.yaml", "replicaz", "replicas");
}

#[rstest]
#[case::github(Platform::GitHub)]
#[case::gitlab(Platform::GitLab)]
fn the_comment_is_the_markdown_report_with_links_to_the_commit(#[case] platform: Platform) {
    let (project, forge) = failing_request(platform);

    let printed = project
        .check_text(&["--comment", "--format=markdown"])
        .exits(1)
        .stdout;

    assert_eq!(forge.own_comments(), [printed.as_str()]);
    let heading = format!("{MARKER}\n### ❌ kubevet failed: 1 rejected\n");
    assert!(printed.starts_with(&heading), "{printed}");
    assert_has(&printed, &format!("blob/{HEAD}/k8s/web.yaml#L7)"));
    assert_has(&printed, "Cluster `test`");
    assert_has(&printed, "Commit `1234567`");
    assert_has(&printed, "did you mean `replicas`?");
}

#[rstest]
#[case::github(Platform::GitHub)]
#[case::gitlab(Platform::GitLab)]
fn each_key_has_one_comment_on_any_page_and_a_pasted_marker_is_left_alone(
    #[case] platform: Platform,
) {
    const MORE_THAN_TWO_PAGES: usize = 230;
    let (project, forge) = failing_request(platform);
    let pasted = vec![(false, format!("{MARKER} pasted")); MORE_THAN_TWO_PAGES];
    forge.state().comments = pasted.clone();

    project.check(&["--comment"]).exits(1);
    mend(&project);
    project.check(&["--comment"]).exits(0);
    project
        .check(&["--comment", "--comment-key=staging"])
        .exits(0);

    let [edited, other] = &forge.own_comments()[..] else {
        panic!("not two comments");
    };
    assert!(edited.starts_with(MARKER), "{edited}");
    assert_has(edited, "passed");
    assert_has(other, "staging");
    assert!(forge.state().comments.starts_with(&pasted));
}

#[rstest]
#[case::github(Platform::GitHub)]
#[case::gitlab(Platform::GitLab)]
fn passing_trouble_is_ridden_out_without_posting_twice(#[case] platform: Platform) {
    let (project, forge) = failing_request(platform);
    let while_posting = vec![Mishap::RateLimit, Mishap::LostAnswer];
    let while_editing = vec![Mishap::DeletedMeanwhile];

    for mishaps in [while_posting, while_editing] {
        forge.state().mishaps = mishaps.into();

        project
            .check(&["--comment"])
            .exits(1)
            .never_says("no comment");

        assert_eq!(forge.own_comments().len(), 1);
        assert!(forge.state().mishaps.is_empty());
    }
}

#[test]
fn a_refused_comment_gives_the_remedy_and_keeps_the_exit_code() {
    let (project, forge) = failing_request(Platform::GitHub);
    mend(&project);
    forge.state().mishaps = [Mishap::ReadOnly; 2].into();

    project
        .check(&["--comment"])
        .exits(0)
        .says("pull-requests: write");

    assert_eq!(forge.state().mishaps.len(), 1, "a refusal is not retried");
}

#[test]
fn a_missing_token_is_named_and_keeps_the_exit_code() {
    let (mut project, _) = failing_request(Platform::GitHub);
    mend(&project);
    project.set("GITHUB_TOKEN", "");

    project
        .check(&["--comment"])
        .exits(0)
        .says("GITHUB_TOKEN is not set");
}

fn merge_queue_event() -> Value {
    let branch = format!("refs/heads/gh-readonly-queue/main/pr-7-{HEAD}");
    json!({"merge_group": {"head_ref": branch}})
}

#[rstest]
#[case::push(json!({"before": HEAD}), "-q")]
#[case::merge_queue(merge_queue_event(), "-q")]
#[case::named_by_flag(json!({"pull_request": {"number": 1}}), "--pr=7")]
fn the_request_is_found_for_each_event(#[case] event: Value, #[case] flag: &str) {
    let (mut project, forge) = failing_request(Platform::GitHub);
    set_event(&mut project, &event);

    project.check(&["--comment", flag]).exits(1);

    assert_eq!(forge.own_comments().len(), 1);
}

#[test]
fn one_cause_is_one_entry_and_a_long_comment_loses_its_least_important_part() {
    let mut project = Project::without_namespace();
    let forge = Forge::start(Platform::GitHub, &mut project);
    let padding = "x".repeat(200);
    let mut manifests: Vec<_> = (0..400)
        .map(|index| config_map(&format!("c{index}{padding}"), "{}"))
        .collect();
    manifests.push(config_map("bad", "{a: 1}"));
    project.write_all("a.yaml", &manifests);

    project.check(&["--comment", "--create-namespace"]).exits(1);

    let [comment] = &forge.own_comments()[..] else {
        panic!("the comment was refused");
    };
    assert_eq!(comment.matches("**client-fallback**").count(), 1);
    assert_has(comment, "401 objects in all");
    assert_has(comment, "**wrong-type**");
    assert_has(comment, "</details>\n\n_This comment is cut short");
}
