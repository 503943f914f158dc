//! Limits requests in flight and per second, and yields ground when the server says 429.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

/// The limit rises by one after this many answers for each slot.
const ANSWERS_PER_SLOT_TO_RISE: usize = 20;

/// Lets requests start. Each one `enter`s before it is sent, and `leave`s with its answer.
pub struct Throttle {
    slots: Semaphore,
    /// What the user allows in flight. The limit never rises above it.
    highest_limit: usize,
    /// The least time between the starts of two requests.
    interval: Duration,
    pace: Mutex<Pace>,
}

/// How fast requests go at present.
struct Pace {
    /// How many may be in flight.
    limit: usize,
    /// Slots to withdraw as they come free.
    owed: usize,
    answers_since_change: usize,
    lowered_at: Instant,
    next_start: Instant,
}

/// The right to have one request in flight.
pub struct Slot<'a> {
    permit: SemaphorePermit<'a>,
    started: Instant,
}

/// What an answer shows of the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerLoad {
    KeepingUp,
    Throttling,
}

impl Throttle {
    pub fn new(concurrency: usize, qps: Option<f64>) -> Self {
        let interval = match qps {
            Some(qps) => Duration::from_secs_f64(1.0 / qps),
            None => Duration::ZERO,
        };
        let now = Instant::now();

        Self {
            slots: Semaphore::new(concurrency),
            highest_limit: concurrency,
            interval,
            pace: Mutex::new(Pace {
                limit: concurrency,
                owed: 0,
                answers_since_change: 0,
                lowered_at: now,
                next_start: now,
            }),
        }
    }

    /// Waits until a request may start.
    pub async fn enter(&self) -> Slot<'_> {
        let permit = self.slots.acquire().await;
        let permit = permit.expect("the semaphore is never closed");

        if !self.interval.is_zero() {
            tokio::time::sleep_until(self.book_start()).await;
        }
        Slot {
            permit,
            started: Instant::now(),
        }
    }

    /// Halves the limit on a 429, and raises it by one after a good stretch.
    pub fn leave(&self, slot: Slot<'_>, load: ServerLoad) {
        let mut pace = self.pace();
        pace.answers_since_change += 1;

        if load == ServerLoad::Throttling {
            // A request that was under way when the limit fell says nothing about the new one.
            if slot.started >= pace.lowered_at {
                pace.halve_limit();
            }
        } else if pace.limit < self.highest_limit && pace.has_had_a_good_stretch() {
            pace.raise_limit();
            self.slots.add_permits(1);
        }

        // This slot pays what is owed first, and then those that are free.
        if pace.owed > 0 {
            slot.permit.forget();
            pace.owed -= 1;
            pace.owed -= self.slots.forget_permits(pace.owed);
        }
    }

    /// Takes the next free moment for a request to start.
    fn book_start(&self) -> Instant {
        let mut pace = self.pace();
        let start = pace.next_start.max(Instant::now());
        pace.next_start = start + self.interval;
        start
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pace {
    fn halve_limit(&mut self) {
        let limit = (self.limit / 2).max(1);
        tracing::debug!(limit, "throttled by the server");

        self.owed += self.limit - limit;
        self.limit = limit;
        self.answers_since_change = 0;
        self.lowered_at = Instant::now();
    }

    fn raise_limit(&mut self) {
        self.limit += 1;
        self.answers_since_change = 0;
    }

    fn has_had_a_good_stretch(&self) -> bool {
        self.answers_since_change >= ANSWERS_PER_SLOT_TO_RISE * self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_burst_of_429s_halves_the_limit_once_and_good_answers_restore_it() {
        let throttle = Throttle::new(8, None);

        for slot in [throttle.enter().await, throttle.enter().await] {
            throttle.leave(slot, ServerLoad::Throttling);
        }
        assert_eq!(throttle.slots.available_permits(), 4);

        for _ in 0..1000 {
            throttle.leave(throttle.enter().await, ServerLoad::KeepingUp);
        }
        assert_eq!(throttle.slots.available_permits(), 8);
    }
}
