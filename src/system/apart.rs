//! Has kubevet work something out in a process of its own. That is for a language in which the
//! change can loop or allocate without end, and whose interpreter cannot be interrupted.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{ExitCode, Stdio},
};

use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Serialize, de::DeserializeOwned};

use super::{children::Watched, program};

/// As long as Argo CD gives an expression, with room for a slow machine.
const CPU_SECONDS: u64 = 2;
const MAX_BYTES: u64 = 512 << 20;

/// `name` tells the other process what it was started for. There is no answer if it passes a limit.
pub fn ask<A: DeserializeOwned>(name: &str, question: &impl Serialize) -> Option<A> {
    let mut child = program::command(env::current_exe().ok()?)
        .arg0(name)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let _watched = Watched::new(child.id());

    // It reads the whole question before it prints anything. If it dies first, there is no answer.
    if let Some(mut stdin) = child.stdin.take() {
        _ = stdin.write_all(&serde_json::to_vec(question).ok()?);
    }
    serde_json::from_slice(&child.wait_with_output().ok()?.stdout).ok()
}

/// The other process's side of [`ask`].
pub fn answer<Q: DeserializeOwned, A: Serialize>(work: impl FnOnce(&Q) -> A) -> ExitCode {
    let limits = [
        (Resource::Core, 0),
        (Resource::Cpu, CPU_SECONDS),
        (Resource::Data, MAX_BYTES),
    ];
    for (resource, most) in limits {
        let limit = Rlimit {
            current: Some(most),
            maximum: Some(most),
        };
        // This fails where the limit is lower already, and for memory on macOS.
        _ = setrlimit(resource, limit);
    }

    let answered = serde_json::from_reader(io::stdin().lock())
        .and_then(|question| serde_json::to_writer(io::stdout().lock(), &work(&question)));
    match answered {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

/// Whether this process was started under that name.
pub fn is_started_as(name: &str) -> bool {
    let called = env::args_os().next().unwrap_or_default();
    Path::new(&called)
        .file_name()
        .is_some_and(|own| own == name)
}
