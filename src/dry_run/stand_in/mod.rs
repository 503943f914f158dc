//! Objects of a namespace that is yet to be made. They are asked about in the stand-in, an empty
//! namespace that exists, or else checked against the schema.

mod likeness;

use std::collections::BTreeSet;

use serde_json::Value;

use self::likeness::Likeness;
use super::{
    DryRunner, Reviews, answer::Answer, client, evidence::Evidence, probe, server::Question,
};
use crate::{
    deployer::spare_name,
    model::{Checker, Finding, Object, ObjectKey, Rule},
    timeline::Step,
};

impl DryRunner<'_> {
    pub(super) async fn ask_for_new_namespace(&self, question: Question<'_>) -> Evidence {
        let namespace = question.step.namespace().unwrap_or_default();
        let Some(stand_in) = self.stand_in() else {
            return self
                .ask_schema(question, client::new_namespace(namespace))
                .await;
        };

        let ask = async |question: Question<'_>| self.ask_in(&stand_in, question).await;
        let evidence = self.ask_under_changed_crd(question, ask).await;

        match self.own_refusal(&stand_in, namespace, &evidence).await {
            Some(why) => {
                let hint = "use a stand-in without labels, quota or limits, or add --rehearse";
                self.ask_schema(question, client::fallback(&why, hint))
                    .await
            }
            None => evidence,
        }
    }

    pub(super) async fn probe_in_stand_in(&self, question: Question<'_>) -> Evidence {
        let (Some(stand_in), Some(namespace)) = (self.stand_in(), question.step.namespace()) else {
            return probe::not_probed();
        };
        let evidence = self.ask_in(&stand_in, question).await;

        match self.own_refusal(&stand_in, namespace, &evidence).await {
            Some(why) => {
                let warning = Finding::warning(
                    Rule::PartlyChecked,
                    format!("its Pods were not probed: {why}"),
                );
                Answer::NotSent(warning.hint("add --rehearse")).into()
            }
            None => evidence,
        }
    }

    /// Whether the stand-in exists, and how it differs from each new namespace.
    pub(super) async fn stand_in_findings(&self, reviews: &Reviews<'_>) -> Vec<Finding> {
        let Some(name) = &self.options.stand_in else {
            return Vec::new();
        };
        let Some(stand_in) = self.stand_in() else {
            let finding = Finding::no_verdict(
                Rule::Usage,
                format!("the stand-in namespace {name} does not exist"),
            );
            return vec![finding.hint(format!(
                "create it once, with `kubectl create namespace {name}`"
            ))];
        };

        let mut findings = Vec::new();
        for namespace in self.new_namespaces() {
            let likeness = self.likeness(&stand_in, namespace).await;
            let differences = if reviews.were_rehearsed {
                likeness.differing_webhooks()
            } else {
                likeness.differing_admission()
            };
            findings.extend(likeness.finding(&differences));
        }
        findings
    }

    fn stand_in(&self) -> Option<Value> {
        let name = self.options.stand_in.as_ref()?;
        if self.timeline.facts.lacks_namespace(name) {
            return None;
        }
        Some(self.timeline.namespace_after(name))
    }

    fn new_namespaces(&self) -> BTreeSet<&str> {
        let timeline = self.timeline;
        let mut names: BTreeSet<_> = timeline.steps.iter().filter_map(Step::namespace).collect();
        names.retain(|name| {
            timeline.facts.lacks_namespace(name) && timeline.writes(&ObjectKey::of_namespace(name))
        });
        names
    }

    async fn likeness<'l>(&'l self, stand_in: &'l Value, namespace: &str) -> Likeness<'l> {
        Likeness {
            stand_in,
            new: self.timeline.namespace_after(namespace),
            admission: &self.admission().await.objects,
        }
    }

    /// Why the refusal is the stand-in's own, if it is.
    async fn own_refusal(
        &self,
        stand_in: &Value,
        namespace: &str,
        evidence: &Evidence,
    ) -> Option<String> {
        let cause = evidence.answer.cause()?;
        if !self
            .likeness(stand_in, namespace)
            .await
            .is_stand_ins_own(cause)
        {
            return None;
        }
        Some(format!(
            "the stand-in {} refuses it for its own labels, quota or limits",
            stand_in.name()
        ))
    }

    /// Asks about a copy in the stand-in, and makes the answer speak of the original.
    async fn ask_in(&self, stand_in: &Value, question: Question<'_>) -> Evidence {
        let name = question.write.object.name();
        let mut copy = question.write.clone();
        copy.object.set(&["metadata", "namespace"], stand_in.name());

        // A name that is not known to be free could make this an update of another object.
        let is_free = name.is_empty()
            || self
                .target
                .exists(question.resource, Some(stand_in.name()), name)
                .await
                .is_absent();
        if !is_free {
            copy.object.set(&["metadata", "name"], spare_name(name));
        }

        let mut evidence = self
            .ask_server(Question {
                write: &copy,
                ..question
            })
            .await;
        if let Some(stored) = evidence.answer.stored_mut() {
            stored.set(&["metadata", "namespace"], question.step.namespace());
        }
        if !is_free {
            rename(&mut evidence.answer, copy.object.name(), name);
        }
        if evidence.answer.checker() == Some(Checker::Server) {
            evidence.answer.set_checker(Checker::StandIn);
        }
        evidence.wanting_rehearsal()
    }
}

fn rename(answer: &mut Answer, spare: &str, name: &str) {
    if let Some(stored) = answer.stored_mut() {
        stored.set(&["metadata", "name"], name);
    }
    if let Answer::Refused { why, .. } = answer {
        for finding in &mut why.findings {
            finding.message = finding.message.replace(spare, name);
        }
    }
}
