//! ssh ignores proxy variables. So git is given kubevet for its ssh, which starts the real one with
//! kubevet again for its `ProxyCommand`, which goes through the filter.

use std::{
    env,
    ffi::OsString,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::ExitCode,
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Command,
};

use super::filter::{ADDRESS_VARIABLE, SSH_HEADER, read_head};
use crate::{
    source::{callback::Callback, renderer::Scratch},
    system::program,
};

const CHUNK_BYTES: usize = 32 << 10;

/// Has every git that `command` starts use [`start`] for ssh.
pub fn route(command: &mut Command, scratch: &Scratch) -> io::Result<()> {
    Callback::Tunnel.install(scratch)?;
    command
        .env("GIT_SSH", Callback::Ssh.install(scratch)?)
        .env("GIT_SSH_VARIANT", "ssh");
    Ok(())
}

/// Becomes ssh. git's arguments are options, then `[user@]host`, then the command to run there.
pub fn start(arguments: &[OsString]) -> Result<ExitCode> {
    // Outside the terminal's own process group, a prompt would stop ssh for good.
    let mut ssh = program::command("ssh");
    ssh.arg("-oBatchMode=yes");

    if env::var_os(ADDRESS_VARIABLE).is_some() {
        let [.., login, _command] = arguments else {
            bail!("git named no host");
        };
        let login = login.to_string_lossy();
        let host = login.rsplit('@').next().unwrap_or_default();
        ensure!(is_plain_host(host), "`{host}` is no host");

        // A shared connection would not pass the filter. The home is the scratch folder.
        let tunnel = Callback::Tunnel.name();
        ssh.arg(format!("-oProxyCommand=\"$HOME/{tunnel}\" %h %p"))
            .args(["-oControlPath=none", "-oProxyUseFdpass=no"]);
    }
    Err(ssh.args(arguments).exec()).context("ssh does not start")
}

/// ssh puts the host into a shell's command line as it is.
fn is_plain_host(host: &str) -> bool {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "-_.:".contains(character);
    !host.is_empty() && host.chars().all(is_plain)
}

/// Joins standard input and output to a host and port, through the filter.
pub async fn tunnel(arguments: &[OsString]) -> Result<ExitCode> {
    let [host, port] = arguments else {
        bail!("expected a host and a port");
    };
    let mut host = host.to_string_lossy().into_owned();
    if host.contains(':') {
        host = format!("[{host}]");
    }

    let mut filter = TcpStream::connect(env::var(ADDRESS_VARIABLE)?).await?;
    let port = port.display();
    let request = format!("CONNECT {host}:{port} HTTP/1.1\r\n{SSH_HEADER}\r\n\r\n");
    filter.write_all(request.as_bytes()).await?;

    let mut filter = BufReader::new(filter);
    let response = read_head(&mut filter).await?;
    let status = response.lines().next().unwrap_or_default();
    ensure!(status.starts_with("HTTP/1.1 200"), "{status}");

    let greeting = filter.buffer().to_vec();
    let from_host = filter.into_inner().into_std()?;
    from_host.set_nonblocking(false)?;
    let to_host = from_host.try_clone()?;
    thread::spawn(move || pass_on(io::stdin(), to_host));
    pass_on(greeting.as_slice().chain(from_host), io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

/// Unlike `io::copy`, this holds nothing back until a line is full.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut chunk = [0; CHUNK_BYTES];
    loop {
        let size = from.read(&mut chunk)?;
        if size == 0 {
            return Ok(());
        }
        to.write_all(&chunk[..size])?;
        to.flush()?;
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_name_or_an_address_is_a_host(#[values("git-1.example", "::1", "my_alias")] host: &str) {
        assert!(is_plain_host(host));
    }

    #[rstest]
    fn what_a_shell_would_interpret_is_no_host(
        #[values("", "$(id)", "`id`", "a;b", "a b", "a\nb")] host: &str,
    ) {
        assert!(!is_plain_host(host));
    }
}
