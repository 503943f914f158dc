//! Who owns which field, and what a server-side apply takes over or removes.

use crate::{
    deployers::{ARGOCD_SSA, annotated},
    support::{
        project::{OWN_NAMESPACE, policy},
        *,
    },
};

/// A Deployment that client-side apply made, and that another writer has added to.
fn with_a_client_side_deployment() -> Project {
    const CONTAINER: &str = "env: [{name: GONE, value: a}, {name: KEPT, value: a}], \
                             ports: [{containerPort: 80}, {containerPort: 81}], \
                             livenessProbe: {exec: {command: [a]}}";
    const THEIRS: &str = "
metadata: {labels: {theirs: a}}
spec: {template: {spec: {containers: [{name: a, env: [{name: THEIRS, value: a}]}]}}}
";
    let project = Project::new();
    let live = deployment("web", "replicas: 0\n  minReadySeconds: 5", CONTAINER);
    project.apply(
        &[],
        &live.replace("name: web", "name: web\n  labels: {gone: a}"),
    );
    project.admin(&["patch", "deployment/web", "--patch", THEIRS], "");
    project.await_deployments();
    project
}

/// Argo CD makes the fields of client-side apply its own, and then applies.
fn migrate_as_argocd_does(project: &Project, manifest: &str) {
    let mut entries = project.get("deployment/web")["metadata"]["managedFields"].clone();
    for entry in entries.as_array_mut().unwrap() {
        if entry["manager"] == "kubectl-client-side-apply" {
            entry["manager"] = "argocd-controller".into();
            entry["operation"] = "Apply".into();
        }
    }
    let patch = json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]);
    project.admin(
        &[
            "patch",
            "deployment/web",
            "--type=json",
            "--patch",
            &patch.to_string(),
        ],
        "",
    );

    let flags = [
        "--server-side",
        "--force-conflicts",
        "--field-manager=argocd-controller",
    ];
    project.apply(&flags, manifest);
}

#[test]
fn the_predicted_migration_equals_the_real_one() {
    let mut project = with_a_client_side_deployment();
    let container = "env: [{name: KEPT, value: b}], ports: [{containerPort: 81}], \
                     livenessProbe: {tcpSocket: {port: 81}}";
    let manifest = deployment("web", "replicas: 0", container);
    project.write("a.yaml", &manifest);
    let traffic = project.record();

    let run = project.check(&[ARGOCD_SSA, "--no-pod-probes"]).exits(0);
    migrate_as_argocd_does(&project, &manifest);

    let removed = run.finding("fields-removed").to_string();
    assert_has(&removed, ".metadata.labels.gone");
    assert_has(&removed, ".spec.minReadySeconds");
    assert_has(&removed, "env[name=GONE]");
    assert_has(&removed, "containerPort=80");

    let (_, predicted) = traffic.take_answered_dry_runs().pop().unwrap();
    let real = project.get("deployment/web");
    assert_eq!(predicted["spec"], real["spec"]);
    assert_eq!(predicted["metadata"]["labels"], real["metadata"]["labels"]);
}

/// Client-side apply wrote a key that a policy demands, and the manifest leaves it out.
fn with_a_needed_key_left_out() -> Project {
    let project = Project::new();
    project.apply(&[], &config_map("c", "{needed: x}"));
    project.apply(
        &[],
        &policy(
            "$NS",
            "configmaps",
            OWN_NAMESPACE,
            "has(object.data.needed)",
        ),
    );
    project.await_policies();
    project.write("a.yaml", &config_map("c", "{other: x}"));
    project
}

#[test]
fn a_denial_of_what_this_takeover_removes_is_an_error() {
    let project = with_a_needed_key_left_out();

    project.check(&[ARGOCD_SSA]).exits(1).says("policy-denied");
    project
        .check(&["--deployer=flux"])
        .exits(1)
        .says("policy-denied");
}

#[test]
fn a_denial_of_what_only_a_later_takeover_removes_is_a_warning() {
    let project = with_a_needed_key_left_out();
    let modes: [&[&str]; 3] = [
        &["--server-side"],
        &[ARGOCD_SSA, "--migrate-manager=someone-else"],
        &[ARGOCD_SSA, "--sync-option=ClientSideApplyMigration=false"],
    ];

    for flags in modes {
        project.check(flags).exits(0).says("policy-denied");
    }
}

#[test]
fn the_option_against_migration_that_argocd_ignores_is_named() {
    let project = with_a_needed_key_left_out();

    let run = project.check(&[
        ARGOCD_SSA,
        "--sync-option=DisableClientSideApplyMigration=true",
    ]);

    run.exits(0).says("Argo CD ignores the sync option");
}

#[test]
fn flux_takes_nothing_over_when_it_merges() {
    let project = with_a_needed_key_left_out();
    project.write(
        "a.yaml",
        &annotated("c", "kustomize.toolkit.fluxcd.io/ssa: Merge", "{}"),
    );

    project.check(&["--deployer=flux"]).exits(0).finds_nothing();
}

#[test]
fn force_warns_only_when_it_changes_another_managers_value() {
    let project = Project::new();
    let live = deployment("web", "replicas: 0", "resources: {limits: {cpu: 500m}}");
    project.apply(&["--server-side", "--field-manager=autoscaler"], &live);
    project.write(
        "a.yaml",
        &deployment("web", "replicas: 1", "resources: {limits: {cpu: 0.5}}"),
    );

    let run = project.check(&[ARGOCD_SSA]).exits(0);

    assert_eq!(
        run.finding("field-taken")["message"],
        "the forced apply takes .spec.replicas from the field manager `autoscaler`"
    );
}

#[test]
fn two_managers_may_each_bring_part_of_a_new_object() {
    let project = Project::new();
    let metadata = "name: web, annotations: {kubevet/field-manager: scaler}";
    let part = object("apps/v1", "Deployment", metadata, "spec: {replicas: 2}");
    project.write_all("a.yaml", &[deployment("web", "", ""), part]);

    project.check(&["--server-side"]).exits(0).finds_nothing();
}
