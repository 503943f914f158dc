//! Where a deployer marks each object as one unit's own, two units cannot both have it.

use super::{Check, CheckContext, Findings};
use crate::{
    deployer::Ownership,
    model::{Effect, Fate, Finding, Role, Rule},
    timeline::{Step, Timeline},
};

/// Finds the objects that another unit has, or is about to get.
pub struct SharedObjects;

impl Check for SharedObjects {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (step, review) in context.reviewed() {
            let Some(ownership) = review.ownership() else {
                continue;
            };
            let finding = match &ownership.other_owner {
                Some(owner) => held_by_another(context.timeline, step, ownership, owner),
                None => wanted_by_another(context, step, ownership),
            };
            if let Some(finding) = finding {
                let mut hint = format!("keep the object in one {} only", ownership.kind);
                if let Some(switch) = ownership.takeover_switch {
                    hint += &format!(", or move it to this one with {switch}");
                }
                findings.add(step, finding.hint(hint));
            }
        }
    }
}

/// An owner that gives the object up is in the way only of an exclusive unit, and only until it has
/// pruned it.
fn held_by_another(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    ownership: &Ownership,
    owner: &str,
) -> Option<Finding> {
    let mut removals = timeline.removing(&step.key);
    if removals.any(|removal| !ownership.is_exclusive || removal.fate != Fate::LeftBehind) {
        return None;
    }
    let message = format!(
        "the {} `{owner}` already tracks this object",
        ownership.kind
    );
    Some(Finding::new(
        effect_of(&[ownership]),
        Rule::SharedResource,
        message,
    ))
}

/// No live object has a mark yet. It is said once, at the later step.
fn wanted_by_another(
    context: &CheckContext<'_>,
    step: &Step<'_>,
    ownership: &Ownership,
) -> Option<Finding> {
    if !context.timeline.live(step).is_absent() {
        return None;
    }

    for other in context.timeline.writing(&step.key) {
        let is_rival = other.index < step.index
            && other.manifest.role == Role::Check
            && other.unit.surely_shares_a_cluster_with(step.unit)
            && other.unit.id.without_twin() != step.unit.id.without_twin();
        if is_rival
            && let Some(theirs) = context
                .reviews
                .get(other)
                .and_then(|review| review.ownership())
        {
            let message = format!(
                "the {} `{}` creates this object too, so it would be shared",
                theirs.kind, other.unit.label
            );
            let finding = Finding::new(
                effect_of(&[ownership, theirs]),
                Rule::SharedResource,
                message,
            );
            return Some(finding.also(other.as_related()));
        }
    }
    None
}

/// A unit minds only the marks of its own kind.
fn effect_of(ownerships: &[&Ownership]) -> Effect {
    let are_alike = ownerships
        .windows(2)
        .all(|pair| pair[0].kind == pair[1].kind);
    if are_alike && ownerships.iter().any(|ownership| ownership.is_exclusive) {
        Effect::Rejects
    } else {
        Effect::Warning
    }
}
