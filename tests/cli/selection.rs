//! What one changed line costs in a repository of 100 applications.

use crate::{gitops_argocd, gitops_flux, support::*};

const APPLICATIONS: usize = 100;

const CHILDREN: &str = "
{{- range $name, $tag := .Values.tags }}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: {{ $name }}, namespace: $NS}
spec:
  project: p
  destination: {name: in-cluster, namespace: $NS}
  source:
    repoURL: https://git.example/team/shop
    path: apps/{{ $name }}
    kustomize: {images: ['example/a:{{ $tag }}']}
{{- end }}
";

fn names() -> impl Iterator<Item = String> {
    (0..APPLICATIONS).map(|number| format!("app-{number}"))
}

fn write_application(project: &Project, folder: &str, name: &str) {
    let kustomization = format!("{folder}/kustomization.yaml");
    project.write(&kustomization, "resources: [web.yaml]");
    project.write(&format!("{folder}/web.yaml"), &deployment(name, "", ""));
}

fn app_of_apps() -> Project {
    let project = gitops_argocd::project();
    project.write("root.yaml", &gitops_argocd::app("root", "path: root", ""));
    project.write(
        "root/Chart.yaml",
        "{apiVersion: v2, name: root, version: 1.0.0}",
    );
    project.write("root/templates/children.yaml", CHILDREN);

    let mut values = String::from("tags:\n");
    for name in names() {
        values += &format!("  {name}: 1\n");
        write_application(&project, &format!("apps/{name}"), &name);
    }
    project.write("root/values.yaml", &values).commit();
    project
}

/// The root's path has no kustomization.yaml, and nor has the folder that it leads to.
fn flux_root() -> Project {
    let project = gitops_flux::project();
    let root = gitops_flux::kustomization("cluster", "targetNamespace: $NS");
    project.write("sync.yaml", &root);

    for name in names() {
        let kustomization = gitops_flux::kustomization(&name, "targetNamespace: $NS");
        project.write(&format!("cluster/{name}.yaml"), &kustomization);
        write_application(&project, &name, &name);
    }
    project.commit();
    project
}

/// The Deployments that are checked, and how often helm and kustomize run.
fn cost_of_the_change(project: &Project) -> (Vec<String>, [usize; 2]) {
    let run = project
        .check(&["--changed-since=HEAD", "--no-render-cache", "-vv"])
        .exits(0);

    let mut checked = Vec::new();
    for result in run.results() {
        if result["kind"] == "Deployment" {
            checked.push(result["name"].as_str().unwrap().to_owned());
        }
    }
    let runs = ["running helm", "running kustomize"].map(|log| run.stderr.matches(log).count());
    (checked, runs)
}

// In each of these, the parent and the application are rendered once at either revision.

#[test]
fn a_new_tag_in_the_parent_chart_checks_one_application() {
    let project = app_of_apps();
    project.edit("root/values.yaml", "app-7: 1", "app-7: 2");

    assert_eq!(cost_of_the_change(&project), (vec!["app-7".into()], [2, 2]));
}

#[test]
fn a_changed_file_below_the_parent_chart_checks_one_application() {
    let project = app_of_apps();
    project.write(
        "apps/app-7/web.yaml",
        &deployment("app-7", "replicas: 2", ""),
    );

    assert_eq!(cost_of_the_change(&project), (vec!["app-7".into()], [2, 2]));
}

#[test]
fn a_changed_file_below_a_flux_root_checks_one_application() {
    let project = flux_root();
    project.edit("app-7/web.yaml", "example/a:1", "example/a:2");

    assert_eq!(cost_of_the_change(&project), (vec!["app-7".into()], [0, 4]));
}

#[test]
fn a_changed_kustomization_in_a_flux_root_checks_one_application() {
    let project = flux_root();
    project.edit(
        "cluster/app-7.yaml",
        "targetNamespace",
        "force: true, targetNamespace",
    );

    assert_eq!(cost_of_the_change(&project), (vec!["app-7".into()], [0, 4]));
}
