//! Measures what a program takes.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

const MEMORY_POLL: Duration = Duration::from_millis(20);

/// What one run takes.
pub struct Cost {
    pub seconds: f64,
    /// Zero where the system does not tell.
    pub peak_kilobytes: u64,
}

/// The median time and the highest memory of several runs.
pub fn measure(runs: usize, command: &mut Command, proof: &str) -> Cost {
    let mut peak_kilobytes = 0;
    let seconds = median(runs, || {
        let cost = measure_once(command, proof);
        peak_kilobytes = peak_kilobytes.max(cost.peak_kilobytes);
        cost.seconds
    });
    Cost {
        seconds,
        peak_kilobytes,
    }
}

/// A run counts only if it succeeds and prints `proof`.
pub fn measure_once(command: &mut Command, proof: &str) -> Cost {
    let started = Instant::now();
    let child = command.spawn().unwrap();
    let id = child.id();
    let watcher = thread::spawn(move || watch_memory(id));
    let output = child.wait_with_output().unwrap();
    let seconds = started.elapsed().as_secs_f64();

    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && printed.contains(proof),
        "{printed}"
    );
    Cost {
        seconds,
        peak_kilobytes: watcher.join().unwrap(),
    }
}

/// Returns the peak in kB, when the process has ended.
fn watch_memory(process: u32) -> u64 {
    let mut peak = 0;
    while let Some(so_far) = high_water_mark(process) {
        peak = peak.max(so_far);
        thread::sleep(MEMORY_POLL);
    }
    peak
}

fn high_water_mark(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    rest.split_whitespace().next()?.parse().ok()
}

pub fn median(runs: usize, mut seconds_of_one: impl FnMut() -> f64) -> f64 {
    let mut seconds: Vec<_> = (0..runs).map(|_| seconds_of_one()).collect();
    seconds.sort_by(f64::total_cmp);
    seconds[runs / 2]
}
