//! What was rendered once is not rendered again, and what is secret is never kept.

use std::{fs, path::PathBuf};

use rstest::rstest;

use crate::support::*;

const TEMPLATE: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: chart}, data: {a: {{ .Values.a }} }}";

fn with_sources() -> Project {
    let project = Project::new();
    project.write("app/kustomization.yaml", "resources: [../base]");
    project.write("base/kustomization.yaml", "resources: [a.yaml]");
    project.write("base/a.yaml", &config_map("app", "{a: first}"));
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    project.write("chart/values.yaml", "a: first");
    project.write("chart/templates/a.yaml", TEMPLATE);
    project.commit();
    project
}

pub fn entries(project: &Project) -> Vec<PathBuf> {
    let folder = fs::read_dir(project.outside.join(".cache/kubevet/renders"));
    let entries = folder.into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The value that the cluster is sent, and whether that came from the cache.
fn render(project: &Project, source: &str, flags: &[&str]) -> (Value, bool) {
    let run = project.check(&[&[source, "--diff", "-vv"], flags].concat());
    let run = run.exits(0);
    let is_cached = run.stderr.contains("rendered before");
    (run.after("ConfigMap", source, ".data.a"), is_cached)
}

#[track_caller]
fn assert_rendered_only_when_changed(project: &Project, source: &str, input: &str) {
    assert_eq!(render(project, source, &[]), (json!("first"), false));
    assert_eq!(render(project, source, &[]), (json!("first"), true));
    assert_eq!(
        render(project, source, &["--no-render-cache"]),
        (json!("first"), false)
    );

    project.edit(input, "first", "second");
    assert_eq!(render(project, source, &[]), (json!("second"), false));
}

#[test]
fn a_kustomization_is_rendered_again_only_when_it_has_changed() {
    assert_rendered_only_when_changed(&with_sources(), "app", "base/a.yaml");
}

/// The cluster's kinds are part of the key, so no other test may add any meanwhile.
#[test]
fn a_chart_is_rendered_again_when_it_or_its_release_has_changed() {
    let own_plane = ControlPlane::start();
    own_plane.await_system_namespaces();
    let mut project = with_sources();
    own_plane.admin(&["create", "namespace", &project.namespace], "");
    project.set("KUBECONFIG", own_plane.kubeconfig("admin").display());
    assert_rendered_only_when_changed(&project, "chart", "chart/values.yaml");

    project.edit(
        "chart/templates/a.yaml",
        ".Values.a",
        ".Release.Revision | quote",
    );
    let release = || render(&project, "chart", &["--deployer=helm"]);
    assert_eq!(release(), (json!("1"), false));
    assert_eq!(release(), (json!("1"), true));

    project
        .run("helm", &["install", "shop", "chart", "--namespace=$NS"], "")
        .exits(0);
    assert_eq!(release(), (json!("2"), false));
    own_plane.stop();
}

#[test]
fn the_merge_base_is_served_from_an_earlier_run() {
    let project = with_sources();
    render(&project, "app", &[]);
    project.edit("base/a.yaml", "first", "second");

    let run = project
        .check(&["app", "--changed-since=HEAD", "-vv"])
        .exits(0);

    assert_eq!(run.stderr.matches("rendered before").count(), 1);
}

#[rstest]
#[case::cut_short(|text: &str| text[..text.len() / 2].into())]
#[case::edited(|text: &str| text.replace("first", "wrong"))]
#[case::empty(|_: &str| String::new())]
fn a_damaged_entry_is_only_a_miss(#[case] damage: fn(&str) -> String) {
    let project = with_sources();
    render(&project, "app", &[]);
    let entry = entries(&project).remove(0);
    fs::write(&entry, damage(&project.read(&entry))).unwrap();

    assert_eq!(render(&project, "app", &[]), (json!("first"), false));
    assert_eq!(render(&project, "app", &[]), (json!("first"), true));
}

#[test]
fn entries_that_come_with_the_repository_are_not_believed() {
    let mut project = with_sources();
    project.set("KUBEVET_CACHE_DIR", ".cache");
    render(&project, "app", &[]);
    assert_eq!(render(&project, "app", &[]), (json!("first"), true));

    project.commit();

    assert_eq!(render(&project, "app", &[]), (json!("first"), false));
}

#[rstest]
#[case::generated_secret("app/kustomization.yaml", "secretGenerator: [{name: a, literals: [a=b]}]", &["app"])]
#[case::inflated_chart("app/kustomization.yaml", "{helmGlobals: {chartHome: ..}, helmCharts: [{name: chart, releaseName: a}]}", &["app"])]
#[case::secret("chart/templates/b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}", &["chart"])]
#[case::secret_of_a_release("chart/templates/b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}", &["chart", "--deployer=helm"])]
#[case::lookup("chart/templates/b.yaml", r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "a" }}"#, &["chart", "--deployer=helm"])]
#[case::value_of_the_job("chart/templates/b.yaml", "", &["chart", "--set=a=token"])]
fn what_may_be_secret_or_stale_is_not_kept(
    #[case] path: &str,
    #[case] text: &str,
    #[case] arguments: &[&str],
) {
    let project = with_sources();
    project.write(path, text);

    project.check(arguments).exits(0);

    assert_eq!(entries(&project), [] as [PathBuf; 0]);
}

#[test]
fn the_values_of_a_live_release_are_not_kept() {
    let project = with_sources();
    project
        .helm("helm", &["install", "shop", "chart", "--set=a=token"])
        .exits(0);

    project.check(&["chart", "--deployer=helm"]).exits(0);

    assert_eq!(entries(&project), [] as [PathBuf; 0]);
}

#[test]
fn a_reference_to_a_secret_is_kept() {
    let project = with_sources();
    let reference =
        "metadata: {name: app, ownerReferences: [{apiVersion: v1, kind: Secret, name: a, uid: a}]}";
    project.write(
        "base/a.yaml",
        &format!("{{apiVersion: v1, kind: ConfigMap, {reference}}}"),
    );

    project.check(&["app"]).exits(0);

    assert_eq!(entries(&project).len(), 1);
}

#[test]
fn a_symlink_of_the_repository_does_not_lead_the_cache_elsewhere() {
    let mut project = with_sources();
    let elsewhere = project.outside.join("elsewhere");
    fs::create_dir_all(elsewhere.join("renders")).unwrap();
    project
        .run("ln", &["-s", elsewhere.to_str().unwrap(), ".cache"], "")
        .exits(0);
    project.set("KUBEVET_CACHE_DIR", ".cache").commit();

    render(&project, "app", &[]);

    assert_eq!(fs::read_dir(elsewhere.join("renders")).unwrap().count(), 0);
}
