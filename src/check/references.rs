//! ConfigMaps, Secrets and claims that a Pod cannot start without, and that exist nowhere. Something
//! else may create them, so that is only a warning.

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    dry_run::Review,
    k8s::references::Reference,
    model::{Finding, Rule},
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
