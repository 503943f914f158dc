//! Gives a library that recurses on the change's input the room to do so.

use std::thread;

const STACK_BYTES: usize = 128 << 20;

/// Runs work on a large stack. It is `None` if that panics, as no parser or evaluator is proof
/// against every input. An overflow still ends the process, so the caller must limit the depth.
pub fn isolated<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}
