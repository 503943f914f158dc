//! Ends a run early, on a signal or a deadline. Work that is cut short fails on the spot and nothing is torn down,
//! so the run still reaches its reports.

use std::time::Duration;

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

#[derive(Clone)]
pub struct Stop(watch::Receiver<Option<String>>);

impl Stop {
    pub fn on_signal_or_after(limit: Duration) -> std::io::Result<Self> {
        let (mut interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            sender.send_replace(Some(tokio::select! {
                _ = interrupt.recv() => "the run was interrupted".into(),
                _ = terminate.recv() => "the run was terminated".into(),
                () = tokio::time::sleep(limit) => format!("the run passed its --timeout of {}", humantime::format_duration(limit)),
            }));
            // Whoever asks twice does not want to wait for reports.
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            std::process::exit(2);
        });
        Ok(Self(receiver))
    }

    pub fn reason(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    /// The work's result, or the reason why it was cut short.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let mut receiver = self.0.clone();
        let stopped = async { receiver.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(reason) = stopped => Err(reason),
            result = work => Ok(result),
        }
    }
}
