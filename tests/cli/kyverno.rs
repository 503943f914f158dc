//! Kyverno's policies, run by the real program where no webhook has judged an object.

use rstest::rstest;

use crate::support::*;

const NEEDS_A_TEAM: &str = "message: name a team, pattern: {metadata: {labels: {team: '?*'}}}";

/// They come with the change, since on the shared cluster they would have all tests look for policies.
fn crds() -> String {
    crd("kyverno.io", "Policy", &["v1"], ANY_FIELDS)
        + &crd("kyverno.io", "PolicyException", &["v2"], ANY_FIELDS)
}

/// With one rule, `own`.
fn policy(kind: &str, action: &str, validate: &str, more: &str) -> String {
    let spec = format!(
        "spec: {{rules: [{{name: own, match: {{any: [{{resources: {{kinds: [{kind}]}}}}]}}, \
         validate: {{failureAction: {action}, {validate}}}, {more}}}]}}"
    );
    object("kyverno.io/v1", "Policy", "name: rules", &spec)
}

fn web(labels: &str) -> String {
    deployment("web", "", "").replace(
        "{labels: {app: a}}",
        &format!("{{labels: {{app: a, {labels}}}}}"),
    )
}

/// The namespace and its policy both come with the change.
fn in_a_new_namespace(policy: &str, manifest: &str) -> Run {
    let project = Project::without_namespace();
    project.write_all("a.yaml", &[crds(), policy.into(), manifest.into()]);
    project.check(&["--create-namespace"])
}

#[rstest]
#[case::enforced("Enforce", "", 1, Some("error"))]
#[case::audited("Audit", "", 0, Some("warning"))]
#[case::met("Enforce", "team: shop", 0, None)]
fn a_rule_for_pods_judges_a_workload(
    #[case] action: &str,
    #[case] labels: &str,
    #[case] code: i32,
    #[case] severity: Option<&str>,
) {
    let run =
        in_a_new_namespace(&policy("Pod", action, NEEDS_A_TEAM, ""), &web(labels)).exits(code);

    let mut denials = run.findings();
    denials.retain(|finding| finding["message"].as_str().unwrap().contains("rules/own"));
    assert_eq!(
        pluck(&json!(denials), "severity"),
        Vec::from_iter(severity),
        "{}",
        run.stdout
    );
    for denial in denials {
        assert_eq!(denial["field"], ".spec.template.metadata.labels");
    }
}

#[test]
fn a_mutation_and_an_exception_count() {
    let rules = policy("Pod", "Enforce", NEEDS_A_TEAM, "");
    let matching = "match: {any: [{resources: {kinds: [Pod, Deployment]}}]}";
    let spec =
        format!("spec: {{exceptions: [{{policyName: $NS/rules, ruleNames: ['*']}}], {matching}}}");
    let exception = object("kyverno.io/v2", "PolicyException", "name: web", &spec);
    in_a_new_namespace(&(rules.clone() + &exception), &web(""))
        .exits(0)
        .never_says("rules/own");

    let spec = "spec: {rules: [{name: team, match: {any: [{resources: {kinds: [Pod]}}]}, \
                mutate: {patchStrategicMerge: {metadata: {labels: {team: shop}}}}}]}";
    let mutation = object("kyverno.io/v1", "Policy", "name: defaults", spec);
    in_a_new_namespace(&(rules + &mutation), &web(""))
        .exits(0)
        .never_says("rules/own");
}

#[test]
fn a_rule_that_would_call_out_is_named_and_not_run() {
    let (connected, connections) = std::sync::mpsc::channel();
    let port = http::listen(move |_| connected.send(()).unwrap());
    let call = format!(
        "context: [{{name: teams, apiCall: {{service: {{url: 'http://127.0.0.1:{port}'}}}}}}]"
    );

    let run = in_a_new_namespace(&policy("Pod", "Enforce", NEEDS_A_TEAM, &call), &web(""));

    run.exits(0)
        .says("since it would call out: ")
        .says("rules/own");
    assert!(connections.try_recv().is_err());
}

#[test]
fn a_policy_that_the_program_passes_over_is_named() {
    let broken = policy(
        "Pod",
        "Enforce",
        "deny: {conditions: {any: [{key: '{{ nope.a }}', operator: Equals, value: a}]}}",
        "",
    );

    in_a_new_namespace(&broken, &web(""))
        .exits(0)
        .says("kubevet has not run 1 rule")
        .says("rules/own");
}

#[test]
fn an_edited_policy_is_held_against_what_stays_and_shows_no_live_value() {
    let project = Project::new();
    let quoting =
        "message: '{{ request.object.data.pin }}', pattern: {metadata: {labels: {team: '?*'}}}";
    project.apply(&[], &config_map("site", "{}"));
    project.admin(
        &[
            "patch",
            "configmap/site",
            "--patch={\"data\": {\"pin\": \"only-live\"}}",
        ],
        "",
    );
    let base = project
        .write("site.yaml", &config_map("site", "{}"))
        .commit();

    project.write_all(
        "policy.yaml",
        &[crds(), policy("ConfigMap", "Enforce", quoting, "")],
    );
    let run = project.check(&["--changed-since", &base]);

    let run = run.exits(0).never_says("only-live");
    assert_has(
        run.result("ConfigMap", "site")["findings"][0]["message"]
            .as_str()
            .unwrap(),
        "rules/own",
    );
}

#[test]
fn a_snapshot_keeps_policies_projects_and_settings_for_a_fork() {
    let own_plane = ControlPlane::start();
    let cluster_wide = |text: String| text.replace("Namespaced", "Cluster");
    let crds = [
        cluster_wide(crd(
            "policies.kyverno.io",
            "ValidatingPolicy",
            &["v1"],
            ANY_FIELDS,
        )),
        crd("argoproj.io", "AppProject", &["v1alpha1"], ANY_FIELDS),
    ];
    own_plane.admin(&["apply", "--filename=-"], &crds.concat());
    own_plane.await_kind("policies.kyverno.io/v1", "ValidatingPolicy");
    own_plane.await_kind("argoproj.io/v1alpha1", "AppProject");
    let spec = "spec: {validationActions: [Deny], validations: [{expression: object.spec.replicas <= 3, message: too many replicas}], \
                matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]}}";
    let objects = [
        object(
            "policies.kyverno.io/v1",
            "ValidatingPolicy",
            "name: few",
            spec,
        ),
        object(
            "argoproj.io/v1alpha1",
            "AppProject",
            "name: shop",
            "spec: {sourceRepos: ['*']}",
        ),
        config_map(
            "argocd-cm",
            "{kustomize.buildOptions: --enable-helm, dex.config: a-client-secret}",
        ),
    ];
    own_plane.admin(&["apply", "--filename=-"], &objects.concat());
    own_plane.await_system_namespaces();

    let mut project = Project::without_namespace();
    project.set("KUBECONFIG", own_plane.kubeconfig("ci").display());
    project.kubevet(&["snapshot", "state"]).exits(0);
    own_plane.stop();
    assert_has(&project.read("state/appproject.yaml"), "name: shop");
    let settings = project.read("state/configmap.yaml");
    assert!(
        settings.contains("--enable-helm") && !settings.contains("secret"),
        "{settings}"
    );

    project.write("k8s/a.yaml", &deployment("web", "replicas: 7", ""));
    let run = project.kubevet(&["check", "--format=json", "--cluster-state=state", "k8s"]);

    assert_eq!(
        run.exits(1)
            .says("too many replicas")
            .place_of("policy-denied"),
        "k8s/a.yaml:7"
    );
}

#[test]
fn a_secret_is_judged_as_the_server_hands_it_on() {
    let rules = policy(
        "Secret",
        "Enforce",
        "pattern: {type: Opaque, data: {pin: '?*'}}",
        "",
    );
    let secret = |key| {
        object(
            "v1",
            "Secret",
            "name: a",
            &format!("stringData: {{{key}: x}}"),
        )
    };

    in_a_new_namespace(&rules, &secret("pin"))
        .exits(0)
        .never_says("rules/own");
    in_a_new_namespace(&rules, &secret("other"))
        .exits(1)
        .says("rules/own");
}

#[test]
fn a_failed_assertion_does_not_quote_a_live_value() {
    let project = Project::new();
    project.apply(
        &["--server-side", "--field-manager=other"],
        &config_map("site", "{live: Marmalade}"),
    );
    let rules = policy(
        "ConfigMap",
        "Enforce",
        "assert: {object: {data: {live: nope}}}",
        "",
    );
    project.write_all("a.yaml", &[crds(), rules, config_map("site", "{own: a}")]);

    project.check(&[]).says("rules/own").never_says("Marmalade");
}
