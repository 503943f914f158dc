//! The same object twice in one unit. Manifests with different field managers are parts of one
//! object, and no duplicates.

use super::{Check, CheckContext, Findings};
use crate::{
    deployer::Duplicates,
    model::{Effect, Finding, Object, Rule},
    timeline::Step,
    yaml,
};

/// Finds duplicates, and says what the deployer makes of them.
pub struct DuplicateObjects;

impl Check for DuplicateObjects {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (step, review) in context.reviewed() {
            // Said once, on the later one, unless the other gets no result.
            let mut twins = context.timeline.duplicates_of(step);
            let is_reported_here = |twin: &Step<'_>| twin.index < step.index || !twin.is_checked();
            if let Some(twin) = twins.find(|twin| is_reported_here(twin) && !takes_turns(twin))
                && !takes_turns(step)
            {
                findings.add(step, finding(step, twin, review.conduct().duplicates));
            }
        }
    }
}

fn takes_turns(step: &Step<'_>) -> bool {
    step.write(None).conduct.duplicates == Duplicates::TakeTurns
}

fn finding(step: &Step<'_>, twin: &Step<'_>, duplicates: Duplicates) -> Finding {
    let (effect, consequence) = match duplicates {
        Duplicates::Fail(consequence) => (Effect::Rejects, consequence),
        Duplicates::BothApplied if differ_immutably(step, twin) => {
            (Effect::Rejects, "and they differ in an immutable field")
        }
        _ => (Effect::Warning, "and the later one wins"),
    };
    let place = match &twin.manifest.origin {
        Some(origin) => format!(" at {}", yaml::locate(origin, None)),
        None => String::new(),
    };

    let message = format!("the same object also stands{place}, {consequence}");
    Finding::new(effect, Rule::DuplicateObject, message)
        .hint("remove or rename one of them")
        .also(twin.as_related())
}

fn differ_immutably(one: &Step<'_>, other: &Step<'_>) -> bool {
    let immutable = match (one.key.group.as_str(), one.key.kind.as_str()) {
        ("batch", "Job") => "spec.template",
        ("apps", _) => "spec.selector",
        ("rbac.authorization.k8s.io", _) => "roleRef.name",
        _ => return false,
    };
    one.object().at(immutable) != other.object().at(immutable)
}
