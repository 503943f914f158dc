//! A pass needs evidence: no failed read, stray answer or misread refusal may give one.

use rstest::rstest;

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    proxy::forward,
    *,
};

/// Answers the reads whose path ends like this with a status of this code, or for 200 as a gateway
/// that wants a sign-in does.
fn fail_reads(project: &mut Project, path: &'static str, code: u16) {
    project.through("ci", move |request| {
        if request.method != "GET" || !request.path().ends_with(path) {
            return forward(request);
        }
        let body = match code {
            200 => json!({"message": "please sign in"}),
            _ => json!({"kind": "Status", "status": "Failure", "message": "no"}),
        };
        http::json_response(code, "", &body)
    });
}

/// A healthy change for which every check has something to read.
fn with_a_healthy_change() -> Project {
    let project = Project::new();
    project.apply(&[], &config_map("settings", "{}"));

    let service = "spec: {clusterIP: 10.96.0.202, ports: [{port: 80}]}";
    project.write_all(
        "a.yaml",
        &[
            deployment("web", "", "envFrom: [{configMapRef: {name: settings}}]"),
            object("v1", "Service", "name: web", service),
        ],
    );
    project
}

#[test]
fn a_change_whose_reads_all_succeed_gets_no_finding() {
    with_a_healthy_change().check(&[]).exits(0).finds_nothing();
}

#[rstest]
fn an_outage_of_a_supporting_read_gives_no_verdict(
    #[values("/resourcequotas", "/v1/services", "/configmaps/settings")] path: &'static str,
    #[values(500, 200)] code: u16,
) {
    let mut project = with_a_healthy_change();
    fail_reads(&mut project, path, code);

    project
        .check(&["--on-unchecked=warn"])
        .exits(2)
        .finds(&["cluster-unreachable"]);
}

#[rstest]
#[case("/resourcequotas", "cannot list resourcequotas in test-")]
#[case("/v1/services", "cannot list services in all namespaces")]
#[case("/configmaps/settings", "cannot get configmaps test-")]
fn a_missing_right_to_a_supporting_read_is_a_warning_that_names_it(
    #[case] path: &'static str,
    #[case] words: &str,
) {
    let mut project = with_a_healthy_change();
    fail_reads(&mut project, path, 403);

    project
        .check(&[])
        .exits(0)
        .finds(&["no-access"])
        .says(words);
}

#[test]
fn a_namespace_that_is_yet_to_be_made_needs_no_right_to_look_into_it() {
    let mut project = Project::without_namespace();
    fail_reads(&mut project, "/resourcequotas", 403);
    project.write("a.yaml", &config_map("a", "{}"));

    project
        .check(&["--create-namespace"])
        .exits(0)
        .finds(&["client-fallback"]);
}

#[test]
fn an_outage_does_not_hide_the_namespace_that_the_deployer_creates() {
    let mut project = Project::without_namespace();
    project.namespace = "unread".into();
    fail_reads(&mut project, "/namespaces/unread", 500);
    project.write("a.yaml", &config_map("a", "{}"));

    let run = project.check(&["--create-namespace"]).exits(2);

    run.says("cannot get namespaces unread");
}

#[test]
fn a_name_that_no_object_can_have_is_absent_and_no_outage() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &deployment("web", "", "envFrom: [{secretRef: {name: '%TLS%'}}]"),
    );

    project
        .check(&[])
        .says("is neither in the cluster")
        .never_says("cluster-unreachable");
}

#[test]
fn a_merge_base_that_cannot_be_read_gives_no_verdict() {
    let project = Project::new();
    let base = project.write("old.yaml", &config_map("old", "{}")).commit();
    let blob = project.git(&["rev-parse", "HEAD:old.yaml"]);
    project.git(&["rm", "--quiet", "old.yaml"]);
    project
        .write("new.yaml", &config_map("new", "{a: b}"))
        .commit();
    project
        .check(&["--changed-since", &base])
        .exits(0)
        .says("is removed");

    let (folder, file) = blob.split_at(2);
    std::fs::remove_file(project.root.join(".git/objects").join(folder).join(file)).unwrap();

    let run = project.check(&["--changed-since", &base]).exits(2);
    assert_eq!(
        run.says("cannot read the merge base").column("verdict"),
        ["accepted"]
    );
}

#[rstest]
#[case::a_gateways_page(json!({"message": "please sign in"}))]
#[case::a_status(json!({"kind": "Status", "metadata": {}, "status": "Success"}))]
#[case::another_kind(json!({"kind": "Session", "metadata": {"name": "a"}}))]
fn a_200_without_the_object_is_no_accepted_dry_run(#[case] body: Value) {
    let mut project = Project::new();
    project.through("ci", move |request| {
        if request.is_dry_run() {
            http::json_response(200, "", &body)
        } else {
            forward(request)
        }
    });

    let run = project
        .write("a.yaml", &config_map("a", "{}"))
        .check(&[])
        .exits(2);

    assert_eq!(run.column("verdict"), ["unchecked"]);
}

#[test]
fn a_refusal_stands_although_its_value_reads_like_a_notice() {
    let project = Project::new();
    let metadata = "name: a, labels: {note: some validation rules were not checked}";
    project.write("a.yaml", &object("v1", "ConfigMap", metadata, ""));

    project.check(&[]).exits(1).finds(&["invalid-value"]);
}

/// A Deployment, and the account that it runs as.
fn write_with_its_account(project: &Project, pod_spec: &str) {
    let pod_spec = format!("spec: {{serviceAccountName: web, {pod_spec} containers:");
    let workload = deployment("web", "", "").replace("spec: {containers:", &pod_spec);
    project.write_all(
        "a.yaml",
        &[object("v1", "ServiceAccount", "name: web", ""), workload],
    );
}

#[test]
fn a_policys_denial_stands_although_it_speaks_of_the_account_that_the_change_adds() {
    let project = Project::new();
    let rule = "has(object.spec.automountServiceAccountToken)";
    project.apply(&[], &policy("$NS", "pods", OWN_NAMESPACE, rule));
    project.await_policies();

    write_with_its_account(&project, "");
    project.check(&[]).exits(1).finds(&["pods-refused"]);

    write_with_its_account(&project, "automountServiceAccountToken: false,");
    project.check(&[]).exits(0).finds_nothing();
}

#[test]
fn a_rehearsal_settles_a_denial_that_cannot_be_evaluated() {
    let project = Project::new();
    let rule = "object.spec.serviceAccountName != 'default' && namespaceObject != null";
    project.apply(&[], &policy("$NS", "pods", OWN_NAMESPACE, rule));
    project.await_policies();
    write_with_its_account(&project, "");

    project
        .check(&[])
        .exits(2)
        .says("may or may not be the reason");
    project.check(&["--rehearse"]).exits(0);
}

#[test]
fn a_webhook_that_forbids_the_default_account_is_asked_with_another() {
    let project = Project::new();
    write_with_its_account(&project, "");
    project.edit("a.yaml", "example/a", "own-account/a");
    project
        .check(&[])
        .exits(2)
        .says("may or may not be the reason");

    project.apply(&[], &object("v1", "ServiceAccount", "name: other", ""));

    project.check(&[]).exits(0).finds_nothing();
}

#[rstest]
fn a_stale_resource_version_is_a_rejection(
    #[values("--deployer=kubectl", "--server-side")] deployer: &str,
) {
    let project = Project::new();
    project.apply(&[], &config_map("a", "{}"));
    project.write(
        "a.yaml",
        &object(
            "v1",
            "ConfigMap",
            "name: a, resourceVersion: '1'",
            "data: {a: b}",
        ),
    );

    project
        .check(&[deployer])
        .exits(1)
        .finds(&["refused"])
        .says("metadata.resourceVersion");
}

#[test]
fn a_patch_that_the_server_cannot_order_is_a_rejection() {
    let project = Project::new();
    let with_variables = |list: &str| deployment("web", "", &format!("env: [{list}]"));
    project.apply(
        &[],
        &with_variables("{name: A, value: a}, {name: B, value: b}"),
    );
    let repeated = "{name: A, value: x}, {name: B, value: y}, {name: A, value: z}, {name: C}";
    project.write("a.yaml", &with_variables(repeated));

    let kubectl = project.run(
        "kubectl",
        &["apply", "--dry-run=server", "-n", "$NS", "-f", "a.yaml"],
        "",
    );
    kubectl.exits(1).says("$setElementOrder");

    project
        .check(&["--deployer=kubectl"])
        .exits(1)
        .finds(&["refused"]);
}

#[test]
fn one_state_does_not_make_two_clusters_one() {
    let project = Project::without_namespace();
    let clusters =
        "clusters: [{context: staging, paths: [staging]}, {context: live, paths: [live]}]";
    let shop = object("v1", "Namespace", "name: shop", "");
    let in_shop = object("v1", "ConfigMap", "name: a, namespace: shop", "");
    project.write(".kubevet.yaml", clusters);
    project.write(
        "state/other.yaml",
        &object("v1", "Namespace", "name: other", ""),
    );
    project.write_all("staging/a.yaml", &[shop, in_shop.clone()]);
    project.write("live/a.yaml", &in_shop).commit();

    let run = project
        .kubevet(&["check", "--format=json", "--cluster-state=state"])
        .exits(1);

    assert_eq!(run.place_of("namespace-missing"), "live/a.yaml:4");
    assert_eq!((run.count("accepted"), run.count("rejected")), (2, 1));
}
