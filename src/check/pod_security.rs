//! A namespace that the change makes stricter, or creates with a level, holds its Pods to that. The
//! server still went by the old level.

use std::collections::HashMap;

use k8s_openapi::api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Pod};
use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::{Read, Reads},
    dry_run::Review,
    k8s::{
        admission,
        pod_security::{SecurityLevel, has_known_controls, violations},
        workload::pod_in,
    },
    model::{Action, Finding, Lookup, Resource, Rule},
    timeline::{Event, Order, Step, Timeline, Viewpoint},
};

/// Finds the Pods that the new level refuses.
pub struct StricterPodSecurity;

/// A step whose Pods a Namespace of the change refuses.
struct Offender<'a> {
    step: &'a Step<'a>,
    namespace: &'a Step<'a>,
    level: SecurityLevel,
    controls: Vec<&'static str>,
}

impl Check for StricterPodSecurity {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        if !offenders(timeline).is_empty() {
            let webhooks = Read::List(Resource::of::<MutatingWebhookConfiguration>(), None);
            reads.add_for_check(
                webhooks,
                "it is not known whether a webhook secures the Pods",
            );
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for offender in offenders(context.timeline) {
            let Some(review) = context.reviews.get(offender.step) else {
                continue;
            };
            let was_rehearsed =
                context.reviews.were_rehearsed && review.impact.action != Action::Unchanged;
            if review.is_admitted() && !review.has_pods_refused() && !was_rehearsed {
                findings.add(offender.step, offender.finding(context, review));
            }
        }
    }
}

fn offenders<'a>(timeline: &'a Timeline<'a>) -> Vec<Offender<'a>> {
    let mut stricter = HashMap::new();
    for step in timeline
        .checked_steps()
        .filter(|step| step.key.is("", "Namespace"))
    {
        if let Some(level) = stricter_level(timeline, step) {
            stricter.insert(step.key.name.as_str(), (step, level));
        }
    }

    let mut offenders = Vec::new();
    for step in timeline.checked_steps() {
        if let Some(&(namespace, level)) = step.namespace().and_then(|name| stricter.get(name))
            && let Some(pod) = pod_in(step.object())
        {
            let controls = violations(level, pod);
            if !controls.is_empty() {
                offenders.push(Offender {
                    step,
                    namespace,
                    level,
                    controls,
                });
            }
        }
    }
    offenders
}

fn stricter_level(timeline: &Timeline<'_>, namespace: &Step<'_>) -> Option<SecurityLevel> {
    let level = SecurityLevel::enforced_in(namespace.object())?;
    let today = match timeline.live(namespace) {
        Lookup::Found(live) => SecurityLevel::enforced_in(&live),
        Lookup::Absent | Lookup::Unknown(_) => None,
    };
    let is_stricter = level > today.unwrap_or(SecurityLevel::Privileged);
    (is_stricter && has_known_controls(namespace.object()) && namespace.is_sent()).then_some(level)
}

impl Offender<'_> {
    fn finding(&self, context: &CheckContext<'_>, review: &Review) -> Finding {
        let violation = format!(
            "violates PodSecurity \"{}\", which {} gets with this change: {}",
            self.level.name(),
            self.namespace.key,
            self.controls.join(", ")
        );
        let viewpoint = Viewpoint::new(context.timeline, self.step, review.conduct());
        let comes_first = viewpoint.see(Event::Write(self.namespace)).order == Order::Before;

        let finding = if !comes_first || !review.impact.starts_pods {
            Finding::warning(Rule::RulesChanged, format!("its next Pod {violation}"))
        } else if self.may_be_mutated(context.timeline) {
            let message = format!("unless a mutating webhook prevents it, its Pod {violation}");
            Finding::warning(Rule::RulesChanged, message)
        } else if self.step.key.is("", "Pod") {
            Finding::error(Rule::PolicyDenied, format!("it {violation}"))
        } else {
            Finding::error(
                Rule::PodsRefused,
                format!("accepted, but its Pods would be refused: each {violation}"),
            )
        };
        finding
            .hint("set the `securityContext` fields that it names, or keep the namespace's level")
    }

    fn may_be_mutated(&self, timeline: &Timeline<'_>) -> bool {
        // A failed read is reported.
        let Lookup::Found(configurations) = timeline
            .facts
            .list(&Resource::of::<MutatingWebhookConfiguration>(), None)
        else {
            return true;
        };
        let namespace = timeline.namespace_after(&self.namespace.key.name);
        let pod = pod_in(self.step.object()).unwrap_or(&Value::Null);

        let mut webhooks = admission::webhooks(configurations);
        webhooks.any(|(webhook, _)| {
            admission::would_call(webhook, &Resource::of::<Pod>(), pod, Some(&namespace))
        })
    }
}
