//! The action's own steps and the GitLab job's own script, taken from their files and run as a runner would.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::support::{forge::*, project::BINARY, *};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Returns the last step that ran, and the action's outputs. Steps that use another action are left out.
fn run_action(project: &Project, inputs: &[(&str, &str)]) -> (Run, HashMap<String, String>) {
    let action = yaml(include_str!("../../action.yml"));
    let mut context: HashMap<_, _> = inputs
        .iter()
        .map(|(name, value)| (format!("inputs.{name}"), (*value).to_owned()))
        .collect();
    assert!(
        inputs
            .iter()
            .all(|(name, _)| action["inputs"][name].is_object())
    );
    context.insert("github.action_repository".into(), "tools/kubevet".into());
    let evaluate = |context: &HashMap<String, String>, expression: &Value| {
        context
            .get(
                expression
                    .as_str()
                    .unwrap()
                    .trim_start_matches("${{ ")
                    .trim_end_matches(" }}"),
            )
            .cloned()
            .unwrap_or_default()
    };
    let mut last = None;
    for step in action["runs"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["run"].is_string())
    {
        let (script, outputs) = (
            step["run"].as_str().unwrap(),
            project.outside.join("outputs"),
        );
        assert!(
            !script.contains("${{"),
            "inputs must not become script text"
        );
        std::fs::write(&outputs, "").unwrap();
        let mut command = project.command("bash");
        command
            .args(["-eo", "pipefail", "-c", script])
            .env("GITHUB_ACTION_PATH", ROOT)
            .env("GITHUB_OUTPUT", &outputs)
            .env("RUNNER_TEMP", project.outside.join("tmp"));
        command.envs(
            step["env"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, evaluate(&context, value))),
        );
        let run = last.insert(Run::from(
            command
                .env("GITHUB_STEP_SUMMARY", project.outside.join("summary"))
                .output()
                .unwrap(),
        ));
        for (name, value) in project
            .read(&outputs)
            .lines()
            .filter_map(|line| line.split_once('='))
        {
            context.insert(
                format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()),
                value.into(),
            );
        }
        if run.code != 0 {
            break;
        }
    }
    (
        last.unwrap(),
        action["outputs"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, output)| (name.clone(), evaluate(&context, &output["value"])))
            .collect(),
    )
}

#[test]
fn the_action_checks_comments_annotates_and_sets_its_outputs() {
    let mut project = Project::new();
    let forge = Forge::start(Platform::GitHub, &mut project);
    project
        .set("KUBECONFIG", "absent")
        .write(
            "my $(touch x)/a.yaml",
            &deployment("web", "replicaz: 2", ""),
        )
        .write("b.yaml", &config_map("b", "{}"))
        .write("c.yaml", "kind: [")
        .commit();
    let kubeconfig = project.read(plane().kubeconfig("ci"));
    let inputs = [
        ("binary", BINARY),
        ("kubeconfig", &kubeconfig),
        ("paths", "my $(touch x)\nb.yaml"),
        ("namespace", &project.namespace),
        ("comment", "true"),
        ("token", "secret"),
        ("arguments", "--server-side"),
    ];
    let (run, outputs) = run_action(&project, &inputs);
    run.exits(1)
        .says("::error file=my $(touch x)/a.yaml,line=7,col=3,title=kubevet%3A unknown-field::");
    assert_eq!(
        ["outcome", "accepted", "rejected", "fell-back"].map(|name| outputs[name].as_str()),
        ["fail", "1", "1", "0"]
    );
    assert!(outputs.values().all(|value| !value.is_empty()) && !project.root.join("x").exists());
    assert_has(&project.read(&outputs["junit"]), "<failure");
    assert_eq!(forge.own_comments(), [project.read("../outside/summary")]);
    assert!(
        !project
            .outside
            .join("tmp")
            .read_dir()
            .unwrap()
            .any(|entry| entry
                .unwrap()
                .file_name()
                .to_string_lossy()
                .contains("kubeconfig"))
    );
}

#[test]
fn the_action_takes_a_release_only_with_its_checksum_and_else_builds() {
    let mut project = Project::without_namespace();
    let archive = tar_gz(&[("kubevet", b"#!/bin/sh\necho from the release\n")]);
    let name = format!(
        "kubevet-{}-{}.tar.gz",
        std::env::consts::OS.replace("macos", "darwin"),
        std::env::consts::ARCH.replace("aarch64", "arm64")
    );
    let mut with_checksum = |checksum: String| {
        let (archive, name) = (archive.clone(), name.clone());
        let url = http::serve(move |request| {
            match request.target.strip_prefix(concat!(
                "/tools/kubevet/releases/download/v",
                env!("CARGO_PKG_VERSION"),
                "/"
            )) {
                Some("SHA256SUMS") => http::response(200, "", format!("{checksum}  {name}\n")),
                Some(file) if file == name => http::response(200, "", &archive),
                _ => http::response(404, "", ""),
            }
        });
        run_action(project.set("GITHUB_SERVER_URL", url), &[]).0
    };
    with_checksum(format!("{:x}", Sha256::digest(&archive)))
        .exits(0)
        .says("from the release");
    with_checksum("0".repeat(64))
        .exits(2)
        .says("does not match its checksum");
    // A real build takes minutes, so this only sees that it is asked for.
    project.script("cargo", "echo cargo \"$@\"; exit 1");
    project
        .set(
            "GITHUB_SERVER_URL",
            http::serve(|_| http::response(404, "", "")),
        )
        .prefer_scripts();
    run_action(&project, &[])
        .0
        .says(&format!("cargo install --locked --path {ROOT}"));
}

#[test]
fn the_gitlab_job_writes_its_artifacts_and_its_note() {
    let (header, jobs) = include_str!("../../templates/kubevet.yml")
        .split_once("\n---\n")
        .unwrap();
    let inputs = yaml(header)["spec"]["inputs"].as_object().unwrap().clone();
    let component = inputs
        .iter()
        .fold(yaml(jobs).to_string(), |text, (name, input)| {
            text.replace(
                &format!("$[[ inputs.{name} ]]"),
                input["default"].as_str().unwrap_or("image"),
            )
        });
    let [component, plain] = [
        &component,
        include_str!("../../gitlab/kubevet.gitlab-ci.yml"),
    ]
    .map(|text| yaml(text)["kubevet"].clone());
    assert_eq!(component["script"], plain["script"]);
    for job in [component, plain] {
        let mut project = Project::without_namespace();
        let forge = Forge::start(Platform::GitLab, &mut project);
        let base = project.write("old.yaml", &config_map("old", "{}")).commit();
        project
            .write("new.yaml", &config_map("new", "{a: 1}"))
            .commit();
        let (root, path) = (
            project.root.display().to_string(),
            format!(
                "{}:{}",
                BINARY.trim_end_matches("/kubevet"),
                std::env::var("PATH").unwrap()
            ),
        );
        project
            .set("CI_PROJECT_DIR", root)
            .set("CI_MERGE_REQUEST_DIFF_BASE_SHA", base)
            .set("PATH", path);
        job["variables"]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| _ = project.set(name, value.as_str().unwrap()));
        project
            .run("sh", &["-ec", job["script"][0].as_str().unwrap()], "")
            .exits(1)
            .says("failed: 1 rejected (");
        for (report, words) in [("junit", "<failure"), ("codequality", "\"new.yaml\"")] {
            assert_has(
                &project.read(job["artifacts"]["reports"][report].as_str().unwrap()),
                words,
            );
        }
        assert_eq!(forge.own_comments().len(), 1);
    }
}
