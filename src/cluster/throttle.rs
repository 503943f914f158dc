//! Holds requests to the [`Pace`], and to a number per second.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::pace::Pace;

/// Lets requests start. Each one `enter`s before it is sent, and `leave`s with its answer.
pub struct Throttle {
    slots: Semaphore,
    /// The least time between the starts of two requests.
    interval: Duration,
    state: Mutex<ThrottleState>,
}

struct ThrottleState {
    pace: Pace,
    /// Slots to withdraw as they come free.
    owed: usize,
    changed_at: Instant,
    next_start: Instant,
}

/// The right to have one request in flight.
pub struct Slot<'a> {
    permit: SemaphorePermit<'a>,
    started: Instant,
    /// No other slot was free.
    is_under_load: bool,
}

/// What an answer shows of the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerLoad {
    Answering,
    Failing,
    Throttling,
}

impl Throttle {
    /// No more than `concurrency` are ever in flight.
    pub fn new(concurrency: usize, qps: Option<f64>) -> Self {
        let interval = match qps {
            Some(qps) => Duration::from_secs_f64(1.0 / qps),
            None => Duration::ZERO,
        };
        let pace = Pace::up_to(concurrency);
        let now = Instant::now();

        Self {
            slots: Semaphore::new(pace.limit),
            interval,
            state: Mutex::new(ThrottleState {
                pace,
                owed: 0,
                changed_at: now,
                next_start: now,
            }),
        }
    }

    /// Waits until a request may start.
    pub async fn enter(&self) -> Slot<'_> {
        let is_under_load = self.slots.available_permits() <= 1;
        let permit = self.slots.acquire().await;
        let permit = permit.expect("the semaphore is never closed");

        if !self.interval.is_zero() {
            tokio::time::sleep_until(self.book_start()).await;
        }
        Slot {
            permit,
            started: Instant::now(),
            is_under_load,
        }
    }

    pub fn leave(&self, slot: Slot<'_>, load: ServerLoad) {
        let mut state = self.state();

        // A request that was under way when the limit changed says nothing about the new one.
        let before = state.pace.limit;
        if slot.started >= state.changed_at {
            match load {
                ServerLoad::Throttling => state.pace.note_throttling(),
                ServerLoad::Failing => state.pace.note_failure(),
                ServerLoad::Answering if slot.is_under_load => {
                    state.pace.note_answer(slot.started.elapsed());
                }
                ServerLoad::Answering => {}
            }
        }

        let limit = state.pace.limit;
        if limit != before {
            tracing::debug!(limit, "requests in flight");
            state.changed_at = Instant::now();
            state.owed += before.saturating_sub(limit);
            self.slots.add_permits(limit.saturating_sub(before));
        }

        // This slot pays what is owed first, and then those that are free.
        if state.owed > 0 {
            slot.permit.forget();
            state.owed -= 1;
            state.owed -= self.slots.forget_permits(state.owed);
        }
    }

    /// Takes the next free moment for a request to start.
    fn book_start(&self) -> Instant {
        let mut state = self.state();
        let start = state.next_start.max(Instant::now());
        state.next_start = start + self.interval;
        start
    }

    fn state(&self) -> MutexGuard<'_, ThrottleState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[tokio::test]
    async fn one_burst_of_429s_halves_the_limit_once_and_good_answers_restore_it() {
        let throttle = Throttle::new(8, None);
        for slot in [throttle.enter().await, throttle.enter().await] {
            throttle.leave(slot, ServerLoad::Throttling);
        }
        assert_eq!(throttle.slots.available_permits(), 4);

        let mut in_flight = VecDeque::new();
        for _ in 0..1000 {
            while throttle.slots.available_permits() > 0 {
                in_flight.push_back(throttle.enter().await);
            }
            throttle.leave(in_flight.pop_front().unwrap(), ServerLoad::Answering);
        }
        drop(in_flight);
        assert_eq!(throttle.slots.available_permits(), 8);
    }

    #[tokio::test]
    async fn a_limit_that_is_not_used_does_not_grow() {
        let throttle = Throttle::new(100, None);

        for _ in 0..1000 {
            throttle.leave(throttle.enter().await, ServerLoad::Answering);
        }

        assert_eq!(throttle.slots.available_permits(), 32);
    }
}
