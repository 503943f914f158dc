//! How an Application's source is rendered.

use rstest::rstest;

use super::{API, REPOSITORY, app, deployed, project};
use crate::{rendering::chart_repository, support::*};

/// The chart `charts/greeter`, and two files with a greeting for it.
fn with_chart() -> Project {
    let project = project();
    project.copy_fixture("gitops");
    project.write("envs/a.yaml", "greeting: from-file");
    project.write("envs/text", "from-text");
    project
}

fn chart_app(helm: &str) -> String {
    app(
        "shop",
        &format!("path: charts/greeter, helm: {{{helm}}}"),
        "",
    )
}

fn greeting_of(project: &Project, application: &str) -> Value {
    project.write("app.yaml", application);
    let run = project.check(&["app.yaml", "--diff"]).exits(0);
    run.after("ConfigMap", "shop", ".data.greeting")
}

#[rstest]
#[case::relative_file(
    "valueFiles: [../../envs/a.yaml, absent.yaml], ignoreMissingValueFiles: true",
    "from-file"
)]
#[case::glob("valueFiles: ['/envs/*.yaml']", "from-file")]
#[case::text_over_file("valueFiles: [/envs/a.yaml], values: 'greeting: inline'", "inline")]
#[case::object_over_text(
    "values: 'greeting: inline', valuesObject: {greeting: object}",
    "object"
)]
#[case::parameter_over_object(
    "valuesObject: {greeting: object}, \
     parameters: [{name: greeting, value: '--a,$ARGOCD_APP_NAME$HOME'}]",
    "--a,shop"
)]
#[case::file_parameter("fileParameters: [{name: greeting, path: /envs/text}]", "from-text")]
fn helm_values_of_every_form_take_effect_in_order(#[case] helm: &str, #[case] greeting: &str) {
    assert_eq!(greeting_of(&with_chart(), &chart_app(helm)), greeting);
}

#[rstest]
#[case::from_the_repository("$own/envs/a.yaml", "from-file")]
#[case::from_the_chart("loud.yaml", "HELLO")]
fn a_remote_chart_takes_a_values_file(#[case] file: &str, #[case] greeting: &str) {
    let (url, _) = chart_repository();
    let chart = format!(
        "{{repoURL: '{url}', chart: greeter, targetRevision: 1.0.0, \
         helm: {{valueFiles: [{file}]}}}}"
    );
    let sources = format!("sources: [{chart}, {{{REPOSITORY}, ref: own}}]");

    assert_eq!(
        greeting_of(&with_chart(), &app("shop", "", &sources)),
        greeting
    );
}

#[test]
fn an_override_file_changes_the_values_and_not_the_path() {
    let project = with_chart();
    let overrides = "helm: {values: 'greeting: overridden'}\npath: elsewhere";
    project.write("charts/greeter/.argocd-source-shop.yaml", overrides);

    assert_eq!(greeting_of(&project, &chart_app("")), "overridden");
}

#[rstest]
#[case::values_outside("valueFiles: [../../../outside/private]")]
#[case::name_as_flag("releaseName: --post-renderer=x")]
#[case::path_in_name("fileParameters: [{name: 'a=$OUTSIDE/private,b', path: values.yaml}]")]
fn helm_options_cannot_reach_outside_the_repository(#[case] helm: &str) {
    let project = with_chart();
    project.write("../outside/private", "greeting: sesame");
    project.write("app.yaml", &chart_app(helm));

    project
        .check(&["app.yaml"])
        .exits(1)
        .finds(&["render-error"]);
}

#[test]
fn kustomize_overrides_replace_the_files_own_and_the_overlay_is_checked_once() {
    let project = project();
    let source = "path: overlays/staging, kustomize: {\
        namePrefix: argo-, \
        images: ['example/web=mirror:5000/web:2'], \
        replicas: [{name: web, count: 4}], \
        commonLabels: {team: a}}";
    project.copy_fixture("gitops");
    project.write("app.yaml", &app("shop", source, ""));

    let run = project
        .check(&["--diff"])
        .exits(0)
        .never_says("staging-web");

    let after = |field| run.after("Deployment", "argo-web", field);
    assert_eq!(after(".spec.replicas"), 4);
    assert_eq!(after(".spec.selector.matchLabels.team"), "a");
    assert_eq!(
        after(".spec.template.spec.containers[name=web].image"),
        "mirror:5000/web:2"
    );
}

#[test]
fn a_branch_is_read_from_the_checkout_and_a_tag_at_that_tag() {
    let project = project();
    project
        .write("k8s/a.yaml", &config_map("tagged", "{}"))
        .commit();
    project.git(&["tag", "v1.0.0"]);
    project.write("k8s/a.yaml", &config_map("current", "{}"));
    let applications = [
        app("branch", "path: k8s, targetRevision: develop", ""),
        app("tag", "path: k8s, targetRevision: v1.0.0", ""),
    ];
    project.write_all("app.yaml", &applications);

    let run = project.check(&[]).exits(0);

    assert_eq!(deployed(&run), ["branch/current", "tag/tagged"]);
}

fn app_of_another_repository() -> String {
    app("other", "path: k8s", "").replace("team/shop", "team/other")
}

fn set_of_pull_requests() -> String {
    let spec = "spec: {generators: [{pullRequest: {}}], template: {}}";
    object(
        API,
        "ApplicationSet",
        "name: previews, namespace: $NS",
        spec,
    )
}

fn with_jsonnet_source(declaration: &str) -> Project {
    let project = project();
    project.write("k8s/main.jsonnet", "{}");
    project.write("app.yaml", declaration);
    project
}

#[rstest]
#[case::plugin(app("shop", "path: k8s, plugin: {name: cue}", ""), "shop", "`cue`")]
#[case::jsonnet(app("shop", "path: k8s", ""), "shop", "main.jsonnet is Jsonnet")]
#[case::another_repository(app_of_another_repository(), "other", "another repository")]
#[case::unknown_tag(
    app("shop", "path: k8s, targetRevision: v9.9.9", ""),
    "shop",
    "no tag or commit `v9.9.9`"
)]
#[case::pull_requests(set_of_pull_requests(), "previews", "pullRequest generator")]
fn what_cannot_be_rendered_is_unchecked_by_name(
    #[case] declaration: String,
    #[case] name: &str,
    #[case] why: &str,
) {
    let run = with_jsonnet_source(&declaration).check(&[]).exits(2);

    run.finds(&["not-rendered"])
        .says(&format!("{name}: not checked"))
        .says(why);
}

#[test]
fn repo_url_makes_another_url_stand_for_the_checkout() {
    let project = with_jsonnet_source(&app_of_another_repository());

    let run = project.check(&["--repo-url=ssh://git@git.example:22/team/other.git"]);

    run.never_says("another repository")
        .finds(&["not-rendered"])
        .says("is Jsonnet");
}
