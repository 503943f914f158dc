//! What discovery must not lose: a read that failed, a unit that shares its label, and a manifest
//! with a slip in it.

use crate::{
    gitops_argocd, gitops_flux,
    support::{proxy::forward, *},
};

const NARROW_PROJECT: &str = "
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: narrow, namespace: $NS}
spec: {sourceRepos: ['*'], destinations: [{name: '*', namespace: elsewhere}]}
";

const WITH_VARIABLES: &str = "
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: $NS}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: web
  targetNamespace: $NS
  postBuild: {substituteFrom: [{kind: ConfigMap, name: variables, optional: true}]}
";

fn repository() -> Project {
    gitops_argocd::install_crds();
    gitops_flux::install_crds();
    let project = Project::new();
    project.commit();
    project
}

/// In the project `narrow`.
fn application(name: &str, path: &str) -> String {
    let spec = format!(
        "spec: {{project: narrow, destination: {{name: in-cluster, namespace: $NS}}, \
         source: {{repoURL: 'https://git.example/team/shop', path: {path}}}}}"
    );
    let metadata = format!("name: {name}, namespace: $NS");
    object("argoproj.io/v1alpha1", "Application", &metadata, &spec)
}

/// Answers every read of `resource/name` with this code.
fn fail_reads(project: &mut Project, resource: &'static str, name: &'static str, code: u16) {
    project.through("ci", move |request| {
        if request.method != "GET" || !request.path().ends_with(&format!("/{resource}/{name}")) {
            return forward(request);
        }
        let (reason, message) = match code {
            403 => (
                "Forbidden",
                format!(r#"{resource} is forbidden: User "ci" cannot get resource "{resource}""#),
            ),
            _ => ("InternalError", "etcdserver: leader changed".into()),
        };
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "status": "Failure",
            "code": code, "reason": reason, "message": message,
        });
        http::json_response(code, "", &status)
    });
}

fn denied_by_a_live_project() -> Project {
    let project = repository();
    project.apply(&[], NARROW_PROJECT);
    project
        .write_all("apps.yaml", &[application("a", "a"), application("b", "b")])
        .write("a/a.yaml", &config_map("a", "{}"))
        .write("b/b.yaml", &config_map("b", "{}"));
    project
}

#[test]
fn a_project_that_may_not_be_read_gives_one_warning_that_names_it() {
    let mut project = denied_by_a_live_project();
    project.check(&[]).exits(1).finds(&["project-denied"; 2]);

    fail_reads(&mut project, "appprojects", "narrow", 403);

    let run = project.check(&[]).exits(0).finds(&["no-access"]);
    run.says("cannot get appprojects");
}

#[test]
fn an_outage_while_reading_a_project_gives_no_verdict() {
    let mut project = denied_by_a_live_project();

    fail_reads(&mut project, "appprojects", "narrow", 500);

    project.check(&[]).exits(2).finds(&["cluster-unreachable"]);
}

#[test]
fn a_variable_that_an_unread_config_map_may_define_is_not_rejected() {
    let mut project = repository();
    project.apply(&[], &config_map("variables", "{size: large}"));
    project
        .write("sync.yaml", WITH_VARIABLES)
        .write("web/a.yaml", &config_map("sized", "{size: '${size}'}"))
        .write("web/b.yaml", &config_map("fixed", "{}"));
    project.check(&[]).exits(0).finds_nothing();

    fail_reads(&mut project, "configmaps", "variables", 403);

    let run = project.check(&[]).exits(2);
    assert_eq!(run.column("name"), ["web", "fixed"]);
    run.finds(&["not-rendered", "no-access"])
        .says("may define size");
}

#[test]
fn an_application_named_like_the_folder_that_is_checked_keeps_its_own_namespace() {
    let project = repository();
    project
        .write("shop/app.yaml", &application("shop", "web"))
        .write("web/a.yaml", &config_map("a", "{}"));

    let run = project
        .kubevet(&["check", "--format=json", "shop"])
        .exits(0);

    let namespace = &run.result("ConfigMap", "a")["namespace"];
    assert_eq!(*namespace, project.expand("$NS"));
}

#[test]
fn a_slip_in_a_folder_is_reported_and_another_tools_file_is_not() {
    let project = Project::new();
    project.write("good.yaml", &config_map("good", "{}")).write(
        "skaffold.yaml",
        &object("skaffold/v4beta11", "Config", "name: web", ""),
    );
    project.check(&[]).exits(0).finds_nothing();
    project.check(&["skaffold.yaml"]).exits(1);

    let slip = object("v1", "Namespace", "name: web", "").replace("metadata", "Metadata");
    let run = project.write("web.yaml", &slip).check(&[]).exits(1);

    assert_eq!(run.place_of("not-a-manifest"), "web.yaml:4");
    assert_eq!(run.column("name"), ["good"]);
}

#[test]
fn a_kustomization_at_the_root_hides_nothing_but_an_overlay_hides_its_leftovers() {
    let project = repository();
    project
        .write("kustomization.yaml", "resources: [listed.yaml]")
        .write("listed.yaml", &config_map("listed", "{}"))
        .write("apps/shop.yaml", &application("shop", "web"))
        .write("web/a.yaml", &config_map("deployed", "{}"))
        .write("overlay/kustomization.yaml", "resources: [a.yaml]")
        .write("overlay/a.yaml", &config_map("overlaid", "{}"))
        .write("overlay/old.yaml", &config_map("leftover", "{a: 1}"));

    let mut names = project.check(&[]).exits(0).column("name");

    names.sort();
    assert_eq!(names, ["deployed", "listed", "overlaid", "shop"]);
}
