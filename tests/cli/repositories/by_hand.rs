//! Puts a first commit into the cluster with kubectl, as its deployer would have. That serves only
//! to set the scene: `scripts/test-argocd` runs the same cases on what Argo CD itself has left.

use std::{collections::BTreeSet, fs};

use super::{
    argocd::declarations,
    stage::{list_of, stage},
};
use crate::support::{Project, Value, eventually, items, json};

const ARGOCD: &str = "--field-manager=argocd-controller";
const SERVER_SIDE: [&str; 2] = ["--server-side", "--force-conflicts"];

/// Syncs the case's Applications, and those that they bring. No ApplicationSet generates any.
pub fn sync_applications(project: &Project) {
    let plane = stage().plane;
    let mut synced = BTreeSet::new();
    loop {
        let mut paths = declarations(plane, &project.namespace).into_iter();
        let is_due = |path: &String| path.contains("/applications/") && !synced.contains(path);
        let Some(path) = paths.find(is_due) else {
            return;
        };
        sync(project, &plane.read(&path));
        synced.insert(path);
    }
}

fn sync(project: &Project, application: &Value) {
    let spec = &application["spec"];
    let namespace = spec["destination"]["namespace"].as_str().unwrap();

    let metadata = &spec["syncPolicy"]["managedNamespaceMetadata"];
    if metadata.is_object() {
        let mut managed = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        managed["metadata"]["name"] = namespace.into();
        apply(namespace, &[ARGOCD, "--server-side"], &[managed]);
    }

    let mut objects = render(project, application);
    for object in &mut objects {
        track(object, application);
    }

    let mut flags = vec![ARGOCD];
    let options = spec["syncPolicy"]["syncOptions"].to_string();
    if options.contains("ServerSideApply=true") {
        flags.extend(SERVER_SIDE);
    }
    apply(namespace, &flags, &objects);
}

/// Of several, the others only lend their files, as `$values`.
fn source_of(application: &Value) -> &Value {
    let spec = &application["spec"];
    spec["sources"].get(0).unwrap_or(&spec["source"])
}

fn render(project: &Project, application: &Value) -> Vec<Value> {
    let path = source_of(application)["path"].as_str().unwrap();
    let has = |file| project.root.join(path).join(file).exists();

    let text = if has("Chart.yaml") {
        render_chart(project, application, path)
    } else if has("kustomization.yaml") {
        project
            .run("kustomize", &["build", path], "")
            .exits(0)
            .stdout
    } else {
        read_folder(project, path)
    };
    serde_saphyr::from_multiple(&text).unwrap()
}

fn render_chart(project: &Project, application: &Value, path: &str) -> String {
    let release = application["metadata"]["name"].as_str().unwrap();
    let helm = &source_of(application)["helm"];

    // Helm would put its dependencies into the repository.
    let copy = project.outside.join(release).display().to_string();
    project.run("cp", &["-R", ".", &copy], "").exits(0);
    let chart = format!("{copy}/{path}");

    let mut arguments = vec!["template".into(), release.into(), chart.clone()];
    for file in helm["valueFiles"].as_array().into_iter().flatten() {
        let file = file.as_str().unwrap().trim_start_matches("$values");
        let folder = if file.starts_with('/') { &copy } else { &chart };
        arguments.push(format!("--values={folder}/{file}"));
    }
    arguments.extend(["--values=-".into(), "--dependency-update".into()]);

    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let run = project.run("helm", &arguments, &helm["valuesObject"].to_string());
    let text = run.exits(0).stdout;
    // What it says of the dependencies comes first.
    text[text.find("---").unwrap_or(text.len())..].into()
}

fn read_folder(project: &Project, path: &str) -> String {
    let mut text = String::new();
    for entry in project.root.join(path).read_dir().unwrap() {
        let file = entry.unwrap().path();
        if file
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            text += &format!("\n---\n{}", fs::read_to_string(file).unwrap());
        }
    }
    text
}

fn track(object: &mut Value, application: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let kind = text(&object["kind"]);
    if kind == "CustomResourceDefinition" {
        return;
    }

    let api_version = text(&object["apiVersion"]);
    let (group, _) = api_version.split_once('/').unwrap_or_default();
    let namespace = object["metadata"].get("namespace");
    let namespace = text(namespace.unwrap_or(&application["spec"]["destination"]["namespace"]));
    let owner = text(&application["metadata"]["name"]);
    let name = text(&object["metadata"]["name"]);

    object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] =
        format!("{owner}:{group}/{kind}:{namespace}/{name}").into();
}

/// Applies what `flux build` makes of the case's Kustomizations, and of those that they bring.
pub fn reconcile_kustomizations(project: &Project) {
    let namespace = &project.namespace;
    let all = format!("/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/{namespace}/kustomizations");

    let mut built = BTreeSet::new();
    loop {
        let kustomizations = stage().plane.read(&all);
        let mut kustomizations = items(&kustomizations).iter();
        let is_new = |object: &&Value| built.insert(object["metadata"]["name"].to_string());
        let Some(kustomization) = kustomizations.find(is_new) else {
            return;
        };

        let flags = [&SERVER_SIDE[..], &["--field-manager=kustomize-controller"]].concat();
        apply(namespace, &flags, &build(project, kustomization));
    }
}

fn build(project: &Project, kustomization: &Value) -> Vec<Value> {
    fs::write(project.outside.join("sync.json"), kustomization.to_string()).unwrap();
    let arguments = [
        "build",
        "kustomization",
        kustomization["metadata"]["name"].as_str().unwrap(),
        "--path",
        kustomization["spec"]["path"].as_str().unwrap(),
        "--namespace=$NS",
        "--kustomization-file=$OUTSIDE/sync.json",
        "--dry-run",
    ];
    serde_saphyr::from_multiple(&project.run("flux", &arguments, "").exits(0).stdout).unwrap()
}

/// A new CRD needs a moment, so this tries again.
fn apply(default_namespace: &str, flags: &[&str], objects: &[Value]) {
    let plane = stage().plane;
    let (placed, unplaced): (Vec<_>, Vec<_>) = objects
        .iter()
        .cloned()
        .partition(|object| object["metadata"]["namespace"].is_string());

    let namespace = format!("--namespace={default_namespace}");
    for (objects, namespace) in [(unplaced, namespace.as_str()), (placed, "--namespace=")] {
        let command = [&["apply", "--filename=-", namespace], flags].concat();
        eventually("the first commit is applied", || {
            let apply = || plane.kubectl("admin", &command, &list_of(&objects));
            objects.is_empty() || apply().status.success()
        });
    }
}
