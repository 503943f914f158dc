//! Each file under `fixtures/parity` is a test: run kubevet, then really deploy, and require that
//! the two agree.

use std::{collections::BTreeMap, fs, path::PathBuf, thread, time::Duration};

use rstest::rstest;
use serde::Deserialize;

use crate::support::*;

/// `$LARGE` in a change stands for this many characters, which no annotation can hold.
const LARGE: usize = 280_000;

/// A change that is meant to fail gets this many attempts.
const ATTEMPTS: usize = 4;
/// One that is meant to deploy gets more, since a busy server is slow to serve a new kind.
const PATIENT_ATTEMPTS: usize = 40;
const RETRY_PAUSE: Duration = Duration::from_millis(300);

#[rstest]
fn agrees(
    #[base_dir = "fixtures/parity"]
    #[files("*/*.yaml")]
    file: PathBuf,
) {
    let scenario: Scenario = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
    let project = scenario.prepare();

    let run = project.check(&scenario.kubevet_flags());
    let deploy = scenario.deploy(&project);

    let report = run.text();
    let expected_code = i32::from(deploy.is_err());
    assert_eq!(
        run.code, expected_code,
        "the deploy says {deploy:?}, and kubevet:\n{report}"
    );
    assert_eq!(first_error(&run), scenario.fails_with, "{report}");
    plane().assert_only_dry_runs_were_sent();
}

fn first_error(run: &Run) -> Option<String> {
    let findings = run.findings();
    let error = findings
        .iter()
        .find(|finding| finding["severity"] == "error")?;
    Some(error["rule"].as_str().unwrap().to_owned())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    /// The rule of the error. Absent for a change that deploys.
    fails_with: Option<String>,
    #[serde(default)]
    deployer: Applier,
    /// Who applied `before`, if not the deployer.
    before_by: Option<Applier>,
    /// The kubectl command of the real deploy, if not the deployer's usual one.
    deploy_with: Option<Vec<String>>,
    #[serde(default)]
    namespace: NamespaceState,
    #[serde(default)]
    flags: Vec<String>,
    /// How many Pods a deploy that works creates.
    #[serde(default)]
    pods: usize,
    #[serde(default)]
    before: String,
    change: String,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum NamespaceState {
    #[default]
    Exists,
    Missing,
    /// By the deployer.
    Created,
}

/// A deployer in one of its modes. `Ssa` is server-side apply.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Applier {
    #[default]
    ArgocdSsa,
    Argocd,
    Kubectl,
    KubectlSsa,
    Other,
}

impl Applier {
    fn kubevet_flags(self) -> &'static [&'static str] {
        match self {
            Self::ArgocdSsa => &["--sync-option=ServerSideApply=true"],
            Self::Argocd => &["--deployer=argocd"],
            Self::Kubectl => &["--deployer=kubectl"],
            Self::KubectlSsa => &["--server-side"],
            Self::Other => &[],
        }
    }

    /// With these, `kubectl apply` sends what the deployer sends.
    fn kubectl_flags(self) -> &'static [&'static str] {
        match self {
            Self::ArgocdSsa => &[
                "--server-side",
                "--force-conflicts",
                "--field-manager=argocd-controller",
            ],
            Self::Argocd => &["--validate=warn", "--field-manager=argocd-controller"],
            Self::Kubectl => &[],
            Self::KubectlSsa => &["--server-side"],
            Self::Other => &["--server-side", "--field-manager=other"],
        }
    }
}

impl Scenario {
    fn prepare(&self) -> Project {
        let project = Project::without_namespace();
        if self.namespace == NamespaceState::Exists {
            project.create_namespace();
        }
        project.write(
            "change.yaml",
            &self.change.replace("$LARGE", &"x".repeat(LARGE)),
        );

        if !self.before.is_empty() {
            let applier = self.before_by.unwrap_or(self.deployer);
            project.apply(applier.kubectl_flags(), &self.before);
            await_old_pods(&project, &self.before);
            settle(&project, &self.before);
        }
        project
    }

    fn kubevet_flags(&self) -> Vec<&str> {
        let mut flags = self.deployer.kubevet_flags().to_vec();
        flags.extend(self.flags.iter().map(String::as_str));
        if self.namespace == NamespaceState::Created {
            flags.push("--create-namespace");
        }
        flags
    }

    /// Wave by wave. The error says why the deploy failed.
    fn deploy(&self, project: &Project) -> Result<(), String> {
        if self.namespace == NamespaceState::Created {
            project.create_namespace();
        }
        for wave in waves(&project.read("change.yaml")) {
            self.apply_with_retries(project, &wave)?;
            settle(project, &wave);
        }
        self.await_pods(project)
    }

    fn apply_with_retries(&self, project: &Project, wave: &str) -> Result<(), String> {
        let mut command = match &self.deploy_with {
            Some(words) => words.iter().map(String::as_str).collect(),
            None => [&["apply"], self.deployer.kubectl_flags()].concat(),
        };
        command.extend(["--namespace", &project.namespace, "--filename=-"]);

        let mut attempts_left = if self.fails_with.is_some() {
            ATTEMPTS
        } else {
            PATIENT_ATTEMPTS
        };
        loop {
            let output = plane().kubectl("admin", &command, wave);
            if output.status.success() {
                return Ok(());
            }

            attempts_left -= 1;
            if attempts_left == 0 {
                return Err(String::from_utf8_lossy(&output.stderr).into());
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    fn await_pods(&self, project: &Project) -> Result<(), String> {
        if self.pods == 0 {
            return Ok(());
        }
        if self.change.contains("kind: CronJob") {
            project.admin(&["create", "job", "now", "--from=cronjob/nightly"], "");
        }

        // A controller retries, so where the change is meant to deploy, a refusal is not the end.
        if self.fails_with.is_none() {
            project.await_pods(self.pods);
            return Ok(());
        }

        let mut refusal = None;
        eventually("the Pods exist or are refused", || {
            if project.count("pods") >= self.pods {
                return true;
            }
            refusal = refusal_of_pods(project);
            refusal.is_some()
        });
        refusal.map_or(Ok(()), Err)
    }
}

/// The documents of each sync wave, in the order of the waves.
fn waves(manifests: &str) -> Vec<String> {
    let mut by_number = BTreeMap::<i32, String>::new();
    for document in manifests.split("---\n") {
        *by_number.entry(wave_of(document)).or_default() += &format!("---\n{document}");
    }
    by_number.into_values().collect()
}

fn wave_of(document: &str) -> i32 {
    let Some((_, rest)) = document.split_once("sync-wave: \"") else {
        return 0;
    };
    let (number, _) = rest.split_once('"').unwrap();
    number.parse().unwrap()
}

/// A new namespace lacks its default account for a moment. A refusal over that does not count.
fn refusal_of_pods(project: &Project) -> Option<String> {
    for event in project.get("events")["items"].as_array().unwrap() {
        let message = event["message"].to_string();
        if event["reason"] == "FailedCreate" && !message.contains("/default") {
            return Some(message);
        }
    }
    None
}

/// A quota counts the Pods that run before the change, so they must all be there.
fn await_old_pods(project: &Project, before: &str) {
    if !before.contains("kind: Deployment") {
        return;
    }
    eventually("the live Deployments have their Pods", || {
        let deployments = project.get("deployments");
        deployments["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(has_its_pods)
    });
}

fn has_its_pods(deployment: &Value) -> bool {
    let created = deployment["status"]["replicas"].as_u64().unwrap_or(0);
    deployment["spec"]["replicas"] == created
}

/// Waits for what takes effect only a moment after it is applied.
fn settle(project: &Project, applied: &str) {
    if applied.contains("AdmissionPolicy") {
        project.await_policies();
    }
    if applied.contains("kind: ResourceQuota") {
        await_quota(project, applied);
    }
    if applied.contains("kind: CustomResourceDefinition") {
        await_queue_schema(project);
    }
}

fn await_quota(project: &Project, applied: &str) {
    let has_pods = applied.contains("kind: Deployment");
    eventually("the quota is counted", || {
        let quota = project.get("quota/cap");
        let used = &quota["status"]["used"];
        let is_counted = quota["status"]["hard"] == quota["spec"]["hard"] && used.is_object();
        is_counted && (!has_pods || used["requests.cpu"] != "0")
    });
}

fn await_queue_schema(project: &Project) {
    let crd = project.get(&project.expand("crd/queues.$NS.test"));
    let wanted = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let path = project.expand("--raw=/openapi/v3/apis/$NS.test/v1");
    let name = project.expand("test.$NS.v1.Queue");

    eventually("the CRD's schema is served", || {
        let output = plane().kubectl("admin", &["get", &path], "");
        let served: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        served["components"]["schemas"][&name]["properties"]["spec"] == *wanted
    });
}
