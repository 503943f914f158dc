//! A real Argo CD: redis, the repo server and the two controllers.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::symlink,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use super::stage::{ARGOCD_API, ARGOCD_NAMESPACE};
use crate::support::{ControlPlane, Value, http::free_port, items, json};

const REFRESH: &str = "argocd.argoproj.io/refresh";
const REFRESH_OF_A_SET: &str = "argocd.argoproj.io/application-set-refresh";

const PAUSE: Duration = Duration::from_millis(500);
const POLLS_BETWEEN_REMINDERS: u32 = 20;
/// An ApplicationSet's error that is still there after so many polls is not the last commit's.
const POLLS_FOR_A_LASTING_ERROR: u32 = 10;
const RETRIES: u64 = 2;
/// Argo CD shows nowhere that it has read its settings.
const TIME_TO_READ_SETTINGS: Duration = Duration::from_secs(5);

pub struct ArgoCd {
    plane: &'static ControlPlane,
}

impl ArgoCd {
    pub fn start(plane: &'static ControlPlane) -> Self {
        let argocd = Self { plane };
        let redis = free_port();
        let repo_server = free_port();
        plane.spawn("redis-server", &format!("--bind 127.0.0.1 --port {redis}"));

        argocd.spawn(
            "argocd-repo-server",
            &format!(
                "--address=127.0.0.1 --port={repo_server} --disable-tls --redis=127.0.0.1:{redis}
                 --metrics-address=127.0.0.1 --metrics-port={}",
                free_port()
            ),
        );
        argocd.spawn(
            "argocd-application-controller",
            &format!(
                "--repo-server=127.0.0.1:{repo_server} --repo-server-plaintext --app-resync=0
                 --redis=127.0.0.1:{redis} --commit-server=127.0.0.1:{} --metrics-port={}",
                free_port(),
                free_port()
            ),
        );
        argocd.spawn(
            "argocd-applicationset-controller",
            &format!(
                "--argocd-repo-server=127.0.0.1:{repo_server} --repo-server-plaintext
                 --metrics-addr=0 --probe-addr=0 --webhook-addr=127.0.0.1:{}",
                free_port()
            ),
        );
        argocd
    }

    /// One program is all of Argo CD's servers, and a variable says which.
    fn spawn(&self, server: &str, flags: &str) {
        let home = self.plane.folder.join("argocd");
        fs::create_dir_all(&home).unwrap();

        let folders = [
            "HOME",
            "TMPDIR",
            "ARGOCD_TLS_DATA_PATH",
            "ARGOCD_SSH_DATA_PATH",
            "ARGOCD_PLUGINSOCKFILEPATH",
        ];
        let mut command = Command::new("argocd");
        command
            .args(flags.split_whitespace())
            .env_clear()
            .env("PATH", self.path_with_helm3())
            .envs(folders.map(|variable| (variable, &home)))
            .env("KUBECONFIG", self.plane.kubeconfig_in(ARGOCD_NAMESPACE))
            .env("ARGOCD_BINARY_NAME", server)
            .env("ARGOCD_FAKE_IN_CLUSTER", "true")
            .env("ARGOCD_GPG_ENABLED", "false")
            .env("ARGOCD_SYNC_WAVE_DELAY", "1");
        self.plane.supervise(server, &mut command);
    }

    /// Argo CD 3.4 comes with Helm 3.
    fn path_with_helm3(&self) -> String {
        let folder = self.plane.folder.join("helm3");
        if fs::create_dir(&folder).is_ok() {
            symlink(which::which("helm3").unwrap(), folder.join("helm")).unwrap();
        }
        format!("{}:{}", folder.display(), env::var("PATH").unwrap())
    }

    pub fn await_settings(&self) {
        thread::sleep(TIME_TO_READ_SETTINGS);
    }

    /// Has the declarations with `mark` in their name generate and sync, and then those that they
    /// bring. One that takes longer than `patience` hangs.
    pub fn deploy(&self, mark: &str, patience: Duration) -> Result<(), String> {
        let mut outcomes = BTreeMap::new();
        let mut last = String::new();
        loop {
            let mut paths = declarations(self.plane, mark).into_iter();
            let Some(path) = paths.find(|path| !outcomes.contains_key(path)) else {
                break;
            };
            outcomes.insert(path.clone(), self.reconcile(&path, patience));
            last = path;
        }

        // A later one may have brought what an earlier one needs.
        for (path, outcome) in &mut outcomes {
            if outcome.is_err() && *path != last {
                *outcome = self.reconcile(path, patience);
            }
        }
        let failures: Vec<_> = outcomes.into_values().filter_map(Result::err).collect();
        error_of(&failures)
    }

    fn reconcile(&self, path: &str, patience: Duration) -> Result<(), String> {
        if path.contains("/applicationsets/") {
            self.generate(path, patience)
        } else {
            self.sync(path, patience)
        }
    }

    fn generate(&self, path: &str, patience: Duration) -> Result<(), String> {
        self.annotate(path, REFRESH_OF_A_SET, "true");

        // Where a generator fails, the request to refresh stays.
        let mut polls_with_an_error = 0;
        let set = self.watch(path, patience, |set| {
            polls_with_an_error += u32::from(conditions(set, &["ErrorOccurred"]).is_err());
            !is_annotated(set, REFRESH_OF_A_SET) || polls_with_an_error > POLLS_FOR_A_LASTING_ERROR
        })?;
        conditions(&set, &["ErrorOccurred"])
    }

    /// A refresh checks the Application, and starts an automated sync. Without one, it is synced by
    /// hand.
    fn sync(&self, path: &str, patience: Duration) -> Result<(), String> {
        self.annotate(path, REFRESH, "normal");
        let application = self.watch(path, patience, |app| !is_annotated(app, REFRESH))?;

        // A sync would bring back what its deletion has just removed.
        if application["metadata"]["deletionTimestamp"].is_string() {
            return Ok(());
        }
        conditions(&application, &["InvalidSpecError"])?;
        let policy = &application["spec"]["syncPolicy"];
        if policy["automated"].is_object() {
            conditions(&application, &["ComparisonError", "SyncError"])?;
        }
        if application["operation"].is_null() {
            let operation = json!({
                "sync": {"syncOptions": policy["syncOptions"], "prune": policy["automated"]["prune"]},
                "retry": {"limit": RETRIES, "backoff": {"duration": "1s", "factor": 1}},
            });
            let start = json!({"operation": operation, "status": {"operationState": null}});
            self.plane.patch(path, &start);
        }

        let application = self.watch(path, patience, |app| {
            let retries = app["status"]["operationState"]["retryCount"].as_u64();
            app["operation"].is_null() || retries > Some(RETRIES)
        })?;
        if application.is_null() || application["status"]["operationState"]["phase"] == "Succeeded"
        {
            return Ok(());
        }
        Err(state_of_the_sync(&application))
    }

    /// Returns the object once it is as wanted, or null once it is deleted.
    fn watch(
        &self,
        path: &str,
        patience: Duration,
        mut is_as_wanted: impl FnMut(&Value) -> bool,
    ) -> Result<Value, String> {
        let started = Instant::now();
        let mut polls = 0;
        loop {
            thread::sleep(PAUSE);
            let object = self.plane.read(path);
            if is_as_wanted(&object) {
                return Ok(object);
            }
            if started.elapsed() > patience {
                return Err(format!("it never ends: {}", state_of_the_sync(&object)));
            }

            // A busy controller can miss a change to an object that it is writing to.
            polls += 1;
            if polls % POLLS_BETWEEN_REMINDERS == 0 {
                self.annotate(path, "example.com/reminder", &polls.to_string());
            }
        }
    }

    fn annotate(&self, path: &str, key: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.plane.patch(path, &patch);
    }
}

/// The paths of the ApplicationSets and then of the Applications with `mark` in their name.
pub fn declarations(plane: &ControlPlane, mark: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for resource in ["applicationsets", "applications"] {
        for object in items(&plane.read(&format!("{ARGOCD_API}/{resource}"))) {
            let name = object["metadata"]["name"].as_str().unwrap();
            if name.contains(mark) {
                paths.push(format!("{ARGOCD_API}/{resource}/{name}"));
            }
        }
    }
    paths
}

fn is_annotated(object: &Value, key: &str) -> bool {
    object["metadata"]["annotations"][key].is_string()
}

/// Fails with the messages of the conditions of these types.
fn conditions(object: &Value, types: &[&str]) -> Result<(), String> {
    let mut messages = Vec::new();
    for condition in object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
    {
        if types.iter().any(|name| condition["type"] == *name) && condition["status"] != "False" {
            messages.push(condition["message"].as_str().unwrap().to_owned());
        }
    }
    error_of(&messages)
}

fn error_of(failures: &[String]) -> Result<(), String> {
    if failures.is_empty() {
        return Ok(());
    }
    Err(failures.join("; "))
}

fn state_of_the_sync(application: &Value) -> String {
    let state = &application["status"]["operationState"];
    let mut words = state["message"].to_string();
    for resource in state["syncResult"]["resources"]
        .as_array()
        .into_iter()
        .flatten()
    {
        if resource["status"] == "SyncFailed" || resource["hookPhase"] == "Failed" {
            let [kind, name, message] = ["kind", "name", "message"].map(|key| &resource[key]);
            words += &format!(" {kind} {name}: {message}");
        }
    }
    words
}
