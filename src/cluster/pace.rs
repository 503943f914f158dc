//! How many requests may be in flight: more while the server keeps up, and fewer when it slows or
//! throttles.

use std::time::Duration;

/// Any server takes so many, so only throttling brings the limit below this.
const USUAL_LIMIT: usize = 32;
/// Answers that take this much longer than at the usual limit still count as keeping up.
const KEEPING_UP: f64 = 1.25;
/// Beyond this, requests only wait in the server's queues.
const SLOWING: f64 = 2.0;
/// Once the server has throttled, the limit rises by one after this many rounds.
const ROUNDS_TO_RECOVER: usize = 20;

/// The limit, and what it goes by. A *round* is as many answers as the limit.
pub struct Pace {
    pub limit: usize,
    cap: usize,
    was_throttled: bool,
    /// The mean time for an answer, at best, since the limit last was the usual one or less.
    usual_time: Duration,
    rounds_at_this_limit: usize,
    answers_of_the_round: u32,
    time_of_the_round: Duration,
}

impl Pace {
    pub fn up_to(cap: usize) -> Self {
        Self {
            limit: cap.min(USUAL_LIMIT),
            cap,
            was_throttled: false,
            usual_time: Duration::ZERO,
            rounds_at_this_limit: 0,
            answers_of_the_round: 0,
            time_of_the_round: Duration::ZERO,
        }
    }

    pub fn note_throttling(&mut self) {
        tracing::debug!("throttled by the server");
        self.was_throttled = true;
        self.set_limit(self.limit / 2);
    }

    /// For a request that got no answer.
    pub fn note_failure(&mut self) {
        self.set_limit(self.limit.min(USUAL_LIMIT));
    }

    /// For an answer that took `time`, while all that the limit allows were in flight.
    pub fn note_answer(&mut self, time: Duration) {
        self.answers_of_the_round += 1;
        self.time_of_the_round += time;
        if self.answers_of_the_round as usize >= self.limit {
            let mean = self.time_of_the_round / self.answers_of_the_round;
            self.start_round();
            self.end_round(mean);
        }
    }

    fn end_round(&mut self, mean: Duration) {
        self.rounds_at_this_limit += 1;
        if self.limit <= USUAL_LIMIT || mean < self.usual_time {
            self.usual_time = mean;
        }

        if mean > self.usual_time.mul_f64(SLOWING) {
            self.set_limit((self.limit * 2 / 3).max(USUAL_LIMIT));
        } else if mean > self.usual_time.mul_f64(KEEPING_UP) {
            // The server has all the work that it can do.
        } else if !self.was_throttled {
            self.set_limit(self.limit * 3 / 2);
        } else if self.rounds_at_this_limit >= ROUNDS_TO_RECOVER {
            self.set_limit(self.limit + 1);
        }
    }

    fn set_limit(&mut self, limit: usize) {
        self.limit = limit.clamp(1, self.cap);
        self.rounds_at_this_limit = 0;
        self.start_round();
    }

    fn start_round(&mut self) {
        self.answers_of_the_round = 0;
        self.time_of_the_round = Duration::ZERO;
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Against a server that is 30 ms away, and has room for `capacity` requests in that time.
    fn run(pace: &mut Pace, capacity: usize, answers: usize) -> usize {
        for _ in 0..answers {
            let load = pace.limit as f64 / capacity as f64;
            pace.note_answer(Duration::from_millis(30).mul_f64(load.max(1.0)));
        }
        pace.limit
    }

    #[rstest]
    #[case::idle_server(100, 1000, 100)]
    #[case::cap(40, 1000, 40)]
    #[case::low_cap(4, 1000, 4)]
    #[case::server_with_some_room(200, 50, 72)]
    #[case::busy_server(100, 8, 48)]
    fn the_limit_grows_until_the_server_is_busy(
        #[case] cap: usize,
        #[case] capacity: usize,
        #[case] limit: usize,
    ) {
        assert_eq!(run(&mut Pace::up_to(cap), capacity, 1000), limit);
    }

    #[test]
    fn the_limit_falls_when_the_server_slows() {
        let mut pace = Pace::up_to(100);
        run(&mut pace, 1000, 1000);

        assert_eq!(run(&mut pace, 8, 1000), 48);
    }

    #[test]
    fn a_request_without_an_answer_undoes_all_growth() {
        let mut pace = Pace::up_to(100);
        run(&mut pace, 1000, 1000);

        pace.note_failure();

        assert_eq!(pace.limit, USUAL_LIMIT);
    }

    #[test]
    fn throttling_halves_the_limit_and_it_recovers_slowly() {
        let mut pace = Pace::up_to(100);

        pace.note_throttling();

        assert_eq!(pace.limit, 16);
        assert_eq!(run(&mut pace, 1000, 1000), 18);
    }
}
