//! Measures what a program takes.

use std::{
    fs, io,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

const MEMORY_POLL: Duration = Duration::from_millis(20);

// Where a pair of user and system times stands in a process's `stat`, counted from after its name.
const OF_ITSELF: usize = 11;
const OF_ENDED_CHILDREN: usize = 13;

/// What one run takes.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// With that of all that it starts.
    pub cpu_seconds: f64,
    pub own_cpu_seconds: f64,
    /// Zero where the system does not tell.
    pub peak_kilobytes: u64,
}

/// The median times and the highest memory of several runs.
pub fn measure(runs: usize, command: &mut Command, proof: &str) -> Cost {
    Cost::typical_of(&Vec::from_iter(
        (0..runs).map(|_| measure_once(command, proof)),
    ))
}

impl Cost {
    pub fn typical_of(costs: &[Self]) -> Self {
        // The system counts in ticks, of which a short run has few. A mean is finer than that.
        let all_own_cpu: f64 = costs.iter().map(|cost| cost.own_cpu_seconds).sum();
        Self {
            seconds: median_of(costs.iter().map(|cost| cost.seconds)),
            cpu_seconds: median_of(costs.iter().map(|cost| cost.cpu_seconds)),
            own_cpu_seconds: all_own_cpu / costs.len() as f64,
            peak_kilobytes: costs.iter().map(|cost| cost.peak_kilobytes).max().unwrap(),
        }
    }
}

/// A run counts only if it succeeds and prints `proof`.
pub fn measure_once(command: &mut Command, proof: &str) -> Cost {
    let cpu_before = cpu_seconds("self", OF_ENDED_CHILDREN);
    let started = Instant::now();
    let mut child = command.spawn().unwrap();
    let id = child.id();
    let watcher = thread::spawn(move || watch_memory(id));
    let printed = io::read_to_string(child.stdout.take().unwrap()).unwrap();

    // What a process has taken can be read only until it is reaped.
    let has_ended = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(&child)), has_ended).unwrap();
    let seconds = started.elapsed().as_secs_f64();
    let own_cpu_seconds = cpu_seconds(&id.to_string(), OF_ITSELF);

    let status = child.wait().unwrap();
    assert!(status.success() && printed.contains(proof), "{printed}");
    Cost {
        seconds,
        cpu_seconds: cpu_seconds("self", OF_ENDED_CHILDREN) - cpu_before,
        own_cpu_seconds,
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

/// Zero where the system does not tell.
fn cpu_seconds(process: &str, first_field: usize) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;

    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let (_, fields) = stat.rsplit_once(')').unwrap_or_default();
    let ticks = fields.split_whitespace().skip(first_field).take(2);
    ticks
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}

pub fn median_of(seconds: impl IntoIterator<Item = f64>) -> f64 {
    let mut seconds = Vec::from_iter(seconds);
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}
