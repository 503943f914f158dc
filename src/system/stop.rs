//! Ends a run early, on a signal or a deadline. Work that is cut short fails on the spot and
//! nothing is torn down, so the run still reaches its reports.

use std::{io, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};

use super::children;
use crate::model::Outcome;

/// How long after the stop the process ends, even if its reports find no reader.
const TIME_FOR_REPORTS: Duration = Duration::from_secs(60);

/// How often programs are ended after the stop. The run may still need git for its report.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Tells every part of a run whether it must end, and why.
#[derive(Clone)]
pub struct Stop(watch::Receiver<Option<String>>);

impl Stop {
    pub fn on_signal_or_after(limit: Duration) -> io::Result<Self> {
        let mut signals = Signals::listen()?;
        let (sender, receiver) = watch::channel(None);

        tokio::spawn(async move {
            let reason = match tokio::time::timeout(limit, signals.next()).await {
                Ok(reason) => reason.to_owned(),
                Err(_) => {
                    let limit = humantime::format_duration(limit);
                    format!("the run passed its --timeout of {limit}")
                }
            };
            sender.send_replace(Some(reason));

            // Whoever asks twice does not want to wait for reports.
            tokio::select! {
                _ = tokio::time::timeout(TIME_FOR_REPORTS, signals.next()) => {}
                () = keep_ending_children() => {}
            }
            exit_undecided();
        });
        Ok(Self(receiver))
    }

    /// Why the run must end, if it must.
    pub fn reason(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    /// The work's result, or the reason why it was cut short.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            biased;
            Some(reason) = self.stopped() => Err(reason),
            result = work => Ok(result),
        }
    }

    /// Waits until the run must end, and says why.
    pub async fn stopped(&self) -> Option<String> {
        let mut receiver = self.0.clone();
        let reason = receiver.wait_for(Option::is_some).await.ok()?;
        reason.clone()
    }
}

/// Ends the process from any thread, and its programs with it. A sandbox has its own watchdog.
pub fn exit_undecided() -> ! {
    children::end_all();
    std::process::exit(Outcome::Undecided.exit_code().into())
}

async fn keep_ending_children() {
    loop {
        children::end_all();
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// The signals that ask a process to end.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Waits for one, and says what it means.
    async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.interrupt.recv() => "the run was interrupted",
            _ = self.terminate.recv() => "the run was terminated",
        }
    }
}
