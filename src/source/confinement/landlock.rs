//! The second line, on Linux: the kernel itself denies a renderer other files and other ports.
//! A kernel that has less of Landlock, or none, enforces less, and the renderer runs all the same.

use std::{
    env,
    io::{self, Read},
    iter,
    path::{Path, PathBuf},
    thread,
};

use http::Uri;
use landlock::{
    AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use tokio::{
    process::{Child, Command},
    runtime::Handle,
};

use super::Allowance;
use crate::{
    model::host::{is_loopback, port_of},
    system::files,
};

/// What a program needs to start, to look up a host, and to check a certificate.
const SYSTEM_FILES: &str = "/usr /bin /lib /lib64 /nix/store /home/linuxbrew/.linuxbrew \
    /dev/null /dev/urandom /etc/ld.so.cache /etc/localtime /etc/passwd /etc/group \
    /etc/hosts /etc/host.conf /etc/resolv.conf /etc/nsswitch.conf /etc/gai.conf /etc/services \
    /etc/ssl /etc/pki /etc/ca-certificates /var/lib/ca-certificates";

const RENDERERS: [&str; 4] = ["helm", "kustomize", "kubectl", "kyverno"];
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";

/// Starts the command. With a filter, that is all that it can connect to, but for loopback ports that
/// the source names.
pub fn spawn(
    command: &mut Command,
    allowance: &Allowance<'_>,
    filter_port: Option<u16>,
) -> io::Result<Child> {
    let renderer = Path::new(command.as_std().get_program());
    let others = allowance.programs.iter().map(PathBuf::as_path);
    let all = iter::once(renderer).chain(others);
    let Some(programs) = all.map(real_renderer).collect::<Option<Vec<_>>>() else {
        tracing::debug!("no Landlock for a renderer that is started by a wrapper");
        return command.spawn();
    };

    // A restriction is for good, and holds for one thread and for what that thread starts.
    let runtime = Handle::current();
    let restrict_and_spawn = || {
        let _inside_runtime = runtime.enter();
        if let Err(error) = restrict(allowance, &programs, filter_port) {
            tracing::debug!("no Landlock for the renderer: {error}");
        }
        command.spawn()
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, restrict_and_spawn)?;
        let panicked = |_| io::Error::other("its thread failed");
        thread.join().map_err(panicked)?
    })
}

/// The file behind `program`, unless that is a script, or a launcher such as snap or mise. Nobody
/// knows what those need.
fn real_renderer(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let name = real.file_name()?.to_str()?;
    let mut magic = [0; ELF_MAGIC.len()];
    files::open(&real).ok()?.read_exact(&mut magic).ok()?;

    if magic != ELF_MAGIC || !RENDERERS.iter().any(|known| name.starts_with(known)) {
        return None;
    }
    Some(real)
}

fn restrict(
    allowance: &Allowance<'_>,
    programs: &[PathBuf],
    filter_port: Option<u16>,
) -> Result<(), RulesetError> {
    if let Some(filter_port) = filter_port {
        let named = allowance.urls.iter().filter_map(|url| loopback_port(url));
        restrict_ports(named.chain([filter_port]))?;
    }
    if let Some(folder) = allowance.folder {
        restrict_reading(folder, programs)?;
    }
    Ok(())
}

/// The port of `url`, if Go will connect to it without the filter.
fn loopback_port(url: &str) -> Option<u16> {
    let uri: Uri = url.parse().ok()?;
    if !is_loopback(uri.host()?) {
        return None;
    }
    Some(port_of(&uri))
}

fn restrict_ports(ports: impl Iterator<Item = u16>) -> Result<(), RulesetError> {
    let mut rules = Ruleset::default()
        .handle_access(AccessNet::ConnectTcp)?
        .create()?;
    for port in ports {
        rules = rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    rules.restrict_self()?;
    Ok(())
}

fn restrict_reading(folder: &Path, programs: &[PathBuf]) -> Result<(), RulesetError> {
    // Any rule on files also forbids moving them between folders, unless that is allowed.
    let own_access = AccessFs::ReadFile | AccessFs::Refer;
    Ruleset::default()
        .handle_access(own_access)?
        .create()?
        .add_rules(path_beneath_rules([folder], own_access))?
        .add_rules(path_beneath_rules(needed_by(programs), AccessFs::ReadFile))?
        .restrict_self()?;
    Ok(())
}

/// Those that do not exist get no rule.
fn needed_by(programs: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths: Vec<_> = SYSTEM_FILES.split(' ').map(PathBuf::from).collect();
    for variable in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
        if let Some(value) = env::var_os(variable) {
            paths.extend(env::split_paths(&value));
        }
    }

    // Kustomize calls kubevet back.
    let kubevet = env::current_exe().ok();
    for program in programs.iter().chain(&kubevet) {
        paths.push(program.clone());
        paths.push(program.with_file_name("../lib"));
    }
    paths
}
