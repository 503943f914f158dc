//! Argo CD's Applications: what they deploy, where, and under which rules.
//!
//! The modules below it share its helpers.

mod application_sets;
mod changes;
mod installation;
mod jsonnet;
mod other_repositories;
pub mod registry;
mod sources;

use std::sync::Once;

use crate::support::*;

const API: &str = "argoproj.io/v1alpha1";
/// The project's remote, spelt another way.
const REPOSITORY: &str = "repoURL: 'https://Git.Example/team/shop/'";

pub fn install_crds() {
    const KINDS: [&str; 3] = ["Application", "ApplicationSet", "AppProject"];
    static INSTALLED: Once = Once::new();

    INSTALLED.call_once(|| {
        let crds = KINDS.map(|kind| crd("argoproj.io", kind, &["v1alpha1"], ANY_FIELDS));
        plane().admin(&["create", "--filename=-"], &crds.concat());
        for kind in KINDS {
            plane().await_kind(API, kind);
        }
    });
}

/// An empty repository, for a cluster that has Argo CD's kinds.
pub fn project() -> Project {
    install_crds();
    let project = Project::new();
    project.commit();
    project
}

/// `source` and `more` are entries of `spec.source` and of `spec`.
pub fn app(name: &str, source: &str, more: &str) -> String {
    let spec = format!(
        "spec: {{project: p, destination: {{name: in-cluster, namespace: $NS}}, \
         source: {{{REPOSITORY}, {source}}}, {more}}}"
    );
    object(
        API,
        "Application",
        &format!("name: {name}, namespace: $NS"),
        &spec,
    )
}

/// `unit/name` of each object that is no declaration.
fn deployed(run: &Run) -> Vec<String> {
    let mut objects = Vec::new();
    for result in run.results() {
        if result["api_version"] != API {
            let unit = result["unit"].as_str().unwrap();
            let name = result["name"].as_str().unwrap();
            objects.push(format!("{unit}/{name}"));
        }
    }
    objects
}

#[test]
fn an_application_decides_the_namespace_the_options_and_the_files() {
    const SHOP: &str = "
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop, namespace: $NS}
spec:
  project: p
  destination: {name: in-cluster, namespace: $NS-new}
  source:
    repoURL: https://Git.Example/team/shop/
    path: k8s
    directory: {recurse: true, exclude: '{*.draft.yaml,x}'}
  syncPolicy:
    syncOptions: [CreateNamespace=true, ServerSideApply=true, Pruen=false]
    managedNamespaceMetadata: {labels: {team: a}}
";
    let project = project();
    let skipped = format!(
        "# +argocd:skip-file-rendering\n{}",
        config_map("c", "{a: 1}")
    );
    project.write("app.yaml", SHOP);
    project.write("k8s/deep/a.yaml", &config_map("a", "{}"));
    project.write("k8s/deep/b.draft.yaml", &config_map("b", "{a: 1}"));
    project.write("k8s/values.yaml", "a: 1");
    project.write("k8s/c.yaml", &skipped);

    let run = project
        .kubevet(&["check", "--format=json", "--diff"])
        .exits(0);

    let namespace = project.expand("$NS-new");
    let tracking_id = ".metadata.annotations.argocd.argoproj.io/tracking-id";
    assert_eq!(deployed(&run), [&format!("shop/{namespace}"), "shop/a"]);
    assert_eq!(
        run.after("Namespace", &namespace, ".metadata.labels.team"),
        "a"
    );
    assert_eq!(
        run.after("ConfigMap", "a", tracking_id),
        format!("shop:/ConfigMap:{namespace}/a")
    );
    run.says("did you mean `Prune=false`?");
}

#[test]
fn an_app_of_apps_is_followed_to_its_leaves_through_cycles() {
    let project = project();
    let root = app("root", "path: apps", "");
    project.write("root.yaml", &root);
    project.write("apps/root.yaml", &root);
    project.write("apps/team.yaml", &app("team", "path: team", ""));
    project.write_all("team/apps.yaml", &[app("leaf", "path: leaf", ""), root]);
    project.write("leaf/a.yaml", &config_map("a", "{}"));

    let run = project.check(&[]).exits(0).says("deploys it in turn");

    assert_eq!(deployed(&run), ["leaf/a"]);
}

#[test]
fn what_a_sibling_brings_counts_as_present_with_a_warning() {
    let project = project();
    let siblings = [
        app("platform", "path: platform", ""),
        app("shop", "path: shop", ""),
    ];
    project.write_all("app.yaml", &siblings);
    project.write(
        "platform/a.yaml",
        &object("v1", "Namespace", "name: $NS-new", ""),
    );
    project.write(
        "shop/a.yaml",
        &object("v1", "ConfigMap", "name: a, namespace: $NS-new", ""),
    );

    let run = project.check(&[]).exits(0);

    run.finds(&["client-fallback", "apply-order"])
        .says("`platform` deploys");
}

#[test]
fn the_project_and_argocd_cm_are_obeyed_from_the_repository_or_the_cluster() {
    const SETTINGS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm}
data:
  application.resourceTrackingMethod: label
  resource.exclusions: '[{kinds: [Endpoints]}]'
";
    const APP_PROJECT: &str = "---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: p, namespace: $NS}
spec:
  sourceRepos: ['*']
  destinations: [{name: '*', namespace: 'test-*'}]
  namespaceResourceBlacklist: [{group: '', kind: Secret}]
";
    let project = project();
    project.apply(&[], SETTINGS);
    project.write("app.yaml", &(app("shop", "path: k8s", "") + APP_PROJECT));
    let manifests = [
        config_map("allowed", "{}"),
        object("v1", "Secret", "name: blacklisted", ""),
        object("v1", "ConfigMap", "name: elsewhere, namespace: default", ""),
        object("v1", "Namespace", "name: cluster-scoped", ""),
        object("v1", "Endpoints", "name: excluded", ""),
    ];
    project.write_all("k8s/a.yaml", &manifests);

    let run = project.check(&["--diff"]).exits(1);

    let tracking_label = ".metadata.labels.app.kubernetes.io/instance";
    assert_eq!(run.after("ConfigMap", "allowed", tracking_label), "shop");
    run.finds(&[
        "project-denied",
        "project-denied",
        "project-denied",
        "not-sent",
    ]);
}

/// The live ConfigMap is tracked by another Application, was applied by `pipeline`, and differs
/// in a field that this Application ignores.
fn check_against_live_state(sync_options: &str) -> Run {
    const LIVE: &str = "
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
  annotations: {argocd.argoproj.io/tracking-id: 'other:/ConfigMap:x/a'}
data: {tuned: live, old: x}
";
    let project = project();
    project.apply(&["--field-manager=pipeline"], LIVE);
    project.write("k8s/a.yaml", &config_map("a", "{tuned: repository}"));

    let more = format!(
        "syncPolicy: {{syncOptions: [{sync_options}]}}, \
         ignoreDifferences: [{{kind: ConfigMap, jsonPointers: [/data/tuned]}}]"
    );
    let annotations = "{argocd.argoproj.io/client-side-apply-migration-manager: pipeline}";
    project.write("app.yaml", &app("shop", "path: k8s", &more));
    project.edit(
        "app.yaml",
        "name: shop,",
        &format!("name: shop, annotations: {annotations},"),
    );

    project.check(&["--diff"])
}

#[test]
fn an_ignored_difference_is_overwritten_by_default() {
    let run = check_against_live_state("").exits(0);

    assert_eq!(run.after("ConfigMap", "a", ".data.tuned"), "repository");
}

#[test]
fn an_ignored_difference_is_kept_when_the_sync_respects_it() {
    let run = check_against_live_state("RespectIgnoreDifferences=true");

    run.exits(0).never_says(".data.tuned");
}

#[test]
fn a_shared_resource_fails_the_run_only_when_it_fails_the_sync() {
    check_against_live_state("")
        .exits(0)
        .says("shared-resource");
    check_against_live_state("FailOnSharedResource=true").exits(1);
}

#[test]
fn the_application_names_the_manager_to_migrate_from() {
    let run =
        check_against_live_state("ServerSideApply=true, DisableClientSideApplyMigration=true");

    run.exits(0)
        .says("ignores the sync option")
        .says("taking over from pipeline removes or resets .data.old");
}

#[test]
fn applications_that_live_only_in_the_cluster_can_be_read() {
    let project = project();
    // Every test's Applications are in this cluster, so this one needs a remote of its own.
    project.git(&["remote", "set-url", "origin", "https://git.example/$NS"]);
    project.apply(
        &[],
        &app("live", "path: k8s", "").replace("team/shop", "$NS"),
    );
    project.apply(&[], &app("foreign", "path: k8s", ""));
    project.write("k8s/a.yaml", &config_map("a", "{}"));

    let run = project.check(&["--apps-from-cluster"]).exits(0);

    assert_eq!(deployed(&run), ["live/a"]);
}

#[test]
fn each_unit_goes_to_its_own_cluster_and_an_unmapped_one_to_none() {
    const SECOND_CONTEXT: &str = "
users: [{name: far, user: {token: ci, as: far-away, as-groups: ['system:masters']}}]
contexts: [{name: far, context: {cluster: test, user: far}}]
";
    let mut project = project();
    project.write("../outside/second", SECOND_CONTEXT);
    let first = plane().kubeconfig("ci");
    project.set(
        "KUBECONFIG",
        format!("{}:../outside/second", first.display()),
    );

    let app_for = |cluster| app(cluster, "path: k8s", "").replace("in-cluster", cluster);
    project.write_all("app.yaml", &[app_for("production"), app_for("unknown")]);
    project.write("k8s/a.yaml", &config_map("a", "{}"));
    project.write(
        ".kubevet.yaml",
        "clusters: [{name: production, context: far}]",
    );

    let run = project.check(&[]).exits(2).finds(&["cluster-unmapped"]);

    assert_eq!(run.column("verdict")[2..], ["accepted", "unchecked"]);
    assert_eq!(
        pluck(&run.json()["clusters"], "identity"),
        ["ci", "far-away"]
    );
}
