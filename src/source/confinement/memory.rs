//! Bounds a renderer's memory, on Linux. macOS has no limit that holds a Go program.

use tokio::process::Child;

/// For each process.
pub const MAX_BYTES: u64 = 4 << 30;

/// It holds for what the child starts from now on, too.
///
/// This limits writable memory. A limit on address space would count what Go merely reserves.
#[cfg(target_os = "linux")]
pub fn limit(child: &Child) {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let inherited = getrlimit(Resource::Data).current;
    let bytes = Some(inherited.unwrap_or(MAX_BYTES).min(MAX_BYTES));
    let limit = Rlimit {
        current: bytes,
        maximum: bytes,
    };

    if let Some(process) = child.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        && let Err(error) = prlimit(Some(process), Resource::Data, limit)
    {
        tracing::debug!("the renderer's memory has no limit: {error}");
    }
}

#[cfg(not(target_os = "linux"))]
pub fn limit(_: &Child) {}

/// Whether these are the last words of a Go program that was refused memory.
pub fn ran_out(stderr: &[u8]) -> bool {
    let printed = String::from_utf8_lossy(stderr);
    let mut lines = printed.lines();
    lines.any(|line| line.starts_with("fatal error: ") && line.contains("memory"))
}
