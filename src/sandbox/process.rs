//! Starts the two programs in a private folder, and makes sure that neither outlives kubevet.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{Programs, Spec, minor_of, seal};
use crate::cluster::Writer;

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// etcd has no token of its own, so it listens on sockets in the private folder. It insists on `host:port` names.
const ETCD_URL: &str = "unix://etcd:0";
/// Reads process ids until its pipe closes, which happens however kubevet ends, even by SIGKILL.
const WATCHDOG: &str = r#"while read -r id; do ids="$ids $id"; done; kill -KILL $ids; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;

pub struct ControlPlane {
    pub port: u16,
    pub certificate: Vec<u8>,
    pub token: String,
    children: Vec<(&'static str, Child)>,
    watchdog: Child,
    folder: TempDir,
}

impl ControlPlane {
    pub fn spawn(programs: &Programs, spec: &Spec) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("kubevet-sandbox-")
            .permissions(private)
            .tempdir()?;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let token = crate::system::files::random_token()?;
        for (name, contents) in [
            ("server.crt", identity.cert.pem()),
            ("server.key", identity.signing_key.serialize_pem()),
            (
                "tokens.csv",
                format!("{token},kubevet,kubevet,system:masters\n"),
            ),
            ("egress.json", seal::egress_configuration().to_string()),
        ] {
            fs::write(folder.path().join(name), contents)?;
        }
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut plane = Self {
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            certificate: identity.cert.der().to_vec(),
            token,
            children: Vec::new(),
            watchdog: watchdog
                .process_group(0)
                .spawn()
                .context("cannot start /bin/sh")?,
            folder,
        };
        let etcd = [
            "--data-dir=etcd".into(),
            format!("--listen-client-urls={ETCD_URL}"),
            format!("--advertise-client-urls={ETCD_URL}"),
            "--listen-peer-urls=unix://peer:0".into(),
            "--heartbeat-interval=10".into(),
            "--election-timeout=100".into(),
        ];
        plane.run("etcd", &programs.etcd, &etcd)?;
        // The API server backs off for a second if its first attempt to reach etcd fails.
        let (socket, started) = (plane.folder.path().join("etcd:0"), Instant::now());
        while !socket.exists() && started.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(5));
        }
        plane.run(
            "kube-apiserver",
            &programs.apiserver,
            &apiserver_flags(plane.port, spec, &programs.version),
        )?;
        Ok(plane)
    }

    fn run(&mut self, name: &'static str, program: &Path, arguments: &[String]) -> Result<()> {
        let log = File::create(self.folder.path().join(format!("{name}.log")))?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env_clear();
        // Variables, since a version that lacks one of these settings ignores it, and would refuse the flag.
        command
            .env("ETCD_UNSAFE_NO_FSYNC", "true")
            .env("GOGC", "200");
        // In a group of its own, so that Ctrl-C reaches only kubevet, which still has reports to write.
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        let id = child.id();
        self.children.push((name, child));
        writeln!(
            self.watchdog
                .stdin
                .as_ref()
                .context("the watchdog has no pipe")?,
            "{id}"
        )?;
        Ok(())
    }

    pub async fn ready(&mut self, writer: &Writer) -> Result<()> {
        let started = Instant::now();
        while !writer.is_ready().await {
            for (name, child) in &mut self.children {
                if child.try_wait()?.is_some()
                    || (started.elapsed() > START_TIMEOUT && *name != "etcd")
                {
                    let log = fs::read_to_string(self.folder.path().join(format!("{name}.log")))
                        .unwrap_or_default();
                    bail!(
                        "{name} did not start: {}",
                        log.trim().lines().last().unwrap_or("it printed nothing")
                    );
                }
            }
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        Ok(())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // The watchdog is stopped before any id is freed, or it might later kill whoever gets that id next.
        let children = self.children.iter_mut().map(|(_, child)| child);
        let mut all: Vec<_> = children.chain([&mut self.watchdog]).collect();
        all.iter_mut().for_each(|process| _ = process.kill());
        all.iter_mut().rev().for_each(|process| _ = process.wait());
    }
}

fn apiserver_flags(port: u16, spec: &Spec, version: &str) -> Vec<String> {
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--service-account-key-file=server.crt",
        "--service-account-signing-key-file=server.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--profiling=false",
        "--enable-priority-and-fairness=false",
        "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
        "--egress-selector-config-file=egress.json",
    ];
    let mut flags: Vec<_> = fixed.map(String::from).into();
    flags.extend([
        format!("--secure-port={port}"),
        format!("--etcd-servers={ETCD_URL}"),
        format!(
            "--service-cluster-ip-range={}",
            spec.service_range.as_deref().unwrap_or("10.96.0.0/12")
        ),
        format!(
            "--service-node-port-range={}-{}",
            spec.node_ports.start(),
            spec.node_ports.end()
        ),
    ]);
    let gated = match minor_of(version) {
        Some(29) => Some(("ValidatingAdmissionPolicy", "v1beta1")),
        Some(32 | 33) if spec.mutating_policies => Some(("MutatingAdmissionPolicy", "v1alpha1")),
        Some(34 | 35) if spec.mutating_policies => Some(("MutatingAdmissionPolicy", "v1beta1")),
        _ => None,
    };
    if let Some((gate, api)) = gated {
        flags.extend([
            format!("--feature-gates={gate}=true"),
            format!("--runtime-config=admissionregistration.k8s.io/{api}=true"),
        ]);
    }
    flags
}
