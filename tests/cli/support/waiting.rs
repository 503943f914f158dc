//! Waiting for what takes effect only a moment after the API server has stored it.
//!
//! On a busy machine that moment is long, so no test sleeps or assumes: it watches for the effect.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use super::{ControlPlane, Project, Value, object, project::policy};

const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(100);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(PAUSE);
    }
}

/// A name that no other test has.
pub(super) fn marker() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("marker-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl ControlPlane {
    #[track_caller]
    pub(super) fn await_path(&self, path: &str) {
        eventually(&format!("{path} is served"), || {
            let output = self.kubectl("admin", &["get", "--raw", path], "");
            output.status.success()
        });
    }

    pub fn await_account(&self, namespace: &str) {
        self.await_path(&format!(
            "/api/v1/namespaces/{namespace}/serviceaccounts/default"
        ));
    }

    /// The API server says that it is ready before it has created these.
    pub fn await_system_namespaces(&self) {
        for name in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            self.await_path(&format!("/api/v1/namespaces/{name}"));
        }
    }

    /// Returns once discovery lists a custom kind, and its schema is published.
    pub fn await_kind(&self, api_version: &str, kind: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let schemas = format!("/openapi/v3/apis/{api_version}");
        let resource = format!("{kind}.{version}.{group}");

        eventually(&format!("the schema of {kind} is published"), || {
            let output = self.kubectl("admin", &["get", "--raw", &schemas], "");
            String::from_utf8_lossy(&output.stdout).contains(&format!(".{version}.{kind}\""))
        });
        eventually(&format!("{kind} is served"), || {
            self.kubectl("admin", &["get", &resource], "")
                .status
                .success()
        });
    }
}

impl Project {
    /// Returns once every policy that exists is in force, by adding one more and watching for it.
    pub fn await_policies(&self) {
        let name = marker();
        let selector = format!("objectSelector: {{matchLabels: {{marker: {name}}}}}");
        self.apply(&[], &policy(&name, "podtemplates", &selector, "false"));

        let marked = object(
            "v1",
            "PodTemplate",
            &format!("name: a, labels: {{marker: {name}}}"),
            "template: {spec: {containers: [{name: a, image: a}]}}",
        );
        await_refusal(self.plane, "default", &marked, "denied");
    }

    /// Returns once the API server refuses to create `manifest`, with these words.
    pub fn await_refusal(&self, manifest: &str, words: &str) {
        await_refusal(self.plane, &self.namespace, &self.expand(manifest), words);
    }

    /// Returns once `user` may do this in the project's namespace.
    pub fn await_right(&self, user: &str, verb: &str, resource: &str) {
        let question = [
            "auth",
            "can-i",
            verb,
            resource,
            "--as",
            user,
            "--namespace",
            &self.namespace,
        ];
        eventually(&format!("{user} may {verb} {resource}"), || {
            self.plane.kubectl("admin", &question, "").status.success()
        });
    }

    /// Returns once the controller has written its revision and status to every Deployment.
    pub fn await_deployments(&self) {
        eventually("the controller has seen every Deployment", || {
            let deployments = self.get("deployments");
            deployments["items"]
                .as_array()
                .unwrap()
                .iter()
                .all(is_observed)
        });
    }

    pub fn await_pods(&self, number: usize) {
        eventually("the Pods exist", || self.count("pods") >= number);
    }
}

fn await_refusal(plane: &ControlPlane, namespace: &str, manifest: &str, words: &str) {
    let create = [
        "create",
        "--dry-run=server",
        "--filename=-",
        "--namespace",
        namespace,
    ];
    eventually(&format!("the server says `{words}`"), || {
        let output = plane.kubectl("admin", &create, manifest);
        String::from_utf8_lossy(&output.stderr).contains(words)
    });
}

fn is_observed(deployment: &Value) -> bool {
    let metadata = &deployment["metadata"];
    deployment["status"]["observedGeneration"] == metadata["generation"]
        && metadata["annotations"]["deployment.kubernetes.io/revision"].is_string()
}
