//! What kubevet learns of the Argo CD in the cluster, and what it makes of that.

use rstest::rstest;

use super::{API, app, project};
use crate::support::*;

const LABEL: &str = ".metadata.labels.app.kubernetes.io/instance";

fn settings(labels: &str) -> String {
    object(
        "v1",
        "ConfigMap",
        &format!("name: argocd-cm, labels: {{{labels}}}"),
        "",
    )
}

fn app_project(more: &str) -> String {
    let spec = format!(
        "spec: {{sourceRepos: ['*'], destinations: [{{name: '*', namespace: '*'}}], {more}}}"
    );
    object(API, "AppProject", "name: p, namespace: $NS", &spec)
}

fn controller(tag: &str) -> String {
    let spec = format!(
        "spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, \
         spec: {{containers: [{{name: argocd-application-controller, image: 'argocd:{tag}'}}]}}}}}}"
    );
    object(
        "apps/v1",
        "StatefulSet",
        "name: argocd-application-controller",
        &spec,
    )
}

/// Argo CD is in the project's own namespace.
fn with_live(objects: &[String]) -> Project {
    let project = project();
    project.apply(&[], &objects.concat());
    project.write("app.yaml", &app("shop", "path: k8s", ""));
    project.write("k8s/a.yaml", &config_map("a", "{}"));
    project
}

#[rstest]
#[case::by_default(settings(""), "--diff", false)]
#[case::by_the_option(settings(""), "--argocd-version=2.14", true)]
#[case::by_its_label(
    settings("app.kubernetes.io/version: v2.14.3"),
    "--argocd-version=3.4",
    true
)]
#[case::by_its_image(settings("") + &controller("v2.14.3"), "--argocd-version=3.4", true)]
#[case::by_a_newer_image(settings("") + &controller("v3.0.0"), "--argocd-version=2.14", false)]
fn version_2_tracks_by_label(#[case] live: String, #[case] flag: &str, #[case] has_label: bool) {
    let mut project = with_live(&[live, app_project("")]);

    let run = project.set("KUBEVET_DIFF", true).check(&[flag]).exits(0);

    assert_eq!(run.text().contains(LABEL), has_label);
}

#[test]
fn a_project_is_missing_only_where_there_is_an_argo_cd() {
    let project = with_live(&[config_map("other", "{}")]);
    project.check(&[]).exits(0).finds_nothing();

    project.apply(&[], &settings(""));

    let run = project.check(&[]).exits(1).finds(&["dependency-missing"]);
    run.says("`p` does not exist");
}

#[rstest]
#[case::always("deny", true)]
#[case::never("allow", false)]
fn a_sync_window_that_blocks_now_is_a_note(#[case] kind: &str, #[case] is_blocked: bool) {
    let windows = format!(
        "syncWindows: [{{kind: {kind}, schedule: '* * * * *', duration: 1h, applications: [shop]}}]"
    );

    let run = with_live(&[settings(""), app_project(&windows)])
        .check(&[])
        .exits(0);

    assert_eq!(run.text().contains("blocks its syncs"), is_blocked);
    run.finds(&[]);
}

#[rstest]
fn jq_that_runs_away_is_given_up_on(
    #[values("def again: again; again", ".[[range(1e12)] | length]")] expression: &str,
) {
    let more = format!(
        "syncPolicy: {{syncOptions: [RespectIgnoreDifferences=true]}}, \
         ignoreDifferences: [{{kind: ConfigMap, jqPathExpressions: ['{expression}']}}]"
    );
    let project = with_live(&[config_map("a", "{}")]);
    project.write("app.yaml", &app("shop", "path: k8s", &more));

    project.check(&[]).exits(0).finds(&["partly-checked"]);
}
