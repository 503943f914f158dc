//! A change that edits policy, quota or namespace labels has its other objects judged by the old
//! ones, unless a rehearsal has put the new ones into force. An object that it leaves as it is meets
//! the new rules only later, and is held against them here.

mod labels;
mod limits;
mod policies;

use std::collections::HashMap;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    dry_run::Review,
    k8s::{admission::BoundPolicy, quota::Quota},
    model::{Action, Checker, Finding, Lookup, Rule, count},
    timeline::{
        Step, Timeline,
        alterations::{Alteration, RuleKind},
    },
};

/// Warns at each step that alters the rules for others, and at each that those will refuse.
pub struct RulesChanged;

/// What new rules make of an object that stays as it is.
#[derive(Debug, PartialEq, Eq)]
enum Outlook {
    Allowed,
    /// The text says who refuses what, and why.
    Refused(String),
    Undecided,
}

impl Check for RulesChanged {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        labels::needs(timeline, reads);
        policies::needs(timeline, reads);
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        // Every step is listed under `None`, and under its namespace.
        let mut within = HashMap::<_, Vec<_>>::new();
        for (step, review) in context.reviewed() {
            within.entry(None).or_default().push((step, review));
            if step.namespace().is_some() {
                within
                    .entry(step.namespace())
                    .or_default()
                    .push((step, review));
            }
        }

        let denying = policies::denying_after(context.timeline);
        for alteration in &context.reviews.alterations {
            if is_harmless(context.timeline, alteration) {
                continue;
            }
            let in_reach = within
                .get(&alteration.namespace())
                .map_or(&[][..], Vec::as_slice);
            let policies =
                policies::brought_into_force(context.timeline, denying.as_deref(), alteration);
            let unjudged = judge_affected(
                context.timeline,
                alteration,
                policies.as_deref(),
                in_reach,
                findings,
            );

            let hint = match alteration.kind {
                RuleKind::Webhooks => "deploy this on its own first to have the rest judged by it",
                _ if context.reviews.were_rehearsed => continue,
                _ => "--rehearse judges them by the new rules too",
            };
            if unjudged > 0 {
                let message = format!(
                    "this alters the rules for {} of the change, \
                     which the cluster judged by the old ones",
                    count(unjudged, "other object")
                );
                findings.add(
                    alteration.step,
                    Finding::warning(Rule::RulesChanged, message).hint(hint),
                );
            }
        }
    }
}

/// A quota that only rises refuses nothing new.
fn is_harmless(timeline: &Timeline<'_>, alteration: &Alteration<'_>) -> bool {
    let Lookup::Found(live) = timeline.live(alteration.step) else {
        return false;
    };
    let written = alteration.step.object();
    match alteration.kind {
        RuleKind::Quota => match (Quota::of(written), Quota::of(&live)) {
            (Some(new), Some(old)) => !new.is_tighter_than(&old),
            _ => false,
        },
        RuleKind::NamespaceLabels => labels::decide_nothing(timeline, alteration.step, &live),
        _ => false,
    }
}

/// Returns how many of the affected steps have met only the old rules.
fn judge_affected(
    timeline: &Timeline<'_>,
    alteration: &Alteration<'_>,
    policies: Option<&[BoundPolicy<'_>]>,
    in_reach: &[(&Step<'_>, &Review)],
    findings: &mut Findings,
) -> usize {
    let mut unjudged = 0;
    for &(step, review) in in_reach {
        // What was checked client-side has met no rules, old or new.
        if review.checker() == Some(Checker::Client)
            || !alteration.affects(timeline, step, review.conduct())
        {
            continue;
        }
        if review.impact.action != Action::Unchanged {
            unjudged += 1;
            continue;
        }

        let outlook = match alteration.kind {
            RuleKind::Quota | RuleKind::LimitRange => limits::outlook(timeline, alteration, step),
            RuleKind::Policy | RuleKind::PolicyBinding | RuleKind::NamespaceLabels => {
                policies::outlook(timeline, policies, step)
            }
            // Whether these allow an object that nobody sends cannot be asked.
            RuleKind::Webhooks | RuleKind::PolicyParameter => Outlook::Allowed,
        };
        match outlook {
            Outlook::Refused(why) if review.is_admitted() && !review.has_pods_refused() => {
                findings.add(step, refused_next_time(&why));
            }
            Outlook::Allowed | Outlook::Refused(_) => {}
            Outlook::Undecided => unjudged += 1,
        }
    }
    unjudged
}

fn refused_next_time(why: &str) -> Finding {
    let message = format!("it stays as it is, but after this change {why}");
    Finding::warning(Rule::RulesChanged, message)
        .hint("bring it into line, in this change or before it")
}
