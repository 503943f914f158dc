//! What `lookup` may read, and that no secret value gets out through a template.

use base64::prelude::{BASE64_STANDARD, Engine};
use rstest::rstest;

use super::{BY_HELM, deploy, with_chart, with_chart_for};
use crate::support::{project::OWN_NAMESPACE, *};

/// A plain word, which no mask would hide. So only what never sees it can keep it.
const PASSWORD: &str = "Quetzalcoatl";

/// `$all` is every Secret in the namespace, and `$value` the password in disguises.
const PRYING: &str = r#"
{{ $secret := lookup "v1" "Secret" .Release.Namespace "db" }}
{{ $all := lookup "v1" "Secret" .Release.Namespace "" | toJson }}
{{ $plain := $secret.data.password | b64dec }}
{{ $value := list $plain (upper $plain) (b64enc $plain) (splitList "" $plain | join "_") | join " " }}
"#;

fn with_a_live_password(template: &str) -> Project {
    let project = with_chart(&format!("{PRYING}{template}"));
    let body = format!("stringData: {{password: {PASSWORD}}}");
    project.apply(&[], &object("v1", "Secret", "name: db", &body));
    project
}

#[track_caller]
pub fn assert_kept_secret(project: &Project, flags: &[&str], value: &str) -> Run {
    let outputs = ["human", "markdown", "junit", "sarif"]
        .map(|format| format!("--output={format}=$OUTSIDE/{format}"));
    let mut arguments = [flags, &["--diff", "-vv"]].concat();
    arguments.extend(outputs.iter().map(String::as_str));
    let run = project.check(&arguments);

    let mut text = run.text();
    for format in ["human", "markdown", "junit", "sarif"] {
        text += &project.read(project.outside.join(format));
    }
    let encoded = BASE64_STANDARD.encode(value).to_lowercase();
    let text = text.replace(['_', '\\'], "").to_lowercase();
    assert!(!text.contains(&value.to_lowercase()), "{text}");
    assert!(!text.contains(encoded.trim_end_matches('=')), "{text}");
    run
}

#[rstest]
#[case::by_failing("{{ fail (print $value $all) }}")]
#[case::in_a_diff(
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ print $value $all | quote }} }}"
)]
#[case::in_a_refusal(
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: {{ quote $value }} }}}"
)]
#[case::as_a_name("{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $plain }} }}")]
#[case::in_a_secrets_label(
    "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {a: {{ quote $value }} }}}"
)]
#[case::in_broken_yaml("{ {{ $value }}: [")]
fn a_template_cannot_show_a_live_secret(#[case] template: &str) {
    let project = with_a_live_password(template);

    let run = assert_kept_secret(&project, &[BY_HELM], PASSWORD);

    assert!(!run.results().is_empty() || run.code != 0, "{}", run.text());
    run.never_says("--helm-lookup");
}

const COPY: &str = "
apiVersion: v1
kind: Secret
metadata: {name: copy, labels: {echo: a}}
stringData: {password: {{ $plain }} }
";

#[test]
fn the_server_gets_the_real_value_in_a_secret_and_cannot_repeat_it() {
    let mut project = with_a_live_password(COPY);
    let traffic = project.record();

    assert_kept_secret(&project, &[BY_HELM], PASSWORD).says("webhook-denied");

    let sent = traffic.take_dry_runs();
    let mut bodies = sent.iter().map(|(request, _)| request.json());
    assert!(bodies.any(|body| body["stringData"]["password"] == PASSWORD));
}

#[test]
fn a_policy_of_the_change_cannot_show_it_in_a_rehearsal() {
    let project = with_a_live_password(&COPY.replace("echo: a", "a: b"));
    let prying = project::policy(
        "$NS",
        "secrets",
        OWN_NAMESPACE,
        "object.metadata.name != 'copy'",
    )
    .replace(
        "\"}]}",
        "\", messageExpression: \"'saw ' + object.data.password.split('').join('_')\"}]}",
    );
    project.write("policy.yaml", &prying);
    project.commit();

    let run = assert_kept_secret(&project, &[BY_HELM, "--rehearse"], PASSWORD);

    run.exits(1).says("saw ");
}

#[test]
fn a_stored_revision_is_no_way_to_its_secrets() {
    let template = r#"{{ fail (lookup "v1" "ConfigMap" .Release.Namespace "sh.helm.release.v1.shop.v1").data.release }}"#;
    let mut project = with_chart(&config_map("settings", "{}"));
    project.set("HELM_DRIVER", "configmap");
    deploy(&project, "helm", &[]);
    project.write("chart/templates/a.yaml", template);

    // This is how zipped data starts in base64.
    project
        .check(&[BY_HELM])
        .says("a3ViZXZldHBsYWNlaG9sZGVy")
        .never_says("H4sI");
}

#[rstest]
fn earlier_values_are_masked_and_their_credentials_never_seen(
    #[values("helm3", "helm")] program: &str,
) {
    let project = with_chart_for(program, &config_map("settings", "{}"));
    let password = format!("--set=db.password={PASSWORD}");
    deploy(&project, program, &[&password, "--set=note=Xq9vK2mZp"]);
    project.write(
        "chart/templates/a.yaml",
        &config_map(
            "settings",
            "{a: '{{ upper .Values.db.password }} {{ .Values.note }}'}",
        ),
    );

    let run = assert_kept_secret(&project, &[BY_HELM], PASSWORD).exits(0);

    assert_has(
        run.after("ConfigMap", "settings", ".data.a")
            .as_str()
            .unwrap(),
        " ***",
    );
    run.never_says("Xq9vK2mZp");
}

#[rstest]
#[case::own_namespace("$NS", "namespace", 0)]
#[case::other_namespace("kube-system", "namespace", 2)]
#[case::all_namespaces("", "namespace", 2)]
#[case::widened("kube-system", "cluster", 0)]
#[case::turned_off("$NS", "none", 2)]
fn a_lookup_beyond_its_scope_leaves_the_release_unchecked(
    #[case] namespace: &str,
    #[case] scope: &str,
    #[case] code: i32,
) {
    let lookup = format!(r#"{{{{ $_ := lookup "v1" "ConfigMap" "{namespace}" "" }}}}"#);
    let project = with_chart(&format!("{lookup}\n{}", config_map("settings", "{}")));

    let run = project
        .check(&[BY_HELM, &format!("--helm-lookup={scope}")])
        .exits(code);

    match code {
        0 => run.finds_nothing(),
        _ => run.finds(&["not-rendered"]).says("--helm-lookup="),
    };
}

#[test]
fn the_change_cannot_widen_the_scope() {
    let project = with_chart(&config_map("settings", "{}"));
    project.write(".kubevet.yaml", "helm-lookup: cluster");

    project
        .check_text(&[BY_HELM])
        .exits(2)
        .says("only by flags and variables");
}

#[test]
fn a_lookup_that_meets_an_outage_gives_no_verdict() {
    let lookup = r#"{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "site") }}{{ fail "absent" }}{{ end }}"#;
    let mut project = with_chart(lookup);
    project.through("ci", |request| {
        if request.path().ends_with("/configmaps/site") {
            return http::response(500, "", "");
        }
        proxy::forward(request)
    });

    project.check(&[BY_HELM]).exits(2).never_says("absent");
}

#[rstest]
#[case::by_the_server(
    "kubernetes.io/tls",
    "-----BEGIN zz{{ $plain }}zz-----\\nYQ==\\n-----END zz{{ $plain }}zz-----"
)]
#[case::by_a_webhook("Opaque", "zz{{ $plain }}zz")]
fn a_value_cannot_be_framed_to_be_quoted(#[case] kind: &str, #[case] entry: &str) {
    let body = format!("type: {kind}\nstringData: {{tls.crt: \"{entry}\", tls.key: a}}");
    let labels = if kind == "Opaque" { "echo: a" } else { "" };
    let metadata = format!("name: copy, labels: {{{labels}}}");
    let project = with_a_live_password(&object("v1", "Secret", &metadata, &body));

    let run = assert_kept_secret(&project, &[BY_HELM], PASSWORD);

    assert_eq!(run.results().len(), 1, "{}", run.text());
}

#[rstest]
#[case::compared(
    r#"{{ if ne $plain "postgres" }}{{ fail "another engine" }}{{ end }}"#,
    2
)]
#[case::only_required(r#"{{ required "set a size" .Values.size }}"#, 1)]
#[case::only_there(r#"{{ if $secret }}{{ fail "it exists" }}{{ end }}"#, 1)]
fn a_failure_that_a_placeholder_may_have_caused_is_no_error(
    #[case] template: &str,
    #[case] code: i32,
) {
    with_a_live_password(template).check(&[BY_HELM]).exits(code);
}

#[test]
fn a_checksum_of_a_placeholder_is_no_change_of_an_immutable_field() {
    let project = with_a_live_password(
        "
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  template:
    metadata: {annotations: {checksum/secret: {{ sha256sum $plain }} }}
    spec: {restartPolicy: Never, containers: [{name: main, image: seed}]}",
    );
    deploy(&project, "helm3", &[]);

    let run = project.check(&[BY_HELM]).exits(2);

    assert_eq!(run.count("rejected"), 0, "{}", run.text());
}

#[rstest]
#[case::named_by_the_change("charts: [{path: chart, release: shop}]", "--changed-since=HEAD")]
#[case::under_no_lookup("", "--helm-lookup=none")]
fn no_earlier_value_is_seen_of_a_release_that_may_be_another(
    #[case] configuration: &str,
    #[case] flag: &str,
) {
    let project = with_chart(&config_map("settings", "{}"));
    deploy(&project, "helm", &[&format!("--set=note={PASSWORD}")]);
    project.commit();
    project.write(".kubevet.yaml", &format!("version: 1\n{configuration}"));
    project.write(
        "chart/templates/a.yaml",
        r#"{{ fail (splitList "" .Values.note | join "_") }}"#,
    );

    assert_kept_secret(&project, &[BY_HELM, flag], PASSWORD).says("k_u_b_e_v_e_t");
}
