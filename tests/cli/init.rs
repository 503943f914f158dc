//! `kubevet init`, `kubevet render`, `--declared-only`, and what `doctor` says of a repository.

use rstest::rstest;

use crate::support::*;

fn application(name: &str, destination: &str, more: &str) -> String {
    let spec = format!(
        "spec: {{project: default, destination: {{{destination}, namespace: $NS}}, \
         source: {{repoURL: 'https://git.example/upstream/shop', path: {name}, {more}}}}}"
    );
    object(
        "argoproj.io/v1alpha1",
        "Application",
        &format!("name: {name}, namespace: argocd"),
        &spec,
    )
}

/// A fork: its Applications name another URL than its remote. Nothing deploys `examples`.
fn argocd_repository() -> Project {
    let project = Project::new();
    let applications = [
        application("web", "name: in-cluster", ""),
        application("db", "name: test", "plugin: {name: with-helm}"),
        application("edge", "server: 'https://edge.example'", ""),
    ];
    project.write_all("argocd/all.yaml", &applications);
    project.write("web/a.yaml", &deployment("web", "", ""));
    project.write(
        "db/kustomization.yaml",
        "secretGenerator: [{name: db, literals: [password=Qx7walnut2Lp]}]",
    );
    project.write("edge/a.yaml", &config_map("edge", "{}"));
    project.write("examples/a.yaml", &config_map("broken", "{a: 1}"));
    project.commit();
    project
}

#[test]
fn the_first_step_that_init_prints_gives_a_useful_run() {
    let project = argocd_repository();

    let init = project
        .kubevet(&["init"])
        .exits(0)
        .says("found 3 Applications");

    let configuration = project.read(".kubevet.yaml");
    assert_has(&configuration, "paths: [\"argocd\"]");
    assert_has(&configuration, "- {name: \"test\", context: \"test\"}");
    assert_has(&configuration, "# - {server: \"https://edge.example\"");
    assert_has(
        &project.read(".github/workflows/kubevet.yml"),
        "changed-since: auto",
    );

    let mut commands = init
        .stdout
        .lines()
        .filter_map(|line| line.trim().strip_prefix("kubevet "));
    let first: Vec<_> = commands
        .next()
        .unwrap()
        .split(' ')
        .chain(["--format=json"])
        .collect();
    let run = project.kubevet(&first).exits(0);
    assert_eq!(run.column("unit"), ["web", "db", "edge"]);
}

#[rstest]
#[case::its_first_pipeline(None, ".gitlab-ci.yml")]
#[case::beside_another(Some("build: {script: make}"), ".gitlab/kubevet.yml")]
fn init_overwrites_nothing(#[case] pipeline: Option<&str>, #[case] job: &str) {
    let project = Project::without_namespace();
    project.write(".kubevet.yaml", "diff: true\n").commit();
    project.git(&[
        "remote",
        "set-url",
        "origin",
        "git@gitlab.example:team/shop.git",
    ]);
    if let Some(text) = pipeline {
        project.write(".gitlab-ci.yml", text);
    }

    project
        .kubevet(&["init"])
        .exits(0)
        .says("left .kubevet.yaml as it is");

    assert_eq!(project.read(".kubevet.yaml"), "diff: true\n");
    assert_has(&project.read(job), "kubevet.gitlab-ci.yml");
    assert!(pipeline.is_none_or(|text| project.read(".gitlab-ci.yml") == text));
    project
        .kubevet(&["init"])
        .says(&format!("left {job} as it is"));
}

#[test]
fn declared_only_leaves_out_what_nothing_deploys_but_not_a_broken_declaration() {
    let project = argocd_repository();
    let flags = [
        "--sandbox",
        "--repo-url=https://git.example/upstream/shop",
        "--on-unchecked=warn",
    ];
    project.check(&flags).exits(1).says("examples/a.yaml");

    let flags = [&flags[..], &["--declared-only"]].concat();
    project.check(&flags).exits(0).never_says("examples/a.yaml");

    project.edit("argocd/all.yaml", "name: edge,", "name: [edge,");
    project.check(&flags).exits(1).says("parse-error");
}

#[test]
fn doctor_names_the_units_the_unmapped_clusters_and_the_missing_programs() {
    let mut project = argocd_repository();
    project.kubevet(&["init"]).exits(0);
    let git = which::which("git").unwrap();
    std::os::unix::fs::symlink(git, project.outside.join("git")).unwrap();
    project.set("PATH", project.expand("$OUTSIDE"));

    let run = project.kubevet(&["doctor"]).exits(0);

    run.says("3 Applications")
        .says(".kubevet.yaml: https://edge.example")
        .says("the repository needs kustomize");
}

#[test]
fn render_gives_each_unit_without_a_cluster_and_without_secrets() {
    let mut project = argocd_repository();
    project.kubevet(&["init"]).exits(0);
    project.write(
        "web/b.yaml",
        &config_map("copy", "{url: 'db?pass=Qx7walnut2Lp'}"),
    );
    project.set("KUBECONFIG", "absent");

    let run = project.kubevet(&["render"]).exits(0);

    let run = run
        .says("# unit: \"db\"")
        .says("password: Kioq")
        .never_says("walnut");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&run.stdout).unwrap();
    assert_eq!(
        pluck(&json!(objects), "kind"),
        ["Deployment", "ConfigMap", "Secret", "ConfigMap"]
    );

    project.kubevet(&["render", "--to=$OUTSIDE/out"]).exits(0);
    assert_has(&project.read("../outside/out/web.yaml"), "kind: Deployment");
}

#[test]
fn render_gives_the_rest_when_a_source_is_broken() {
    let project = Project::without_namespace();
    project.write("a.yaml", &config_map("good", "{}"));
    project.write("overlay/kustomization.yaml", "resources: [absent.yaml]");

    let run = project.kubevet(&["render"]).exits(1);

    assert_has(&run.stdout, "name: good");
    assert_has(&run.stderr, "error[render-error]");
}

#[test]
fn render_does_not_do_without_the_applications_of_a_cluster() {
    let mut project = argocd_repository();
    project.set("KUBECONFIG", "");

    project
        .kubevet(&["render", "--apps-from-cluster", "web"])
        .exits(2);
}

#[test]
fn a_listed_chart_counts_as_declared() {
    let project = Project::new();
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    project.write("chart/templates/a.yaml", &config_map("listed", "{}"));
    project
        .write(
            ".kubevet.yaml",
            "{declared-only: true, charts: [{path: chart}]}",
        )
        .commit();

    assert_eq!(project.check(&[]).exits(0).column("name"), ["listed"]);
}

#[rstest]
#[case::without_a_test_stage("stages: [lint, deploy]", true)]
#[case::with_one("stages: [lint, test]", false)]
fn the_gitlab_job_is_in_a_stage_that_the_pipeline_has(
    #[case] pipeline: &str,
    #[case] is_moved: bool,
) {
    let project = Project::without_namespace();
    project.write(".gitlab-ci.yml", pipeline).commit();

    project.kubevet(&["init", "--ci=gitlab"]).exits(0);

    assert_eq!(
        project
            .read(".gitlab/kubevet.yml")
            .contains("  stage: \"lint\"\n"),
        is_moved
    );
}

#[test]
fn init_names_the_programs_that_a_runner_lacks() {
    let project = Project::without_namespace();
    project
        .write(
            "a.yaml",
            &object("kyverno.io/v1", "ClusterPolicy", "name: a", ""),
        )
        .commit();

    project
        .kubevet(&["init", "--ci=github"])
        .says("a step that installs kyverno");
}

#[test]
fn a_chart_of_applications_is_a_root() {
    let project = argocd_repository();
    project.git(&["mv", "argocd", "templates"]);
    project.write(
        "root/Chart.yaml",
        "{apiVersion: v2, name: root, version: 1.0.0}",
    );
    project.git(&["mv", "templates", "root"]);
    project.commit();

    project.kubevet(&["init"]).exits(0);

    assert_has(&project.read(".kubevet.yaml"), "paths: [\"root\"]");
}
