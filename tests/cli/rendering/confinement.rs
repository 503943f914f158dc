//! What a change may not make a renderer do.

use std::os::unix::fs::symlink;

use rstest::rstest;

use super::{chart_repository, gitops};
use crate::support::*;

#[test]
fn renderers_get_no_token_and_no_kubeconfig() {
    const OVERLAYS_AND_CHARTS: usize = 3;
    const QUESTIONS_FOR_A_VERSION: usize = 2;
    let mut project = gitops();
    for program in ["helm", "kustomize"] {
        let real = which::which(program).unwrap();
        let script = format!("env >>$OUTSIDE/seen; exec {} \"$@\"", real.display());
        project.script(program, &project.expand(&script));
    }
    project.prefer_scripts();
    project.set("GITHUB_TOKEN", "sesame");
    project.set("AWS_SECRET_ACCESS_KEY", "sesame");

    project.check(&[]).exits(0);

    let seen = project.read("../outside/seen");
    assert!(!seen.contains("sesame"), "{seen}");
    assert_eq!(
        seen.matches("KUBECONFIG=/dev/null").count(),
        OVERLAYS_AND_CHARTS + QUESTIONS_FOR_A_VERSION,
        "{seen}"
    );
}

fn generator_of(file: &str) -> String {
    format!("configMapGenerator: [{{name: a, files: ['{file}']}}]")
}

const INLINE_GENERATOR: &str = "
generators:
  - |
    apiVersion: builtin
    kind: ConfigMapGenerator
    metadata: {name: a}
    files: [$OUTSIDE/private]
";

#[rstest]
#[case::absolute_path(&generator_of("$OUTSIDE/private"))]
#[case::relative_path(&generator_of("a=../../outside/private"))]
#[case::symlink(&generator_of("link"))]
#[case::git_folder(&generator_of("../.git/config"))]
#[case::key_in_another_case(&generator_of("$OUTSIDE/private").replace("files", "Files"))]
#[case::path_with_a_brace(&generator_of("a={/../../..$OUTSIDE/private"))]
#[case::inline_generator(INLINE_GENERATOR)]
fn no_source_reads_outside_the_repository(#[case] kustomization: &str) {
    let project = gitops();
    project.write("../outside/private", "sesame");
    for link in ["charts/greeter/templates/link.yaml", "base/link"] {
        symlink(project.outside.join("private"), project.root.join(link)).unwrap();
    }
    project.write("base/kustomization.yaml", kustomization);

    let run = project.check(&["base", "charts", "--diff"]).exits(1);

    run.finds(&["outside-repository"; 2]).never_says("sesame");
}

#[test]
fn a_values_schema_may_not_refer_to_a_file() {
    let project = gitops();
    project.write("../outside/schema.json", r#"{"const": "sesame"}"#);
    project.write(
        "charts/greeter/values.schema.json",
        r#"{"$ref": "file://$OUTSIDE/schema.json"}"#,
    );

    let run = project.check(&["charts"]).exits(2);

    run.says("refers to the file").never_says("sesame");
}

#[test]
fn a_remote_base_needs_an_allowed_host() {
    let (url, _) = chart_repository();
    let project = gitops();
    project.write(
        "base/kustomization.yaml",
        &format!("resources: ['{url}/team/base.git']"),
    );

    let run = project.check(&["base", "--allow-remote=none"]);

    run.exits(2).says("does not list");
}

/// `$OUTSIDE/plugin` is a program that leaves a trace for [`assert_plugin_never_ran`].
fn with_plugin() -> Project {
    let project = gitops();
    project.script("plugin", &project.expand("touch $OUTSIDE/ran"));
    project
}

#[track_caller]
fn assert_plugin_never_ran(project: &Project) {
    assert!(!project.outside.join("ran").exists());
}

#[test]
fn no_plugin_runs() {
    const FUNCTION: &str = "
apiVersion: a.test/v1
kind: A
metadata:
  name: a
  annotations:
    config.kubernetes.io/function: 'exec: {path: $OUTSIDE/plugin}'
";
    let project = with_plugin();
    project.write("base/function.yaml", FUNCTION);
    project.write("base/kustomization.yaml", "generators: [function.yaml]");

    project.check(&["base"]).exits(2).says("plugins never run");

    assert_plugin_never_ran(&project);
}

fn inflating_greeter_as(release: &str) -> String {
    format!(
        "helmGlobals: {{chartHome: ../charts}}\n\
         helmCharts: [{{name: greeter, releaseName: '{release}'}}]"
    )
}

#[test]
fn no_value_becomes_a_flag() {
    let project = with_plugin();
    let kustomization = inflating_greeter_as("--post-renderer=$OUTSIDE/plugin");
    project.write("base/kustomization.yaml", &kustomization);

    project.check(&["base"]).exits(1).says("take for a flag");

    assert_plugin_never_ran(&project);
}

#[test]
fn a_kustomization_may_still_inflate_a_chart() {
    let project = gitops();
    project.write("base/kustomization.yaml", &inflating_greeter_as("inflated"));

    let run = project.check(&["base"]).exits(0);

    assert_eq!(run.column("name"), ["inflated"; 2]);
}

#[rstest]
#[case::unknown_alias("'*sesame2'")]
#[case::mapping_as_key("'{{sesame3}}'")]
fn a_renderers_error_does_not_quote_a_secret(#[case] greeting: &str) {
    let secret = |value| {
        object(
            "v1",
            "Secret",
            "name: a",
            &format!("stringData:\n  a: {value}"),
        )
    };
    let project = gitops();
    project.write("base/web.yaml", &secret("*sesame1"));
    project.write(
        "charts/greeter/templates/secret.yaml",
        &secret("{{ .Values.greeting }}"),
    );
    project.write(
        "charts/greeter/values.yaml",
        &format!("greeting: {greeting}"),
    );

    let run = project.check(&["base", "charts"]).exits(1);

    run.finds(&["render-error"; 2]).never_says("sesame");
}
