//! What ten times the input costs kubevet itself, for inputs of many shapes.

use std::{fs, path::Path, process::Command};

use crate::{
    BINARY, Bench, RUNS_OF_SLOW_STEPS, application, commit_and_then,
    cost::{Cost, measure},
    monorepo::write,
    support::{ANY_FIELDS, Value, crd, json, object},
};

const REPOSITORY: &str = "https://git.example/team/shop";
const ARGO_CD: &str = "argoproj.io/v1alpha1";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/v1";

/// So small that it costs only the start-up.
const LEAST_SIZE: usize = 4;
const RUNS_OF_SHORT_STEPS: usize = 10;

/// Writes a repository of some size into a folder.
type Shape = fn(&Path, usize);

/// Each with a size that costs well above the start-up.
const SHAPES: [(&str, Shape, usize); 8] = [
    ("objects in one List", one_list, 1000),
    ("Secrets", secrets, 1000),
    ("documents in one Helm template", one_template, 1000),
    ("Applications with one namespace", applications, 300),
    ("elements of an ApplicationSet", set_elements, 500),
    ("ApplicationSets over git", sets_over_git, 300),
    ("Flux Kustomizations in a chain", flux_chain, 300),
    ("Flux Kustomizations that are built", flux_builds, 100),
];

pub fn measure_all(bench: &Bench) {
    install_crds(bench);

    for (index, (name, shape, size)) in SHAPES.into_iter().enumerate() {
        let cost_of = |size, runs| measure(runs, &mut check(bench, index, shape, size), "passed");
        let start = cost_of(LEAST_SIZE, RUNS_OF_SHORT_STEPS);
        let small = cost_of(size, RUNS_OF_SHORT_STEPS);
        let large = cost_of(10 * size, RUNS_OF_SLOW_STEPS);

        let ratio = |of: fn(&Cost) -> f64| (of(&large) - of(&start)) / (of(&small) - of(&start));
        println!(
            "{} {name}, against {size}: {:.1}x the CPU, {:.1}x the memory",
            10 * size,
            ratio(|cost| cost.own_cpu_seconds),
            ratio(|cost| cost.peak_kilobytes as f64),
        );
    }
}

/// Without the cache, since that would serve every run but the first.
fn check(bench: &Bench, index: usize, shape: Shape, size: usize) -> Command {
    let folder = bench.plane.folder.join(format!("growth-{index}-{size}"));
    fs::create_dir(&folder).unwrap();
    shape(&folder, size);
    commit_and_then(&folder, &format!("git remote add origin {REPOSITORY}"));

    let mut check = bench.command(BINARY, bench.plane.port, &folder);
    check.args(["check", "--no-render-cache", "--diff"]);
    check
}

fn install_crds(bench: &Bench) {
    let kinds = [
        (ARGO_CD, "Application"),
        (ARGO_CD, "ApplicationSet"),
        (FLUX, "Kustomization"),
    ];
    for (api_version, kind) in kinds {
        let (group, version) = api_version.split_once('/').unwrap();
        let definition = crd(group, kind, &[version], ANY_FIELDS);
        bench.plane.admin(&["create", "--filename=-"], &definition);
        bench.plane.await_kind(api_version, kind);
    }
}

fn one_list(folder: &Path, size: usize) {
    let items: Vec<_> = (0..size).flat_map(application).take(size).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    write(
        &folder.join("all.yaml"),
        &serde_saphyr::to_string(&list).unwrap(),
    );
}

fn secrets(folder: &Path, size: usize) {
    write_all(&folder.join("all.yaml"), size, |number| {
        let data = format!("stringData: {{password: x{:x}}}", fastrand::u128(..));
        object("v1", "Secret", &format!("name: login-{number}"), &data)
    });
}

fn one_template(folder: &Path, size: usize) {
    let about = "{apiVersion: v2, name: shop, version: 1.0.0}";
    write(&folder.join("shop/Chart.yaml"), about);
    write_all(&folder.join("shop/templates/all.yaml"), size, settings);
}

fn applications(folder: &Path, size: usize) {
    write_units(folder, size);
    write_all(&folder.join("all.yaml"), size, |number| {
        let mut spec = application_spec(&format!("apps/{number}"));
        spec["destination"]["namespace"] = "new".into();
        spec["syncPolicy"] = json!({"syncOptions": ["CreateNamespace=true"]});
        declaration(ARGO_CD, "Application", number, &spec)
    });
}

fn set_elements(folder: &Path, size: usize) {
    write_units(folder, size);
    let elements = (0..size).map(|number| json!({"path": {"basename": number.to_string()}}));
    let generator = json!({"list": {"elements": Vec::from_iter(elements)}});
    write(&folder.join("all.yaml"), &application_set(0, &generator));
}

fn sets_over_git(folder: &Path, size: usize) {
    write_units(folder, size);
    write_all(&folder.join("all.yaml"), size, |number| {
        let directories = json!([{"path": format!("apps/{number}")}]);
        let git = json!({"repoURL": REPOSITORY, "revision": "HEAD", "directories": directories});
        application_set(number, &json!({"git": git}))
    });
}

fn flux_chain(folder: &Path, size: usize) {
    write_units(folder, size);
    write_all(&folder.join("all.yaml"), size, |number| {
        let mut spec = kustomization_spec(number);
        if let Some(previous) = number.checked_sub(1) {
            spec["dependsOn"] = json!([{"name": format!("unit-{previous}")}]);
        }
        declaration(FLUX, "Kustomization", number, &spec)
    });
}

fn flux_builds(folder: &Path, size: usize) {
    write_units(folder, size);
    write_all(&folder.join("all.yaml"), size, |number| {
        let mut spec = kustomization_spec(number);
        spec["namePrefix"] = "shop-".into();
        declaration(FLUX, "Kustomization", number, &spec)
    });
}

fn application_spec(path: &str) -> Value {
    json!({
        "project": "default",
        "source": {"repoURL": REPOSITORY, "path": path},
        "destination": {"name": "in-cluster", "namespace": "default"},
    })
}

fn application_set(number: usize, generator: &Value) -> String {
    let template = json!({
        "metadata": {"name": "app-{{.path.basename}}"},
        "spec": application_spec("apps/{{.path.basename}}"),
    });
    let spec = json!({"goTemplate": true, "generators": [generator], "template": template});
    declaration(ARGO_CD, "ApplicationSet", number, &spec)
}

fn kustomization_spec(number: usize) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    json!({"sourceRef": source, "path": format!("apps/{number}")})
}

fn declaration(api_version: &str, kind: &str, number: usize, spec: &Value) -> String {
    let metadata = format!("name: unit-{number}, namespace: default");
    object(api_version, kind, &metadata, &format!("spec: {spec}"))
}

fn settings(number: usize) -> String {
    let metadata = format!("name: settings-{number}, namespace: default");
    object("v1", "ConfigMap", &metadata, "data: {level: debug}")
}

fn write_units(folder: &Path, size: usize) {
    for number in 0..size {
        let file = folder.join(format!("apps/{number}/settings.yaml"));
        write(&file, &settings(number));
    }
}

fn write_all(file: &Path, size: usize, document: impl Fn(usize) -> String) {
    write(file, &String::from_iter((0..size).map(document)));
}
