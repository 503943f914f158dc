//! The action's own steps and the GitLab job's own script, taken from their files and run as a
//! runner would.

use std::{
    collections::HashMap,
    env::{self, consts},
    fs,
    os::unix::fs::symlink,
    path::Path,
};

use rstest::rstest;
use sha2::{Digest, Sha256};

use crate::support::{
    forge::{Forge, Platform},
    project::BINARY,
    *,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// As much of GitHub's runner as `action.yml` needs.
struct ActionRunner<'a> {
    project: &'a Project,
    action: Value,
    /// The value of each `${{ name }}`.
    expressions: HashMap<String, String>,
}

impl<'a> ActionRunner<'a> {
    fn new(project: &'a Project) -> Self {
        let folder = project.outside.join("_actions/tools/kubevet");
        fs::create_dir_all(&folder).unwrap();
        symlink(ROOT, folder.join("v1")).unwrap();
        Self {
            project,
            action: yaml(include_str!("../../action.yml")),
            expressions: HashMap::new(),
        }
    }

    fn input(&mut self, name: &str, value: &str) {
        assert!(self.action["inputs"][name].is_object(), "no input {name}");
        self.expressions
            .insert(format!("inputs.{name}"), value.into());
    }

    /// Returns the last step that ran. Steps that use another action are left out.
    fn run(&mut self) -> Run {
        let mut steps = self.action["runs"]["steps"].as_array().unwrap().clone();
        steps.retain(|step| step["run"].is_string());
        let last = steps.pop().unwrap();

        for step in &steps {
            let run = self.run_step(step);
            if run.code != 0 {
                return run;
            }
        }
        self.run_step(&last)
    }

    fn run_step(&mut self, step: &Value) -> Run {
        let script = step["run"].as_str().unwrap();
        assert!(
            !script.contains("${{"),
            "inputs must not become script text"
        );

        let outside = &self.project.outside;
        let outputs = outside.join("outputs");
        fs::write(&outputs, "").unwrap();

        let mut command = self.project.command("bash");
        command
            .args(["-eo", "pipefail", "-c", script])
            .env(
                "GITHUB_ACTION_PATH",
                outside.join("_actions/tools/kubevet/v1"),
            )
            .env("GITHUB_OUTPUT", &outputs)
            .env("GITHUB_STEP_SUMMARY", outside.join("summary"))
            .env("RUNNER_TEMP", outside.join("tmp"));
        for (name, expression) in step["env"].as_object().unwrap() {
            command.env(name, self.evaluate(expression));
        }
        let run = Run::from(command.output().unwrap());

        for line in self.project.read(&outputs).lines() {
            if let Some((name, value)) = line.split_once('=') {
                let id = step["id"].as_str().unwrap();
                self.expressions
                    .insert(format!("steps.{id}.outputs.{name}"), value.into());
            }
        }
        run
    }

    fn outputs(&self) -> HashMap<&str, String> {
        let declared = self.action["outputs"].as_object().unwrap();
        declared
            .iter()
            .map(|(name, output)| (name.as_str(), self.evaluate(&output["value"])))
            .collect()
    }

    /// What has no value is empty, as on GitHub.
    fn evaluate(&self, expression: &Value) -> String {
        let expression = expression.as_str().unwrap();
        let name = expression
            .trim_start_matches("${{ ")
            .trim_end_matches(" }}");
        self.expressions.get(name).cloned().unwrap_or_default()
    }
}

#[test]
fn the_action_checks_comments_annotates_and_sets_its_outputs() {
    let mut project = Project::new();
    let forge = Forge::start(Platform::GitHub, &mut project);
    project.set("KUBECONFIG", "absent");
    project.write(
        "my $(touch x)/a.yaml",
        &deployment("web", "replicaz: 2", ""),
    );
    project.write("b.yaml", &config_map("b", "{}"));
    project.write("c.yaml", "kind: [");
    project.commit();

    let mut runner = ActionRunner::new(&project);
    runner.input("binary", BINARY);
    runner.input("kubeconfig", &project.read(plane().kubeconfig("ci")));
    runner.input("paths", "my $(touch x)\nb.yaml");
    runner.input("namespace", &project.namespace);
    runner.input("comment", "true");
    runner.input("token", "secret");
    runner.input("arguments", "--server-side");
    let run = runner.run().exits(1);

    run.says("::error file=my $(touch x)/a.yaml,line=7,col=3,title=kubevet%3A unknown-field::");
    assert_eq!(forge.own_comments(), [project.read("../outside/summary")]);

    let outputs = runner.outputs();
    assert_eq!(outputs["outcome"], "fail");
    assert_eq!(outputs["accepted"], "1");
    assert_eq!(outputs["rejected"], "1");
    assert_eq!(outputs["fell-back"], "0");
    assert_has(&project.read(&outputs["junit"]), "<failure");
    assert!(
        outputs.values().all(|value| !value.is_empty()),
        "{outputs:?}"
    );

    assert!(!project.root.join("x").exists(), "a path ran as a command");
    let leftovers = project.leftovers().join(" ");
    assert!(!leftovers.contains("kubeconfig"), "{leftovers}");
}

#[test]
fn the_action_saves_renderings_only_when_there_are_new_ones() {
    let project = Project::new();
    project.write("kustomization.yaml", "resources: [a.yaml]");
    project.write("a.yaml", &config_map("a", "{}")).commit();
    let mut runner = ActionRunner::new(&project);
    runner.input("binary", BINARY);

    let mut saves = || {
        runner.run().exits(0);
        runner
            .expressions
            .remove("steps.check.outputs.new-renders")
            .is_some()
    };

    assert_eq!([saves(), saves()], [true, false]);
}

fn release_archive() -> Vec<u8> {
    tar_gz(&[("kubevet", b"#!/bin/sh\necho from the release\n")])
}

fn archive_name() -> String {
    let system = consts::OS.replace("macos", "darwin");
    let processor = consts::ARCH.replace("aarch64", "arm64");
    format!("kubevet-{system}-{processor}.tar.gz")
}

/// GitHub has a release for this version and platform, and lists this checksum for it.
fn run_with_release(checksum: &str) -> Run {
    let name = archive_name();
    let sums = format!("{checksum}  {name}\n");
    let folder = format!("/tools/kubevet/releases/download/v{VERSION}/");
    let url = http::serve(move |request| match request.target.strip_prefix(&folder) {
        Some("SHA256SUMS") => http::response(200, "", &sums),
        Some(file) if file == name => http::response(200, "", release_archive()),
        _ => http::response(404, "", ""),
    });

    let mut project = Project::without_namespace();
    project.set("GITHUB_SERVER_URL", url);
    ActionRunner::new(&project).run()
}

#[test]
fn the_action_takes_a_release_with_its_checksum() {
    let checksum = format!("{:x}", Sha256::digest(release_archive()));

    run_with_release(&checksum)
        .exits(0)
        .says("from the release");
}

#[test]
fn the_action_refuses_a_release_with_another_checksum() {
    let checksum = format!("{:x}", Sha256::digest("something else"));

    run_with_release(&checksum)
        .exits(2)
        .says("does not match its checksum");
}

#[test]
fn the_action_takes_a_private_release_through_the_api() {
    let sums = format!(
        "{:x}  {}\n",
        Sha256::digest(release_archive()),
        archive_name()
    );
    let asset = |id, name| json!({"name": name, "url": format!("https://ghe.example/releases/assets/{id}")});
    let release = json!({"assets": [asset(1, "SHA256SUMS".into()), asset(2, archive_name())]});
    let url = http::serve(move |request| {
        let path = request
            .target
            .strip_prefix("/api/v3/repos/tools/kubevet/releases/");
        match path {
            _ if request.header("authorization") != "Bearer secret" => http::response(404, "", ""),
            Some("assets/1") => http::response(200, "", &sums),
            Some("assets/2") => http::response(200, "", release_archive()),
            _ => http::json_response(200, "", &release),
        }
    });
    let mut project = Project::without_namespace();
    project
        .set("GITHUB_API_URL", format!("{url}/api/v3"))
        .set("GITHUB_SERVER_URL", url);

    let mut runner = ActionRunner::new(&project);
    runner.input("token", "secret");

    runner.run().exits(0).says("from the release");
}

#[test]
fn the_action_names_other_actions_by_commit() {
    let action = yaml(include_str!("../../action.yml"));
    let steps = action["runs"]["steps"].as_array().unwrap().iter();

    let references: Vec<_> = steps
        .filter_map(|step| step["uses"].as_str()?.split_once('@'))
        .collect();

    assert!(!references.is_empty());
    for (action, reference) in references {
        assert!(
            reference.len() == 40 && reference.chars().all(|digit| digit.is_ascii_hexdigit()),
            "{action}"
        );
    }
}

#[test]
fn the_action_builds_where_there_is_no_release() {
    let mut project = Project::without_namespace();
    project.set(
        "GITHUB_SERVER_URL",
        http::serve(|_| http::response(404, "", "")),
    );
    // A real build takes minutes, so this only sees that it is asked for.
    project.script("cargo", "echo cargo \"$@\"; exit 1");
    project.prefer_scripts();

    let run = ActionRunner::new(&project).run();

    run.says("cargo install --locked --path ")
        .says("tools/kubevet/v1");
}

/// The job of the CI/CD component, with each input at its default.
fn component_job() -> Value {
    let component = include_str!("../../templates/kubevet.yml");
    let (header, jobs) = component.split_once("\n---\n").unwrap();

    let mut jobs = yaml(jobs).to_string();
    for (name, input) in yaml(header)["spec"]["inputs"].as_object().unwrap() {
        let value = input["default"].as_str().unwrap_or("image");
        jobs = jobs.replace(&format!("$[[ inputs.{name} ]]"), value);
    }
    yaml(&jobs)["kubevet"].clone()
}

fn plain_job() -> Value {
    yaml(include_str!("../../gitlab/kubevet.gitlab-ci.yml"))["kubevet"].clone()
}

fn run_gitlab_job(project: &mut Project, job: &Value) -> Run {
    let programs = Path::new(BINARY).parent().unwrap();
    project.set(
        "PATH",
        format!("{}:{}", programs.display(), env::var("PATH").unwrap()),
    );
    project.set("CI_PROJECT_DIR", project.root.display().to_string());
    for (name, value) in job["variables"].as_object().unwrap() {
        project.set(name, value.as_str().unwrap());
    }
    project.run("sh", &["-ec", job["script"][0].as_str().unwrap()], "")
}

#[test]
fn both_gitlab_jobs_have_the_same_script() {
    assert_eq!(component_job()["script"], plain_job()["script"]);
}

#[rstest]
#[case::component(component_job())]
#[case::plain(plain_job())]
fn the_gitlab_job_writes_its_artifacts_and_its_note(#[case] job: Value) {
    let mut project = Project::without_namespace();
    let forge = Forge::start(Platform::GitLab, &mut project);
    let base = project.write("old.yaml", &config_map("old", "{}")).commit();
    project
        .write("new.yaml", &config_map("new", "{a: 1}"))
        .commit();
    project.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", base);

    let run = run_gitlab_job(&mut project, &job);

    run.exits(1).says("failed: 1 rejected (");
    let artifact = |name: &str| project.read(job["artifacts"]["reports"][name].as_str().unwrap());
    assert_has(&artifact("junit"), "<failure");
    assert_has(&artifact("codequality"), "\"new.yaml\"");
    assert_eq!(forge.own_comments().len(), 1);
}

#[rstest]
#[case::component(component_job())]
#[case::plain(plain_job())]
fn the_gitlab_job_works_in_a_branch_pipeline_with_the_projects_variables(#[case] job: Value) {
    assert!(
        job["rules"].is_null(),
        "a rule would start a pipeline of its own"
    );
    let mut project = Project::new();
    let forge = Forge::start(Platform::GitLab, &mut project);
    let base = project.commit();
    project.write("a.yaml", &config_map("a", "{}")).commit();
    project
        .set("CI_COMMIT_BEFORE_SHA", base)
        .set("CI_MERGE_REQUEST_IID", "");
    project
        .set("CI_PROJECT_PATH", "team/shop")
        .set("CI_OPEN_MERGE_REQUESTS", "other/fork!3,team/shop!7");
    project.set("KUBEVET_NAMESPACE", project.namespace.clone());

    run_gitlab_job(&mut project, &job).exits(0);

    assert_has(&forge.own_comments()[0], &project.expand("$NS/a"));
}
