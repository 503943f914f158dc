//! Kyverno without its webhook. Where that has not judged an object, or has gone by a policy that
//! the change edits, the real `kyverno` program does.

mod rules;
mod subject;
mod trial;

use std::{collections::BTreeMap, time::Duration};

use self::{
    rules::{KyvernoPolicy, KyvernoRule},
    subject::PolicySubject,
    trial::Trial,
};
use super::{CheckContext, Findings};
use crate::{
    cluster::{Facts, Read, Reads},
    k8s::kyverno::{KINDS, is_exception, is_policy},
    model::{Action, Before, Finding, Lookup, Object, ObjectKey, Resource, Rule, count, list_some},
    system::stop::Stop,
    timeline::{Deletion, Step},
};

const MOST_RULES_NAMED: usize = 10;

/// The rules that were not run, by the reason.
type RulesLeftOut = BTreeMap<String, Vec<String>>;

/// Nothing is read unless an object is to be judged.
pub fn needs(context: &CheckContext<'_>, reads: &mut Reads) {
    if context
        .admitted()
        .any(|(_, review)| review.impact.for_policies.is_some())
    {
        for resource in served_kinds(context) {
            reads.add_for_check(
                Read::List(resource.clone(), None),
                "those policies of Kyverno were not run",
            );
        }
    }
}

/// `facts` has what [`needs`] asks for, and `timeout` is for one run of the program.
pub async fn run(
    context: &CheckContext<'_>,
    facts: &Facts,
    timeout: Duration,
    stop: &Stop,
    findings: &mut Findings,
) {
    let admitted = context.admitted();
    let subjects: Vec<_> = admitted
        .filter_map(|(step, review)| PolicySubject::of(context.timeline, step, review))
        .collect();
    let (exceptions, policies): (Vec<_>, Vec<_>) = after_the_deploy(context, facts)
        .into_iter()
        .partition(|one| is_exception(one.object));

    let mut rules: Vec<_> = policies
        .into_iter()
        .flat_map(KyvernoPolicy::rules)
        .collect();
    // A mutation counts even where it has been met before, since an edited rule may rest on it.
    rules.retain(|rule| {
        subjects.iter().any(|subject| {
            subject.is_to_meet(rule) || (rule.mutates() && rule.may_be_about(subject.step))
        })
    });
    if rules.iter().all(KyvernoRule::mutates) {
        return;
    }

    let mut left_out = RulesLeftOut::new();
    let (runnable, others): (Vec<_>, Vec<_>) = rules
        .into_iter()
        .partition(|rule| rule.obstacle().is_none());
    for rule in &others {
        left_out
            .entry(rule.obstacle().unwrap_or_default().into())
            .or_default()
            .push(rule.full_name());
    }

    // The two generations of policy take a run each, which share no mutations.
    let (of_expressions, of_rules): (Vec<_>, Vec<_>) = runnable
        .iter()
        .copied()
        .partition(|rule| rule.policy.is_of_expressions());
    let not_run = [others.clone(), [others, of_rules.clone()].concat()];
    for (rules, not_run) in [of_rules, of_expressions].into_iter().zip(not_run) {
        let trial = Trial {
            rules,
            not_run,
            exceptions: &exceptions,
            subjects: &subjects,
            timeout,
            stop,
        };
        trial.hold(findings, &mut left_out).await;
    }

    for (why, names) in left_out {
        findings.add_to_run(not_run_finding(&why, names));
    }
}

fn served_kinds<'a>(context: &CheckContext<'a>) -> impl Iterator<Item = &'a Resource> {
    let kinds = context.timeline.kinds;
    KINDS
        .iter()
        .filter_map(|(group, kind)| kinds.preferred(group, kind))
}

/// Policies and exceptions: those of the repository, and the live ones that it leaves alone.
fn after_the_deploy<'a>(context: &CheckContext<'a>, facts: &'a Facts) -> Vec<KyvernoPolicy<'a>> {
    let timeline = context.timeline;

    let mut all = BTreeMap::new();
    for resource in served_kinds(context) {
        // A failed read is reported.
        if let Lookup::Found(live) = facts.list(resource, None) {
            for object in live {
                let policy = KyvernoPolicy {
                    object,
                    edited_by: None,
                    namespace: object.namespace(),
                };
                all.insert(ObjectKey::of(object), policy);
            }
        }
    }
    all.retain(|key, _| !timeline.removing(key).any(Deletion::is_certain));

    for step in &timeline.steps {
        let object = step.object();
        if KINDS.contains(&(object.group(), object.kind())) && step.is_sent() {
            let key = ObjectKey {
                namespace: namespace_of(step).map(Into::into),
                ..step.key.clone()
            };
            let edited_by = is_edited(context, step).then_some(step);
            all.insert(
                key,
                KyvernoPolicy {
                    object,
                    edited_by,
                    namespace: namespace_of(step),
                },
            );
        }
    }
    all.into_values().collect()
}

/// Without Kyverno's CRDs, every kind is taken to have one.
fn namespace_of<'a>(step: &'a Step<'a>) -> Option<&'a str> {
    let is_namespaced = step.key.kind == "Policy" || is_exception(step.object());
    if is_namespaced {
        step.namespace()
    } else {
        None
    }
}

fn is_edited(context: &CheckContext<'_>, step: &Step<'_>) -> bool {
    let Some(review) = context.reviews.get(step) else {
        return false;
    };
    let is_unchanged = review.impact.action == Action::Unchanged
        || (!review.is_admitted() && step.manifest.before == Before::Same);
    is_policy(step.object()) && !is_unchanged
}

fn not_run_finding(why: &str, mut names: Vec<String>) -> Finding {
    names.sort();
    names.dedup();
    let message = format!(
        "kubevet has not run {} of Kyverno, since {why}: {}",
        count(names.len(), "rule"),
        list_some(&names, MOST_RULES_NAMED)
    );
    Finding::fallback(Rule::WebhooksNotAsked, message)
        .hint("with `kyverno` on PATH it runs those that read only the object; the cluster itself runs all")
}
