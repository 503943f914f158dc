//! Sees to it that there is a report, even if the run blocks, spins or panics.
//!
//! The run has the main thread to itself, and the backstop waits on another. Whichever of the two is
//! ready first delivers its report, and the other never does.

use std::{
    future,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::FutureExt;

use super::{
    delivery::Delivery,
    output::{self, say},
    unusable::Unusable,
};
use crate::{
    model::{Finding, Report, Rule},
    run,
    system::stop::{self, Stop},
};

/// How long a run that must stop has to reach its own report, which keeps the results so far.
const GRACE: Duration = Duration::from_secs(3);

/// The deadline of a command, and where the report goes if the run misses it.
pub struct Backstop {
    pub stop: Stop,
    delivery: Arc<Delivery>,
}

/// The right to deliver the report, which only one can have.
#[derive(Default)]
struct ReportClaim(AtomicBool);

impl Backstop {
    /// Starts the clock, so it comes before anything that can block.
    pub fn start(delivery: &Arc<Delivery>) -> Result<Self> {
        let limit = delivery.options.timeout;
        Ok(Self {
            stop: Stop::on_signal_or_after(limit).context("cannot handle signals")?,
            delivery: Arc::clone(delivery),
        })
    }

    /// If `work` is overdue, this does not return: the process delivers a report and ends.
    pub async fn guard<T>(
        &self,
        work: impl Future<Output = Result<T, Unusable>>,
    ) -> Result<T, Unusable> {
        let claim = Arc::new(ReportClaim::default());
        let watcher = tokio::spawn(step_in_when_overdue(
            self.stop.clone(),
            Arc::clone(&self.delivery),
            Arc::clone(&claim),
        ));

        let result = AssertUnwindSafe(work).catch_unwind().await;
        if !claim.take() {
            return future::pending().await;
        }
        watcher.abort();

        match (result, self.stop.reason()) {
            (Ok(Ok(done)), _) => Ok(done),
            (Ok(Err(unusable)), None) => Err(unusable),
            // Whatever it says, it may only have failed since git was ended.
            (Ok(Err(_)), Some(reason)) => Err(vec![run::incomplete(reason)].into()),
            (Err(_panic), _) => Err(vec![crashed()].into()),
        }
    }
}

impl ReportClaim {
    /// True for the first who asks.
    fn take(&self) -> bool {
        !self.0.swap(true, Ordering::SeqCst)
    }
}

async fn step_in_when_overdue(stop: Stop, delivery: Arc<Delivery>, claim: Arc<ReportClaim>) {
    let Some(reason) = stop.stopped().await else {
        return;
    };
    tokio::time::sleep(GRACE).await;
    if !claim.take() {
        return;
    }

    let report = Report::from(Unusable::from(vec![abandoned(&reason)]));
    if let Err(error) = output::deliver(report, &delivery).await {
        say("error", &format!("{error:#}"));
    }
    stop::exit_undecided();
}

fn abandoned(reason: &str) -> Finding {
    let message = format!("{reason}, in the midst of work that had to be abandoned");
    Finding::no_verdict(Rule::Incomplete, message).hint(
        "no result is known; see whether standard input or a pipe stays open or git hangs, \
         or run again with a longer --timeout",
    )
}

fn crashed() -> Finding {
    Finding::no_verdict(Rule::Incomplete, "kubevet failed on a fault of its own")
        .hint("no result is known; report this as a bug, with what standard error says")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::{cli::options::CheckOptions, model::Outcome, report::Detail};

    async fn report_of(work: impl Future<Output = Result<Report, Unusable>>) -> Report {
        let command = CheckOptions::augment_args(Command::new("check"));
        let delivery = Arc::new(Delivery {
            options: CheckOptions::from_arg_matches(&command.get_matches_from(["check"])).unwrap(),
            platform: None,
            detail: Detail::Normal,
            checked: Vec::new(),
        });
        let backstop = Backstop::start(&delivery).unwrap();
        backstop.guard(work).await.unwrap_or_else(Report::from)
    }

    #[tokio::test]
    async fn a_panic_gives_a_report_without_a_verdict_and_without_its_text() {
        let report = report_of(async { panic!("walnut") }).await;

        assert_eq!(report.outcome(), Outcome::Undecided);
        assert_eq!(report.findings[0].message, crashed().message);
    }

    #[tokio::test]
    async fn an_error_keeps_its_own_words() {
        let report = report_of(async { Err(anyhow!("no such commit").into()) }).await;

        assert_eq!(report.findings[0].message, "no such commit");
    }
}
