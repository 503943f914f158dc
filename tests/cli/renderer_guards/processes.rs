//! How a renderer ends, and who is blamed for it.

use std::{fs, os::unix::fs::symlink, process::Stdio};

use rstest::rstest;

use super::*;
use crate::support::project::BINARY;

fn write_bare_chart(project: &Project) {
    write_chart(project, "app");
}

fn with_helm(script: &str, write: fn(&Project)) -> Project {
    let mut project = Project::new();
    project.script("helm", &project.expand(script));
    project.prefer_scripts();
    write(&project);
    project
}

/// The child says that it has started. It keeps `$OUTSIDE/pipe` open for as long as it lives.
const START_CHILD: &str = "mkfifo $OUTSIDE/pipe; sleep 600 3<>$OUTSIDE/pipe &
    echo >$OUTSIDE/pipe; touch $OUTSIDE/started";

#[track_caller]
fn await_end_of_child(project: &Project) {
    assert!(project.outside.join("started").exists());

    // Without waiting, a pipe opens for writing only while someone reads it.
    let pipe = project.outside.join("pipe");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside_runtime = runtime.enter();
    eventually("the renderer's child ends", || {
        let options = tokio::net::unix::pipe::OpenOptions::new();
        options.open_sender(&pipe).is_err()
    });
}

#[rstest]
#[case::output("yes", write_bare_chart, 1, "more than 32 MiB")]
#[case::errors("yes >&2", write_bare_chart, 2, "more than 4 MiB")]
#[case::under_kustomize("yes", write_inflated_chart, 2, "more than 32 MiB")]
#[case::exit("exit 1", write_bare_chart, 1, "render-error")]
fn a_renderer_ends_with_its_children(
    #[case] command: &str,
    #[case] write: fn(&Project),
    #[case] exit_code: i32,
    #[case] message: &str,
) {
    let project = with_helm(&format!("{START_CHILD}; {command}"), write);

    project.check(&["app"]).exits(exit_code).says(message);

    await_end_of_child(&project);
}

#[rstest]
fn a_renderers_children_end_with_kubevet(#[values("TERM", "KILL")] signal: &str) {
    let project = with_helm(&format!("{START_CHILD}; wait"), write_bare_chart);
    let mut command = project.command(BINARY);
    command.args(["check", "app"]).stdout(Stdio::null());
    let mut kubevet = command.stderr(Stdio::null()).spawn().unwrap();
    eventually("helm starts", || project.outside.join("started").exists());

    project.signal(&kubevet, signal);
    kubevet.wait().unwrap();

    await_end_of_child(&project);
}

#[rstest]
fn a_renderer_that_cannot_start_is_not_the_changes_fault(
    #[values(write_bare_chart, write_inflated_chart)] write: fn(&Project),
    #[values("exit 126", "exit 127")] script: &str,
) {
    let run = with_helm(script, write).check(&["app"]).exits(2);

    run.finds(&["not-rendered"]).says("helm does not start");
}

/// Really filling the limit would take too much of the machine.
#[cfg(target_os = "linux")]
#[rstest]
fn a_renderer_has_a_memory_limit_and_is_not_blamed_at_it(
    #[values(write_bare_chart, write_inflated_chart)] write: fn(&Project),
) {
    let script = r#"until [ "$(ulimit -d)" = 4194304 ]; do sleep 0.1; done
        echo 'fatal error: runtime: out of memory' >&2; exit 2"#;

    let run = with_helm(script, write).check(&["app"]).exits(2);

    run.finds(&["not-rendered"]).says("helm ran out of memory");
}

#[test]
fn a_chart_that_only_speaks_of_memory_is_rejected() {
    let project = Project::new();
    write_bare_chart(&project);
    let template = r#"{{ fail "\nfatal error: out of memory" }}"#;
    project.write("app/templates/web.yaml", template);

    project.check(&["app"]).exits(1).finds(&["render-error"]);
}

#[test]
fn an_error_of_helms_under_kustomize_rejects() {
    let project = Project::new();
    write_inflated_chart(&project);
    project.write(
        "app/charts/web/templates/web.yaml",
        "{{ fail \"no size\" }}",
    );

    let run = project.check(&["app"]).exits(1).finds(&["render-error"]);

    run.says("no size").never_says("installed");
}

#[test]
fn a_chart_that_kustomize_cannot_fetch_is_unchecked() {
    let project = Project::new();
    write_pulling_kustomization(&project, &http::refusing_url());

    let run = project.check(&["app"]).exits(2);

    run.finds(&["not-rendered"]).says("cannot be fetched");
}

#[test]
fn a_missing_helm_under_kustomize_is_unchecked() {
    let mut project = Project::new();
    write_inflated_chart(&project);
    let programs = project.outside.join("programs");
    fs::create_dir(&programs).unwrap();
    symlink(
        which::which("kustomize").unwrap(),
        programs.join("kustomize"),
    )
    .unwrap();
    project.set("PATH", programs.display());

    project
        .check(&["app"])
        .exits(2)
        .says("`helm` is not on PATH");
}

#[test]
fn a_charts_version_is_no_path() {
    let project = Project::new();
    write_pulling_kustomization(&project, &http::refusing_url());
    project.edit("app/kustomization.yaml", "1.0.0", "1/../../../../..");

    project.check(&["app"]).exits(1).says("a flag or a path");
}
