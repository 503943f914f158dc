//! helmfile's releases: what each one deploys, where, and after which others.
//!
//! The modules below it share its helpers.

mod changes;
mod guards;
mod plugin;
mod unchecked;
mod values;

use rstest::rstest;

use crate::{gitops_argocd::registry::registry, support::*};

const CHART: &str = "{apiVersion: v2, name: greeter, version: 1.0.0}";
const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ required "a greeting is needed" .Values.greeting | toJson | quote }}
"#;

/// It has `charts/greeter`, which fails without a `greeting`.
fn project() -> Project {
    let project = Project::new();
    project.write("charts/greeter/Chart.yaml", CHART);
    project.write("charts/greeter/templates/greeting.yaml", TEMPLATE);
    project
}

/// One line of `releases`, with `more` keys.
fn release(name: &str, more: &str) -> String {
    format!("  - {{name: {name}, chart: ./charts/greeter, {more}}}\n")
}

fn healthy(name: &str) -> String {
    release(name, "values: [{greeting: hello}]")
}

fn releases(lines: &[String]) -> String {
    format!("releases:\n{}", lines.concat())
}

/// The names of the ConfigMaps that were checked.
fn greeters(run: &Run) -> Vec<String> {
    let mut results = run.results();
    results.retain(|result| result["kind"] == "ConfigMap");
    let name = |result: &Value| result["name"].as_str().unwrap().to_owned();
    results.iter().map(name).collect()
}

/// The value that a release's chart got, in a run with `--diff`.
#[track_caller]
fn greeting(run: &Run, release: &str) -> Value {
    let text = run.after("ConfigMap", release, ".data.greeting");
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

#[test]
fn each_release_is_a_unit_and_its_chart_and_values_are_none() {
    let project = project();
    let looks_like_a_manifest = "{greeting: hi, apiVersion: v1, kind: Pod, metadata: {}}";
    project.write("web.yaml", looks_like_a_manifest);
    let web = release("web", "values: [web.yaml]");
    project.write("helmfile.yaml", &releases(&[web, healthy("cart")]));

    let run = project.check(&[]).exits(0).finds_nothing();

    assert_eq!(greeters(&run), ["web", "cart"]);
    let unit = project.expand("release $NS/web");
    assert_eq!(run.result("ConfigMap", "web")["unit"], unit);
}

#[rstest]
#[case::a_file_of_any_name("apps.yaml", "chart: ./charts/greeter", "apps.yaml")]
#[case::a_template("helmfile.yaml.gotmpl", "chart: ./charts/{{ lower `GREETER` }}", ".")]
#[case::a_folder("helmfile.d/10-web.yaml", "chart: ../charts/greeter", ".")]
#[case::within_its_chart("charts/greeter/helmfile.yaml", "chart: .", "charts/greeter")]
fn a_helmfile_is_found(#[case] file: &str, #[case] chart: &str, #[case] path: &str) {
    let project = project();
    let text = format!("releases:\n  - name: web\n    {chart}\n    values: [{{greeting: hi}}]");
    project.write(file, &text);

    assert_eq!(greeters(&project.check(&[path]).exits(0)), ["web"]);
}

#[rstest]
#[case::by_default("", 0)]
#[case::unless_told_not_to("helmDefaults: {createNamespace: false}", 1)]
fn the_namespace_is_created(#[case] defaults: &str, #[case] code: i32) {
    let project = project();
    let web = release("web", "namespace: $NS-new, values: [{greeting: hi}]");
    project.write(
        "helmfile.yaml",
        &format!("{defaults}\n{}", releases(&[web])),
    );

    let run = project.check(&[]).exits(code);

    let namespace = project.expand("$NS-new");
    assert_eq!(run.result("ConfigMap", "web")["namespace"], namespace);
}

#[rstest]
#[case::by_default("", 1)]
#[case::unless_it_takes_ownership("takeOwnership: true", 0)]
fn helm_refuses_an_object_that_is_not_the_releases(#[case] flags: &str, #[case] code: i32) {
    let project = project();
    project.apply(&[], &config_map("web", "{}"));
    let defaults = format!("helmDefaults: {{{flags}}}");
    project.write(
        "helmfile.yaml",
        &format!("{defaults}\n{}", releases(&[healthy("web")])),
    );

    assert_eq!(greeters(&project.check(&[]).exits(code)), ["web"]);
}

#[test]
fn an_upgrade_of_what_the_real_helmfile_has_deployed_passes() {
    let project = project();
    project.write("helmfile.yaml", &releases(&[healthy("web")]));
    let sync = ["sync", "--namespace=$NS", "--kubeconfig"];
    let admin = plane().kubeconfig("admin").display().to_string();
    project
        .run("helmfile", &[&sync[..], &[&admin]].concat(), "")
        .exits(0);
    project.edit("helmfile.yaml", "hello", "hi");

    let run = project.check(&["--diff"]).exits(0).finds_nothing();

    assert_eq!(run.result("ConfigMap", "web")["action"], "update");
    assert_eq!(greeting(&run, "web"), "hi");
}

#[test]
fn what_is_switched_off_is_not_checked_nor_is_its_chart() {
    let project = project();
    let entries = [
        release("removed", "installed: false"),
        release("off", "condition: off.enabled"),
    ];
    let values = "values: [{off: {enabled: false}}]";
    project.write(
        "helmfile.yaml",
        &format!("{values}\n{}", releases(&entries)),
    );
    project.write("other.yaml", &config_map("other", "{}"));

    let run = project.check(&[]).exits(0).finds_nothing();

    assert_eq!(greeters(&run), ["other"]);
}

#[test]
fn a_nested_helmfile_has_its_parents_values_and_selectors_and_is_no_second_unit() {
    const PARENT: &str = "
helmfiles:
  - path: apps/*/helmfile.yaml.gotmpl
    selectors: [tier=web]
    values: [words.yaml, {name: Ada}]
";
    const NESTED: &str = r#"
releases:
  - name: web
    chart: ../../charts/greeter
    labels: {tier: web}
    values: [{greeting: "{{ .Values.word }} {{ .Values.name }}"}]
  - {name: unselected, chart: ../../charts/greeter}
"#;
    let project = project();
    project.write("helmfile.yaml", PARENT);
    project.write("words.yaml", "word: hello");
    project.write("apps/shop/helmfile.yaml.gotmpl", NESTED);

    let run = project.check(&["--diff"]).exits(0).finds_nothing();

    assert_eq!(greeters(&run), ["web"]);
    assert_eq!(greeting(&run, "web"), "hello Ada");
}

const ACCOUNTS: &str = "  - {name: accounts, chart: ./charts/accounts}\n";

#[rstest]
#[case::by_needs(format!("releases:\n{ACCOUNTS}  - {{name: pods, chart: ./charts/pods, needs: [accounts]}}"), &[])]
#[case::by_nesting("helmfiles: [first.yaml]\nreleases: [{name: pods, chart: ./charts/pods}]".into(), &[])]
#[case::not_at_all(format!("releases:\n{ACCOUNTS}  - {{name: pods, chart: ./charts/pods}}"), &["apply-order"])]
fn releases_are_ordered(#[case] helmfile: String, #[case] rules: &[&str]) {
    let project = Project::new();
    let pod = "spec: {serviceAccountName: shop, containers: [{name: a, image: example/a:1}]}";
    for (chart, manifest) in [
        ("accounts", object("v1", "ServiceAccount", "name: shop", "")),
        ("pods", object("v1", "Pod", "name: shop", pod)),
    ] {
        project.write(&format!("charts/{chart}/Chart.yaml"), CHART);
        project.write(&format!("charts/{chart}/templates/a.yaml"), &manifest);
    }
    project.write("first.yaml", &format!("releases:\n{ACCOUNTS}"));
    project.write("helmfile.yaml", &helmfile);

    project.check(&[]).finds(rules);
}

#[rstest]
#[case::an_unknown_key("namespce: shop", "unknown key `namespce`", 3)]
#[case::a_missing_file("values: [absent.yaml]", "`absent.yaml` does not exist", 3)]
#[case::an_unknown_need("needs: [absent]", "undefined release", 1)]
#[case::a_cycle("needs: [web]", "cycle detected", 1)]
#[case::a_failing_template("version: {{ .Values.absent }}", r#"no entry for key \"absent\""#, 3)]
fn what_helmfile_refuses_is_an_error_in_the_helmfile(
    #[case] keys: &str,
    #[case] message: &str,
    #[case] line: usize,
) {
    let project = project();
    let entries = [healthy("cart"), release("web", keys)];
    project.write("helmfile.yaml.gotmpl", &releases(&entries));

    let run = project.check(&[]).exits(1).finds(&["render-error"]);

    let place = run.says(message).place_of("render-error");
    assert_eq!(place, format!("helmfile.yaml.gotmpl:{line}"));
}

#[rstest]
#[case::a_text_for_a_list("bases: base.yaml", "render-error", 1)]
#[case::a_missing_helmfile("helmfiles:\n  - absent.yaml", "render-error", 2)]
#[case::bad_syntax("values: []\n---\nreleases: [\n- a", "parse-error", 4)]
fn a_malformed_helmfile_fails_as_in_the_real_one(
    #[case] text: &str,
    #[case] rule: &str,
    #[case] line: usize,
) {
    let project = Project::without_namespace();
    project.write("helmfile.yaml", text);
    project.run("helmfile", &["build"], "").exits(1);

    let run = project.check(&[]).exits(1).finds(&[rule]);

    assert_eq!(run.place_of(rule), format!("helmfile.yaml:{line}"));
}

#[test]
fn a_context_is_reached_only_if_the_user_names_it() {
    let project = project();
    let context = project.run("kubectl", &["config", "current-context"], "");
    let context = context.stdout.trim();
    let web = release(
        "web",
        &format!("kubeContext: {context}, values: [{{greeting: hi}}]"),
    );
    project.write("helmfile.yaml", &releases(&[web]));

    project.check(&[]).finds(&["cluster-unmapped"]);
    project.check(&["--context", context]).exits(0);
    project.write(
        ".kubevet.yaml",
        &format!("clusters: [{{context: {context}}}]"),
    );
    assert_eq!(greeters(&project.check(&[]).exits(0)), ["web"]);
}

#[test]
fn a_chart_comes_from_its_repository_at_the_locked_version() {
    const INDEX: &str = "
apiVersion: v1
entries:
  greeter:
    - {apiVersion: v2, name: greeter, version: 1.1.0, urls: [absent.tgz]}
    - {apiVersion: v2, name: greeter, version: 1.0.0, urls: [greeter.tgz]}
";
    let url = http::serve(|request| match request.path() {
        "/index.yaml" => http::response(200, "", INDEX),
        "/greeter.tgz" => {
            let chart = ("greeter/Chart.yaml", CHART.as_bytes());
            let template = ("greeter/templates/a.yaml", TEMPLATE.as_bytes());
            http::response(200, "", tar_gz(&[chart, template]))
        }
        _ => http::response(404, "", ""),
    });
    let helmfile = format!(
        "repositories: [{{name: shop, url: '{url}', password: {{{{ requiredEnv `TOKEN` }}}} }}]
releases: [{{name: web, chart: shop/greeter, version: ^1, values: [{{greeting: hi}}]}}]"
    );
    let project = Project::new();
    project.write("helmfile.yaml.gotmpl", &helmfile);

    let run = project.check(&[]).exits(1);
    assert_eq!(run.place_of("source-missing"), "helmfile.yaml.gotmpl:2");

    let lock = format!("dependencies: [{{name: greeter, repository: '{url}', version: 1.0.0}}]");
    project.write("helmfile.lock", &lock);
    assert_eq!(greeters(&project.check(&[]).exits(0)), ["web"]);
}

#[test]
fn a_chart_comes_from_a_registry() {
    let (host, _) = registry();
    let mut project = Project::new();
    project.set("SSL_CERT_FILE", plane().folder.join("ca.crt").display());
    let helmfile = format!(
        "repositories: [{{name: hub, url: '{host}/charts', oci: true}}]
releases: [{{name: web, chart: hub/web, version: 1.0.0}}]"
    );
    project.write("helmfile.yaml", &helmfile);

    assert_eq!(greeters(&project.check(&[]).exits(0)), ["pulled"]);
}
