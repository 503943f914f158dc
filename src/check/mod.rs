//! What no dry run shows, since it sees one object at a time and never reaches storage.
//!
//! A check is one file: it says what it must read, and then it is pure logic. It can add findings,
//! and can never clear a refusal.

mod addresses;
mod as_written;
mod crd_names;
mod default_priority;
mod duplicates;
mod fields_taken;
mod gates;
mod health_checks;
mod inactive_webhooks;
pub mod kyverno;
mod pod_security;
mod quota;
pub mod removals;
pub mod rollout;
mod rules_changed;
mod shared_objects;
mod size;
mod still_used;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    cluster::Reads,
    dry_run::{Review, ReviewOptions, Reviews},
    model::Finding,
    timeline::{Step, Timeline},
};

const CHECKS: &[&dyn Check] = &[
    &addresses::Addresses,
    &as_written::AsWritten,
    &crd_names::CrdNames,
    &default_priority::DefaultPriority,
    &duplicates::DuplicateObjects,
    &fields_taken::FieldsTaken,
    &gates::Gates,
    &health_checks::HealthChecks,
    &inactive_webhooks::InactiveWebhooks,
    &pod_security::StricterPodSecurity,
    &quota::QuotaInSum,
    &rules_changed::RulesChanged,
    &shared_objects::SharedObjects,
    &size::StoredSize,
    &still_used::StillUsed,
];

/// One rule about the deploy as a whole.
trait Check {
    /// Says what `run` will look up in the timeline's facts. The run reports each read that fails.
    /// This is called a second time with the first results in, for reads that depend on those.
    fn needs(&self, _timeline: &Timeline<'_>, _reads: &mut Reads) {}

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings);
}

/// All that a check may go by.
pub struct CheckContext<'a> {
    pub timeline: &'a Timeline<'a>,
    pub reviews: &'a Reviews<'a>,
    pub options: &'a ReviewOptions,
    /// The webhook configurations of `--cluster-state`, which never become active.
    pub inactive_webhooks: &'a [Value],
}

/// What the checks have found.
#[derive(Default)]
pub struct Findings {
    by_step: BTreeMap<usize, Vec<Finding>>,
    of_the_run: Vec<Finding>,
}

pub fn needs(timeline: &Timeline<'_>, reads: &mut Reads) {
    for check in CHECKS {
        check.needs(timeline, reads);
    }
}

pub fn run_all(context: &CheckContext<'_>) -> Findings {
    let mut findings = Findings::default();
    for check in CHECKS {
        check.run(context, &mut findings);
    }
    findings
}

impl<'a> CheckContext<'a> {
    /// Each step that gets a result.
    fn reviewed(&self) -> impl Iterator<Item = (&'a Step<'a>, &'a Review)> {
        let reviews = self.reviews;
        self.timeline
            .steps
            .iter()
            .filter_map(move |step| Some((step, reviews.get(step)?)))
    }

    /// Each step that a checker has let through.
    fn admitted(&self) -> impl Iterator<Item = (&'a Step<'a>, &'a Review)> {
        self.reviewed().filter(|(_, review)| review.is_admitted())
    }
}

impl Findings {
    fn add(&mut self, step: &Step<'_>, finding: Finding) {
        self.by_step.entry(step.index).or_default().push(finding);
    }

    /// For what is about no step.
    fn add_to_run(&mut self, finding: Finding) {
        self.of_the_run.push(finding);
    }

    /// All that was not taken. A step without a result has its findings among those of the run.
    pub fn into_rest(mut self, timeline: &Timeline<'_>) -> Vec<Finding> {
        for (index, mut findings) in self.by_step {
            let step = &timeline.steps[index];
            step.place(&mut findings);
            for finding in findings {
                self.of_the_run
                    .push(finding.prefixed(&step.key.to_string()).about(&step.key));
            }
        }
        self.of_the_run
    }

    pub fn take(&mut self, step: &Step<'_>) -> Vec<Finding> {
        self.by_step.remove(&step.index).unwrap_or_default()
    }
}

/// What a check says of a sample in which the server accepts every object as it is.
#[cfg(test)]
fn findings_of(check: &dyn Check, sample: &crate::timeline::sample::Sample) -> Vec<Finding> {
    findings_by(sample, |context, findings| check.run(context, findings))
}

#[cfg(test)]
fn findings_by(
    sample: &crate::timeline::sample::Sample,
    run: impl FnOnce(&CheckContext<'_>, &mut Findings),
) -> Vec<Finding> {
    let timeline = sample.timeline();
    let options = ReviewOptions::default();
    let reviews = Reviews::all_accepted(&timeline, &options);
    let context = CheckContext {
        timeline: &timeline,
        reviews: &reviews,
        options: &options,
        inactive_webhooks: &[],
    };

    let mut findings = Findings::default();
    run(&context, &mut findings);
    let of_steps = findings.by_step.into_values().flatten();
    of_steps.chain(findings.of_the_run).collect()
}
