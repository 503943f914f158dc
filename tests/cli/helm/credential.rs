//! The credential of `kubevet rbac` cannot read Helm's revisions, which are Secrets.

use rstest::rstest;

use super::{BY_HELM, deploy, with_chart, with_chart_for};
use crate::{credentials::use_printed_credential, support::*};

/// It has much that goes wrong if an upgrade is taken for an install, or the last manifest for none.
const CHART: &str = r#"
{{ if and .Release.IsInstall .Values.installed }}{{ fail "taken for an install" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:{{ .Values.tag }}", readinessProbe: { {{ .Values.probe }}: {port: 80} }}]
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: "migrate-{{ .Release.Revision }}"}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "migrate:{{ .Values.tag }}"}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "seed:1"}]}}}
"#;

#[rstest]
#[case::helm_3("helm3", "helm3", BY_HELM)]
#[case::helm_4("helm", "helm", BY_HELM)]
#[case::helm_4_after_3("helm3", "helm", BY_HELM)]
#[case::chosen_by_auto("helm3", "helm3", "--deployer=auto")]
fn an_ordinary_upgrade_passes(#[case] first: &str, #[case] next: &str, #[case] deployer: &str) {
    let mut project = with_chart_for(next, CHART);
    deploy(&project, first, &["--set=tag=1,probe=httpGet"]);
    use_printed_credential(&mut project, &[]);
    let values = "--set=tag=2,probe=tcpSocket,installed=true";

    let run = project.check(&[deployer, values]);

    run.exits(0).finds(&["no-access"]);
    deploy(&project, next, &[values]);
}

#[test]
fn what_is_unknown_is_said_once_for_all_releases() {
    let mut project = with_chart(&config_map("'{{ .Release.Name }}'", "{}"));
    project.write(
        ".kubevet.yaml",
        "charts: [{path: chart, release: one}, {path: chart, release: two}]",
    );
    project.commit();
    use_printed_credential(&mut project, &[]);

    let run = project.check(&[BY_HELM]).exits(0).finds(&["no-access"]);

    assert_eq!(run.column("name"), ["one", "two"]);
    run.says("pending states, earlier values");
}

#[test]
fn a_chart_that_helm_has_not_deployed_needs_no_word_of_it() {
    let mut project = with_chart(&config_map("settings", "{}"));
    use_printed_credential(&mut project, &[]);

    project.check(&[]).exits(0).finds_nothing();
}

#[test]
fn a_release_of_unusual_kinds_is_recognized_too() {
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "Role",
        "name: shop, labels: {upgrade: '{{ .Release.IsUpgrade }}'}",
        "",
    );
    let mut project = with_chart(&role);
    deploy(&project, "helm", &[]);
    use_printed_credential(&mut project, &[]);

    let run = project.check(&[BY_HELM, "--diff"]).exits(0);

    assert_eq!(
        run.after("Role", "shop", ".metadata.labels.upgrade"),
        "true"
    );
}

#[test]
fn real_faults_still_show() {
    let mut project = with_chart(&config_map("settings", "{a: x}\nimmutable: true"));
    deploy(&project, "helm3", &[]);
    project.apply(&[], &config_map("foreign", "{}"));
    project.edit("chart/templates/a.yaml", "a: x", "a: z");
    project.write("chart/templates/b.yaml", &config_map("foreign", "{}"));
    use_printed_credential(&mut project, &[]);

    let run = project.check(&[BY_HELM]).exits(1);

    run.finds(&["immutable-field", "shared-resource", "no-access"]);
}

#[test]
fn a_value_that_may_carry_over_is_not_missed() {
    let mut project = with_chart(&config_map(
        "settings",
        r#"{host: {{ required "set a host" .Values.host }} }"#,
    ));
    deploy(&project, "helm", &["--set=host=shop"]);
    use_printed_credential(&mut project, &[]);

    project
        .check(&[BY_HELM])
        .exits(2)
        .finds(&["not-rendered", "no-access"]);
    project
        .check(&[BY_HELM, "--reset-values"])
        .exits(1)
        .says("set a host");
}

#[test]
fn a_secret_that_cannot_be_looked_up_is_not_taken_for_absent() {
    let lookup = r#"{{ if not (lookup "v1" "Secret" .Release.Namespace "db") }}{{ fail "absent" }}{{ end }}"#;
    let mut project = with_chart(lookup);
    use_printed_credential(&mut project, &[]);

    let run = project.check(&[BY_HELM]).exits(2);

    run.says("may not get secrets").never_says("absent");
}

#[test]
fn a_deletion_that_cannot_be_tried_is_only_noted() {
    let mut project = with_chart(&config_map("old", "{}"));
    deploy(&project, "helm", &[]);
    project.commit();
    project.write("chart/templates/a.yaml", &config_map("new", "{}"));
    use_printed_credential(&mut project, &[]);

    let run = project.check(&["--changed-since=HEAD"]).exits(0);

    run.finds(&["no-access"]).says("cannot delete ConfigMap");
}

#[test]
fn what_an_uninstall_has_kept_is_no_sign_of_a_release() {
    let kept = "name: kept, annotations: {helm.sh/resource-policy: keep}";
    let upgrade = "data: {upgrade: '{{ .Release.IsUpgrade }}'}";
    let mut project = with_chart(&object("v1", "ConfigMap", kept, upgrade));
    deploy(&project, "helm", &[]);
    project.helm("helm", &["uninstall", "shop"]).exits(0);
    use_printed_credential(&mut project, &[]);

    let run = project.check(&[BY_HELM]).exits(0);

    assert_eq!(run.column("action"), ["unchanged"]);
}
