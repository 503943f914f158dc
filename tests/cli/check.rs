//! The main job: verdicts, their places and hints, and the fallback.

use rstest::rstest;

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

/// Other keys may be there too.
#[track_caller]
fn assert_fields(actual: &Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "`{key}` of {actual:#}");
    }
}

#[test]
fn a_clean_run_is_one_line_that_names_who_asked() {
    let project = Project::new();
    project.write_all(
        "a.yaml",
        &[deployment("web", "", ""), config_map("c", "{}")],
    );

    let run = project.check_text(&[]).exits(0);

    assert_eq!(run.text().lines().count(), 1, "{}", run.text());
    run.says("passed: 2 accepted").says("as ci");
}

#[test]
fn the_json_report_keeps_its_contract() {
    let project = Project::new();
    project.write("apps/web.yaml", &deployment("web", "replicaz: 2", ""));

    let report = project.check(&["--server-side"]).exits(1).json();

    let head = json!({"schema_version": 1, "outcome": "fail", "findings": []});
    assert_fields(&report, &head);

    let summary = json!({
        "accepted": 0,
        "rejected": 1,
        "unchecked": 0,
        "skipped": 0,
        "fell_back": 0,
        "warnings": 0,
    });
    assert_fields(&report["summary"], &summary);

    let result = json!({
        "unit": "manifests",
        "api_version": "apps/v1",
        "kind": "Deployment",
        "namespace": project.namespace,
        "name": "web",
        "file": "apps/web.yaml",
        "line": 2,
        "verdict": "rejected",
        "checked_by": "server",
    });
    assert_fields(&report["results"][0], &result);

    let finding = json!({
        "severity": "error",
        "rule": "unknown-field",
        "message": "unknown field `replicaz`",
        "hint": "did you mean `replicas`?",
        "field": ".spec.replicaz",
        "file": "apps/web.yaml",
        "line": 7,
    });
    assert_fields(&report["results"][0]["findings"][0], &finding);
}

#[test]
fn the_terminal_underlines_the_field() {
    let project = Project::new();
    project.write("a.yaml", &deployment("web", "replicas: -1", ""));

    let run = project.check_text(&[]).exits(1);

    run.says("--> a.yaml:7:3")
        .says("7 |   replicas: -1\n  |   ^^^^^^^^^^^^");
}

#[test]
fn the_terminal_has_colour_only_when_asked() {
    let project = Project::new();
    project.write("a.yaml", &deployment("web", "replicas: -1", ""));

    project.check_text(&[]).exits(1).never_says("\x1b");
    project.check_text(&["--color=always"]).says("\x1b[");
}

#[test]
fn each_refusal_names_who_refused_and_a_next_step() {
    let project = Project::new();
    project.apply(
        &[],
        &policy("$NS", "serviceaccounts", OWN_NAMESPACE, "false"),
    );
    project.apply(
        &["--server-side", "--field-manager=tuner"],
        &config_map("shared", "{a: x}"),
    );
    project.await_policies();
    let refused = [
        deployment("web", "", "").replace("example/", "denied/"),
        object("v1", "ServiceAccount", "name: a", ""),
        config_map("shared", "{a: z}"),
        object("policy/v1beta1", "PodDisruptionBudget", "name: a", ""),
        object("apps/v1", "Deploymnt", "name: a", ""),
    ];
    project.write_all("a.yaml", &refused);

    let run = project.check(&["--server-side"]).exits(1).finds(&[
        "webhook-denied",
        "policy-denied",
        "field-conflict",
        "kind-not-served",
        "kind-not-served",
    ]);

    let finding = |rule| run.finding(rule).to_string();
    assert_has(&finding("webhook-denied"), "images.webhooks.test");
    assert_has(&finding("policy-denied"), &project.namespace);
    assert_has(&finding("field-conflict"), "`tuner` owns .data.a");
    assert_has(&finding("kind-not-served"), "in policy/v1\"");
    for finding in run.findings() {
        assert!(finding["hint"].is_string(), "{finding}");
    }
    run.says("did you mean `Deployment`?");
}

#[test]
fn for_an_unknown_deployer_a_conflict_is_a_warning_and_the_rest_is_still_checked() {
    let project = Project::new();
    let live = deployment("web", "replicas: 1", "");
    project.apply(&["--server-side", "--field-manager=tuner"], &live);

    project.write("a.yaml", &deployment("web", "replicas: 2", ""));
    project.check(&[]).exits(0).finds(&["field-conflict"]);
    project.check(&["--on-warning=fail"]).exits(1);

    project.write("a.yaml", &deployment("web", "replicas: -2", ""));
    project
        .check(&[])
        .exits(1)
        .finds(&["invalid-value", "field-conflict"]);
}

#[test]
fn the_servers_warnings_are_kept_at_their_field() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &deployment("web", "", "env: [{name: A}, {name: A}]"),
    );

    let run = project.check(&["--deployer=kubectl"]).exits(0);

    let warning = run.finding("server-warning");
    assert_eq!(warning["field"], ".spec.template.spec.containers[0].env[1]");
}

/// One object in the missing namespace, one in another, and one in none.
fn partly_in_a_missing_namespace() -> Project {
    let project = Project::without_namespace();
    let manifests = [
        config_map("new", "{}"),
        object("v1", "ConfigMap", "name: old, namespace: default", ""),
        object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "name: $NS",
            "",
        ),
    ];
    project.write_all("a.yaml", &manifests);
    project
}

#[rstest]
#[case::flag("--create-namespace")]
#[case::sync_option("--sync-option=CreateNamespace=true")]
fn only_objects_in_the_missing_namespace_fall_back(#[case] creates_namespace: &str) {
    let project = partly_in_a_missing_namespace();

    let run = project.check(&[creates_namespace]).exits(0);

    assert_eq!(
        run.column("kind"),
        ["Namespace", "ConfigMap", "ConfigMap", "ClusterRole"]
    );
    assert_eq!(
        run.column("checked_by"),
        ["server", "client", "server", "server"]
    );
    assert_eq!(run.count("fell_back"), 1);
}

#[test]
fn a_fallback_fails_the_run_when_asked_to() {
    let project = partly_in_a_missing_namespace();

    project
        .check(&["--create-namespace", "--on-fallback=fail"])
        .exits(1);
}

#[test]
fn a_namespace_that_nothing_creates_is_an_error() {
    let project = partly_in_a_missing_namespace();

    project.check(&[]).exits(1).finds(&["namespace-missing"]);
}

#[rstest]
fn a_fallback_shows_in_every_format(
    #[values("human", "json", "junit", "markdown", "sarif", "gitlab-codequality")] format: &str,
) {
    let project = partly_in_a_missing_namespace();

    let run = project.check_text(&["--create-namespace", "--format", format]);

    run.exits(0).says("webhooks and policies were not asked");
}

#[test]
fn the_fallback_checks_against_the_clusters_schema() {
    let project = Project::without_namespace();
    let container = "imagePullPolicy: Alway, ports: [{name: a}], comand: [a]";
    project.write("a.yaml", &deployment("web", "replicas: '2'", container));

    let run = project.check(&["--create-namespace"]).exits(1);

    run.finds(&[
        "wrong-type",
        "invalid-value",
        "unknown-field",
        "missing-field",
        "client-fallback",
    ])
    .says("did you mean `Always`?")
    .says("did you mean `command`?")
    .says("without quotes");
}

#[test]
fn a_policy_may_refuse_the_namespace_that_would_be_created() {
    let project = Project::without_namespace();
    project.apply(&[], &policy("$NS", "namespaces", OWN_NAMESPACE, "false"));
    project.await_policies();
    project.write("a.yaml", &config_map("c", "{}"));

    let run = project.check(&["--create-namespace"]).exits(1);

    assert_eq!(run.column("verdict"), ["rejected", "accepted"]);
}

#[rstest]
#[case::without_the_right("--as=limited", "no-access")]
#[case::with_a_webhook_down("--server-side", "webhook-unavailable")]
fn what_could_not_be_asked_is_unchecked_and_not_blamed_on_the_manifest(
    #[case] flag: &str,
    #[case] rule: &str,
) {
    let project = Project::new();
    project.write(
        "a.yaml",
        &object("v1", "ConfigMap", "name: a, labels: {webhook: down}", ""),
    );

    let run = project.check(&[flag]).exits(2);
    assert_eq!(
        pluck(&run.result("ConfigMap", "a")["findings"], "rule"),
        [rule]
    );
    assert_eq!(run.column("verdict"), ["unchecked"]);
    assert_eq!(run.column("checked_by"), ["-"]);

    project.check(&[flag, "--on-unchecked=warn"]).exits(0);
}

#[rstest]
#[case::server_side(&["--deployer=flux", "--server-side"], "only with --deployer kubectl")]
#[case::sync_option(
    &["--deployer=kubectl", "--sync-option=Replace=true"],
    "only with --deployer argocd"
)]
#[case::force_conflicts(&["--force-conflicts"], "needs --server-side")]
#[case::unknown_deployer(&["--deployer=kapp"], "invalid value 'kapp'")]
fn an_option_that_the_deployer_does_not_have_is_refused_by_name(
    #[case] flags: &[&str],
    #[case] words: &str,
) {
    Project::without_namespace()
        .check_text(flags)
        .exits(2)
        .says(words);
}

#[test]
fn the_audit_log_shows_no_write_without_dry_run() {
    const MODES: [&str; 7] = [
        "--deployer=auto",
        "--deployer=kubectl",
        "--server-side",
        "--deployer=flux",
        "--deployer=spinnaker",
        "--sync-option=Replace=true",
        "--sync-option=ServerSideApply=true",
    ];
    let project = Project::new();
    project.apply(&[], &deployment("old", "replicas: 0", ""));
    project.apply(&[], &config_map("old", "{a: x}"));
    project.await_deployments();
    let manifests = [
        deployment("old", "", ""),
        config_map("old", "{}"),
        config_map("new", "{}"),
        object("v1", "ConfigMap", "name: 'a?dryRun=&x=#'", ""),
    ];
    project.write_all("a.yaml", &manifests);

    for mode in MODES {
        let run = project.check(&[mode]).exits(1);
        assert_eq!(run.count("accepted"), 3, "{mode}");
    }

    // The server logs a request only after it has answered.
    let own_namespace = project.expand("/$NS/");
    eventually("the log has the dry runs of every mode", || {
        let mut writes = plane().audited_writes();
        writes.retain(|url| url.contains(&own_namespace));
        writes.len() > MODES.len() * manifests.len()
    });
    plane().assert_only_dry_runs_were_sent();
    assert_eq!(project.get("configmap/old")["data"], json!({"a": "x"}));
}

#[test]
fn a_canary_that_gets_through_voids_the_run() {
    let project = Project::new();
    let canary = object("v1", "ConfigMap", "name: canary, labels: {echo: a}", "");
    project.write("k8s/a.yaml", &config_map("c", "{}"));
    project.write("canary.yaml", &canary);
    project.check(&["--canary=canary.yaml"]).exits(0);

    project.edit("canary.yaml", "echo: a", "webhook: down-open");
    let run = project.check(&["k8s", "--canary=canary.yaml", "--on-unchecked=warn"]);

    run.exits(2).finds(&["canary-accepted"]);
}

#[test]
fn help_has_examples() {
    let run = Project::without_namespace().kubevet(&["check", "--help"]);

    run.exits(0).says("Examples:");
}

#[rstest]
fn completions_know_the_flags(#[values("bash", "zsh", "fish")] shell: &str) {
    let run = Project::without_namespace().kubevet(&["completions", shell]);

    run.exits(0).says("stand-in-namespace");
}

#[test]
fn many_secrets_of_a_new_namespace_are_not_looked_for_there() {
    let mut project = Project::without_namespace();
    let secrets = (0..40).map(|number| object("v1", "Secret", &format!("name: s{number}"), ""));
    project.write_all("a.yaml", &Vec::from_iter(secrets));
    let traffic = project.record();

    let run = project.check(&["--create-namespace"]).exits(0);

    assert_eq!(run.count("fell_back"), 40);
    let requests = traffic.take();
    assert!(
        requests
            .iter()
            .all(|(request, _)| !request.path().contains("/secrets/"))
    );
}
