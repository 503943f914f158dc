//! etcd, kube-apiserver and kube-controller-manager, started once for all tests.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{Arc, LazyLock, Mutex},
};

use super::{Value, certificates, http, json, object, project::output_with, webhook};

/// Each user's token is its name. `ci` is the checker, and `limited` and `throttled` have only
/// what a test grants.
const TOKENS: &str = "\
admin,admin,1,system:masters
ci,ci,2,system:masters
limited,limited,3
throttled,throttled,4
";

const AUDIT_POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: [ci, limited]
    verbs: [create, update, patch, delete, deletecollection]
";

const ETCD_FLAGS: &str = "
    --data-dir=etcd
    --listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0
    --listen-peer-urls=unix://peer:0";

/// The server allocates the lowest addresses and ports last. So a fixture may name a clusterIP in
/// 10.96.0.0/24, or a nodePort up to 30085, as long as no other fixture names the same.
const API_SERVER_FLAGS: &str = "
    --etcd-servers=unix://etcd:0
    --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
    --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
    --service-account-key-file=server.crt --service-account-signing-key-file=server.key
    --service-account-issuer=https://localhost
    --token-auth-file=tokens.csv --authorization-mode=RBAC
    --service-cluster-ip-range=10.96.0.0/16 --enable-aggregator-routing
    --audit-policy-file=audit.yaml --audit-log-path=audit.log";

/// In this release, admission policies are beta and off by default.
const BETA_POLICIES_MINOR: u32 = 29;
const BETA_POLICIES_FLAGS: &str = "
    --feature-gates=ValidatingAdmissionPolicy=true
    --runtime-config=admissionregistration.k8s.io/v1beta1=true";

const CONTROLLER_FLAGS: &str = "
    --controllers=deployment,replicaset,statefulset,job,serviceaccount,resourcequota
    --controllers=clusterrole-aggregation
    --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=500";

/// Reads process ids until its input closes. Then it ends them, and removes the folder `$0`.
const WATCHDOG: &str = r#"
    while read -r id; do ids="$ids $id"; done
    kill -KILL $ids
    sleep 1
    rm -rf "$0""#;

/// A real API server on loopback, with its files in `folder`.
pub struct ControlPlane {
    pub folder: PathBuf,
    pub port: u16,
    pub minor: u32,
    pub client_tls: Arc<rustls::ClientConfig>,
    pub server_tls: Arc<rustls::ServerConfig>,
    pub webhook_url: String,
    /// A static is never dropped, so this cleans up when its pipe closes.
    watchdog: Mutex<Child>,
}

/// The control plane that the tests share.
pub fn plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> =
        LazyLock::new(|| ControlPlane::start_with_controllers(""));
    &PLANE
}

impl ControlPlane {
    /// It also has the test webhooks, and the namespace `stand-in`. `flags` are more of
    /// kube-controller-manager's.
    pub fn start_with_controllers(flags: &str) -> Self {
        let plane = Self::start();

        let kubeconfig = plane.kubeconfig("admin");
        let kubeconfig = kubeconfig.display();
        let flags = format!("{CONTROLLER_FLAGS} {flags} --kubeconfig={kubeconfig}");
        plane.spawn("kube-controller-manager", &flags);

        let stand_in = object("v1", "Namespace", "name: stand-in", "");
        let manifests = webhook::configurations(&plane) + &stand_in;
        plane.admin(&["create", "--filename=-"], &manifests);

        plane.await_account("stand-in");
        plane.await_account("default");
        webhook::await_in_force(&plane);
        plane
    }

    /// Without controllers or webhooks. Only a test that breaks the whole cluster starts its own.
    pub fn start() -> Self {
        let folder = tempfile::TempDir::with_prefix("kubevet-test-")
            .unwrap()
            .keep();
        let tls = certificates::write_all(&folder);
        fs::write(folder.join("tokens.csv"), TOKENS).unwrap();
        fs::write(folder.join("audit.yaml"), AUDIT_POLICY).unwrap();

        let plane = Self {
            watchdog: start_watchdog(&folder).into(),
            folder,
            minor: installed_minor(),
            port: http::free_port(),
            client_tls: tls.client,
            server_tls: tls.server.clone(),
            webhook_url: webhook::start(tls.server),
        };

        let mut flags = format!("{API_SERVER_FLAGS} --secure-port={}", plane.port);
        if plane.minor == BETA_POLICIES_MINOR {
            flags += BETA_POLICIES_FLAGS;
        }
        plane.spawn("etcd", ETCD_FLAGS);
        plane.spawn("kube-apiserver", &flags);

        plane.await_path("/readyz");
        plane
    }

    pub fn spawn(&self, program: &str, flags: &str) {
        let mut command = Command::new(program);
        command
            .args(flags.split_whitespace())
            .env("ETCD_UNSAFE_NO_FSYNC", "true");
        self.supervise(program, &mut command);
    }

    /// Starts a server that ends with the tests. `name` is that of its log.
    #[expect(clippy::zombie_processes, reason = "the watchdog ends it")]
    pub fn supervise(&self, name: &str, command: &mut Command) {
        let log = fs::File::create(self.folder.join(format!("{name}.log"))).unwrap();
        let child = command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("run scripts/test, which installs the programs");

        let watchdog = self.watchdog.lock().unwrap();
        writeln!(watchdog.stdin.as_ref().unwrap(), "{}", child.id()).unwrap();
    }

    /// Kills the servers.
    pub fn stop(&self) {
        self.watchdog.lock().unwrap().wait().unwrap();
    }

    pub fn policies_api(&self) -> &'static str {
        if self.minor == BETA_POLICIES_MINOR {
            "v1beta1"
        } else {
            "v1"
        }
    }

    /// For a kubeconfig's `cluster`.
    pub fn cluster_entry(&self) -> Value {
        json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.folder.join("ca.crt"),
        })
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.write_kubeconfig(token, None)
    }

    /// An administrator's, whose context has this namespace.
    pub fn kubeconfig_in(&self, namespace: &str) -> PathBuf {
        self.write_kubeconfig("admin", Some(namespace))
    }

    fn write_kubeconfig(&self, token: &str, namespace: Option<&str>) -> PathBuf {
        static WRITING: Mutex<()> = Mutex::new(());
        let _alone = WRITING.lock();

        let name = namespace.map_or(token.into(), |namespace| format!("{token}-in-{namespace}"));
        let path = self.folder.join(format!("{name}.kubeconfig"));
        if !path.exists() {
            let mut config = kubeconfig(&self.cluster_entry(), &json!({"token": token}));
            if let Some(namespace) = namespace {
                config["contexts"][0]["context"]["namespace"] = namespace.into();
            }
            fs::write(&path, config.to_string()).unwrap();
        }
        path
    }

    pub fn kubectl(&self, token: &str, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new("kubectl");
        command
            .env("KUBECONFIG", self.kubeconfig(token))
            .env("KUBECACHEDIR", self.folder.join("cache"))
            .args(arguments);
        output_with(&mut command, input.as_bytes())
    }

    /// What kubectl prints for an administrator. It must succeed.
    #[track_caller]
    pub fn admin(&self, arguments: &[&str], input: &str) -> String {
        let output = self.kubectl("admin", arguments, input);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "kubectl {arguments:?}: {complaint}"
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The URL of every write that the checker has sent so far.
    pub fn audited_writes(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("audit.log")).unwrap();
        log.lines()
            // The server may be halfway through the last line.
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .map(|event| event["requestURI"].as_str().unwrap().to_owned())
            .filter(|url| !url.contains("/selfsubject"))
            .collect()
    }

    #[track_caller]
    pub fn assert_only_dry_runs_were_sent(&self) {
        for url in self.audited_writes() {
            assert!(url.contains("dryRun=All"), "a real write to {url}");
        }
    }
}

/// With one context, `test`.
pub fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    })
}

fn start_watchdog(folder: &Path) -> Child {
    Command::new("sh")
        .args(["-c", WATCHDOG])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// 34, for `Kubernetes v1.34.1`.
fn installed_minor() -> u32 {
    let output = Command::new("kube-apiserver")
        .arg("--version")
        .output()
        .expect("kube-apiserver is not on PATH; run scripts/test");
    let version = String::from_utf8_lossy(&output.stdout);
    version.split('.').nth(1).unwrap().parse().unwrap()
}
