//! etcd, kube-apiserver and kube-controller-manager, started once for all tests.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    sync::{Arc, LazyLock, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;

use super::{Value, eventually, http, json, object, webhook};

/// Each user's token is its name. `ci` is the checker, and `limited` and `throttled` have only what a test grants.
const TOKENS: &str = "admin,admin,1,system:masters\nci,ci,2,system:masters\nlimited,limited,3\nthrottled,throttled,4\n";
const CONTROLLERS: &str =
    "deployment,replicaset,statefulset,job,serviceaccount,resourcequota,clusterrole-aggregation";

pub struct ControlPlane {
    pub folder: PathBuf,
    pub port: u16,
    pub minor: u32,
    pub client_tls: Arc<rustls::ClientConfig>,
    pub webhook_url: String,
    /// A static is never dropped, so this ends the servers and removes the folder when its pipe closes.
    watchdog: Mutex<Child>,
}

pub fn plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig("admin").display());
        plane.spawn("kube-controller-manager", &format!("{kubeconfig} --leader-elect=false --secure-port=0 --controllers={CONTROLLERS} --kube-api-qps=500 --kube-api-burst=500"));
        plane.admin(
            &["create", "--filename=-"],
            &(webhook::configurations(&plane) + &object("v1", "Namespace", "name: stand-in", "")),
        );
        plane.await_account("stand-in");
        plane
    });
    &PLANE
}

impl ControlPlane {
    /// Without controllers or webhooks. Only a test that breaks the whole cluster starts one of its own.
    pub fn start() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("kubevet-test-")
            .tempdir()
            .unwrap()
            .keep();
        let (client_tls, server_tls) = write_certificates(&folder);
        fs::write(folder.join("tokens.csv"), TOKENS).unwrap();
        let rule = json!({"level": "Metadata", "users": ["ci", "limited"], "verbs": ["create", "update", "patch", "delete", "deletecollection"]});
        fs::write(folder.join("audit.json"), json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]}).to_string()).unwrap();
        let script =
            r#"while read -r id; do ids="$ids $id"; done; kill -KILL $ids; sleep 1; rm -rf "$0""#;
        let watchdog = Command::new("sh")
            .args(["-c", script])
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let version = Command::new("kube-apiserver")
            .arg("--version")
            .output()
            .expect("kube-apiserver is not on PATH; run scripts/test")
            .stdout;
        let minor = String::from_utf8_lossy(&version)
            .split('.')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        let plane = Self {
            folder,
            port: http::free_port(),
            minor,
            client_tls,
            webhook_url: webhook::start(server_tls),
            watchdog: watchdog.into(),
        };
        plane.spawn("etcd", "--data-dir=etcd --listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0 --listen-peer-urls=unix://peer:0");
        let gates = if minor == 29 {
            "--feature-gates=ValidatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"
        } else {
            ""
        };
        plane.spawn("kube-apiserver", &format!(
            "--etcd-servers=unix://etcd:0 --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --tls-cert-file=server.crt --tls-private-key-file=server.key \
             --client-ca-file=ca.crt --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
             --service-account-issuer=https://localhost --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/16 --enable-aggregator-routing --audit-policy-file=audit.json \
             --audit-log-path=audit.log {gates}",
            plane.port
        ));
        eventually("the API server is ready", || {
            plane
                .kubectl("admin", &["get", "--raw=/readyz"], "")
                .status
                .success()
        });
        plane
    }

    #[expect(clippy::zombie_processes, reason = "the watchdog ends it")]
    fn spawn(&self, program: &str, arguments: &str) {
        let log = fs::File::create(self.folder.join(format!("{program}.log"))).unwrap();
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.folder)
            .env("ETCD_UNSAFE_NO_FSYNC", "true");
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("run scripts/test, which installs the programs");
        writeln!(
            self.watchdog.lock().unwrap().stdin.as_ref().unwrap(),
            "{}",
            child.id()
        )
        .unwrap();
    }

    /// Kills the servers.
    pub fn stop(&self) {
        self.watchdog.lock().unwrap().wait().unwrap();
    }

    pub fn policies_api(&self) -> &'static str {
        if self.minor == 29 { "v1beta1" } else { "v1" }
    }

    pub fn cluster_entry(&self) -> Value {
        json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.folder.join("ca.crt")})
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        static WRITING: Mutex<()> = Mutex::new(());
        let (path, _alone) = (
            self.folder.join(format!("{token}.kubeconfig")),
            WRITING.lock(),
        );
        if !path.exists() {
            fs::write(
                &path,
                kubeconfig(&self.cluster_entry(), &json!({"token": token})),
            )
            .unwrap();
        }
        path
    }

    pub fn kubectl(&self, token: &str, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new("kubectl");
        command
            .env("KUBECONFIG", self.kubeconfig(token))
            .env("KUBECACHEDIR", self.folder.join("cache"))
            .args(arguments);
        super::project::output_with(&mut command, input.as_bytes())
    }

    #[track_caller]
    pub fn admin(&self, arguments: &[&str], input: &str) -> String {
        let output = self.kubectl("admin", arguments, input);
        assert!(
            output.status.success(),
            "kubectl {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn await_account(&self, namespace: &str) {
        let path = format!("--raw=/api/v1/namespaces/{namespace}/serviceaccounts/default");
        eventually("the default account exists", || {
            self.kubectl("admin", &["get", &path], "").status.success()
        });
    }

    /// The URL of every write that the checker has sent so far.
    pub fn audited_writes(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("audit.log")).unwrap();
        let events = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events
            .map(|event| event["requestURI"].as_str().unwrap().to_owned())
            .filter(|url| !url.contains("/selfsubject"))
            .collect()
    }
}

/// With one context, `test`.
pub fn kubeconfig(cluster: &Value, user: &Value) -> String {
    json!({"apiVersion": "v1", "kind": "Config", "current-context": "test", "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}], "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})
    .to_string()
}

fn write_certificates(
    folder: &std::path::Path,
) -> (Arc<rustls::ClientConfig>, Arc<rustls::ServerConfig>) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.join("ca.crt"), authority.pem()).unwrap();
    let issue = |name: &str| {
        let (mut parameters, key) = (
            CertificateParams::new(["127.0.0.1".into(), "api.test".into()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        let certificate = parameters.signed_by(&key, &authority).unwrap();
        fs::write(folder.join(format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
        (certificate, key)
    };
    let ((certificate, key), _) = (issue("server"), issue("certified"));
    #[expect(deprecated, reason = "the provider that the binary uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let server = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)
        .unwrap();
    (
        rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
            .into(),
        server.into(),
    )
}
