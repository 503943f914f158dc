//! The values and the post-rendering of a HelmRelease.

use rstest::rstest;

use super::{lookup::assert_kept_secret, write_chart};
use crate::{credentials::use_printed_credential, gitops_flux, render_cache, support::*};

const PASSWORD: &str = "Quetzalcoatl";
const FROM_GIT: &str =
    "chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system}}}";
const WHOLE_FILE: &str = "valuesFrom: [{kind: Secret, name: values}]";
const ONE_VALUE: &str =
    "valuesFrom: [{kind: Secret, name: values, valuesKey: password, targetPath: db.password}]";

/// It needs the password, and tries to show it.
const NEEDS_A_PASSWORD: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {password: {{ required "set a password" (.Values.db).password | upper }} }
"#;

/// `spec` is the entries of its `spec`.
pub fn release(spec: &str) -> String {
    let body = format!("spec: {{{spec}}}");
    object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "name: shop, namespace: $NS",
        &body,
    )
}

fn with_release(template: &str, more: &str) -> Project {
    let project = gitops_flux::project();
    write_chart(&project, template);
    project.write("release.yaml", &release(&format!("{FROM_GIT}, {more}")));
    project
}

fn values_secret() -> String {
    let body = format!(
        "stringData: {{password: {PASSWORD}, values.yaml: 'db: {{password: {PASSWORD}}}'}}"
    );
    object("v1", "Secret", "name: values, namespace: $NS", &body)
}

#[rstest]
fn values_of_a_live_secret_are_placeholders(#[values(WHOLE_FILE, ONE_VALUE)] from: &str) {
    let project = with_release(NEEDS_A_PASSWORD, from);
    project.apply(&[], &values_secret());

    let run = assert_kept_secret(&project, &[], PASSWORD)
        .exits(0)
        .finds_nothing();

    assert_has(
        run.after("ConfigMap", "settings", ".data.password")
            .as_str()
            .unwrap(),
        "PLACEHOLDER",
    );
}

#[test]
fn so_are_those_of_a_secret_in_the_repository() {
    let project = with_release(NEEDS_A_PASSWORD, WHOLE_FILE);
    project.write("values.yaml", &values_secret());

    assert_kept_secret(&project, &[], PASSWORD)
        .exits(0)
        .finds_nothing();
}

#[test]
fn an_immutable_secret_gets_its_value_back() {
    let secret = |password: &str| {
        let body = format!("immutable: true\nstringData: {{password: {password} }}");
        object("v1", "Secret", "name: db", &body)
    };
    let project = with_release(&secret("{{ .Values.db.password }}"), WHOLE_FILE);
    project.apply(&[], &(values_secret() + &secret(PASSWORD)));

    project.check(&[]).exits(0).finds_nothing();

    project.apply(&[], &values_secret().replace(PASSWORD, "Another"));
    project.check(&[]).exits(1).says("immutable");
}

#[test]
fn a_key_that_the_secret_lacks_is_an_error() {
    let project = with_release(
        NEEDS_A_PASSWORD,
        &ONE_VALUE.replace("Key: password", "Key: typo"),
    );
    project.apply(&[], &values_secret());

    project.check(&[]).exits(1).says("has no key `typo`");
}

#[test]
fn a_secret_that_is_nowhere_is_a_warning_unless_it_is_optional() {
    let project = with_release(&config_map("settings", "{}"), WHOLE_FILE);
    project.check(&[]).exits(0).finds(&["reference-missing"]);

    project.edit(
        "release.yaml",
        "name: values",
        "name: values, optional: true",
    );
    project.check(&[]).exits(0).finds_nothing();
}

#[test]
fn without_the_right_to_secrets_the_chart_is_still_checked() {
    let mut project = with_release(NEEDS_A_PASSWORD, ONE_VALUE);
    use_printed_credential(&mut project, &[]);
    project.check(&[]).exits(0).finds(&["no-access"]);

    project.edit("release.yaml", ONE_VALUE, WHOLE_FILE);
    let needs_them = project.check(&[]).exits(2);
    project.write(
        "chart/templates/a.yaml",
        &config_map("settings", "{bad key: x}"),
    );
    let is_broken = project.check(&[]).exits(1);

    needs_them.finds(&["partly-checked", "not-rendered", "no-access"]);
    is_broken.finds(&["invalid-value", "partly-checked", "no-access"]);
}

#[test]
fn post_renderers_run_in_order_and_keep_each_objects_place() {
    let patch = "target: {kind: ConfigMap}, patch: '- {op: add, path: /data/bad key, value: x}'";
    let renderers = format!(
        "postRenderers: [{{kustomize: {{images: [{{name: web, newName: shop}}]}}}}, \
         {{kustomize: {{images: [{{name: shop, newTag: '7'}}], patches: [{{{patch}}}]}}}}]"
    );
    let pod = object(
        "v1",
        "Pod",
        "name: web",
        "spec: {containers: [{name: web, image: 'web:1'}]}",
    );
    let project = with_release(&pod, &renderers);
    project.write(
        "chart/templates/b.yaml",
        &config_map("settings", "{a: 'on'}"),
    );

    let run = project
        .check(&["--diff"])
        .exits(1)
        .finds(&["invalid-value"]);

    assert_eq!(
        run.after("Pod", "web", ".spec.containers[name=web].image"),
        "shop:7"
    );
    assert_has(&run.place_of("invalid-value"), "chart/templates/b.yaml");
    run.never_says("kubevet/index");
}

#[test]
fn a_post_renderer_cannot_name_a_file() {
    let patch = "{path: $OUTSIDE/patch.yaml, patch: '- {op: add, path: /data/a, value: inline}', target: {kind: ConfigMap}}";
    let project = with_release(
        &config_map("settings", "{b: x}"),
        &format!("postRenderers: [{{kustomize: {{patches: [{patch}]}}}}]"),
    );
    project.write(
        "../outside/patch.yaml",
        "- {op: add, path: /data/a, value: outside}",
    );

    let run = project.check(&["--diff"]).exits(0);

    assert_eq!(run.after("ConfigMap", "settings", ".data.a"), "inline");
}

#[test]
fn values_files_take_the_place_of_a_remote_charts_defaults() {
    let archive = tar_gz(&[
        (
            "shop/Chart.yaml",
            b"{apiVersion: v2, name: shop, version: 1.0.0}",
        ),
        ("shop/values.yaml", b"{one: default, other: default}"),
        ("shop/small.yaml", b"one: small"),
        (
            "shop/templates/a.yaml",
            config_map("settings", "{{ toJson .Values }}").as_bytes(),
        ),
    ]);
    let url = http::serve(move |request| match request.path() {
        "/index.yaml" => http::response(
            200,
            "",
            "{apiVersion: v1, entries: {shop: [{name: shop, version: 1.0.0, urls: [shop.tgz]}]}}",
        ),
        _ => http::response(200, "", &archive),
    });
    let repository = object(
        "source.toolkit.fluxcd.io/v1",
        "HelmRepository",
        "name: charts, namespace: $NS",
        &format!("spec: {{url: '{url}'}}"),
    );
    let chart = "chart: {spec: {chart: shop, valuesFiles: [small.yaml], sourceRef: {kind: HelmRepository, name: charts}}}";
    let project = gitops_flux::project();
    project.write_all("release.yaml", &[repository, release(chart)]);

    let run = project.check(&["--diff"]).exits(0);

    assert_eq!(run.after("ConfigMap", "settings", ".data.one"), "small");
    run.never_says(".data.other");
}

#[test]
fn a_template_sees_what_its_dependency_brings() {
    const NEEDS_BOTH: &str = r#"
{{ if not (.Capabilities.APIVersions.Has "$NS.test/v1/Queue") }}{{ fail "no queues" }}{{ end }}
{{ $login := required "no login" (lookup "v1" "Secret" .Release.Namespace "login").data }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson $login }} }
"#;
    let project = with_release(NEEDS_BOTH, "dependsOn: [{name: base}]");
    let base = release(&FROM_GIT.replace("chart: chart", "chart: base"));
    project.write("base.yaml", &base.replace("name: shop", "name: base"));
    project.write(
        "base/Chart.yaml",
        "{apiVersion: v2, name: base, version: 1.0.0}",
    );
    project.write(
        "base/crds/a.yaml",
        &crd("$NS.test", "Queue", &["v1"], ANY_FIELDS),
    );
    let login = format!("stringData: {{password: {PASSWORD}}}");
    project.write(
        "base/templates/a.yaml",
        &object("v1", "Secret", "name: login", &login),
    );

    assert_kept_secret(&project, &[], PASSWORD)
        .exits(0)
        .finds_nothing();

    project.edit("release.yaml", "dependsOn: [{name: base}]", "");
    project.check(&[]).exits(1).says("no queues");
}

#[rstest]
#[case::of_the_repository("ConfigMap", "data", false, 1)]
#[case::of_a_live_config_map("ConfigMap", "data", true, 0)]
#[case::of_a_secret("Secret", "stringData", false, 0)]
fn a_release_is_cached_only_with_values_that_anyone_may_see(
    #[case] kind: &str,
    #[case] field: &str,
    #[case] is_live: bool,
    #[case] cached: usize,
) {
    let project = with_release(NEEDS_A_PASSWORD, &ONE_VALUE.replace("Secret", kind));
    let values = object(
        "v1",
        kind,
        "name: values, namespace: $NS",
        &format!("{field}: {{password: a}}"),
    );
    if is_live {
        project.apply(&[], &values);
    } else {
        project.write("values.yaml", &values);
    }

    project.check(&[]).exits(0);

    assert_eq!(render_cache::entries(&project).len(), cached);
}
