//! One generation of policies against all the objects that are to meet them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{
    RulesLeftOut,
    rules::{KyvernoPolicy, KyvernoRule, witness_of_expressions},
    subject::{BrokenRule, PolicySubject},
};
use crate::{
    check::Findings,
    model::{Object, bare_namespace},
    source::kyverno::{Kyverno, RuleOutcome, RuleResult, WITNESS},
    system::stop::Stop,
};

/// Kyverno derives rules for workloads from those for Pods, and names them so.
const DERIVED: [&str; 2] = ["autogen-cronjob-", "autogen-"];

/// All that one run of the program takes.
pub struct Trial<'a> {
    pub rules: Vec<KyvernoRule<'a>>,
    /// The rules whose mutations this run does not see.
    pub not_run: Vec<KyvernoRule<'a>>,
    pub exceptions: &'a [KyvernoPolicy<'a>],
    pub subjects: &'a [PolicySubject<'a>],
    pub timeout: Duration,
    pub stop: &'a Stop,
}

/// The results for one subject.
#[derive(Default)]
struct SubjectResults {
    object: Vec<RuleResult>,
    pod: Vec<RuleResult>,
    live: Vec<RuleResult>,
}

impl Trial<'_> {
    pub async fn hold(&self, findings: &mut Findings, left_out: &mut RulesLeftOut) {
        let mut subjects: Vec<_> = self.subjects.iter().collect();
        subjects.retain(|subject| {
            self.rules
                .iter()
                .any(|rule| !rule.mutates() && subject.is_to_meet(rule))
        });
        if subjects.is_empty() {
            return;
        }

        match self.results_for(&subjects, left_out).await {
            Ok(results) => {
                for (subject, results) in subjects.into_iter().zip(results) {
                    self.report(subject, &results, findings, left_out);
                }
            }
            Err(why) => left_out
                .entry(why)
                .or_default()
                .extend(self.rules.iter().map(KyvernoRule::full_name)),
        }
    }

    async fn results_for(
        &self,
        subjects: &[&PolicySubject<'_>],
        left_out: &mut RulesLeftOut,
    ) -> Result<Vec<SubjectResults>, String> {
        let namespaces: BTreeMap<_, _> = subjects
            .iter()
            .map(|subject| (subject.namespace.name(), &subject.namespace))
            .collect();
        let namespaces: Vec<_> = namespaces
            .into_values()
            .filter(|namespace| !namespace.is_null())
            .map(as_a_manifest)
            .collect();
        let kyverno = self.program(&namespaces);

        let objects = subjects
            .iter()
            .flat_map(|subject| [&subject.object].into_iter().chain(&subject.pod));
        let judgement = kyverno.judge(&objects.collect::<Vec<_>>()).await?;
        for rule in &self.rules {
            let witness = if rule.policy.is_of_expressions() {
                WITNESS.into()
            } else {
                rule.policy.name()
            };
            if !judgement.loaded.contains(&witness) {
                left_out
                    .entry("kyverno does not load its policy".into())
                    .or_default()
                    .push(rule.full_name());
            }
        }

        let mut by_object = judgement.by_object.into_iter();
        let mut results = Vec::new();
        for subject in subjects {
            let object = by_object.next().unwrap_or_default();
            let pod = subject
                .pod
                .as_ref()
                .and_then(|_pod| by_object.next())
                .unwrap_or_default();
            results.push(SubjectResults {
                object,
                pod,
                live: Vec::new(),
            });
        }

        // Only an object that fails needs its live one judged too.
        let mut failing: Vec<_> = subjects.iter().zip(&mut results).collect();
        failing.retain(|(subject, results)| {
            !subject.live.is_null() && results.object.iter().any(is_a_failure)
        });
        let live: Vec<_> = failing.iter().map(|(subject, _)| &subject.live).collect();
        for ((_, results), of_live) in failing
            .into_iter()
            .zip(kyverno.judge(&live).await?.by_object)
        {
            results.live = of_live;
        }
        Ok(results)
    }

    fn program<'a>(&'a self, namespaces: &'a [Value]) -> Kyverno<'a> {
        let by_policy = self
            .rules
            .chunk_by(|one, other| std::ptr::eq(one.policy.object, other.policy.object));
        let mut policies: Vec<_> = by_policy
            .map(|rules| rules[0].policy.reduced_to(rules))
            .collect();

        let first = self.rules[0].policy;
        if first.is_of_expressions() {
            policies.push(witness_of_expressions(first.object.api_version()));
        }
        let exceptions = self.exceptions.iter().map(|exception| exception.object);
        Kyverno {
            policies,
            exceptions: exceptions
                .filter(|one| one.group() == first.object.group())
                .collect(),
            namespaces,
            timeout: self.timeout,
            stop: self.stop,
        }
    }

    /// A rule is reported once: for the object itself if that breaks it, and else for its Pods.
    fn report(
        &self,
        subject: &PolicySubject<'_>,
        results: &SubjectResults,
        findings: &mut Findings,
        left_out: &mut RulesLeftOut,
    ) {
        let may_be_mended = self
            .not_run
            .iter()
            .any(|rule| rule.mutates() && rule.may_be_about(subject.step));

        for rule in self
            .rules
            .iter()
            .filter(|rule| !rule.mutates() && subject.is_to_meet(rule))
        {
            let mut own = results
                .object
                .iter()
                .chain(&results.pod)
                .filter(|result| is_of(rule, result));
            if own.any(|result| result.result == RuleOutcome::Error) {
                left_out
                    .entry("it ends in an error here".into())
                    .or_default()
                    .push(rule.full_name());
            }

            let failure_in = |results: &[RuleResult]| {
                let failure = results
                    .iter()
                    .find(|result| is_of(rule, result) && is_a_failure(result));
                failure.map(|failure| failure.message.clone())
            };
            let of_parts = [
                (failure_in(&results.object), false),
                (failure_in(&results.pod), true),
            ];
            let found = of_parts.into_iter().filter_map(|(words, is_of_the_pod)| {
                subject.finding(&BrokenRule {
                    rule: *rule,
                    words: words?,
                    is_of_the_pod,
                    is_old: failure_in(&results.live).is_some(),
                    may_be_mended,
                })
            });
            if let Some(gravest) = found.min_by_key(|finding| finding.effect) {
                findings.add(subject.step, gravest);
            }
        }
    }
}

fn is_a_failure(result: &RuleResult) -> bool {
    result.result == RuleOutcome::Fail
}

fn is_of(rule: &KyvernoRule<'_>, result: &RuleResult) -> bool {
    // Derived names are cut to this length.
    const LONGEST_NAME: usize = 63;

    let derived = DERIVED
        .iter()
        .find_map(|prefix| result.rule.strip_prefix(prefix));
    let is_derived = derived.is_some_and(|name| {
        name == rule.name() || (result.rule.len() == LONGEST_NAME && rule.name().starts_with(name))
    });
    result.policy == rule.policy.name()
        && (rule.policy.is_of_expressions() || result.rule == rule.name() || is_derived)
}

fn as_a_manifest(namespace: &Value) -> Value {
    let mut manifest = bare_namespace(namespace.name());
    for marks in ["labels", "annotations"] {
        manifest.set(&["metadata", marks], namespace["metadata"][marks].clone());
    }
    manifest
}
