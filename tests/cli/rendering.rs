//! Kustomize and Helm on their own, and what a change may not make them do.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::support::*;

fn gitops() -> Project {
    let project = Project::new();
    project.copy_fixture("gitops").commit();
    project
}

/// Serves the fixture's chart as `greeter` 1.0.0, and counts its downloads.
pub fn chart_repository() -> (String, Arc<AtomicUsize>) {
    let read = |name: &str| std::fs::read(fixture("gitops/charts/greeter").join(name)).unwrap();
    let [chart, values, template] =
        ["Chart.yaml", "values.yaml", "templates/greeter.yaml"].map(read);
    let archive = tar_gz(&[
        ("greeter/Chart.yaml", &chart),
        ("greeter/values.yaml", &values),
        ("greeter/loud.yaml", b"greeting: HELLO"),
        ("greeter/templates/greeter.yaml", &template),
    ]);
    let downloads = Arc::new(AtomicUsize::new(0));
    let count = downloads.clone();
    let url = http::serve(move |request| match request.target.as_str() {
        "/index.yaml" => http::response(
            200,
            "",
            "apiVersion: v1\nentries: {greeter: [{apiVersion: v2, name: greeter, version: 1.0.0, urls: [greeter-1.0.0.tgz]}]}",
        ),
        "/greeter-1.0.0.tgz" => {
            (
                count.fetch_add(1, Ordering::SeqCst),
                http::response(200, "", &archive),
            )
                .1
        }
        _ => http::response(404, "", ""),
    });
    (url, downloads)
}

#[test]
fn a_walk_makes_units_of_overlays_and_charts_but_not_of_bases_patches_or_templates() {
    let project = gitops();
    let run = project.check(&["--diff"]).exits(0);
    let mut units = run.column("unit");
    units.dedup();
    assert_eq!(
        (units, run.rules().len()),
        (
            ["overlays/production", "overlays/staging", "charts/greeter"]
                .map(String::from)
                .into(),
            0
        )
    );
    assert_eq!(
        run.after("Deployment", "production-web", ".spec.replicas"),
        3
    );
    assert_eq!(
        run.after("ConfigMap", "greeter", ".data.kubernetes"),
        plane().minor.to_string()
    );
    run.never_says("config.kubernetes.io/origin");
    assert_eq!(project.check(&["base"]).exits(0).results().len(), 3);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn findings_point_at_the_resource_file_or_template() {
    let project = gitops();
    project.edit("base/web.yaml", "replicas: 1", "replicas: -1");
    assert_eq!(
        project
            .check(&["overlays/staging"])
            .exits(1)
            .place_of("invalid-value"),
        "base/web.yaml:15"
    );
    assert_eq!(
        project
            .check(&["charts", "--set=port=0"])
            .exits(1)
            .place_of("invalid-value"),
        "charts/greeter/templates/greeter.yaml:16"
    );
}

#[test]
fn a_bare_chart_takes_values_and_a_release_name() {
    let project = gitops();
    let run = project
        .write("../outside/v.yaml", "greeting: hi")
        .check(&[
            "charts/greeter",
            "--values=../outside/v.yaml",
            "--release-name=mine",
            "--diff",
        ])
        .exits(0);
    assert_eq!(run.after("ConfigMap", "mine", ".data.greeting"), "hi");
}

#[test]
fn a_render_error_is_a_finding_at_its_file_and_hides_no_other_unit() {
    let project = gitops();
    let run = project
        .check(&["--set=greeting=null"])
        .exits(1)
        .says("a greeting is required");
    assert_eq!(
        (run.place_of("render-error"), run.results().len()),
        ("charts/greeter/templates/greeter.yaml:6".into(), 6)
    );
    let run = project
        .edit(
            "overlays/staging/kustomization.yaml",
            "../../base",
            "absent.yaml",
        )
        .check(&[])
        .exits(1)
        .says("absent.yaml")
        .never_says("/tmp");
    assert_eq!(
        run.place_of("render-error"),
        "overlays/staging/kustomization.yaml:1"
    );
}

#[test]
fn a_missing_or_hanging_renderer_is_unchecked_and_kubectl_stands_in_for_kustomize() {
    let mut project = gitops();
    let bin = project.outside.display().to_string();
    project
        .set("PATH", &bin)
        .check(&[])
        .exits(2)
        .says("`helm` is not on PATH")
        .says("`kustomize` is not on PATH")
        .says("install it");
    std::os::unix::fs::symlink(
        which::which("kubectl").unwrap(),
        project.outside.join("kubectl"),
    )
    .unwrap();
    project.check(&["overlays"]).exits(0);
    project.script("helm", "exec sleep 60");
    project
        .prefer_scripts()
        .check(&["charts", "--render-timeout=1s"])
        .exits(2)
        .says("longer than the --render-timeout");
}

#[test]
fn renderers_get_no_token_and_no_kubeconfig() {
    let mut project = gitops();
    for program in ["helm", "kustomize"] {
        project.script(
            program,
            &format!(
                "env >>{}/seen; exec {} \"$@\"",
                project.outside.display(),
                which::which(program).unwrap().display()
            ),
        );
    }
    project
        .prefer_scripts()
        .set("GITHUB_TOKEN", "sesame")
        .set("AWS_SECRET_ACCESS_KEY", "sesame")
        .check(&[])
        .exits(0);
    let seen = project.read("../outside/seen");
    assert!(
        !seen.contains("sesame") && seen.matches("KUBECONFIG=/dev/null").count() == 3,
        "{seen}"
    );
}

#[test]
fn no_source_reads_outside_the_repository() {
    let project = gitops();
    project.write("../outside/private", "sesame");
    let private = project.outside.join("private").display().to_string();
    std::os::unix::fs::symlink(
        &private,
        project.root.join("charts/greeter/templates/link.yaml"),
    )
    .unwrap();
    std::os::unix::fs::symlink(&private, project.root.join("base/link")).unwrap();
    let inline = format!(
        "generators: ['{{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {{name: a}}, files: [{private}]}}']"
    );
    let generator = |file: &str| format!("configMapGenerator: [{{name: a, files: ['{file}']}}]");
    for text in [
        generator(&private),
        generator("a=../../outside/private"),
        generator("link"),
        generator("../.git/config"),
        generator(&private).replace("files", "Files"),
        generator(&format!("a={{/../../..{private}")),
        inline,
    ] {
        let run = project
            .write("base/kustomization.yaml", &text)
            .check(&["base", "charts", "--diff"])
            .exits(1)
            .never_says("sesame");
        assert_eq!(run.rules(), ["outside-repository"; 2], "{text}");
    }
}

#[test]
fn no_plugin_runs_and_no_value_becomes_a_flag() {
    let project = gitops();
    let program = project.script(
        "plugin",
        &format!("touch {}/ran", project.outside.display()),
    );
    let function = format!(
        "apiVersion: a.test/v1\nkind: A\nmetadata:\n  name: a\n  annotations:\n    config.kubernetes.io/function: 'exec: {{path: {program}}}'"
    );
    project
        .write("base/function.yaml", &function)
        .write("base/kustomization.yaml", "generators: [function.yaml]");
    project.check(&["base"]).exits(2).says("plugins never run");
    let chart = format!(
        "helmGlobals: {{chartHome: ../charts}}\nhelmCharts: [{{name: greeter, releaseName: '--post-renderer={program}'}}]"
    );
    project
        .write("base/kustomization.yaml", &chart)
        .check(&["base"])
        .exits(1)
        .says("take for a flag");
    assert!(!project.outside.join("ran").exists());
    assert_eq!(
        project
            .edit(
                "base/kustomization.yaml",
                &format!("--post-renderer={program}"),
                "inflated"
            )
            .check(&["base"])
            .exits(0)
            .column("name"),
        ["inflated"; 2]
    );
}

#[test]
fn dependencies_are_fetched_from_allowed_hosts_once_and_never_into_the_checkout() {
    let (project, (url, downloads)) = (gitops(), chart_repository());
    let chart = |repository: &str| {
        format!(
            "apiVersion: v2\nname: parent\nversion: 1.0.0\ndependencies: [{{name: greeter, version: 1.0.0, repository: '{repository}'}}]"
        )
    };
    project
        .write("charts/parent/Chart.yaml", &chart(&url))
        .commit();
    project
        .check(&["charts/parent", "--allow-remote=none"])
        .exits(2)
        .says("does not list 127.0.0.1");
    for _ in 0..2 {
        assert_eq!(
            project.check(&["charts/parent"]).exits(0).results().len(),
            2
        );
    }
    assert_eq!(
        (
            downloads.load(Ordering::SeqCst),
            project.git(&["status", "--porcelain"])
        ),
        (1, String::new())
    );
    assert_eq!(
        project
            .write("charts/parent/Chart.yaml", &chart("file://../greeter"))
            .check(&["charts"])
            .exits(0)
            .column("unit"),
        ["charts/parent"; 2]
    );
    project
        .write(
            "base/kustomization.yaml",
            &format!("resources: ['{url}/team/base.git']"),
        )
        .check(&["base", "--allow-remote=none"])
        .exits(2)
        .says("does not list");
}

#[test]
fn a_values_schema_may_not_refer_to_a_file() {
    let project = gitops();
    let reference = json!({"$ref": format!("file://{}/schema.json", project.outside.display())});
    project
        .write("../outside/schema.json", r#"{"const": "sesame"}"#)
        .write("charts/greeter/values.schema.json", &reference.to_string());
    project
        .check(&["charts"])
        .exits(2)
        .says("refers to the file")
        .never_says("sesame");
}

#[test]
fn a_renderers_error_does_not_quote_a_secret() {
    let project = gitops();
    let secret = |value: &str| {
        object(
            "v1",
            "Secret",
            "name: a",
            &format!("stringData:\n  a: {value}"),
        )
    };
    project
        .write(
            "charts/greeter/templates/secret.yaml",
            &secret("{{ .Values.greeting }}"),
        )
        .write("base/web.yaml", &secret("*sesame1"));
    for greeting in ["'*sesame2'", "'{{sesame3}}'"] {
        let run = project
            .write(
                "charts/greeter/values.yaml",
                &format!("greeting: {greeting}"),
            )
            .check(&["base", "charts"])
            .exits(1);
        assert_eq!(run.never_says("sesame").rules(), ["render-error"; 2]);
    }
}

#[test]
fn a_kustomization_at_the_root_hides_no_other() {
    let project = gitops();
    let units = project
        .write("kustomization.yaml", "Resources: [overlays/staging]")
        .check(&[])
        .exits(0)
        .column("unit");
    assert!(
        [".", "overlays/production"]
            .iter()
            .all(|unit| units.contains(&(*unit).into())),
        "{units:?}"
    );
}
