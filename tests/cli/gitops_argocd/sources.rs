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
#[case::with_an_empty_base_path("$own//envs/a.yaml", "from-file")]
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

/// The ConfigMap in `k8s` is named after its tag, its branch, or the checkout of a topic branch.
fn with_revisions() -> Project {
    let project = project();
    project
        .write("k8s/a.yaml", &config_map("tagged", "{}"))
        .commit();
    project.git(&["tag", "v1.0.0"]);
    project.git(&["switch", "--create", "staging"]);
    project
        .write("k8s/a.yaml", &config_map("staging", "{}"))
        .commit();
    project.git(&["switch", "main"]);
    project
        .write("k8s/a.yaml", &config_map("main", "{}"))
        .commit();

    project.git(&["update-ref", "refs/remotes/origin/main", "main"]);
    project.git(&["remote", "set-head", "origin", "main"]);

    project.git(&["switch", "--create", "topic"]);
    project.write("k8s/a.yaml", &config_map("checkout", "{}"));
    let applications = [
        ("a", "HEAD"),
        ("b", "staging"),
        ("c", "v1.0.0"),
        ("d", "topic"),
    ]
    .map(|(name, revision)| app(name, &format!("path: k8s, targetRevision: {revision}"), ""));
    project.write_all("app.yaml", &applications);
    project
}

#[rstest]
#[case::into_the_default(&[], ["a/checkout", "b/staging"])]
#[case::into_main(&["--changed-since=main"], ["a/checkout", "b/staging"])]
#[case::into_staging(&["--changed-since=staging"], ["a/main", "b/checkout"])]
fn only_the_branch_that_gets_the_change_is_read_from_the_checkout(
    #[case] flags: &[&str],
    #[case] expected: [&str; 2],
) {
    let run = with_revisions().check(flags).exits(0);

    assert_eq!(
        deployed(&run),
        [&expected[..], &["c/tagged", "d/checkout"]].concat()
    );
}

#[rstest]
#[case::github("GITHUB_REPOSITORY", "GITHUB_BASE_REF")]
#[case::gitlab("GITLAB_CI", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")]
fn a_request_names_the_branch_that_gets_the_change(#[case] platform: &str, #[case] target: &str) {
    let mut project = with_revisions();
    project.set(platform, "team/shop").set(target, "staging");

    let run = project.check(&[]).exits(0);

    assert_eq!(deployed(&run)[..2], ["a/main", "b/checkout"]);
}

#[test]
fn a_push_in_a_detached_clone_gets_to_its_own_branch() {
    let mut project = with_revisions();
    project.git(&["switch", "--detach"]);
    project
        .set("GITLAB_CI", true)
        .set("CI_COMMIT_BRANCH", "staging");

    assert_eq!(deployed(&project.check(&[]))[1], "b/checkout");
}

#[test]
fn a_change_that_no_source_follows_gets_a_warning() {
    let project = with_revisions();
    project.write("app.yaml", &app("a", "path: k8s", ""));

    let run = project.check(&["--changed-since=staging"]).exits(0);
    run.finds(&["partly-checked"]).says("no source follows");

    project
        .check(&["--changed-since=main"])
        .exits(0)
        .finds_nothing();
}

#[test]
fn a_submodule_that_is_not_checked_out_is_no_missing_path() {
    let project = declaring(&app("shop", "path: vendor/base/k8s", ""));
    project.write(
        ".gitmodules",
        "[submodule \"base\"]\n\tpath = vendor/base\n",
    );

    project.check(&[]).exits(2).says("submodule vendor/base");
}

#[rstest]
#[case::version("greeter", "9.9.9")]
#[case::range("greeter", "^2")]
#[case::name("greetre", "1.0.0")]
fn a_chart_that_its_repository_lacks_is_an_error(#[case] name: &str, #[case] version: &str) {
    let (url, _) = chart_repository();
    let sources =
        format!("sources: [{{repoURL: '{url}', chart: {name}, targetRevision: '{version}'}}]");

    let run = project()
        .write("app.yaml", &app("shop", "", &sources))
        .check(&[])
        .exits(1);

    run.finds(&["source-missing"]).says(version);
}

#[rstest]
fn a_repository_that_shows_no_index_may_still_have_the_chart(#[values(401, 404, 503)] status: u16) {
    let url = http::serve(move |_| http::response(status, "", ""));
    let sources = format!("sources: [{{repoURL: '{url}', chart: web, targetRevision: 1.0.0}}]");

    let run = project()
        .write("app.yaml", &app("shop", "", &sources))
        .check(&[])
        .exits(2);

    run.finds(&["not-rendered"]);
}

#[test]
fn a_lock_holds_as_long_as_helm_would_keep_it() {
    let project = with_chart();
    let dependency = "{name: greeter, version: '>=0.0.1 <9', repository: 'file://../charts/greeter', \
                      alias: hello, condition: hello.enabled, tags: [a], import-values: [{parent: b, child: c}]}";
    project.write(
        "top/Chart.yaml",
        &format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    project.write("app.yaml", &app("shop", "path: top", ""));
    project
        .run("helm", &["dependency", "update", "top"], "")
        .exits(0);
    project.run("rm", &["-r", "top/charts"], "").exits(0);
    project.check(&["app.yaml"]).exits(0);

    project.edit("top/Chart.yaml", "tags: [a]", "tags: [b]");

    project.check(&["app.yaml"]).exits(1).says("Chart.lock");
}

#[rstest]
#[case::by_name("{name: wrapped}", "wrapped")]
#[case::picked_by_argo_cd("{}", "'*'")]
fn a_plugin_that_only_wraps_a_renderer_is_rendered(#[case] plugin: &str, #[case] key: &str) {
    let project = with_chart();
    project.write(".kubevet.yaml", &format!("plugins: {{{key}: helm}}"));

    let application = app(
        "shop",
        &format!("path: charts/greeter, plugin: {plugin}"),
        "",
    );

    assert_eq!(greeting_of(&project, &application), "hello");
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

fn declaring(declaration: &str) -> Project {
    let project = project();
    project.write("k8s/main.jsonnet", "[]");
    project.write("app.yaml", declaration);
    project
}

#[rstest]
#[case::plugin(app("shop", "path: k8s, plugin: {name: cue}", ""), "shop", "`cue`")]
#[case::another_repository(app_of_another_repository(), "other", "another repository")]
#[case::unknown_tag(
    app("shop", "path: k8s, targetRevision: v9.9.9", ""),
    "shop",
    "no branch, tag or commit `v9.9.9`"
)]
#[case::pull_requests(set_of_pull_requests(), "previews", "pullRequest generator")]
fn what_cannot_be_rendered_is_unchecked_by_name(
    #[case] declaration: String,
    #[case] name: &str,
    #[case] why: &str,
) {
    let run = declaring(&declaration).check(&[]).exits(2);

    run.finds(&["not-rendered"])
        .says(&format!("{name}: not checked"))
        .says(why);
}

#[test]
fn repo_url_makes_another_url_stand_for_the_checkout() {
    let project = declaring(&app_of_another_repository());

    let run = project.check(&["--repo-url=ssh://git@git.example:22/team/other.git"]);

    run.exits(0).finds_nothing();
}
