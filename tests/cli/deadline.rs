//! Whatever a run is blocked on, `--timeout` and a signal end it with one report.

use std::process::{Child, Stdio};

use rstest::rstest;

use crate::support::{project::BINARY, *};

/// Its standard input stays open, and says nothing.
fn start(project: &Project, arguments: &[&str]) -> Child {
    let mut command = project.command(BINARY);
    command
        .args(arguments)
        .args(["--format=json", "--junit=../outside/junit.xml"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

#[track_caller]
fn assert_ends_incomplete(project: &Project, mut child: Child) {
    let _still_open = child.stdin.take();
    let run = Run::from(child.wait_with_output().unwrap());

    // A second report would not parse as JSON.
    run.exits(2).finds(&["incomplete"]);
    assert_has(&project.read("../outside/junit.xml"), "incomplete");
}

/// Each git writes its id to `../outside/ids`, and never answers.
fn with_hanging_git() -> Project {
    let mut project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}")).commit();
    project.script("git", "echo $$ >> \"$HOME/ids\"\nexec sleep 600");
    project.prefer_scripts();
    project
}

#[rstest]
#[case::check(&["check", "-", "--timeout=1s"])]
#[case::hook(&["hook", "pre-push", "--timeout=1s"])]
fn a_silent_standard_input_does_not_outlast_the_timeout(#[case] arguments: &[&str]) {
    let project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}")).commit();

    assert_ends_incomplete(&project, start(&project, arguments));
}

#[test]
fn a_signal_ends_a_git_that_hangs() {
    let project = with_hanging_git();
    let child = start(&project, &["check", "--changed-since=main"]);
    eventually("git runs", || project.outside.join("ids").exists());

    project.signal(&child, "TERM");
    assert_ends_incomplete(&project, child);

    // Where nothing reaps an orphan, it stays a zombie.
    for id in project.read("../outside/ids").lines() {
        eventually("git has ended", || {
            let state = project.run("ps", &["-o", "stat=", "-p", id], "").stdout;
            state.trim().is_empty() || state.trim().starts_with('Z')
        });
    }
}

#[test]
fn a_git_that_hangs_lets_no_push_through() {
    let project = with_hanging_git();
    let line = format!("main {} main {}\n", "1".repeat(40), "0".repeat(40));

    project
        .run(BINARY, &["hook", "pre-push", "--timeout=1s"], &line)
        .exits(2)
        .says("passed its --timeout");
}
