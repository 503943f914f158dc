//! A value that has not become a Secret's yet, or has slipped out of its place, does not show
//! either. What is not secret still does.

use rstest::rstest;

use super::{FORMATS, check_in_all_formats, report};
use crate::support::*;

/// In every secret value of these tests.
const TRACE: &str = "walnut";

fn secret(name: &str, data: &str) -> String {
    let body = format!("stringData: {data}");
    object("v1", "Secret", &format!("name: {name}"), &body)
}

fn write_chart(project: &Project, name: &str, expression: &str, values: &str) {
    let chart = format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
    let template = secret(name, &format!("\n  a: {expression}"));
    project.write(&format!("{name}/Chart.yaml"), &chart);
    project.write(&format!("{name}/templates/login.yaml"), &template);
    project.write(&format!("{name}/values.yaml"), values);
}

/// Checks with every output there is. Returns what was printed.
#[track_caller]
fn check_without_trace(project: &Project, flags: &[&str]) -> Run {
    let run = check_in_all_formats(project, &[flags, &["--diff", "-vv"]].concat());
    for format in FORMATS {
        let report = report(project, format);
        assert!(!report.contains(TRACE), "{report}");
    }
    run.never_says(TRACE)
}

#[test]
fn helms_errors_keep_their_cause_and_lose_the_value() {
    let project = Project::new();
    let fail = r#"{{ fail (printf "too weak: %s" .Values.word) }}"#;
    write_chart(&project, "fails", fail, "word: walnut");
    let tpl = "{{ tpl .Values.word . }}";
    write_chart(&project, "parses", tpl, "word: 'a{{walnut'");
    let values = "{word: walnut, image: {tag: 3f9c2ab71e}}";
    write_chart(&project, "matches", "{{ .Values.word }}", values);
    project.write(
        "matches/values.schema.json",
        r#"{"properties": {"word": {"pattern": "^x"},
            "image": {"properties": {"tag": {"pattern": "^v"}}}}}"#,
    );

    check_without_trace(&project, &[])
        .exits(1)
        .says("too weak: ***")
        .says("fails/templates/login.yaml:6")
        .says("not defined")
        .says("'***' does not match pattern '^x'")
        .says("'3f9c2ab71e' does not match pattern '^v'");
}

#[test]
fn a_schemas_complaint_loses_a_value_however_it_reaches_the_secret() {
    let project = Project::new();
    let expression = r#"{{ index .Values "admin" "key" }}"#;
    write_chart(&project, "web", expression, "admin: {key: walnut2024!}");
    let schema = json!({"properties": {"admin": {"properties": {"key": {"pattern": "^x"}}}}});
    project.write("web/values.schema.json", &schema.to_string());

    check_without_trace(&project, &[]).says("'/admin/key': '***' does not match");
}

#[test]
fn a_chart_that_fails_garbles_no_other_finding() {
    let project = Project::new();
    let fail = r#"{{ fail (printf "%s lacks %s" .Values.db.host "shop.example") }}"#;
    let values = "{db: {host: walnut-db}, ingress: {host: shop.example}, tls: {secret: web-tls}}";
    write_chart(&project, "web", fail, values);
    let container = "envFrom: [{secretRef: {name: web-tls}}]";
    project.write("a.yaml", &deployment("other", "", container));

    let run = check_without_trace(&project, &[]).exits(1);

    run.says("*** lacks shop.example").says("web-tls");
}

#[test]
fn a_mistyped_set_is_not_repeated() {
    let project = Project::new();
    write_chart(&project, "web", "{{ .Values.word }}", "word: a");

    check_without_trace(&project, &["--set=word=a,walnut"]).says("has no value");
}

#[test]
fn kustomizes_errors_keep_their_cause_and_lose_the_value() {
    let project = Project::new();
    let kustomizations = [
        r#"patches: [{patch: "kind: Secret\nstringData: {a: walnut}"}]"#,
        r#"patches: [{patch: "- {op: add, path: /stringData/a, value: walnut}"}]"#,
        "secretGenerator: [{name: a, files: [a=walnut]}]",
        "secretGenerator: [{name: a, literals: [walnut]}]",
        r#"patches: [{patch: "[{op: add, path: /spec/a, value: 3f9c2ab71e}]"}]"#,
    ];
    for (index, text) in kustomizations.iter().enumerate() {
        project.write(&format!("k{index}/kustomization.yaml"), text);
    }

    check_without_trace(&project, &[])
        .exits(1)
        .says("unable to parse")
        .says("must specify a target")
        .says("no such file")
        .says("expected key=value")
        .says("3f9c2ab71e");
}

#[test]
fn a_value_that_has_become_a_key_does_not_show() {
    let project = Project::new();
    let slips = [
        secret("no-space", "{password:walnut}"),
        secret("comma", "{password: a,walnut!}"),
        secret("valid-key", "{password: a,7walnut7}"),
    ];
    project.write_all("a.yaml", &slips);
    let generator = "secretGenerator: [{name: generated, envs: [login.env]}]";
    project.write("web/kustomization.yaml", generator);
    project.write("web/login.env", "key=-----BEGIN\n8walnut8/+\n9walnut9==\n");

    check_without_trace(&project, &[]).exits(1).says("a.yaml:5");
}

#[rstest]
#[case::unclosed("x${walnut", "is no valid expression")]
#[case::undefined("x${walnut}y", "nothing defines")]
#[case::real_variable("walnut${DB_PASSWORD}", "nothing defines DB_PASSWORD")]
fn substitution_in_a_secret_names_no_piece_of_a_value(#[case] value: &str, #[case] cause: &str) {
    let project = Project::new();
    let spec = "spec: {path: web, targetNamespace: $NS, interval: 1m, prune: true, \
        sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substitute: {a: b}}}";
    let api = "kustomize.toolkit.fluxcd.io/v1";
    let metadata = "name: web, namespace: flux-system";
    project.write("sync.yaml", &object(api, "Kustomization", metadata, spec));
    project.write("web/a.yaml", &secret("a", &format!("{{a: '{value}'}}")));

    check_without_trace(&project, &[])
        .says(cause)
        .says("web/a.yaml:5");
}

#[test]
fn a_refused_secret_of_the_cluster_state_is_named_without_its_value() {
    let project = Project::new();
    project.write("state/a.yaml", &secret("pin", "{a: [walnut]}"));
    project.write("a.yaml", &config_map("web", "{}"));

    check_without_trace(&project, &["--cluster-state=state"]).says("the sandbox lacks Secret pin");
}

#[test]
fn a_secret_of_common_words_garbles_nothing() {
    let project = Project::new();
    let words = "{a: password, b: default, c: production, d: postgres, e: namespace, f: shop-db}";
    let manifests = [
        secret("login", words),
        config_map("shop-db", "{stage: production, driver: postgres}"),
        config_map("bad", "{password: 1}"),
        deployment("web", "", "envFrom: [{secretRef: {name: shop-db}}]"),
    ];
    project.write_all("a.yaml", &manifests);

    let run = project.check(&["--diff"]).exits(1);

    assert_eq!(
        run.after("ConfigMap", "shop-db", ".data.stage"),
        "production"
    );
    for finding in run.findings() {
        assert!(!finding.to_string().contains("***"), "{finding}");
    }
}
