//! A change that edits policy, quota or namespace labels has its other objects judged by the old
//! ones, unless a rehearsal has put the new ones into force.

use super::{Check, CheckContext, Findings};
use crate::{
    model::{Checker, Finding, Rule, count},
    timeline::alterations::{Alteration, RuleKind},
};

/// Warns at each step that alters the rules for others.
pub struct RulesChanged;

impl Check for RulesChanged {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for alteration in &context.reviews.alterations {
            let hint = match alteration.kind {
                RuleKind::Webhooks => "deploy this on its own first to have the rest judged by it",
                _ if context.reviews.were_rehearsed => continue,
                _ => "--rehearse judges them by the new rules too",
            };

            let affected = count_affected(context, alteration);
            if affected > 0 {
                let message = format!(
                    "this alters the rules for {} of the change, \
                     which the cluster judged by the old ones",
                    count(affected, "other object")
                );
                findings.add(
                    alteration.step,
                    Finding::warning(Rule::RulesChanged, message).hint(hint),
                );
            }
        }
    }
}

/// What was checked client-side has met no rules, old or new.
fn count_affected(context: &CheckContext<'_>, alteration: &Alteration<'_>) -> usize {
    let mut affected = 0;
    for (step, review) in context.reviewed() {
        if review.checker() != Some(Checker::Client)
            && alteration.affects(context.timeline, step, review.conduct())
        {
            affected += 1;
        }
    }
    affected
}
