//! A project's sync windows, which say when an Application may sync by itself.

use std::str::FromStr;

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;

use super::{application::Destination, patterns::glob_matches};

/// Times at which syncs are allowed, or denied.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncWindow {
    kind: String,
    schedule: String,
    duration: String,
    time_zone: Option<String>,
    applications: Vec<String>,
    clusters: Vec<String>,
    namespaces: Vec<String>,
    /// Each of the three lists that is not empty must match, and not just one.
    and_operator: bool,
}

/// Whether an open window denies the sync, or else all that would allow it are closed.
pub fn blocks(windows: &[&SyncWindow], now: Timestamp) -> bool {
    let of_kind = |kind| windows.iter().filter(move |window| window.kind == kind);
    let is_open = |window: &&SyncWindow| window.is_open(now) == Some(true);
    let is_closed = |window: &&SyncWindow| window.is_open(now) == Some(false);

    of_kind("deny").any(is_open)
        || (of_kind("allow").any(is_closed) && !of_kind("allow").any(is_open))
}

impl SyncWindow {
    pub fn covers(&self, application: &str, destination: &Destination) -> bool {
        let lists = [
            (&self.applications, vec![application]),
            (&self.namespaces, vec![&destination.namespace]),
            (&self.clusters, vec![&destination.name, &destination.server]),
        ];

        let mut matches = Vec::new();
        for (patterns, texts) in lists {
            let matches_any =
                |pattern: &String| texts.iter().any(|text| glob_matches(pattern, text));
            if !patterns.is_empty() {
                matches.push(patterns.iter().any(matches_any));
            }
        }
        matches.contains(&true) && !(self.and_operator && matches.contains(&false))
    }

    /// `None` if its schedule, duration or time zone cannot be read.
    fn is_open(&self, now: Timestamp) -> Option<bool> {
        let zone = match &self.time_zone {
            Some(name) => TimeZone::get(name).ok()?,
            None => TimeZone::UTC,
        };
        let duration = humantime::parse_duration(&self.duration).ok()?;
        let earliest_start = now.checked_sub(duration).ok()?.to_zoned_datetime(zone);

        let schedule = Cron::from_str(&self.schedule).ok()?;
        let start = schedule.find_next_occurrence(&earliest_start, false).ok()?;
        Some(start.timestamp() <= now)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn window(value: Value) -> SyncWindow {
        serde_json::from_value(value).unwrap()
    }

    fn nightly(kind: &str) -> Value {
        json!({"kind": kind, "schedule": "0 22 * * *", "duration": "8h"})
    }

    #[rstest]
    #[case::denied(vec![nightly("deny")], "03:00", true)]
    #[case::no_longer_denied(vec![nightly("deny")], "06:01", false)]
    #[case::allowed(vec![nightly("allow")], "23:00", false)]
    #[case::not_yet_allowed(vec![nightly("allow")], "21:59", true)]
    #[case::denial_wins(vec![nightly("allow"), nightly("deny")], "23:00", true)]
    #[case::unreadable(vec![json!({"kind": "allow", "schedule": "often"})], "12:00", false)]
    fn a_sync_waits_for_its_window(
        #[case] windows: Vec<Value>,
        #[case] time: &str,
        #[case] is_blocked: bool,
    ) {
        let windows: Vec<_> = windows.into_iter().map(window).collect();
        let now = format!("2030-01-07T{time}:00Z").parse().unwrap();

        assert_eq!(blocks(&Vec::from_iter(&windows), now), is_blocked);
    }

    #[rstest]
    #[case(json!({"applications": ["w*"]}), true)]
    #[case(json!({"applications": ["w*"], "namespaces": ["other"]}), true)]
    #[case(json!({"applications": ["w*"], "namespaces": ["other"], "andOperator": true}), false)]
    #[case(json!({}), false)]
    fn a_window_covers_what_its_lists_match(#[case] lists: Value, #[case] covers: bool) {
        assert_eq!(window(lists).covers("web", &Destination::default()), covers);
    }
}
