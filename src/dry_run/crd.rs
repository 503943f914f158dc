//! A custom resource whose CRD changes with it: the server still judges by the old schema.

use serde_json::Value;

use super::{Trial, World, client};
use crate::{
    deployer::Write,
    k8s::schema::{KindSchema, Problem, Violation, served_version},
    model::{Checker, Effect, FieldPath, Finding, Object, Rule},
    timeline::{change::Item, needs, order::Order},
};

/// How the two schemas differ on this one object.
pub struct Shift {
    only_old: Vec<Violation>,
    under_new: Vec<Finding>,
    only_new: Vec<Finding>,
    order: Order,
    order_finding: Option<Finding>,
}

/// `None` if the change to the CRD does not touch what the object uses.
pub fn shift(
    world: World<'_>,
    item: &Item<'_>,
    intent: &Write,
    live: Option<&Value>,
) -> Option<Shift> {
    let (crd, order) = world
        .change
        .crd_for(item, intent.conduct)
        .filter(|(crd, _)| crd.is_checked())?;
    let (live_crd, version) = (
        world
            .facts
            .live(crd.resource()?, &crd.key)
            .known()
            .ok()
            .flatten()?,
        item.object().version(),
    );
    if served_version(&live_crd, version)?["schema"]
        == served_version(crd.object(), version)?["schema"]
    {
        return None;
    }
    let (old, new) = (
        KindSchema::of_crd(&live_crd, version)?,
        KindSchema::of_crd(crd.object(), version)?,
    );
    let (by_old, by_new) = (
        client::violations(&old, intent, live),
        client::violations(&new, intent, live),
    );
    let without = |these: &[Violation], those: &[Violation]| -> Vec<_> {
        let same = |a: &Violation, b: &Violation| {
            (a.problem, &a.field, &a.detail) == (b.problem, &b.field, &b.detail)
        };
        these
            .iter()
            .filter(|it| !those.iter().any(|other| same(it, other)))
            .cloned()
            .collect()
    };
    let (only_old, added) = (without(&by_old, &by_new), without(&by_new, &by_old));
    let findings = |violations: &[Violation]| -> Vec<_> {
        let pairs = violations
            .iter()
            .zip(client::findings(violations, &new, intent));
        pairs
            .map(|(violation, finding)| {
                if is_ratcheted(violation, intent, live) {
                    still_tolerated(finding)
                } else {
                    finding
                }
            })
            .collect()
    };
    (!only_old.is_empty() || !added.is_empty()).then(|| Shift {
        only_old,
        under_new: findings(&by_new),
        only_new: findings(&added),
        order,
        order_finding: needs::order_finding(crd, order),
    })
}

/// The server does not validate again what an update leaves as it is.
fn is_ratcheted(violation: &Violation, intent: &Write, live: Option<&Value>) -> bool {
    let field = if violation.problem == Problem::Missing {
        violation.field.parent()
    } else {
        violation.field.clone()
    };
    !violation.stops_decoding()
        && live.is_some_and(|live| {
            field.get(live).is_some() && field.get(live) == field.get(&intent.object)
        })
}

fn still_tolerated(finding: Finding) -> Finding {
    match finding.rejects() {
        true => finding
            .with_effect(Effect::Warning)
            .prefixed("this deploy gets through, but the new CRD refuses it"),
        false => finding,
    }
}

impl Shift {
    /// The question without the fields that only the new CRD knows, so that webhooks still get to see the rest.
    pub fn second_question(&self, first: &Trial, intent: &Write) -> Option<Write> {
        let mut intent = intent.clone();
        let unknown = self
            .only_old
            .iter()
            .filter(|violation| violation.problem == Problem::Unknown);
        let removed = unknown
            .filter_map(|violation| violation.field.remove(&mut intent.object))
            .count();
        (self.excuses(first) && removed > 0).then_some(intent)
    }

    fn excuses(&self, trial: &Trial) -> bool {
        let violations = trial
            .refusal
            .as_ref()
            .map_or(&[][..], |refusal| refusal.violations());
        let is_lifted = |refused: &Violation| {
            let is_same_field = |old: &Violation| {
                old.field == refused.field
                    || old.field == refused.field.parent()
                    || old.field.starts_with(&refused.field)
            };
            !refused.field.starts_with(&FieldPath::of("metadata"))
                && self.only_old.iter().any(is_same_field)
        };
        !violations.is_empty() && violations.iter().all(is_lifted)
    }

    pub fn judge(self, mut first: Trial, second: Option<Trial>) -> Trial {
        if self.excuses(&first) {
            let trial = match second.filter(|second| !self.excuses(second)) {
                Some(second) => Trial {
                    object: None,
                    ..second
                }
                .after(vec![
                    Finding::fallback(
                        Rule::ClientFallback,
                        "the fields that the changed CRD adds were checked client-side; \
                         webhooks and policies saw the rest",
                    )
                    .hint("--rehearse asks a real API server"),
                ]),
                None => Trial {
                    by: Some(Checker::Client),
                    ..Trial::settled(vec![client::new_kind()])
                },
            };
            let by = if self.under_new.iter().any(Finding::rejects) {
                Some(Checker::Client)
            } else {
                trial.by
            };
            return Trial {
                by,
                wants_rehearsal: true,
                ..trial.after(
                    self.under_new
                        .into_iter()
                        .chain(self.order_finding)
                        .collect(),
                )
            };
        }
        if first.refusal.is_none() {
            let in_force = self.order <= Order::Sibling;
            first.findings.retain(|it| {
                !(in_force
                    && it.rule == Rule::UnknownField
                    && self
                        .only_old
                        .iter()
                        .any(|old| Some(&old.field) == it.field.as_ref()))
            });
            first.findings.extend(
                self.only_new
                    .into_iter()
                    .map(|it| if in_force { it } else { still_tolerated(it) }),
            );
            if first.findings.iter().any(Finding::rejects) {
                first.by = Some(Checker::Client);
            }
            // The answer was shaped by the old schema, so a rehearsal must start from the manifest.
            first.object.take_if(|_| in_force);
            first.wants_rehearsal |= in_force;
        }
        first
    }
}
