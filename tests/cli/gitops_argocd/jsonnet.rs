//! Jsonnet's faults and limits. The cases in `fixtures/repositories` hold its results to Argo CD's.

use rstest::rstest;

use super::{app, deployed, project};
use crate::support::*;

const WITH_DATA: &str = "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, data: import /* shared */ 'data.libsonnet'}";

fn with_data(data: &str) -> Project {
    let project = project();
    project.write(
        "app.yaml",
        &app("shop", "path: k8s, directory: {jsonnet: {libs: [lib]}}", ""),
    );
    project.write("k8s/main.jsonnet", WITH_DATA);
    project.write("lib/data.libsonnet", data);
    project
}

#[test]
fn a_change_to_an_imported_file_selects_the_unit() {
    let project = with_data("{}");
    project.commit();
    project.write("lib/data.libsonnet", "{colour: 'red'}");

    let run = project.check(&["--changed-since=HEAD"]).exits(0);

    assert_eq!(deployed(&run), ["shop/a"]);
}

#[rstest]
#[case::syntax("{\n  a: ,\n}", "syntax error")]
#[case::unknown_field("{\n  a: self.absent,\n}", "absent")]
#[case::endless_recursion("local again(n) =\n  1 + again(n);\n{a: again(1)}", "stack")]
fn a_fault_is_shown_at_its_line(#[case] data: &str, #[case] cause: &str) {
    let run = with_data(data).check(&[]).exits(1).says(cause);

    assert_eq!(run.place_of("render-error"), "lib/data.libsonnet:2");
}

#[rstest]
fn an_import_cannot_leave_the_repository(
    #[values("../../outside/private", "$OUTSIDE/private", "link", "../.git/HEAD")] path: &str,
) {
    let project = with_data(&format!("error importstr '{path}'"));
    project.write("../outside/private", "sesame");
    project
        .run("ln", &["-s", "$OUTSIDE/private", "lib/link"], "")
        .exits(0);

    project
        .check(&["app.yaml"])
        .exits(1)
        .says("is no file in the repository")
        .never_says("sesame");
}

#[test]
fn a_program_that_never_ends_is_ended() {
    let sums = "local sum(n) = if n == 0 then 1 else sum(n - 1) + sum(n - 1); {a: '' + sum(99)}";

    with_data(sums)
        .check(&["--render-timeout=1s"])
        .exits(2)
        .says("--render-timeout");
}
