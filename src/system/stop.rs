//! Ends a run early, on a signal or a deadline. Work that is cut short fails on the spot and
//! nothing is torn down, so the run still reaches its reports.

use std::{io, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};

use crate::model::Outcome;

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
            signals.next().await;
            std::process::exit(Outcome::Undecided.exit_code().into());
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

    async fn stopped(&self) -> Option<String> {
        let mut receiver = self.0.clone();
        let reason = receiver.wait_for(Option::is_some).await.ok()?;
        reason.clone()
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
