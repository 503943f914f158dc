//! Holds a renderer, and all that it starts, to the hosts, files, memory and output it may have.
//!
//! The first line is the same everywhere: a renderer works on a vetted copy, and its connections
//! go through the [`HostFilter`]. Landlock is a second line, where the kernel has it.

mod filter;
#[cfg(target_os = "linux")]
mod landlock;
pub mod memory;
pub mod output;
mod process_group;
pub mod ssh;
mod upstream;

use std::{
    io,
    path::{Path, PathBuf},
};

use tokio::process::{Child, Command};

pub use self::filter::HostFilter;
use self::{output::Printed, process_group::ProcessGroup};

/// What one run of a renderer has a use for.
#[derive(Default)]
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Landlock reads it")
)]
pub struct Allowance<'a> {
    /// The URLs that the source names itself. Their hosts must have been found allowed.
    pub urls: &'a [String],
    /// The folder that has all its input. `None` if it needs the user's own files, such as keys.
    pub folder: Option<&'a Path>,
    /// The other renderers that it starts.
    pub programs: Vec<PathBuf>,
}

/// How a confined run ended.
pub enum Ending {
    Finished(Printed),
    /// It asked for this host. Whatever it made of the refusal, its output does not count.
    RefusedHost(String),
}

/// Runs the command to its end. If the caller stops waiting, all its processes are killed.
pub async fn run(
    mut command: Command,
    allowance: &Allowance<'_>,
    allowed_hosts: &[String],
) -> io::Result<Ending> {
    // Where every host is allowed there is nothing to enforce, and the user's proxy is used as is.
    let mut filter = None;
    if !allowed_hosts.is_empty() {
        let opened = HostFilter::open(allowed_hosts).await?;
        opened.route(&mut command);
        filter = Some(opened);
    }

    let group = ProcessGroup::around(&mut command);
    output::capture(&mut command);
    let child = spawn(
        &mut command,
        allowance,
        filter.as_ref().map(HostFilter::port),
    )?;
    memory::limit(&child);
    let printed = output::collect(child, group.end()).await?;

    match filter.and_then(|filter| filter.refused_host()) {
        Some(host) => Ok(Ending::RefusedHost(host)),
        None => Ok(Ending::Finished(printed)),
    }
}

#[cfg(target_os = "linux")]
fn spawn(
    command: &mut Command,
    allowance: &Allowance<'_>,
    filter_port: Option<u16>,
) -> io::Result<Child> {
    landlock::spawn(command, allowance, filter_port)
}

#[cfg(not(target_os = "linux"))]
fn spawn(command: &mut Command, _: &Allowance<'_>, _filter_port: Option<u16>) -> io::Result<Child> {
    command.spawn()
}
