//! Which units are found, which of them are real, and which a change selects.

use rstest::rstest;

use super::*;

fn two_applications() -> Scenario {
    Scenario::default()
        .with("apps/a.yaml", application("a", "a"))
        .with("apps/b.yaml", application("b", "b"))
        .with("a/one.yaml", config_map("one"))
        .with("a/two.yaml", config_map("two"))
        .with("b/three.yaml", config_map("three"))
}

#[tokio::test]
async fn a_file_that_an_application_deploys_is_not_checked_a_second_time() {
    let loaded = two_applications().load().await;

    let expected = ["files/a", "files/b", "a/one", "a/two", "b/three"];
    assert_eq!(checked(&loaded), expected);
}

#[tokio::test]
async fn a_file_in_a_source_that_does_not_read_it_is_passed_over() {
    let scenario = two_applications().with("a/drafts/old.yaml", config_map("old"));

    let loaded = scenario.load().await;

    assert!(!checked(&loaded).contains(&"files/old".into()));
    assert_eq!(loaded.files_passed_over, 1);
}

#[tokio::test]
async fn a_changed_file_has_its_whole_sync_checked_and_no_other_unit_rendered() {
    let loaded = two_applications().changing(&["a/two.yaml"]).load().await;

    assert_eq!(checked(&loaded), ["a/one", "a/two"]);
    assert_eq!(loaded.unknown_units, [unit(&loaded, "b").id.clone()]);
}

#[tokio::test]
async fn a_changed_application_has_all_of_its_objects_checked() {
    let before = application("a", "a").replace("namespace: shop", "namespace: store");

    let loaded = two_applications().was("apps/a.yaml", before).load().await;

    assert_eq!(checked(&loaded), ["files/a", "a/one", "a/two"]);
}

#[tokio::test]
async fn a_deleted_file_selects_its_unit() {
    let scenario = two_applications().was("b/gone.yaml", config_map("gone"));

    let loaded = scenario.load().await;

    assert_eq!(checked(&loaded), ["b/three"]);
}

#[rstest]
#[case::a_comment("a/one.yaml", format!("# Why.\n{}", config_map("one")))]
#[case::a_file_that_is_no_manifest("a/notes.yaml", "todo: nothing".into())]
#[tokio::test]
async fn an_edit_that_renders_the_same_selects_nothing(
    #[case] path: &'static str,
    #[case] before: String,
) {
    let loaded = two_applications().was(path, before).load().await;

    assert_eq!(checked(&loaded), [""; 0]);
}

#[tokio::test]
async fn a_new_file_that_the_deployer_skips_selects_its_unit() {
    let slip = config_map("three").replace("kind", "knd");
    let scenario = two_applications().with("a/three.yaml", slip);

    let loaded = scenario.changing(&["a/three.yaml"]).load().await;

    assert!(messages(&loaded)[0].contains("skips this file"));
}

#[tokio::test]
async fn a_changed_parent_selects_only_the_child_whose_declaration_differs() {
    let children = |path_of_a| application("a", path_of_a) + &application("b", "b");
    let scenario = Scenario::default()
        .with("root.yaml", application("root", "apps"))
        .with("apps/all.yaml", children("a"))
        .was("apps/all.yaml", children("old"))
        .with("a/one.yaml", config_map("one"))
        .with("b/two.yaml", config_map("two"));

    let loaded = scenario.load().await;

    assert_eq!(checked(&loaded), ["root/a", "root/b", "a/one"]);
    assert_eq!(loaded.unknown_units, [unit(&loaded, "b").id.clone()]);
}

#[tokio::test]
async fn an_unchanged_project_in_a_changed_file_selects_no_application() {
    let project = "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: team}\n";
    let scenario = two_applications()
        .with("project.yaml", project.to_owned() + &config_map("new"))
        .was("project.yaml", project);

    let loaded = scenario.load().await;

    assert_eq!(checked(&loaded), ["files/team", "files/new"]);
}

#[tokio::test]
async fn a_changed_project_selects_its_applications() {
    let project = "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: team}";
    let scenario = two_applications().with("project.yaml", project);

    let loaded = scenario.changing(&["project.yaml"]).load().await;

    let expected = ["files/team", "a/one", "a/two", "b/three"];
    assert_eq!(checked(&loaded), expected);
}

#[tokio::test]
async fn an_app_of_apps_that_manages_itself_is_followed_once() {
    let scenario = two_applications().with("apps/root.yaml", application("root", "apps"));

    let loaded = scenario.load().await;

    let labels: Vec<_> = loaded.units.iter().map(|unit| &unit.label).collect();
    assert_eq!(labels, ["root", "a", "b"]);
    assert!(loaded.findings.is_empty());
}

#[tokio::test]
async fn a_unit_depends_on_its_parent_and_on_all_that_its_dependencies_do() {
    let scenario = Scenario::default()
        .with("a.yaml", flux_kustomization("a", ""))
        .with("b.yaml", flux_kustomization("b", "dependsOn: [{name: a}]"))
        .with("c.yaml", flux_kustomization("c", "dependsOn: [{name: b}]"));

    let loaded = scenario.changing(&[]).load().await;

    let labels = ["files", "flux-system/a", "flux-system/b", "flux-system/c"];
    let comes_before = |later| {
        labels.map(|label| {
            unit(&loaded, later)
                .predecessors
                .contains(&unit(&loaded, label).id)
        })
    };
    assert_eq!(comes_before("flux-system/c"), [true, true, true, false]);
    assert_eq!(comes_before("flux-system/a"), [true, false, false, false]);
}

#[tokio::test]
async fn only_the_outermost_kustomization_or_chart_is_a_unit() {
    let scenario = Scenario::default()
        .with("base/kustomization.yaml", "resources: [a.yaml]")
        .with("base/a.yaml", config_map("a"))
        .with("live/kustomization.yaml", "resources: [../base]")
        .with("live/old-patch.yaml", config_map("old"))
        .with("chart/Chart.yaml", "name: outer")
        .with("chart/charts/inner/Chart.yaml", "name: inner");

    let loaded = scenario.changing(&[]).load().await;

    assert_eq!(loaded.unknown_units.len(), 2);
    assert_eq!(loaded.files_passed_over, 1);
}

#[rstest]
#[case::root_kustomization("kustomization.yaml")]
#[case::root_chart("Chart.yaml")]
#[case::unlisted("apps/kustomization.yaml")]
#[tokio::test]
async fn a_marker_does_not_hide_an_application(#[case] marker: &'static str) {
    let scenario = two_applications().with(marker, "{}");

    let found = scenario.bare_files();

    assert!(found.contains(&"apps/b.yaml".into()));
}

#[rstest]
#[case::template("Chart.yaml", "{}", "templates/a.yaml")]
#[case::chart_test("Chart.yaml", "{}", "tests/a.yaml")]
#[case::patch(
    "kustomization.yaml",
    "{kind: Component, patches: [{path: a.yaml}]}",
    "a.yaml"
)]
#[tokio::test]
async fn a_source_at_the_root_keeps_its_own_files(
    #[case] marker: &'static str,
    #[case] text: &str,
    #[case] file: &'static str,
) {
    let scenario = Scenario::default()
        .with(marker, text)
        .with(file, config_map("a"));

    let found = scenario.bare_files();

    assert!(!found.contains(&file.into()));
}

#[tokio::test]
async fn an_unlisted_patch_of_an_application_is_passed_over() {
    let patch = application("a", "a").replace("repoURL", "targetRevision");
    let scenario = Scenario::default()
        .with("live/kustomization.yaml", "{}")
        .with("live/patch.yaml", patch);

    assert_eq!(
        scenario.bare_files(),
        [PathBuf::from("live/kustomization.yaml")]
    );
}

#[tokio::test]
async fn a_component_that_nothing_uses_does_not_hide_its_base() {
    let scenario = Scenario::default()
        .with(
            "part/kustomization.yaml",
            "{kind: Component, resources: [../base]}",
        )
        .with("base/kustomization.yaml", "{}");

    assert_eq!(
        scenario.bare_files(),
        [PathBuf::from("base/kustomization.yaml")]
    );
}
