//! A case as a git repository with a remote, and the deploys of its two commits.

use std::{
    fs, iter,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use regex::{Captures, Regex};

use super::{
    argocd::declarations,
    by_hand,
    case::{Case, Deployer, Files, Outcome},
    helm::{self, Commit},
    kubelet, record, short_form,
    stage::{ARGOCD_NAMESPACE, stage},
};
use crate::support::{Project, Run, Value, eventually, items, json};

const PATIENCE: Duration = Duration::from_secs(120);
/// For a deploy that is on record as one that fails.
const SHORT_PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(500);
const POLLS_FOR_A_LASTING_OBSTACLE: u32 = 8;
/// For kubectl, since a new CRD needs a moment.
const ATTEMPTS: usize = 4;
const CHART_FILE: &str = "chart/Chart.yaml";

pub struct Repository<'a> {
    case: &'a Case,
    pub project: Project,
}

impl<'a> Repository<'a> {
    pub fn with_first_commit_deployed(case: &'a Case) -> Self {
        let mut repository = Self {
            case,
            project: new_project(case),
        };
        repository.fill_the_cluster();
        repository.publish_the_first_commit();

        if !case.before.is_empty() {
            repository.deploy_the_first_commit();
        }
        for revision in &case.history {
            helm::store(case, &repository.project, revision);
        }
        repository.kubectl(&case.drift);
        repository.settle();
        repository
    }

    pub fn commit_the_change(&self) {
        self.commit(&self.case.change, &self.case.application);
    }

    pub fn check(&self) -> Run {
        let mut arguments = vec!["check", "--format=json", "--allow-remote=none"];
        let release = format!("--release-name={}", self.case.release);
        match self.case.deployer {
            Deployer::Helm3 | Deployer::Helm4 => {
                arguments.extend(["chart", "--deployer=helm", "--namespace=$NS", &release]);
                arguments.extend(self.case.helm_flags.iter().map(String::as_str));
            }
            Deployer::Kubectl => arguments.extend(["--deployer=kubectl", "--namespace=$NS"]),
            Deployer::Argocd | Deployer::Flux => arguments.push("--changed-since=$BASE"),
        }
        arguments.extend(self.case.flags.iter().map(String::as_str));
        self.project.kubevet(&arguments)
    }

    pub fn deploy_the_change(&self) -> Result<(), String> {
        let patience = match self.case.outcome {
            Outcome::Pass if !self.case.stalls => PATIENCE,
            _ => SHORT_PATIENCE,
        };
        self.project.git(&["push", "origin", "main"]);

        let deploy = self.deploy(patience).and_then(|()| {
            if self.case.restart {
                self.project
                    .admin(&["rollout", "restart", "deployment"], "");
            }
            self.await_rollout(patience, self.expected_obstacle())
        });
        let obstacles = kubelet::obstacles(stage().plane, &self.project.namespace);
        deploy.map_err(|failure| format!("{failure} {obstacles:?}"))
    }

    fn fill_the_cluster(&self) {
        if !self.case.namespace_is_missing {
            self.project.create_namespace();
        }
        if self.case.cluster.is_null() {
            return;
        }
        let file = self.project.outside.join("cluster.yaml");
        fs::write(&file, self.text_of(&self.case.cluster)).unwrap();
        self.apply(&file.display().to_string(), &self.project.namespace)
            .unwrap();
    }

    fn publish_the_first_commit(&mut self) {
        let project = &self.project;
        project.git(&["init", "--initial-branch=main"]);
        project.git(&[
            "init",
            "--initial-branch=main",
            "--bare",
            "$OUTSIDE/shop.git",
        ]);
        project.git(&["remote", "add", "origin", "$REPO"]);
        project.git(&["remote", "set-url", "--push", "origin", "$OUTSIDE/shop.git"]);

        let base = if self.case.before.is_empty() {
            project.write("README.md", "").commit()
        } else {
            let application = self.case.application_before.as_ref();
            self.commit(
                &self.case.before,
                application.unwrap_or(&self.case.application),
            )
        };

        for (branch, files) in &self.case.branches {
            project.git(&["switch", "--create", branch]);
            self.write(files);
            project.commit();
            project.git(&["switch", "main"]);
        }
        project.git(&["push", "--all", "origin"]);
        project.git(&["remote", "set-head", "origin", "main"]);
        self.project.define("$BASE", &base);
    }

    /// With the files that go without saying.
    fn commit(&self, files: &Files, application: &Value) -> String {
        let mut all = Files::new();
        if self.case.deployer == Deployer::Argocd && !application.is_null() {
            let mut usual = short_form::in_full(&json!({"Application": "$NS"}));
            json_patch::merge(&mut usual, application);
            all.insert("argocd/application.yaml".into(), usual);
        }
        if self.case.deployer == Deployer::Flux && !self.project.root.join("flux").exists() {
            all.insert("flux/source.yaml".into(), json!({"GitRepository": "shop"}));
        }
        if self.case.is_deployed_by_helm() && !self.project.root.join(CHART_FILE).exists() {
            all.insert(
                CHART_FILE.into(),
                "{apiVersion: v2, name: shop, version: 1.0.0}".into(),
            );
        }
        all.extend(files.clone());

        self.write(&all);
        let commit = self.project.commit();
        // A checkout has no empty folders.
        self.project.git(&["clean", "--force", "-d"]);
        commit
    }

    fn write(&self, files: &Files) {
        for (path, file) in files {
            let path = self.project.expand(path);
            if file.is_null() {
                fs::remove_file(self.project.root.join(path)).unwrap();
            } else {
                self.project.write(&path, &self.text_of(file));
            }
        }
    }

    fn text_of(&self, file: &Value) -> String {
        let text = self.project.expand(&short_form::as_text(file));
        let filling = |found: &Captures<'_>| match (&found[1], found[2].parse().unwrap()) {
            ("FILL", length) => "x".repeat(length),
            (_, length) => iter::repeat_with(fastrand::alphanumeric)
                .take(length)
                .collect(),
        };
        let fill = Regex::new(r"\$(FILL|NOISE)(\d+)").unwrap();
        fill.replace_all(&text, filling).into()
    }

    fn deploy_the_first_commit(&self) {
        match (self.case.deployer, &stage().argocd) {
            (Deployer::Argocd, None) => {
                self.apply("argocd", ARGOCD_NAMESPACE).unwrap();
                by_hand::sync_applications(&self.project);
            }
            (Deployer::Flux, _) => {
                self.apply("flux", &self.project.namespace).unwrap();
                by_hand::reconcile_kustomizations(&self.project);
            }
            (Deployer::Helm3 | Deployer::Helm4, _) => {}
            (Deployer::Argocd | Deployer::Kubectl, _) => self.deploy(PATIENCE).unwrap(),
        }
        if self.case.is_deployed_by_helm() {
            let deploy = helm::deploy(self.case, &self.project, Commit::First);
            assert_eq!(deploy.is_err(), self.case.before_fails, "{deploy:?}");
        }

        let is_stuck = self.case.before_fails && self.case.deployer == Deployer::Kubectl;
        let rollout = self.await_rollout(PATIENCE, is_stuck.then_some(&self.case.mentions));
        assert_eq!(rollout.is_err(), is_stuck, "{rollout:?}");
    }

    fn deploy(&self, patience: Duration) -> Result<(), String> {
        let namespace = &self.project.namespace;
        match (self.case.deployer, &stage().argocd) {
            (Deployer::Argocd, Some(argocd)) => {
                self.apply("argocd", ARGOCD_NAMESPACE)?;
                argocd.deploy(namespace, patience)
            }
            (Deployer::Flux, _) => {
                self.apply("flux", namespace)?;
                helm::deploy(self.case, &self.project, Commit::Change)
            }
            (Deployer::Helm3 | Deployer::Helm4, _) => {
                helm::deploy(self.case, &self.project, Commit::Change)
            }
            (Deployer::Argocd | Deployer::Kubectl, _) => self.apply("app", namespace),
        }
    }

    fn apply(&self, path: &str, default_namespace: &str) -> Result<(), String> {
        let plane = stage().plane;
        let kubeconfig = plane.kubeconfig_in(default_namespace);
        let kubeconfig = kubeconfig.to_str().unwrap();
        let command = [
            "apply",
            "--kubeconfig",
            kubeconfig,
            "--recursive",
            "--filename",
            path,
        ];

        let mut run = self.project.run("kubectl", &command, "");
        for _ in 1..ATTEMPTS {
            if run.code != 0 {
                thread::sleep(PAUSE);
                run = self.project.run("kubectl", &command, "");
            }
        }
        if run.code != 0 {
            return Err(run.stderr);
        }
        Ok(())
    }

    fn expected_obstacle(&self) -> Option<&str> {
        let fails = self.case.stalls || self.case.outcome != Outcome::Pass;
        fails.then_some(&self.case.mentions)
    }

    /// An `obstacle` is a pattern for what ends the wait, once it has lasted.
    fn await_rollout(&self, patience: Duration, obstacle: Option<&str>) -> Result<(), String> {
        if !self.case.awaits_its_rollout() {
            return Ok(());
        }
        let (plane, namespace) = (stage().plane, &self.project.namespace);
        let is_blocked = |pattern| {
            let said = kubelet::obstacles(plane, namespace).join(" ");
            !said.is_empty() && record::matches(&self.project, pattern, &said)
        };

        let started = Instant::now();
        let mut polls_blocked = 0;
        while !kubelet::have_all_rolled_out(plane, namespace) {
            if obstacle.is_some_and(is_blocked) {
                polls_blocked += 1;
            }
            if polls_blocked > POLLS_FOR_A_LASTING_OBSTACLE || started.elapsed() > patience {
                return Err("it never rolls out".into());
            }
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Waits for what takes effect only a moment after it is applied.
    fn settle(&self) {
        let plane = stage().plane;
        let namespace = &self.project.namespace;
        let deployed = json!([self.case.cluster, self.case.before]).to_string();

        if deployed.contains("AdmissionPolicy") {
            self.project.await_policies();
        }
        if deployed.contains("CustomResourceDefinition") {
            plane.await_kind(&format!("{namespace}.example.com/v1"), "Widget");
        }
        if deployed.contains("ResourceQuota") {
            eventually("the quotas are counted", || are_counted(namespace));
        }
    }

    fn kubectl(&self, commands: &[Vec<String>]) {
        let kubeconfig = stage().plane.kubeconfig_in(&self.project.namespace);
        for command in commands {
            let mut arguments = vec!["--kubeconfig", kubeconfig.to_str().unwrap()];
            arguments.extend(command.iter().map(String::as_str));
            self.project.run("kubectl", &arguments, "").exits(0);
        }
    }
}

/// Argo CD would go on refreshing the Applications of every case that has ended.
impl Drop for Repository<'_> {
    fn drop(&mut self) {
        let plane = stage().plane;
        for path in declarations(plane, &self.project.namespace) {
            plane.patch(&path, &json!({"metadata": {"finalizers": null}}));
            plane.delete(&path);
        }
        self.kubectl(&self.case.cleanup);
    }
}

fn new_project(case: &Case) -> Project {
    static COUNT: AtomicUsize = AtomicUsize::new(0);

    // No name may be a part of another.
    let namespace = format!("case-{:04}", COUNT.fetch_add(1, Ordering::Relaxed));
    let mut project = Project::on(stage().plane, &namespace);

    // Flux takes no URL of a folder.
    let url = match case.deployer {
        Deployer::Flux => format!("https://git.invalid/{namespace}.git"),
        _ => project.expand("file://$OUTSIDE/shop.git"),
    };
    project.define("$REPO", &url);

    let is_for_a_real_argocd = case.deployer == Deployer::Argocd && stage().argocd.is_some();
    if case.deployer == Deployer::Helm3 || is_for_a_real_argocd {
        project.use_helm3();
    }
    project
}

/// A quota that limits Pods shows by their count whether it is up to date.
fn are_counted(namespace: &str) -> bool {
    let read = |resource| {
        let path = format!("/api/v1/namespaces/{namespace}/{resource}");
        stage().plane.read(&path)
    };
    let pods = items(&read("pods")).len().to_string();

    items(&read("resourcequotas")).iter().all(|quota| {
        let counted = quota["status"]["used"].get("pods");
        quota["status"]["hard"] == quota["spec"]["hard"]
            && counted.is_none_or(|count| *count == pods)
    })
}
