//! Each file under `fixtures/parity` is a test: run kubevet, then really deploy, and require that the two agree.

use std::{collections::BTreeMap, path::PathBuf};

use rstest::rstest;
use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    /// The rule of the error. Absent for a change that deploys.
    fails_with: Option<String>,
    /// The default is Argo CD with server-side apply.
    deployer: Option<String>,
    before_by: Option<String>,
    /// The kubectl command of the real deploy, if not the deployer's usual one.
    deploy_with: Option<Vec<String>>,
    /// `missing`, or `created` by the deployer. By default it exists.
    namespace: Option<String>,
    #[serde(default)]
    flags: Vec<String>,
    /// How many Pods a deploy that works creates.
    #[serde(default)]
    pods: usize,
    #[serde(default)]
    before: String,
    change: String,
}

/// kubevet's flags, and the flags with which kubectl sends what that deployer sends.
fn flags_of(deployer: Option<&String>) -> (&'static [&'static str], &'static [&'static str]) {
    match deployer.map(String::as_str) {
        None => (
            &["--sync-option=ServerSideApply=true"],
            &[
                "--server-side",
                "--force-conflicts",
                "--field-manager=argocd-controller",
            ],
        ),
        Some("argocd") => (
            &["--deployer=argocd"],
            &["--validate=warn", "--field-manager=argocd-controller"],
        ),
        Some("kubectl") => (&["--deployer=kubectl"], &[]),
        Some("kubectl-ssa") => (&["--server-side"], &["--server-side"]),
        Some("other") => (&[], &["--server-side", "--field-manager=other"]),
        Some(other) => panic!("no deployer {other}"),
    }
}

impl Scenario {
    fn prepare(&self) -> Project {
        let project = if self.namespace.is_none() {
            Project::new()
        } else {
            Project::without_namespace()
        };
        project.write(
            "change.yaml",
            &self.change.replace("$LARGE", &"x".repeat(280_000)),
        );
        if !self.before.is_empty() {
            project.apply(
                flags_of(self.before_by.as_ref().or(self.deployer.as_ref())).1,
                &self.before,
            );
            settle(&project, &self.before);
        }
        project
    }

    /// Wave by wave, with retries. Returns why it failed.
    fn deploy(&self, project: &Project) -> Option<String> {
        if self.namespace.as_deref() == Some("created") {
            project.create_namespace();
        }
        let (text, mut waves) = (project.read("change.yaml"), BTreeMap::<i32, String>::new());
        for document in text.split("---\n") {
            let wave = document.split_once("sync-wave: \"").map_or(0, |(_, rest)| {
                rest.split('"').next().unwrap().parse().unwrap()
            });
            *waves.entry(wave).or_default() += &format!("---\n{document}");
        }
        let usual = [&["apply"], flags_of(self.deployer.as_ref()).1].concat();
        let command = self
            .deploy_with
            .as_ref()
            .map_or(usual, |words| words.iter().map(String::as_str).collect());
        for wave in waves.values() {
            let attempt = || {
                plane().kubectl(
                    "admin",
                    &[
                        &command[..],
                        &["--namespace", &project.namespace, "--filename=-"],
                    ]
                    .concat(),
                    wave,
                )
            };
            let mut output = attempt();
            for _ in 0..3 {
                if !output.status.success() {
                    std::thread::sleep(std::time::Duration::from_millis(300));
                    output = attempt();
                }
            }
            if !output.status.success() {
                return Some(String::from_utf8_lossy(&output.stderr).into());
            }
            settle(project, wave);
        }
        self.await_pods(project)
    }

    fn await_pods(&self, project: &Project) -> Option<String> {
        if self.pods > 0 && self.change.contains("kind: CronJob") {
            plane().admin(
                &[
                    "create",
                    "job",
                    "now",
                    "--from=cronjob/nightly",
                    "--namespace",
                    &project.namespace,
                ],
                "",
            );
        }
        let mut refusal = None;
        eventually("the Pods exist or are refused", || {
            let events = || project.get("events")["items"].as_array().unwrap().clone();
            // A controller retries, so where the change is meant to deploy, a first refusal is not the end.
            let is_final = |event: &Value| {
                self.fails_with.is_some()
                    && event["reason"] == "FailedCreate"
                    && !event["message"].to_string().contains("/default")
            };
            let has_them = self.pods == 0
                || project.get("pods")["items"].as_array().unwrap().len() >= self.pods;
            refusal = (!has_them)
                .then(events)
                .and_then(|events| events.into_iter().find(is_final))
                .map(|event| event["message"].to_string());
            has_them || refusal.is_some()
        });
        refusal
    }
}

/// Waits for what takes effect only a moment after it is applied.
fn settle(project: &Project, applied: &str) {
    if applied.contains("AdmissionPolicy") {
        project.await_policies();
    }
    if applied.contains("kind: ResourceQuota") {
        let has_pod = applied.contains("kind: Deployment");
        eventually("the quota is counted", || {
            let quota = project.get("quota/cap");
            quota["status"]["hard"] == quota["spec"]["hard"]
                && quota["status"]["used"].is_object()
                && (!has_pod || quota["status"]["used"]["requests.cpu"] != "0")
        });
    }
    if applied.contains("kind: CustomResourceDefinition") {
        let (name, path) = (
            format!("crd/queues.{}.test", project.namespace),
            format!("--raw=/openapi/v3/apis/{}.test/v1", project.namespace),
        );
        let wanted =
            project.get(&name)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
        eventually("the CRD's schema is served", || {
            let served: Value =
                serde_json::from_slice(&plane().kubectl("admin", &["get", &path], "").stdout)
                    .unwrap_or_default();
            served["components"]["schemas"][format!("test.{}.v1.Queue", project.namespace)]["properties"]
                ["spec"]
                == wanted
        });
    }
}

#[rstest]
fn agrees(
    #[base_dir = "fixtures/parity"]
    #[files("*/*.yaml")]
    file: PathBuf,
) {
    let scenario: Scenario =
        serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    let project = scenario.prepare();

    let mut flags = flags_of(scenario.deployer.as_ref()).0.to_vec();
    flags.extend(scenario.flags.iter().map(String::as_str));
    if scenario.namespace.as_deref() == Some("created") {
        flags.push("--create-namespace");
    }
    let run = project.check(&flags);
    let failure = scenario.deploy(&project);

    let expected_code = i32::from(failure.is_some());
    assert_eq!(
        run.code,
        expected_code,
        "the deploy says {failure:?}, and kubevet:\n{}",
        run.text()
    );

    let error = run
        .findings()
        .into_iter()
        .find(|finding| finding["severity"] == "error");
    let rule = error.map(|error| error["rule"].as_str().unwrap().to_owned());
    assert_eq!(rule, scenario.fails_with, "{}", run.text());

    let real_write = plane()
        .audited_writes()
        .into_iter()
        .find(|url| !url.contains("dryRun=All"));
    assert_eq!(real_write, None);
}
