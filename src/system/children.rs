//! The programs that are running, so that they can be ended while whoever started them is blocked.

use std::{
    collections::BTreeSet,
    process::Stdio,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::program;

/// The standard library can only signal a child that it holds, and never a group. The pause lets
/// git remove its lock files.
const KILL_SCRIPT: &str = r#"
for id do kill -s TERM -- "-$id" "$id"; done
sleep 0.1
for id do kill -s KILL -- "-$id" "$id"; done
"#;

/// For as long as this lives, a run that must stop ends that process, and the group that it leads.
/// Drop it once the process has been waited for, since its id is then free for another.
pub struct Watched(u32);

impl Watched {
    pub fn new(process_id: u32) -> Self {
        running().insert(process_id);
        Self(process_id)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        running().remove(&self.0);
    }
}

pub fn end_all() {
    let running = running();
    if running.is_empty() {
        return;
    }

    // It fails for a process that has ended already, or leads no group.
    let _ = program::command("/bin/sh")
        .args(["-c", KILL_SCRIPT, "sh"])
        .args(running.iter().map(u32::to_string))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
}

fn running() -> MutexGuard<'static, BTreeSet<u32>> {
    static RUNNING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
