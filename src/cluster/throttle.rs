//! Limits requests in flight and per second, and yields ground when the server says 429.

use std::{sync::Mutex, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

pub struct Throttle {
    slots: Semaphore,
    most: usize,
    interval: Duration,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// Slots to withdraw as they come free.
    owed: usize,
    answers_since_change: usize,
    lowered_at: Instant,
    next_start: Instant,
}

pub struct Slot<'a> {
    permit: SemaphorePermit<'a>,
    started: Instant,
}

impl Throttle {
    pub fn new(concurrency: usize, qps: Option<f64>) -> Self {
        let now = Instant::now();
        let state = State {
            limit: concurrency,
            owed: 0,
            answers_since_change: 0,
            lowered_at: now,
            next_start: now,
        };
        let interval = qps.map_or(Duration::ZERO, |qps| Duration::from_secs_f64(1.0 / qps));
        Self {
            slots: Semaphore::new(concurrency),
            most: concurrency,
            interval,
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub async fn enter(&self) -> Slot<'_> {
        let permit = self
            .slots
            .acquire()
            .await
            .expect("the semaphore is never closed");
        if !self.interval.is_zero() {
            let start = {
                let mut state = self.state();
                let start = state.next_start.max(Instant::now());
                state.next_start = start + self.interval;
                start
            };
            tokio::time::sleep_until(start).await;
        }
        Slot {
            permit,
            started: Instant::now(),
        }
    }

    /// Halves the limit on a 429, and raises it by one after a good stretch.
    pub fn leave(&self, slot: Slot<'_>, throttled: bool) {
        let mut state = self.state();
        state.answers_since_change += 1;
        // Requests that were already under way when the limit fell say nothing about the new one.
        if throttled && slot.started >= state.lowered_at {
            let limit = (state.limit / 2).max(1);
            tracing::debug!(limit, "throttled by the server");
            state.owed += state.limit - limit;
            (state.limit, state.answers_since_change, state.lowered_at) =
                (limit, 0, Instant::now());
        } else if !throttled
            && state.limit < self.most
            && state.answers_since_change >= 20 * state.limit
        {
            (state.limit, state.answers_since_change) = (state.limit + 1, 0);
            self.slots.add_permits(1);
        }
        if state.owed > 0 {
            slot.permit.forget();
            state.owed -= 1;
            state.owed -= self.slots.forget_permits(state.owed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_burst_of_429s_halves_the_limit_once_and_good_answers_restore_it() {
        let throttle = Throttle::new(8, None);
        for slot in [throttle.enter().await, throttle.enter().await] {
            throttle.leave(slot, true);
        }
        assert_eq!(throttle.slots.available_permits(), 4);
        for _ in 0..1000 {
            throttle.leave(throttle.enter().await, false);
        }
        assert_eq!(throttle.slots.available_permits(), 8);
    }
}
