//! Kustomize and Helm on their own.

mod confinement;

use std::{
    fs,
    os::unix::fs::symlink,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::support::*;

/// The fixture has `base`, two `overlays` of it, and the chart `charts/greeter`.
fn gitops() -> Project {
    let project = Project::new();
    project.copy_fixture("gitops").commit();
    project
}

/// Serves the fixture's chart as `greeter` 1.0.0. Returns the URL, and a count of the downloads.
pub fn chart_repository() -> (String, Arc<AtomicUsize>) {
    const INDEX: &str = "
apiVersion: v1
entries:
  greeter: [{apiVersion: v2, name: greeter, version: 1.0.0, urls: [greeter-1.0.0.tgz]}]
";
    let read = |name: &str| fs::read(fixture("gitops/charts/greeter").join(name)).unwrap();
    let archive = tar_gz(&[
        ("greeter/Chart.yaml", &read("Chart.yaml")),
        ("greeter/values.yaml", &read("values.yaml")),
        ("greeter/loud.yaml", b"greeting: HELLO"),
        (
            "greeter/templates/greeter.yaml",
            &read("templates/greeter.yaml"),
        ),
    ]);

    let downloads = Arc::new(AtomicUsize::new(0));
    let counter = downloads.clone();
    let url = http::serve(move |request| match request.path() {
        "/index.yaml" => http::response(200, "", INDEX),
        "/greeter-1.0.0.tgz" => {
            counter.fetch_add(1, Ordering::SeqCst);
            http::response(200, "", &archive)
        }
        _ => http::response(404, "", ""),
    });
    (url, downloads)
}

#[test]
fn a_walk_makes_units_of_overlays_and_charts_but_not_of_bases_patches_or_templates() {
    let project = gitops();

    let run = project.check(&["--diff"]).exits(0).finds_nothing();

    let mut units = run.column("unit");
    units.dedup();
    assert_eq!(
        units,
        ["overlays/production", "overlays/staging", "charts/greeter"]
    );
    assert_eq!(
        run.after("Deployment", "production-web", ".spec.replicas"),
        3
    );
}

#[test]
fn rendering_leaves_no_trace_in_the_objects_or_the_checkout() {
    let project = gitops();

    project
        .check(&["--diff"])
        .exits(0)
        .never_says("config.kubernetes.io/origin");

    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_chart_is_rendered_for_the_clusters_version() {
    let run = gitops().check(&["charts", "--diff"]).exits(0);

    let seen = run.after("ConfigMap", "greeter", ".data.kubernetes");
    assert_eq!(seen, plane().minor.to_string());
}

#[test]
fn a_base_is_checked_when_it_is_named() {
    let run = gitops().check(&["base"]).exits(0);

    assert_eq!(run.results().len(), 3);
}

#[test]
fn a_kustomization_at_the_root_hides_no_other() {
    let project = gitops();
    project.write("kustomization.yaml", "Resources: [overlays/staging]");

    let units = project.check(&[]).exits(0).column("unit");

    assert!(units.contains(&".".into()), "{units:?}");
    assert!(units.contains(&"overlays/production".into()), "{units:?}");
}

#[test]
fn a_finding_in_an_overlay_points_at_the_resource_file() {
    let project = gitops();
    project.edit("base/web.yaml", "replicas: 1", "replicas: -1");

    let run = project.check(&["overlays/staging"]).exits(1);

    assert_eq!(run.place_of("invalid-value"), "base/web.yaml:15");
}

#[test]
fn a_finding_in_a_chart_points_at_the_template() {
    let run = gitops().check(&["charts", "--set=port=0"]).exits(1);

    assert_eq!(
        run.place_of("invalid-value"),
        "charts/greeter/templates/greeter.yaml:16"
    );
}

#[test]
fn a_bare_chart_takes_values_and_a_release_name() {
    let project = gitops();
    project.write("../outside/v.yaml", "greeting: hi");

    let flags = [
        "charts/greeter",
        "--values=../outside/v.yaml",
        "--release-name=mine",
        "--diff",
    ];
    let run = project.check(&flags).exits(0);

    assert_eq!(run.after("ConfigMap", "mine", ".data.greeting"), "hi");
}

#[test]
fn helms_error_is_a_finding_at_its_template_and_hides_no_other_unit() {
    let run = gitops().check(&["--set=greeting=null"]).exits(1);

    assert_eq!(
        run.place_of("render-error"),
        "charts/greeter/templates/greeter.yaml:6"
    );
    assert_eq!(run.results().len(), 6);
    run.says("a greeting is required");
}

#[test]
fn kustomizes_error_is_a_finding_at_its_kustomization_and_names_no_temporary_file() {
    let project = gitops();
    project.edit(
        "overlays/staging/kustomization.yaml",
        "../../base",
        "absent.yaml",
    );

    let run = project.check(&[]).exits(1);

    assert_eq!(
        run.place_of("render-error"),
        "overlays/staging/kustomization.yaml:1"
    );
    run.says("absent.yaml").never_says("/tmp");
}

/// PATH has only the folder beside the repository.
fn without_programs() -> Project {
    let mut project = gitops();
    project.set("PATH", project.expand("$OUTSIDE"));
    project
}

#[test]
fn a_missing_renderer_is_unchecked() {
    let run = without_programs().check(&[]).exits(2);

    run.says("`helm` is not on PATH")
        .says("`kustomize` is not on PATH")
        .says("install it");
}

#[test]
fn kubectl_stands_in_for_kustomize() {
    let project = without_programs();
    symlink(
        which::which("kubectl").unwrap(),
        project.outside.join("kubectl"),
    )
    .unwrap();

    project.check(&["overlays"]).exits(0);
}

#[test]
fn a_hanging_renderer_is_unchecked() {
    let mut project = gitops();
    project.script("helm", "exec sleep 60");
    project.prefer_scripts();

    let run = project.check(&["charts", "--render-timeout=1s"]);

    run.exits(2).says("longer than the --render-timeout");
}

/// `charts/parent` depends on `greeter` from this repository.
fn with_dependency_from(repository: &str) -> Project {
    let chart = format!(
        "apiVersion: v2
name: parent
version: 1.0.0
dependencies: [{{name: greeter, version: 1.0.0, repository: '{repository}'}}]"
    );
    let project = gitops();
    project.write("charts/parent/Chart.yaml", &chart).commit();
    project
}

#[test]
fn a_dependency_is_fetched_from_an_allowed_host_once_and_never_into_the_checkout() {
    let (url, downloads) = chart_repository();
    let project = with_dependency_from(&url);

    let forbidden = project.check(&["charts/parent", "--allow-remote=none"]);
    let first = project.check(&["charts/parent"]);
    let second = project.check(&["charts/parent"]);

    forbidden.exits(2).says("does not list 127.0.0.1");
    assert_eq!(first.exits(0).results().len(), 2);
    assert_eq!(second.exits(0).results().len(), 2);
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_chart_that_is_a_local_dependency_is_no_unit_of_its_own() {
    let project = with_dependency_from("file://../greeter");

    let run = project.check(&["charts"]).exits(0);

    assert_eq!(run.column("unit"), ["charts/parent"; 2]);
}
