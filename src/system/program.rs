//! The one place where programs are found and started. The callers of this module are therefore
//! the list of everything that kubevet can run.

#![allow(
    clippy::disallowed_methods,
    reason = "everything else starts programs through this module"
)]

use std::{ffi::OsStr, os::unix::process::CommandExt, path::PathBuf, sync::LazyLock};

use super::files;

/// Where the program `name` is on `PATH`.
pub fn find(name: &str) -> Option<PathBuf> {
    which::which(name).ok()
}

/// A command whose caller blocks on it, or looks after the process itself.
pub fn command(program: impl AsRef<OsStr>) -> std::process::Command {
    std::process::Command::new(program)
}

/// Has the program lead a group of its own, so that its children can be ended with it. At a
/// terminal it stays in kubevet's, since no other group may ask for a password there.
pub fn lead_group_unless_at_terminal(command: &mut std::process::Command) {
    static IS_AT_TERMINAL: LazyLock<bool> = LazyLock::new(|| files::open("/dev/tty").is_ok());
    if !*IS_AT_TERMINAL {
        command.process_group(0);
    }
}

/// A command to await. Its process is killed when the caller stops waiting, as on a timeout.
pub fn async_command(program: impl AsRef<OsStr>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(program);
    command.kill_on_drop(true);
    command
}
