//! Quota is the last step of admission, so a denial by it means that all else has passed. Where the
//! dry run has measured the wrong thing, the denial is excused, and the check of the sum decides.

use std::collections::HashSet;

use super::{Review, Reviews, Span, answer::Answer};
use crate::{
    k8s::{quantity::Quantity, usage::Usage, wording::Cause},
    model::{Action, Finding, Rule},
    timeline::Timeline,
};

/// What the change does to the quotas of one namespace.
struct Room<'a> {
    timeline: &'a Timeline<'a>,
    namespace: &'a str,
    /// By a workload that shrinks.
    is_freed: bool,
}

pub fn leave_to_the_sum(timeline: &Timeline<'_>, reviews: &mut Reviews<'_>) {
    let mut freed = HashSet::new();
    for step in &timeline.steps {
        if reviews.get(step).is_some_and(frees_room) {
            freed.extend(step.namespace());
        }
    }

    for step in &timeline.steps {
        if let (Some(namespace), Some(review)) = (step.namespace(), reviews.get_mut(step)) {
            let room = Room {
                timeline,
                namespace,
                is_freed: freed.contains(namespace),
            };
            room.excuse_object(review);
            room.excuse_pods(review);
        }
    }
}

/// The name of the quota that has refused.
pub fn exceeded(answer: &Answer) -> Option<&str> {
    match answer.cause()? {
        Cause::QuotaExceeded { quota, .. } => Some(quota),
        _ => None,
    }
}

fn frees_room(review: &Review) -> bool {
    let mut net = Usage::default();
    for demand in &review.impact.demands {
        if demand.span == Span::Lasting {
            net = net.plus(&demand.usage);
        }
    }
    net.0.values().any(|amount| *amount < Quantity::ZERO)
}

impl Room<'_> {
    fn excuse_object(&self, review: &mut Review) {
        let evidence = &mut review.evidence;
        let Some(quota) = exceeded(&evidence.answer) else {
            return;
        };

        // The object that a recreate deletes was still counted.
        if evidence.is_recreated || (self.can_be_added_up() && self.changes(quota)) {
            evidence.answer.excuse(left_to_the_sum("it", quota));
        }
    }

    fn excuse_pods(&self, review: &mut Review) {
        let has_old_pods = review.impact.action != Action::Create;
        let Some(answer) = review
            .probe
            .as_mut()
            .map(|probe| &mut probe.evidence.answer)
        else {
            return;
        };
        let (Some(quota), Some(denial)) = (exceeded(answer), answer.denial()) else {
            return;
        };

        if self.can_be_added_up() && (has_old_pods || self.is_freed || self.changes(quota)) {
            answer.excuse(left_to_the_sum("a further Pod", quota));
        } else if has_old_pods {
            let message = format!(
                "a further Pod does not fit the quota, though the old ones may make room: {}",
                denial.message
            );
            let hint = "let the checker list resourcequotas for a full answer";
            answer.excuse(Finding::warning(Rule::QuotaExceeded, message).hint(hint));
        }
    }

    fn can_be_added_up(&self) -> bool {
        self.timeline.knows_quotas(self.namespace)
    }

    /// Whether the change alters the quota itself, or deletes something that it may count.
    fn changes(&self, quota: &str) -> bool {
        let mut deletions = self.timeline.deletions_in(self.namespace);
        self.timeline.changes_quota(self.namespace, quota) || deletions.next().is_some()
    }
}

fn left_to_the_sum(what: &str, quota: &str) -> Finding {
    let message = format!(
        "{what} does not fit the ResourceQuota {quota} today, so this was judged by what the whole \
         change adds and frees"
    );
    Finding::note(Rule::Assumed, message)
}
