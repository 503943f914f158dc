//! The main job: verdicts, their places and hints, and the fallback.

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

#[test]
fn a_clean_run_is_one_line_that_names_who_asked() {
    let project = Project::new();
    let run = project
        .write(
            "a.yaml",
            &(deployment("web", "", "") + &config_map("c", "{}")),
        )
        .check_text(&[])
        .exits(0);
    assert_eq!(run.text().lines().count(), 1, "{}", run.text());
    run.says("passed: 2 accepted").says("as ci");
}

#[test]
fn the_json_report_keeps_its_contract() {
    let project = Project::new();
    let report = project
        .write("apps/web.yaml", &deployment("web", "replicaz: 2", ""))
        .check(&["--server-side"])
        .exits(1)
        .json();
    let pick = |value: &Value, keys: &str| {
        keys.split(' ')
            .map(|key| value[key].clone())
            .collect::<Value>()
    };
    assert_eq!(
        pick(&report, "schema_version outcome findings"),
        json!([1, "fail", []])
    );
    assert_eq!(
        pick(
            &report["summary"],
            "accepted rejected unchecked skipped fell_back warnings"
        ),
        json!([0, 1, 0, 0, 0, 0])
    );
    assert_eq!(
        pick(
            &report["results"][0],
            "unit api_version kind namespace name file line verdict checked_by"
        ),
        json!([
            "manifests",
            "apps/v1",
            "Deployment",
            project.namespace,
            "web",
            "apps/web.yaml",
            2,
            "rejected",
            "server"
        ])
    );
    assert_eq!(
        pick(
            &report["results"][0]["findings"][0],
            "severity rule message hint field file line"
        ),
        json!([
            "error",
            "unknown-field",
            "unknown field `replicaz`",
            "did you mean `replicas`?",
            ".spec.replicaz",
            "apps/web.yaml",
            7
        ])
    );
}

#[test]
fn the_terminal_underlines_the_field_and_has_colour_only_when_asked() {
    let project = Project::new();
    project.write("a.yaml", &deployment("web", "replicas: -1", ""));
    project
        .check_text(&[])
        .exits(1)
        .says("--> a.yaml:7:3")
        .says("7 |   replicas: -1\n  |   ^^^^^^^^^^^^")
        .never_says("\x1b");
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
    project.write(
        "a.yaml",
        &deployment("web", "", "").replace("example/", "denied/"),
    );
    project.write(
        "b.yaml",
        &(object("v1", "ServiceAccount", "name: a", "") + &config_map("shared", "{a: z}")),
    );
    project.write(
        "c.yaml",
        &(object("policy/v1beta1", "PodDisruptionBudget", "name: a", "")
            + &object("apps/v1", "Deploymnt", "name: a", "")),
    );
    let run = project
        .check(&["--server-side"])
        .exits(1)
        .says("did you mean `Deployment`?");
    assert_eq!(
        run.rules(),
        [
            "webhook-denied",
            "policy-denied",
            "field-conflict",
            "kind-not-served",
            "kind-not-served"
        ]
    );
    for (rule, name) in [
        ("webhook-denied", "images.webhooks.test"),
        ("policy-denied", &project.namespace),
        ("field-conflict", "`tuner` owns .data.a"),
        ("kind-not-served", "in policy/v1\""),
    ] {
        assert_has(&run.finding(rule).to_string(), name);
    }
    assert!(
        run.findings()
            .iter()
            .all(|finding| finding["hint"].is_string())
    );
}

#[test]
fn for_an_unknown_deployer_a_conflict_is_a_warning_and_the_rest_is_still_checked() {
    let project = Project::new();
    project.apply(
        &["--server-side", "--field-manager=tuner"],
        &deployment("web", "replicas: 1", ""),
    );
    assert_eq!(
        project
            .write("a.yaml", &deployment("web", "replicas: 2", ""))
            .check(&[])
            .exits(0)
            .rules(),
        ["field-conflict"]
    );
    project.check(&["--on-warning=fail"]).exits(1);
    assert_eq!(
        project
            .write("a.yaml", &deployment("web", "replicas: -2", ""))
            .check(&[])
            .exits(1)
            .rules(),
        ["invalid-value", "field-conflict"]
    );
}

#[test]
fn the_servers_warnings_are_kept_at_their_field() {
    let project = Project::new();
    let run = project
        .write(
            "a.yaml",
            &deployment("web", "", "env: [{name: A}, {name: A}]"),
        )
        .check(&["--deployer=kubectl"])
        .exits(0);
    assert_eq!(
        run.finding("server-warning")["field"],
        ".spec.template.spec.containers[0].env[1]"
    );
}

#[test]
fn only_objects_in_the_missing_namespace_fall_back() {
    let project = Project::without_namespace();
    let elsewhere = object("v1", "ConfigMap", "name: old, namespace: default", "")
        + &object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "name: $NS",
            "",
        );
    project.write("a.yaml", &(config_map("new", "{}") + &elsewhere));
    for flag in ["--create-namespace", "--sync-option=CreateNamespace=true"] {
        let run = project.check(&[flag]).exits(0);
        assert_eq!(
            run.column("kind"),
            ["Namespace", "ConfigMap", "ConfigMap", "ClusterRole"]
        );
        assert_eq!(
            (
                run.column("checked_by").join(" "),
                &run.json()["summary"]["fell_back"]
            ),
            ("server client server server".into(), &json!(1))
        );
    }
    project
        .check(&["--create-namespace", "--on-fallback=fail"])
        .exits(1);
    assert_eq!(project.check(&[]).exits(1).rules(), ["namespace-missing"]);
    for format in [
        "human",
        "json",
        "junit",
        "markdown",
        "sarif",
        "gitlab-codequality",
    ] {
        project
            .check_text(&["--create-namespace", "--format", format])
            .exits(0)
            .says("webhooks and policies were not asked");
    }
}

#[test]
fn the_fallback_checks_against_the_clusters_schema() {
    let project = Project::without_namespace();
    let container = "imagePullPolicy: Alway, ports: [{name: a}], comand: [a]";
    let run = project
        .write("a.yaml", &deployment("web", "replicas: '2'", container))
        .check(&["--create-namespace"])
        .exits(1);
    assert_eq!(
        run.rules(),
        [
            "wrong-type",
            "invalid-value",
            "unknown-field",
            "missing-field",
            "client-fallback"
        ]
    );
    run.says("did you mean `Always`?")
        .says("did you mean `command`?")
        .says("without quotes");
}

#[test]
fn a_policy_may_refuse_the_namespace_that_would_be_created() {
    let project = Project::without_namespace();
    project.apply(&[], &policy("$NS", "namespaces", OWN_NAMESPACE, "false"));
    project.await_policies();
    let run = project
        .write("a.yaml", &config_map("c", "{}"))
        .check(&["--create-namespace"])
        .exits(1);
    assert_eq!(run.column("verdict"), ["rejected", "accepted"]);
}

#[test]
fn what_could_not_be_asked_is_unchecked_and_not_blamed_on_the_manifest() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &object("v1", "ConfigMap", "name: a, labels: {webhook: down}", ""),
    );
    for (flag, rule) in [
        ("--as=limited", "no-access"),
        ("--server-side", "webhook-unavailable"),
    ] {
        let run = project.check(&[flag]).exits(2);
        assert_eq!(
            (run.rules(), run.column("verdict"), run.column("checked_by")),
            (
                vec![rule.into()],
                vec!["unchecked".into()],
                vec!["-".into()]
            )
        );
        project.check(&[flag, "--on-unchecked=warn"]).exits(0);
    }
}

#[test]
fn an_option_that_the_deployer_does_not_have_is_refused_by_name() {
    let project = Project::without_namespace();
    project
        .check_text(&["--deployer=flux", "--server-side"])
        .exits(2)
        .says("only with --deployer kubectl");
    project
        .check_text(&["--deployer=kubectl", "--sync-option=Replace=true"])
        .exits(2)
        .says("only with --deployer argocd");
    project
        .check_text(&["--force-conflicts"])
        .exits(2)
        .says("needs --server-side");
    project
        .check_text(&["--deployer=helm"])
        .exits(2)
        .says("invalid value 'helm'");
}

#[test]
fn the_audit_log_shows_no_write_without_dry_run() {
    let project = Project::new();
    project.apply(
        &[],
        &(deployment("old", "replicas: 0", "") + &config_map("old", "{a: x}")),
    );
    let hostile = object("v1", "ConfigMap", "name: 'a?dryRun=&x=#'", "");
    project.write(
        "a.yaml",
        &(deployment("old", "", "")
            + &config_map("old", "{}")
            + &config_map("new", "{}")
            + &hostile),
    );
    for mode in [
        "--deployer=auto",
        "--deployer=kubectl",
        "--server-side",
        "--deployer=flux",
        "--deployer=spinnaker",
        "--sync-option=Replace=true",
        "--sync-option=ServerSideApply=true",
    ] {
        assert_eq!(
            project.check(&[mode]).exits(1).json()["summary"]["accepted"],
            3,
            "{mode}"
        );
    }
    let writes = plane().audited_writes();
    assert!(
        writes
            .iter()
            .filter(|url| url.contains(&format!("/{}/", project.namespace)))
            .count()
            > 28
    );
    assert_eq!(writes.iter().find(|url| !url.contains("dryRun=All")), None);
    assert_eq!(project.get("configmap/old")["data"], json!({"a": "x"}));
}

#[test]
fn a_canary_that_gets_through_voids_the_run() {
    let project = Project::new();
    project.write("k8s/a.yaml", &config_map("c", "{}")).write(
        "canary.yaml",
        &object("v1", "ConfigMap", "name: canary, labels: {echo: a}", ""),
    );
    project.check(&["--canary=canary.yaml"]).exits(0);
    project.edit("canary.yaml", "echo: a", "webhook: down-open");
    assert_eq!(
        project
            .check(&["k8s", "--canary=canary.yaml", "--on-unchecked=warn"])
            .exits(2)
            .rules(),
        ["canary-accepted"]
    );
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let project = Project::without_namespace();
    project
        .kubevet(&["check", "--help"])
        .exits(0)
        .says("Examples:");
    for shell in ["bash", "zsh", "fish"] {
        project
            .kubevet(&["completions", shell])
            .exits(0)
            .says("stand-in-namespace");
    }
}
