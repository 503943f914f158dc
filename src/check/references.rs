//! ConfigMaps, Secrets, keys and claims that a Pod cannot start without, and that exist nowhere. Something
//! else may create them, so that is only a warning.

use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    dry_run::Review,
    k8s::{data, references::Reference},
    model::{Finding, Lookup, Rule},
    timeline::{Ground, Step, Timeline},
};

/// Finds references that neither the change nor the cluster meets.
pub struct References;

impl Check for References {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        for (_, reference) in unmet_by_the_change(timeline) {
            let consequence = "whether Pods will find what they refer to was not checked";
            timeline.needs_existence(&reference.target, consequence, reads);
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (step, Reference { target, field, .. }) in unmet_by_the_change(context.timeline) {
            let is_sent = context
                .reviews
                .get(step)
                .is_some_and(Review::deployer_sends_it);
            if is_sent && context.timeline.facts.exists(&target).is_absent() {
                let message = format!(
                    "{target} is neither in the cluster nor in the change, \
                     and Pods cannot start without it"
                );
                let hint = "add it or correct the name, unless something else creates it";
                let finding = Finding::warning(Rule::ReferenceMissing, message).hint(hint);
                findings.add(step, finding.field(field));
            }
        }

        for (step, review) in context.admitted() {
            for reference in step.references() {
                if review.impact.starts_pods && lacks_the_key(context.timeline, step, &reference) {
                    let message =
                        format!("nothing sets {reference}, and Pods cannot start without it");
                    let hint = "add it or correct the name, unless something else sets it";
                    let finding = Finding::warning(Rule::ReferenceMissing, message).hint(hint);
                    findings.add(step, finding.field(reference.field));
                }
            }
        }
    }
}

fn unmet_by_the_change<'a>(timeline: &'a Timeline<'a>) -> Vec<(&'a Step<'a>, Reference)> {
    if timeline.ground == Ground::Blank {
        return Vec::new();
    }

    let mut unmet = Vec::new();
    for step in timeline
        .checked_steps()
        .filter(|step| step.namespace().is_some())
    {
        for reference in step.references() {
            let is_of_an_object = reference.key.is_none() && !reference.is_for_admission();
            if is_of_an_object && timeline.bringing(&reference.target).next().is_none() {
                unmet.push((step, reference));
            }
        }
    }
    unmet
}

/// Only of an object that the user's own unit writes. A key that only the live one has either stays,
/// or is reported as removed.
fn lacks_the_key(timeline: &Timeline<'_>, user: &Step<'_>, reference: &Reference) -> bool {
    let Some(key) = &reference.key else {
        return false;
    };
    let has_key = |object: &Value| data::keys_of(object).contains(key.as_str());
    let lacks_it = |step: &Step<'_>| match timeline.live(step) {
        Lookup::Found(live) => !has_key(step.object()) && !has_key(&live),
        Lookup::Absent => !has_key(step.object()),
        Lookup::Unknown(_) => false,
    };

    let writers = || timeline.bringing(&reference.target);
    writers().any(|step| step.shares_unit_with(user))
        && writers().all(|step| step.key == reference.target && lacks_it(step))
}
