//! Ends a renderer's own children with it, however kubevet or the renderer ends.

use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::system::program;

/// Its input closes when the group is dropped, and when kubevet dies, even by SIGKILL.
const WATCHDOG: &str = "read -r nothing; kill -s KILL 0";

/// A process group that is killed when this is dropped.
pub struct ProcessGroup {
    /// It leads the group, so the group's id cannot pass to a stranger while this exists. Without
    /// a shell there is none, and only the renderer itself is killed.
    watchdog: Option<Child>,
}

impl ProcessGroup {
    /// A new group, in which `command` will start.
    pub fn around(command: &mut Command) -> Self {
        let started = program::async_command("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(false)
            .spawn();
        let watchdog = started
            .inspect_err(|error| tracing::debug!("the renderer has no watchdog: {error}"))
            .ok();

        if let Some(id) = watchdog.as_ref().and_then(Child::id) {
            command.process_group(id.cast_signed());
        }
        Self { watchdog }
    }

    /// Kills the group, and waits until that is done.
    pub async fn end(self) {
        // Waiting closes its input.
        if let Some(mut watchdog) = self.watchdog
            && let Err(error) = watchdog.wait().await
        {
            tracing::debug!("the renderer's watchdog is lost: {error}");
        }
    }
}
