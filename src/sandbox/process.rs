//! Starts the two programs in a private folder, and makes sure that neither outlives kubevet.

use std::{
    fs::Permissions,
    io::{self, Write},
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use super::{
    Programs, Spec,
    flags::{self, ETCD_SOCKET},
    programs::{API_SERVER, ETCD},
    seal,
};
use crate::{
    cluster::Writer,
    system::{files, program},
};

const OWNER_ONLY: u32 = 0o700;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const READY_POLL: Duration = Duration::from_millis(40);
/// The API server backs off for this long if its first attempt to reach etcd fails.
const ETCD_BACKOFF: Duration = Duration::from_secs(1);
const SOCKET_POLL: Duration = Duration::from_millis(5);

/// Reads process ids until its pipe closes, which happens however kubevet ends, even by SIGKILL.
/// Then it kills those processes, and removes the folder that is its argument.
const WATCHDOG_SCRIPT: &str = r#"
while read -r id; do ids="$ids $id"; done
kill -KILL $ids
rm -rf "$0" || { sleep 1; rm -rf "$0"; }
"#;

/// The running programs, and how to reach them.
pub struct ControlPlane {
    pub port: u16,
    pub certificate: Vec<u8>,
    pub token: String,
    daemons: Vec<Daemon>,
    watchdog: Child,
    folder: TempDir,
}

struct Daemon {
    name: &'static str,
    process: Child,
}

impl ControlPlane {
    pub fn spawn(programs: &Programs, spec: &Spec) -> Result<Self> {
        let mut plane = Self::prepare()?;

        plane.start(ETCD, &programs.etcd, &flags::for_etcd())?;
        plane.wait_for_etcd();

        let flags = flags::for_api_server(plane.port, spec, &programs.version);
        plane.start(API_SERVER, &programs.api_server, &flags)?;
        Ok(plane)
    }

    /// The folder, the files that the flags name, and the watchdog.
    fn prepare() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("kubevet-sandbox-")
            .permissions(Permissions::from_mode(OWNER_ONLY))
            .tempdir()?;
        let write = |name: &str, text: String| files::write(&folder.path().join(name), text);

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        write("server.crt", identity.cert.pem())?;
        write("server.key", identity.signing_key.serialize_pem())?;

        let token = files::random_token()?;
        write(
            "tokens.csv",
            format!("{token},kubevet,kubevet,system:masters\n"),
        )?;
        write("egress.json", seal::egress_configuration().to_string())?;

        Ok(Self {
            port: free_port()?,
            certificate: identity.cert.der().to_vec(),
            token,
            daemons: Vec::new(),
            watchdog: start_watchdog(folder.path()).context("cannot start /bin/sh")?,
            folder,
        })
    }

    fn start(&mut self, name: &'static str, path: &Path, flags: &[String]) -> Result<()> {
        let log = files::create(&self.log_of(name))?;
        let process = program::command(path)
            .args(flags)
            .current_dir(self.folder.path())
            .env_clear()
            // Variables, since a version that lacks a setting would refuse its flag.
            .env("ETCD_UNSAFE_NO_FSYNC", "true")
            .env("GOGC", "200")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Its own group, so that Ctrl-C reaches only kubevet, which has reports to write.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", path.display()))?;

        let id = process.id();
        self.daemons.push(Daemon { name, process });

        let pipe = self.watchdog.stdin.as_mut();
        writeln!(pipe.context("the watchdog has no pipe")?, "{id}")?;
        Ok(())
    }

    fn log_of(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{name}.log"))
    }

    fn wait_for_etcd(&self) {
        let socket = self.folder.path().join(ETCD_SOCKET);
        let started = Instant::now();
        while !socket.exists() && started.elapsed() < ETCD_BACKOFF {
            thread::sleep(SOCKET_POLL);
        }
    }

    pub async fn wait_until_ready(&mut self, writer: &Writer) -> Result<()> {
        let started = Instant::now();
        while !writer.is_ready().await {
            if let Some(name) = self.first_that_exited()? {
                return Err(self.did_not_start(name));
            }
            if started.elapsed() > START_TIMEOUT {
                return Err(self.did_not_start(API_SERVER));
            }
            tokio::time::sleep(READY_POLL).await;
        }
        Ok(())
    }

    fn first_that_exited(&mut self) -> io::Result<Option<&'static str>> {
        for daemon in &mut self.daemons {
            if daemon.process.try_wait()?.is_some() {
                return Ok(Some(daemon.name));
            }
        }
        Ok(None)
    }

    fn did_not_start(&self, name: &str) -> anyhow::Error {
        let log = files::read_text(self.log_of(name)).unwrap_or_default();
        let last_line = log.trim().lines().last().unwrap_or("it printed nothing");
        anyhow!("{name} did not start: {last_line}")
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // Each of these fails only for a process that has ended already.
        for daemon in &mut self.daemons {
            let _ = daemon.process.kill();
        }

        // The watchdog goes before any id is freed, or it might kill whoever gets that id next.
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();

        for daemon in &mut self.daemons {
            let _ = daemon.process.wait();
        }
    }
}

fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn start_watchdog(folder: &Path) -> io::Result<Child> {
    program::command("/bin/sh")
        .args(["-c", WATCHDOG_SCRIPT])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}
