//! Changed files that no unit is known to deploy.

use rstest::rstest;

use super::*;

fn with_source(more: &str) -> Scenario {
    let path = format!("k8s, {more}");
    Scenario::default()
        .with("app.yaml", application("shop", &path))
        .with("k8s/a.yaml", config_map("a"))
}

#[rstest]
#[case::a_plugin("plugin: {name: cue}", "envs/live.cue", 1)]
#[case::a_source_that_was_read("", "envs/live.cue", 0)]
#[case::a_document("plugin: {name: cue}", "docs/README.md", 0)]
#[case::a_workflow("plugin: {name: cue}", ".github/workflows/ci.yml", 0)]
#[case::an_excluded_file("plugin: {name: cue}", "tools/main.go", 0)]
#[tokio::test]
async fn a_file_that_an_unread_source_may_read_is_no_pass(
    #[case] source: &str,
    #[case] file: &'static str,
    #[case] unchecked: usize,
) {
    let mut scenario = with_source(source).with(file, "a: b").changing(&[file]);
    scenario.options.excludes.push("tools".into());

    let loaded = scenario.load().await;

    assert_eq!(loaded.findings.len(), unchecked, "{:?}", messages(&loaded));
    for message in messages(&loaded) {
        assert!(message.contains("envs/live.cue") && message.contains("plugin `cue`"));
    }
}

#[tokio::test]
async fn a_file_that_another_unit_reads_is_no_stray() {
    let scenario = with_source("")
        .with("cue.yaml", application("cue", "cue, plugin: {name: cue}"))
        .changing(&["k8s/a.yaml"]);

    assert_eq!(messages(&scenario.load().await), [""; 0]);
}

#[rstest]
#[case::below_a_source_that_does_not_recurse("", 1)]
#[case::below_one_that_does("directory: {recurse: true}", 0)]
#[case::excluded_on_purpose("directory: {recurse: true, exclude: 'more/*'}", 0)]
#[tokio::test]
async fn a_new_manifest_that_its_source_does_not_list_is_a_warning(
    #[case] source: &str,
    #[case] warnings: usize,
) {
    let scenario = with_source(source).with("k8s/more/b.yaml", config_map("b"));

    let loaded = scenario.changing(&["k8s/more/b.yaml"]).load().await;

    assert_eq!(loaded.findings.len(), warnings, "{:?}", messages(&loaded));
}

#[tokio::test]
async fn an_edit_to_an_old_leftover_is_no_warning() {
    let scenario = with_source("")
        .with("k8s/more/b.yaml", config_map("b"))
        .was("k8s/more/b.yaml", config_map("old"));

    assert_eq!(messages(&scenario.load().await), [""; 0]);
}

#[tokio::test]
async fn a_file_that_a_source_at_the_root_excludes_is_not_checked() {
    let scenario = Scenario::default()
        .with(
            "app.yaml",
            application("shop", "., directory: {exclude: 'draft*'}"),
        )
        .with("draft.yaml", config_map("draft"));

    assert_eq!(checked(&scenario.load().await), ["shop/shop"]);
}
